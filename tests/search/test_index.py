"""The index and the shortlist, against the dense passes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partwise._model.patterns import Patterns
from partwise._search.bottom_up import bottom_up
from partwise._search.index import NOBODY, bounds, make_index, top_k
from partwise._search.plan import make_plan
from partwise._search.shortlist import make_weights, shortlist
from partwise._search.tiles import whole_margin
from partwise._search.top_down import top_down
from tests.naive import index as naive
from tests.naive import shortlist as naive_shortlist
from tests.naive.models import generators, lattices, random_hierarchy, random_maps

deep = lattices().filter(lambda shapes: len(shapes) > 1)


def scene(rng, shapes, misses):
    """A plan, leaves, the bounds of the roots, and those roots."""
    hierarchy = random_hierarchy(rng, shapes, children=(1, 5), parts=12, misses=misses)
    plan = make_plan(hierarchy, range(hierarchy.sizes[-1]))
    step, inner = plan.steps[-1], rng.integers(1, (6, 40))
    top, left = (whole_margin(plan) // step).tolist()
    leaves = random_maps(rng, hierarchy.leaves, (2 * np.array([top, left]) + inner) * step)
    roots = top, top + int(inner[0]), left, left + int(inner[1])
    return plan, leaves, roots, np.mgrid[top : roots[1], left : roots[3]].reshape(2, -1).T


@given(generators, deep, st.booleans())
def test_no_evidence_exceeds_its_bound(rng, shapes, misses):
    plan, leaves, _, places = scene(rng, shapes, misses)
    dense = bottom_up(plan, leaves).roots[:, *places.T].T
    index = make_index(plan, *np.zeros((2, dense.shape[1])))
    assert (bounds(index, bottom_up(plan, leaves, roots=False), places) >= dense).all()


@given(generators, deep, st.booleans(), st.integers(1, 6), st.booleans())
def test_top_k_are_the_strongest_by_dense_evidence_or_by_bound(rng, shapes, misses, most, exact):
    plan, leaves, roots, places = scene(rng, shapes, misses)
    evidence = bottom_up(plan, leaves).roots.copy()
    threshold, baseline = np.quantile(evidence[:, *places.T], [0.3, 0.6], axis=1, method="lower")
    index, upper = make_index(plan, threshold, baseline), bottom_up(plan, leaves, roots=False)
    if not exact:
        evidence[:, *places.T] = bounds(index, upper, places).T

    found = top_k(index, upper, roots, most, exact)

    expected = naive.top_k(evidence, threshold, baseline, roots, most)
    np.testing.assert_array_equal(np.sort(found), np.sort(expected))
    np.testing.assert_array_equal(found == NOBODY, expected == NOBODY)


@given(generators, deep, st.booleans(), st.integers(0, 9))
def test_parses_need_no_map_of_the_top_stage(rng, shapes, misses, count):
    plan, leaves, _, places = scene(rng, shapes, misses)
    templates, places = rng.integers(len(plan.parts[-1]), size=count), rng.choice(places, count)
    expected = top_down(plan, bottom_up(plan, leaves), templates, places)

    forest = top_down(plan, bottom_up(plan, leaves, roots=False), templates, places)

    for nodes, dense in zip(forest, expected, strict=True):
        np.testing.assert_equal(nodes._asdict(), dense._asdict())


@given(generators, st.integers(2, 4), st.integers(1, 3))
def test_the_shortlist_is_that_of_sorting_each_neighbourhood(rng, most, of_a_class):
    first = np.cumsum([0, *rng.integers(3, 9, 8)], dtype=np.int32)
    sparse = rng.integers(256, size=(first[-1], 12)) * (rng.random((first[-1], 12)) < 0.2)
    patterns = Patterns(first, rng.integers(-2, 3, (first[-1], 2), np.int8), np.uint8(sparse))
    cells, label = rng.integers(400, size=(28, 32, 12), dtype=np.int16), np.int32(np.arange(8) // 3)
    found = np.full((7, 8, 5), NOBODY, np.int32)
    for y, x in np.ndindex(5, 6):
        some = rng.permutation(8)[: rng.integers(6)]
        found[y + 1, x + 1, : len(some)] = some
    arguments = cells, found, label, (2, 5, 2, 6), (most, of_a_class)
    expected = naive_shortlist.shortlist(patterns, *arguments)

    listed = shortlist(make_weights(patterns, 1 / 4), *arguments)

    keys = map(tuple, np.column_stack([listed.plane, listed.place]).tolist())
    values = zip(listed.direct.tolist(), map(tuple, listed.shift.tolist()), strict=True)
    assert dict(zip(keys, values, strict=True)) == expected
