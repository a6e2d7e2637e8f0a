import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from partwise._features.cells import cells, hush
from partwise._features.pyramid import Pyramid, Window
from partwise._model.leaves import ORIENTATIONS, WIDEST_FEATURE
from tests.naive import cells as naive
from tests.naive.models import generators, random_features

# The fast arctangent's error, in degrees.
ANGLE_ERROR = 0.3
pyramid_levels = st.integers(-1, 6)
sides = st.sampled_from([2, 4, 6, WIDEST_FEATURE])


def blotches(rng):
    """Flat areas with edges between them, at any contrast."""
    noise = ndimage.gaussian_filter(rng.normal(size=rng.integers(3, 70, 2)), 2)
    return (128 + rng.uniform(5, 127) * np.clip(15 * noise, -1, 1)).astype(np.uint8)


@given(generators, pyramid_levels, st.booleans())
def test_cells_equal_their_definition_to_within_the_arctangents_error(rng, pyramid_level, signed):
    image = blotches(rng)
    pyramid = Pyramid(image, pyramid_level)
    top, left = rng.integers(-4, pyramid.extent(pyramid_level)).tolist()
    window = Window(pyramid_level, top, left, *rng.integers(5, 20, 2).tolist())
    expected = naive.cells(image, window, signed)

    fast = cells(pyramid, window, signed).astype(float)

    # An error in angle moves a share of a cell's energy, which is its sum of squares.
    bin_width = (360 if signed else 180) / ORIENTATIONS
    moved = ANGLE_ERROR / bin_width * (expected**2).sum(axis=2, keepdims=True)
    rounding = fast + 0.3
    assert (np.abs(fast**2 - expected**2) <= moved + rounding).all()


@given(generators, pyramid_levels, st.booleans(), sides)
def test_cells_of_features_equal_their_definition(rng, pyramid_level, signed, side):
    image, features = blotches(rng), random_features(rng, side)
    pyramid = Pyramid(image, pyramid_level)
    top, left = rng.integers(-4, pyramid.extent(pyramid_level)).tolist()
    window = Window(pyramid_level, top, left, *rng.integers(5, 20, 2).tolist())

    fast = cells(pyramid, window, signed, features)

    assert np.abs(fast - naive.cells(image, window, signed, features)).max() < 0.7


@given(generators, pyramid_levels, st.booleans(), st.none() | sides)
def test_a_cell_is_the_same_in_every_window_that_holds_it(rng, pyramid_level, signed, side):
    pyramid, features = Pyramid(blotches(rng), pyramid_level), side and random_features(rng, side)
    whole = cells(pyramid, Window(pyramid_level, -3, -3, 40, 50), signed, features).copy()
    y, x, height, width = rng.integers(1, 20, 4).tolist()

    part = cells(pyramid, Window(pyramid_level, y - 3, x - 3, height, width), signed, features)

    np.testing.assert_array_equal(part, whole[y : y + height, x : x + width])


@pytest.mark.parametrize(
    ("turns", "signed", "orientation"),
    [(0, True, 0), (1, True, 9), (2, True, 6), (3, True, 3), (2, False, 0), (1, False, 6)],
)
def test_a_straight_edge_fills_the_orientation_towards_its_light_side(turns, signed, orientation):
    light_on_the_right = np.tile(np.repeat(np.uint8([0, 255]), 16), (32, 1))
    pyramid = Pyramid(np.rot90(light_on_the_right, turns), 2)
    grid = cells(pyramid, Window(2, 0, 0, 16, 16), signed)
    assert np.flatnonzero(grid.any(axis=(0, 1))).tolist() == [orientation]


def test_paper_grain_and_the_border_of_the_image_are_blank():
    grain = np.random.default_rng(0).integers(100, 103, (40, 40), np.uint8)
    assert not cells(Pyramid(grain, 2), Window(2, -5, -5, 30, 30), True).any()


@given(generators)
def test_only_cells_with_no_strong_orientation_are_blanked(rng):
    grid = rng.integers(50, size=(5, 7, 12), dtype=np.int16)
    expected = grid * (grid.max(axis=2, keepdims=True) >= 47)
    hush(grid, 47)
    np.testing.assert_array_equal(grid, expected)
