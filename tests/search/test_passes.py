"""Exactness: the fast passes equal a naive dynamic program, which equals brute force."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from partwise._model.hierarchy import Alternative, Hierarchy, level_of
from partwise._search import bottom_up as passes
from partwise._search.bottom_up import bottom_up
from partwise._search.dense import locate
from partwise._search.plan import make_plan
from partwise._search.top_down import top_down
from partwise._simd.passes import RUN
from tests.naive import dynamic_program, enumeration, proposals
from tests.naive.models import generators, lattices, level, random_hierarchy, random_maps
from tests.naive.relation import Tree

MOST_PARSES = 20_000
rules = st.fixed_dictionaries({"misses": st.booleans(), "mixed": st.booleans()})


def plan_for_all(hierarchy):
    return make_plan(hierarchy, range(hierarchy.sizes[-1]))


def maps_for(rng, hierarchy, roots):
    """Leaf evidence with room for (rows, columns) of roots inside the margin, and their places."""
    plan = plan_for_all(hierarchy)
    step = plan.steps[-1]
    shape = (2 * -(-plan.margin // step) + roots) * step
    places = dynamic_program.places_within(plan.margin, step, shape)
    assert len(places) == roots[0] * roots[1]
    return random_maps(rng, hierarchy.leaves, shape), places


def some(rng, places):
    """The first and the last, which touch the margin, and a few others."""
    return [places[i] for i in (0, -1, *rng.integers(len(places), size=2))]


def fast_forest(plan, leaves, places):
    """Each template of the plan at each place."""
    count = len(plan.stages[-1].parts)
    templates = np.repeat(np.arange(count), len(places))
    return top_down(plan, bottom_up(plan, leaves), templates, np.array(places * count))


def fast_parses(plan, leaves, places):
    forest, trees, parents = fast_forest(plan, leaves, places), [], []
    numbers = [range(len(leaves)), *(stage.parts.tolist() for stage in plan.stages)]
    for nodes, parts in zip(forest, numbers, strict=True):
        children = [[] for _ in nodes.plane]
        for tree, parent in zip(trees, parents, strict=True):
            children[parent].append(tree)
        trees = [
            Tree(parts[index], tuple(place.tolist()), int(evidence), tuple(below), visible)
            for index, place, evidence, visible, below in zip(*nodes[:4], children, strict=True)
        ]
        parents = nodes.parent
    return trees


def assert_equals_the_dynamic_program(rng, hierarchy, roots, wide=False):
    leaves, places = maps_for(rng, hierarchy, roots)
    leaves = leaves.astype(np.int32) * rng.choice([1, 1000]).astype(np.int32) if wide else leaves
    plan, (ys, xs) = plan_for_all(hierarchy), np.transpose(places)
    naive = dynamic_program.bottom_up(hierarchy, leaves)
    np.testing.assert_array_equal(bottom_up(plan, leaves).roots[:, ys, xs], naive[-1][:, ys, xs])
    places = some(rng, places)
    assert fast_parses(plan, leaves, places) == [
        dynamic_program.top_down(hierarchy, naive, part, place)
        for part in range(hierarchy.sizes[-1])
        for place in places
    ]


def test_a_t_and_an_l_share_their_bars_and_are_parsed_as_worked_by_hand():
    horizontal, vertical = [(0, 0, -1), (0, 0, 0), (0, 0, 1)], [(1, -1, 0), (1, 0, 0), (1, 1, 0)]
    tee, ell = [(0, -2, 0), (1, 0, 0)], [(0, 2, 1), (1, 0, 0)]
    hierarchy = Hierarchy(2, (level([horizontal, vertical], reach=0), level([tee, ell])))
    leaves = np.full((2, 11, 11), -10, np.int8)
    leaves[0, 3, 5:8] = 30  # the T's bar, a step to the right: half a nat, or 8 units
    leaves[1, 4:7, 5] = 20

    as_tee, as_ell = fast_parses(plan_for_all(hierarchy), leaves, [(5, 5)])

    assert (as_tee.evidence, as_ell.evidence) == (90 - 8 + 60, -30 + 60)
    assert [bar[:3] for bar in as_tee.children] == [(0, (3, 6), 90), (1, (5, 5), 60)]
    assert [bar[:3] for bar in as_ell.children] == [(0, (7, 6), -30), (1, (5, 5), 60)]


def test_two_of_three_children_suffice_as_worked_by_hand():
    row = level([[(0, 0, -1), (0, 0, 0), (0, 0, 1)]], reach=0, spare=1, miss=1.0)
    leaves = np.int8([[[30, -50, 20, -40, -10, 5]]])

    parses = fast_parses(plan_for_all(Hierarchy(1, (row,))), leaves, [(0, 1), (0, 2), (0, 4)])

    assert [each.evidence for each in parses] == [30 - 16 + 20, -16 + 20 - 40, -16 - 10 + 5]
    shown = [[leaf.visible for leaf in each.children] for each in parses]
    assert shown == [[True, False, True], [False, True, True], [False, True, True]]


@settings(max_examples=80)
@given(generators, lattices(most_reach=1), rules)
def test_the_dynamic_program_and_the_fast_passes_equal_enumeration(rng, shapes, rules):
    for _ in range(20):
        hierarchy = random_hierarchy(rng, shapes, children=(1, 3), offset=2, **rules)
        if small := enumeration.count_parses(hierarchy.levels, 0) <= MOST_PARSES:
            break
    assume(small)
    leaves, [place] = maps_for(rng, hierarchy, (1, 1))

    best = enumeration.best_parse(hierarchy, leaves, 0, place)

    naive = dynamic_program.bottom_up(hierarchy, leaves)
    assert dynamic_program.top_down(hierarchy, naive, 0, place) == best
    assert fast_parses(plan_for_all(hierarchy), leaves, [place])[0] == best


@pytest.mark.parametrize("columns", [1, RUN + 7], ids=["narrow", "wide"])
@pytest.mark.parametrize("wide", [False, True], ids=["16 bits", "32 bits"])
@given(rng=generators, shapes=lattices(), rules=rules)
def test_the_fast_passes_equal_the_dynamic_program(columns, wide, rng, shapes, rules):
    hierarchy = random_hierarchy(rng, shapes, children=(1, 5), **rules)
    assert_equals_the_dynamic_program(rng, hierarchy, (2, columns), wide)


@settings(max_examples=25)
@given(generators, lattices(), rules, st.booleans())
def test_bands_kept_maps_and_interleaved_leaves_change_nothing(rng, shapes, rules, interleaved):
    hierarchy = random_hierarchy(rng, shapes, children=(1, 4), **rules)
    hierarchy = Hierarchy(32, hierarchy.levels)
    leaves, places = maps_for(rng, hierarchy, (21, 33))
    plan, (ys, xs), few = plan_for_all(hierarchy), np.transpose(places), some(rng, places)
    expected = bottom_up(plan, leaves).roots[:, ys, xs], fast_parses(plan, leaves, few)
    if interleaved:
        leaves = np.ascontiguousarray(leaves.transpose(1, 2, 0)).transpose(2, 0, 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "BAND", int(rng.integers(1, 500)))
        patch.setattr(passes, "WINDOWS", 0)
        patch.setattr(passes, "MOST_STEPS", rng.choice([0, 1000]))
        found = bottom_up(plan, leaves).roots[:, ys, xs], fast_parses(plan, leaves, few)

    np.testing.assert_array_equal(found[0], expected[0])
    assert found[1] == expected[1]


@pytest.mark.parametrize("spare", range(4))
def test_each_count_of_misses_among_four_children_is_exact(spare):
    quad = [(0, 0, 0), (1, 0, 2), (1, 2, 0), (0, 2, 2)]
    hierarchy = Hierarchy(2, (level([quad], (2, 2), spare=spare, miss=[0, 0.5, 0.5, 3]),))
    for seed in range(4):
        assert_equals_the_dynamic_program(np.random.default_rng(seed), hierarchy, (3, RUN + 3))


@pytest.mark.parametrize("reach", [0, 1, 3])
@pytest.mark.parametrize("stride", [(1, 1), (1, 2), (2, 1), (2, 2), (3, 2), (1, 3)], ids=str)
def test_each_stride_is_exact_at_widths_around_those_of_whole_blocks(stride, reach):
    rng = np.random.default_rng([*stride, reach])
    for columns in (1, RUN - 6, RUN - 1, RUN, RUN + 1, RUN + 2, 2 * RUN + 1):
        # Two levels, because leaves have 8 bits and parts have 16.
        hierarchy = random_hierarchy(rng, [(stride, reach)] * 2, (1, 3), parts=2, offset=1)
        assert_equals_the_dynamic_program(rng, hierarchy, (1, columns))


@given(generators, lattices(), rules)
def test_shared_inference_equals_running_each_template_alone(rng, shapes, rules):
    hierarchy = random_hierarchy(rng, shapes, children=(2, 4), parts=6, **rules)
    leaves, places = maps_for(rng, hierarchy, (2, 3))

    alone = [
        tree
        for part in range(hierarchy.sizes[-1])
        for tree in fast_parses(make_plan(hierarchy, [part]), leaves, places)
    ]

    assert fast_parses(plan_for_all(hierarchy), leaves, places) == alone


@given(generators, lattices(most_reach=3), st.integers(0, 12))
def test_no_parse_of_a_template_reaches_beyond_its_own_margin(rng, shapes, offset):
    hierarchy = random_hierarchy(rng, shapes, children=(1, 3), offset=offset)
    part = int(rng.integers(hierarchy.sizes[-1]))
    margin = make_plan(hierarchy, [part]).margin

    # The first and last cell that any descendant covers, from a root at the origin.
    spans = [(part, np.zeros(2, int), np.zeros(2, int))]
    for each in reversed(hierarchy.levels):
        spans = [
            (
                each.child[link],
                first * each.stride + each.offset[link] - each.reach,
                (last + 1) * each.stride - 1 + each.offset[link] + each.reach,
            )
            for parent, first, last in spans
            for link in np.flatnonzero(each.parent == parent)
        ]

    cell = np.prod([stride for stride, _ in shapes], axis=0)
    assert all(
        (first >= -margin).all() and (last < cell + margin).all() for _, first, last in spans
    )


@pytest.mark.parametrize("extreme", [-128, 127])
def test_the_largest_template_does_not_overflow(extreme):
    row = [(0, 0, x) for x in range(23)]
    levels = (
        level([row]),
        level([[(0, y, 0) for y in range(10)]]),
        level([[(0, 0, 0)]], spread=0.01),
    )
    hierarchy = Hierarchy(1, levels)
    assert hierarchy.fits(np.int16, 128) and not hierarchy.fits(np.int16, 140)
    leaves, places = maps_for(np.random.default_rng(0), hierarchy, (1, 1))

    [tree] = fast_parses(plan_for_all(hierarchy), np.full_like(leaves, extreme), places)

    assert tree.evidence == extreme * 230


def test_parsing_takes_no_memory_for_the_alternatives_that_lose():
    ways = [Alternative([0] * 3, [(0, 0), (0, n % 40), (n // 40, 0)], 0) for n in range(1000)]
    hierarchy = Hierarchy(1, (level_of([ways], (1, 1), 0),))
    leaves, places = maps_for(np.random.default_rng(0), hierarchy, (20, 20))
    fast_forest(plan := plan_for_all(hierarchy), leaves, places[:1])

    tracemalloc.start()
    fast_forest(plan, leaves, places)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < len(ways) * len(places)


def test_a_plan_computes_only_the_parts_of_its_templates_and_each_spread_once():
    bars = level([[(0, 0, 0)], [(1, 0, 0)], [(0, 0, 1), (1, 0, 0)]])
    # Part 2 is read at three offsets, two of them a whole stride apart.
    templates = level([[(1, 0, 0)], [(2, 0, 0), (0, 0, 0)], [(2, 2, -4), (2, 1, 0)]], stride=(2, 2))

    lower, upper = make_plan(Hierarchy(2, (bars, templates)), [1, 2]).stages

    assert (lower.parts.tolist(), upper.parts.tolist()) == ([0, 2], [1, 2])
    assert (len(lower.source), len(upper.source)) == (2, 3)


@given(generators, lattices())
def test_a_root_is_located_at_the_mean_of_where_its_visible_leaves_put_it(rng, shapes):
    hierarchy = random_hierarchy(rng, shapes, children=(1, 4), misses=True)
    leaves, places = maps_for(rng, hierarchy, (1, 2))
    plan, naive = plan_for_all(hierarchy), dynamic_program.bottom_up(hierarchy, leaves)

    trees = [
        dynamic_program.top_down(hierarchy, naive, part, place)
        for part in range(hierarchy.sizes[-1])
        for place in places
    ]

    origins, shares = locate(plan, fast_forest(plan, leaves, places))

    np.testing.assert_allclose(origins, [proposals.locate(hierarchy.levels, t) for t in trees])
    shown = [np.mean([leaf.visible for leaf in proposals.leaves_of(tree)]) for tree in trees]
    np.testing.assert_allclose(shares, shown)
