"""Bottom-up, selection and top-down, against the naive dynamic program."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from partwise._search.plan import make_plan
from tests.cuda import launches
from tests.naive import dynamic_program as naive
from tests.naive import proposals as naive_proposals
from tests.naive.models import random_hierarchy, random_maps, templates_of
from tests.naive.relation import Tree

# The (stride, reach) of each level.
LATTICES = [
    [((1, 1), 0)],
    [((3, 1), 2)],
    [((1, 1), 1), ((2, 3), 0)],
    [((2, 1), 1), ((1, 2), 1), ((2, 2), 1)],
]
# With seeds, for `case`. The last has a window that is too large to unroll.
CASES = [*product(LATTICES, range(2)), *product(LATTICES[::2], (2, 3)), ([((1, 1), 4)], 1)]


def case(lattices, seed):
    """Leaves with an odd number of roots each way, of which the outermost touch the margin.

    From seed 1 children may be hidden. From seed 2 there are alternatives and rigid links, and from
    seed 3 leaves of 32 bits.
    """
    rng = np.random.default_rng(seed)
    hierarchy = random_hierarchy(rng, lattices, (1, 5), parts=3, misses=seed > 0, mixed=seed > 1)
    plan = make_plan(hierarchy, np.arange(hierarchy.sizes[-1]))
    step = plan.steps[-1]
    shape = (2 * -(-plan.margin // step) + (5, 7)) * step
    places = naive.places_within(plan.margin, step, shape)
    leaves = random_maps(rng, hierarchy.leaves, shape)
    return hierarchy, plan, leaves * np.int32(999) if seed > 2 else leaves, places


@pytest.mark.parametrize(("lattices", "seed"), CASES, ids=str)
def test_bottom_up_is_exact_up_to_the_margin(run, lattices, seed):
    hierarchy, plan, leaves, places = case(lattices, seed)
    found, expected = run(launches.bottom_up, plan, leaves), naive.bottom_up(hierarchy, leaves)
    y, x = np.transpose(places)
    np.testing.assert_array_equal(found[-1][:, y, x], expected[-1][:, y, x])


def test_bottom_up_loses_nothing_between_blocks(run):
    hierarchy, plan, _, _ = case([((1, 2), 1)], 0)
    leaves = random_maps(np.random.default_rng(1), hierarchy.leaves, (43, 106))
    found, expected = run(launches.bottom_up, plan, leaves), naive.bottom_up(hierarchy, leaves)
    y, x = np.transpose(naive.places_within(plan.margin, plan.steps[-1], leaves.shape[1:]))
    np.testing.assert_array_equal(found[-1][:, y, x], expected[-1][:, y, x])


@pytest.mark.parametrize(("lattices", "seed"), CASES, ids=str)
def test_top_down_gives_the_best_parse_and_settles_ties(run, lattices, seed):
    hierarchy, plan, leaves, places = case(lattices, seed)
    evidence = naive.bottom_up(hierarchy, leaves)
    maps = [leaves] + [
        np.nan_to_num(level[stage.parts]).astype(np.promote_types(leaves.dtype, np.int16))
        for level, stage in zip(evidence[1:], plan.stages, strict=True)
    ]
    roots = [(i % hierarchy.sizes[-1], *place) for i, place in enumerate(places[::2])]
    levels = run(launches.parses, plan, maps, roots)

    def tree(height, node):
        index, place, score, visible, _, _ = (field[node] for field in levels[height])
        if height == 0:
            return Tree(index, tuple(place), score, (), visible)
        stage, below = plan.stages[height - 1], levels[height - 1]
        children = np.flatnonzero(below.parent == node)
        option = np.searchsorted(stage.first, below.link[children[0]])
        assert stage.mixture[index] <= option < stage.mixture[index + 1]
        assert below.link[children].tolist() == list(range(*stage.first[option : option + 2]))
        grown = tuple(tree(height - 1, child) for child in children)
        return Tree(stage.parts[index], tuple(place), score, grown, visible)

    for number, (part, *place) in enumerate(roots):
        assert tree(len(lattices), number) == naive.top_down(hierarchy, evidence, part, (*place,))


@pytest.mark.parametrize("values", [3, 1000])
@pytest.mark.parametrize("core", [(1, 22, 1, 30), (4, 5, 29, 30), (2, 9, 3, 8)], ids=str)
def test_selection_equals_a_search_of_every_place(run, values, core):
    evidence = np.random.default_rng(0).integers(-values, values, (6, 23, 31), np.int16)
    threshold = np.array([0.3, 0, -0.4, 0.5, 0.5, 2]) * values // 1
    templates = templates_of([0, 0, 2, 5, 5, 6], threshold, [1, 0.5, 2, 1, 1, 1])
    expected = naive_proposals.select(
        evidence, templates.label, templates.threshold, templates.gain, core
    )
    roots, count = run(launches.select, evidence, templates, core, 2000)
    assert count == len(expected)
    assert sorted(roots.tolist()) == sorted([o, y, x, evidence[o, y, x]] for o, y, x, _ in expected)


def test_each_band_of_a_class_has_peaks_of_its_own(run):
    evidence = np.random.default_rng(0).integers(-9, 9, (4, 9, 9), np.int16)
    templates = replace(templates_of([0, 0, 0, 1], 0, 1), zoom=np.array([0, 0, 1, 1], np.int32))
    bands, core = np.array([0, 0, 1, 2]), (1, 8, 1, 8)
    expected = naive_proposals.select(evidence, bands, templates.threshold, templates.gain, core)
    roots, _ = run(launches.select, evidence, templates, core, 99)
    assert sorted(roots[:, :3].tolist()) == sorted([*root[:3]] for root in expected)


def test_selection_keeps_to_each_images_core(run):
    evidence = np.random.default_rng(0).integers(-9, 9, (2, 3 * 7, 9), np.int16)
    templates, core = templates_of([0, 1], 0, 1), (2, 5, 1, 8)
    cores = [(2 + above, 5 + above, 1, 8) for above in (0, 7, 14)]
    numbers = templates.label, templates.threshold, templates.gain
    expected = [
        [*root[:3]] for c in cores for root in naive_proposals.select(evidence, *numbers, c)
    ]
    roots, _ = run(launches.select, evidence, templates, core, 99, 3)
    assert sorted(roots[:, :3].tolist()) == sorted(expected)


def test_selection_counts_the_roots_that_find_no_room(run):
    evidence = np.zeros((1, 9, 9), np.int16)
    evidence[0, 1::2, 1::2] = 7
    roots, count = run(launches.select, evidence, templates_of([0], 1, 1), (1, 8, 1, 8), 5)
    assert count == 16
    assert roots[:, 3].tolist() == [7] * 5
