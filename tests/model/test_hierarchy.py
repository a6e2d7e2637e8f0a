import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partwise._model.hierarchy import MAX_REACH, MAX_STRIDE, Hierarchy
from tests.naive import relation
from tests.naive.models import SPREADS, level

strides, spreads = st.integers(1, MAX_STRIDE), st.sampled_from(SPREADS)


def test_costs_are_a_parabola_about_the_middle_of_the_parents_cell():
    one = level([[(0, 0, 0)]], stride=(1, 2), reach=2, spread=(1.0, 2.0))
    assert one.costs(0).tolist() == [[32, 8, 0, 8, 32]]
    assert one.costs(1).tolist() == [[12, 4, 0, 0, 4, 12]]


@given(st.tuples(strides, strides), st.integers(0, MAX_REACH), st.tuples(spreads, spreads))
def test_costs_are_the_gaussians_negative_log_density(stride, reach, spread):
    one = level([[(0, 0, 0)]], stride, reach, spread)
    for axis in (0, 1):
        expected = relation.costs(stride[axis], reach, float(np.float32(spread[axis])))
        assert one.costs(axis).tolist() == [list(expected.values())]


def test_lattices_coarsen_by_the_product_of_the_strides_below():
    levels = level([[(0, 0, 0)], [(4, 0, 0)]], (2, 1)), level([[(1, 0, 0)]], (3, 2))
    hierarchy = Hierarchy(5, levels)
    assert hierarchy.steps.tolist() == [[1, 1], [2, 1], [6, 2]]
    assert hierarchy.sizes == [5, 2, 1]
