import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import turn_of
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


@pytest.mark.parametrize("pyramid_level", range(-1, 9))
def test_a_sample_of_a_ramp_has_the_grey_of_its_own_place(pyramid_level):
    ramp = np.tile(np.arange(0, 256, 2, dtype=np.uint8), (64, 1))  # 2x - 1 at x
    places = np.arange(2, 10) * 2 ** (pyramid_level / 2) / 2
    samples = Pyramid(ramp, pyramid_level).samples(Window(pyramid_level, 1, 1, 1, 4))
    np.testing.assert_allclose(
        samples[0], 2 * places - 1, atol=0.2 * 2 ** (max(pyramid_level, 2) / 2)
    )


def test_the_upright_frame_is_the_pyramid_itself():
    pyramid = Pyramid(np.zeros((5, 7), np.uint8), 0)
    assert pyramid.in_frame(turn_of(0), mirrored=False) is pyramid


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", [-1, 0, 1, 2])
@given(rng=generators, pyramid_level=st.integers(-1, 8))
def test_a_frame_has_the_samples_of_the_image_that_stands_its_shapes_upright(
    quarters, mirrored, rng, pyramid_level
):
    # Each octave halves from the image's own corner, which is the frame's too for even sides.
    octaves = max(0, (pyramid_level - 3) // 2)
    upright = rng.integers(256, size=rng.integers(2, 40, 2) << octaves, dtype=np.uint8)
    image = np.rot90(upright[:, ::-1] if mirrored else upright, quarters)
    view = Pyramid(image, 8).in_frame(turn_of(90 * quarters), mirrored)
    top, left = rng.integers(-8, view.extent(pyramid_level)).tolist()
    window = Window(pyramid_level, top, left, *rng.integers(1, 24, 2).tolist())
    rows = range(2 * top, 2 * (top + window.height))
    columns = range(2 * left, 2 * (left + window.width))

    expected = naive.samples(upright, pyramid_level, rows, columns)

    assert view.shape == upright.shape
    np.testing.assert_allclose(view.samples(window), expected, atol=1e-3)


@given(st.floats(-180, 180), st.booleans())
def test_a_frame_is_the_least_rectangle_around_the_turned_image(angle, mirrored):
    view = Pyramid(np.zeros((30, 70), np.uint8), 0).in_frame(turn_of(angle), mirrored)
    corners = view.frame.to_own([0, 70, 30j, 70 + 30j])
    assert (corners.imag.min(), corners.real.min()) == pytest.approx((0, 0), abs=1e-9)
    assert (corners.imag.max(), corners.real.max()) == pytest.approx(view.shape, abs=0.501)


@given(st.floats(-180, 180), st.booleans(), st.integers(0, 6))
def test_a_sample_of_a_ramp_in_any_frame_has_the_grey_of_its_place(angle, mirrored, pyramid_level):
    ramp = np.tile(np.arange(0, 256, 2, dtype=np.uint8), (128, 1))  # 2x - 1 at x
    view = Pyramid(ramp, pyramid_level).in_frame(turn_of(angle), mirrored)
    top, left = (cells // 2 - 2 for cells in view.extent(pyramid_level))
    y, x = np.mgrid[2 * top : 2 * top + 8, 2 * left : 2 * left + 8] * 2 ** (pyramid_level / 2) / 2

    samples = view.samples(Window(pyramid_level, top, left, 4, 4))

    # Half a grey level is lost in rounding the warp, and the filter is not quite centred.
    np.testing.assert_allclose(samples, 2 * view.frame.to_image(x + 1j * y).real - 1, atol=1.25)
