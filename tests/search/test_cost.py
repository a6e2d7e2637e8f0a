"""Equations 12 to 17, against the paper's closed forms and against operations counted in a run."""

import numpy as np
import pytest
from hypothesis import given, settings

from benchmarks.dictionaries import regular, unshared
from partwise._search import bottom_up as passes
from partwise._search.cost import level_costs
from partwise._search.plan import make_plan
from tests.naive.models import generators, lattices, random_hierarchy


def plan_for_all(hierarchy):
    return make_plan(hierarchy, range(hierarchy.sizes[-1]))


def counted(plan, shape):
    """The configurations that the kernels score, and the displacements that they try."""
    counts = []

    def scoring(terms, part, start, area, work, out):
        counts.append(min(len(out), area - start) * np.diff(terms.mixture)[part])

    def spreading(out, source, start, stride, pitch, costs):
        counts.append(len(out) * len(costs))

    def spread(source, band, s, *room):
        if band.span[s].max() > 1:
            uncompiled(source, band, s, *room)

    uncompiled = passes._spread.py_func
    with pytest.MonkeyPatch.context() as patch:
        for name in "_spread_maps", "_spread_parts", "_compose_all":
            patch.setattr(passes, name, getattr(passes, name).py_func)
        patch.setattr(passes, "RUN", 1)  # whole vectors would do spare work
        for name, spy in {"_compose": scoring, "_best": spreading, "_spread": spread}.items():
            patch.setattr(passes, name, spy)
        passes.bottom_up(plan, np.zeros((len(plan.parts[0]), *shape), np.int8))
    return sum(counts)


@settings(max_examples=30)
@given(generators, lattices())
def test_equation_16_counts_what_the_kernels_do(rng, lattices):
    plan = plan_for_all(random_hierarchy(rng, lattices, misses=True, mixed=True))
    shape = plan.steps[-1] * rng.integers(1, 4, 2)
    assert sum(each.shared for each in level_costs(plan, shape.prod())) == counted(plan, shape)


def test_equation_15_counts_what_they_do_for_trees_that_share_nothing():
    hierarchy = regular([3, 5, 4, 6], children=3, configurations=7, stride=2)
    costs = level_costs(plan_for_all(hierarchy), 16 * 24)
    alone = plan_for_all(unshared(hierarchy, range(6)))
    assert sum(each.unshared for each in costs) == counted(alone, (16, 24))


@pytest.mark.parametrize(("r", "stride"), [(2, 2), (3, 3), (4, 2)])
def test_the_sums_are_the_papers_closed_forms(r, stride):
    sizes, c, d, q, top = [3, 4, 5, 6], 11, 10**6, stride**-2, 3
    costs = level_costs(plan_for_all(regular(sizes, r, c, stride)), d)

    def total(name):
        return pytest.approx(sum(getattr(each, name) for each in costs))

    nodes = d * sum(size * q**h for h, size in enumerate(sizes) if h)
    assert total("unshared") == 6 * d * c * q * r ** (top - 1) / (1 - q / r) * (1 - (q / r) ** top)
    # Equation 13, with the exponent H in its bracket that its own sum gives.
    assert total("top_down") == d * c * q**top * r ** (top - 1) / (1 - 1 / r) * (1 - r**-top)
    assert (total("shared"), total("nodes"), total("connections")) == (c * nodes, nodes, r * nodes)


def test_results_1_and_3():
    growing = level_costs(plan_for_all(regular([1, 4, 16, 64], 3, 5, 2)), 64)
    assert [each.shared for each in growing] == [5 * 64] * 3
    shrinking = level_costs(plan_for_all(regular([27, 9, 3, 1], 3, 5, 2)), 64)
    assert [each.shared for each in shrinking] == [each.unshared for each in shrinking]
