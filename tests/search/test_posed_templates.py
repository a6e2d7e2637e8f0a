"""The steps of the search, against the ranges that they must cover."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise import PartwiseError
from partwise._model.poses import Ranges
from partwise._model.resolution import (
    FINEST_PYRAMID_LEVEL,
    POSED_RANGE,
    cell_size,
    shared_pyramid_levels,
)
from partwise._search.posed_templates import wanted_templates
from tests.naive.models import class_of, generators

LONE = class_of(pyramid_level=FINEST_PYRAMID_LEVEL)
scales = st.lists(st.floats(0.7, 10), min_size=2, max_size=2).map(sorted).map(tuple)


@given(generators, scales, st.floats(0, 180))
def test_every_pose_in_range_is_within_half_a_step_of_a_posed_template(rng, scales, rotate):
    keys, pyramid_levels = wanted_templates([LONE], Ranges(scales, rotate))
    sizes, angles = np.log2(cell_size(pyramid_levels)) + keys[:, 4] / 4, 15 * keys[:, 3]
    for size in np.log2([*scales, rng.uniform(*scales)]):
        for angle in (-rotate, rotate, rng.uniform(-rotate, rotate)):
            turned = np.abs((angles - angle + 180) % 360 - 180)
            assert ((np.abs(sizes - size) <= 0.1251) & (turned <= 7.501)).any()


def test_octaves_share_their_posed_templates():
    keys, pyramid_levels = wanted_templates([LONE], Ranges((1, 8), 180, mirror=True))
    assert len(keys) == 13 * 24 * 2 and set(pyramid_levels) == {-1, 1, 3, 5}
    assert len(np.unique(keys, axis=0)) == 4 * 24 * 2


def test_too_many_poses_are_refused_with_their_count():
    with pytest.raises(PartwiseError, match="624,000 poses"):
        wanted_templates([LONE] * 1000, Ranges((1, 8), 180, mirror=True))


@given(generators, st.integers(1, 40), st.sets(st.integers(-1, 12), max_size=2))
def test_each_shape_gets_a_pyramid_level_that_suits_it(rng, count, taken):
    lengths = np.exp(rng.uniform(np.log(3), np.log(2000), count))
    sizes = lengths * rng.uniform(0.1, 1, count)
    cells = lengths / cell_size(shared_pyramid_levels(lengths, sizes, taken))
    assert ((POSED_RANGE[0] <= cells) & (cells <= POSED_RANGE[1])).all()


def test_a_library_shares_one_pyramid_level_though_it_has_a_speck():
    lengths = np.array([5, *np.linspace(30, 100, 99)])
    assert set(shared_pyramid_levels(lengths, lengths)) == {5}


def test_a_narrow_shape_gets_finer_cells_than_a_square_of_its_length():
    levels = (shared_pyramid_levels(np.array([88.0]), np.array([size]))[0] for size in (88, 58))
    assert [cell_size(each) for each in levels] == pytest.approx([8, 5.66], abs=0.01)
