import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._features.pyramid import Pyramid, Window
from tests.naive import pyramid as naive
from tests.naive.models import generators

sides = st.integers(1, 150)


@given(generators, sides, sides)
def test_each_octave_is_the_rounded_mean_of_the_last(rng, height, width):
    image = rng.integers(256, size=(height, width), dtype=np.uint8)
    _, half, quarter = Pyramid(image, coarsest=8).octaves
    np.testing.assert_array_equal(half, naive.halved(image))
    np.testing.assert_array_equal(quarter, naive.halved(naive.halved(image)))


@given(generators, sides, sides, st.integers(-1, 9))
def test_samples_equal_a_triangle_filter_inside_and_outside_the_image(
    rng, height, width, pyramid_level
):
    image = rng.integers(256, size=(height, width), dtype=np.uint8)
    pyramid = Pyramid(image, coarsest=9)
    top, left = rng.integers(-8, pyramid.extent(pyramid_level)).tolist()
    window = Window(pyramid_level, top, left, *rng.integers(1, 24, 2).tolist())
    rows = range(2 * top, 2 * (top + window.height))
    columns = range(2 * left, 2 * (left + window.width))

    expected = naive.samples(image, pyramid_level, rows, columns)

    np.testing.assert_allclose(pyramid.samples(window), expected, atol=1e-3)


@pytest.mark.parametrize("rung", range(-1, 9))
def test_a_sample_of_a_ramp_has_the_grey_of_its_own_place(pyramid_level):
    ramp = np.tile(np.arange(0, 256, 2, dtype=np.uint8), (64, 1))  # 2x - 1 at x
    places = np.arange(2, 10) * 2 ** (pyramid_level / 2) / 2
    samples = Pyramid(ramp, pyramid_level).samples(Window(pyramid_level, 1, 1, 1, 4))
    np.testing.assert_allclose(
        samples[0], 2 * places - 1, atol=0.2 * 2 ** (max(pyramid_level, 2) / 2)
    )
