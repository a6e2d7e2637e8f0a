import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from partwise._features.warps import degrees_of, pyramid_for, warped
from scipy import ndimage

from partwise._features.cells import hush
from tests.naive.models import generators

sides = st.integers(2, 40)


@given(generators, sides, sides, sides, st.booleans())
def test_a_warp_is_scipys_bilinear_one_with_the_border_repeated(rng, height, width, side, mirrored):
    image = rng.integers(256, size=(height, width), dtype=np.uint8)
    centre, step = rng.uniform(-5, 45, 2) @ (1, 1j), rng.uniform(-1.2, 1.2, 2) @ (1, 1j)
    y, x = np.mgrid[:7, :side] + 0.5
    points = (
        centre + step * ((x - side / 2) * (-1 if mirrored else 1) + 1j * (y - 3.5)) - 0.5 - 0.5j
    )
    expected = ndimage.map_coordinates(image, [points.imag, points.real], float, 1, "nearest")
    levels = warped(pyramid_for(image, 1), centre, step, (7, side), mirrored)
    np.testing.assert_allclose(levels, expected, atol=0.01)


def test_a_thin_line_is_not_lost_between_wide_steps():
    image = np.zeros((64, 64), np.uint8)
    image[:, 32] = 240
    assert warped(pyramid_for(image, 6), 32 + 32j, 6, (1, 8)).sum() > 240 / 12


def test_angles_are_counter_clockwise_as_seen_and_half_a_turn_is_positive():
    turns = np.array([1, -1j, 1j, complex(-1, 0.0), complex(-1, -0.0)])
    assert degrees_of(turns).tolist() == [0, 90, -90, 180, 180]


@given(generators)
def test_only_cells_with_no_strong_orientation_are_hushed(rng):
    grid = rng.integers(50, size=(5, 7, 12), dtype=np.int16)
    expected = grid * (grid.max(axis=2, keepdims=True) >= 47)
    hush(grid, 47)
    np.testing.assert_array_equal(grid, expected)
