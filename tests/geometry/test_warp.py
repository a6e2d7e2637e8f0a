import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._geometry.warp import as_grey, remap, warp
from tests.naive.models import generators
from tests.naive.pyramid import halved

sides = st.integers(2, 40)


def bilinear(image, ys, xs):
    return ndimage.map_coordinates(image, [ys - 0.5, xs - 0.5], float, 1, "nearest")


def grid(shape, centre, step, mirrored):
    """Where each pixel of a warp lies in the image, as y and x."""
    y, x = np.indices(shape) + 0.5
    points = centre + step * ((x - shape[1] / 2) * (-1) ** mirrored + 1j * (y - shape[0] / 2))
    return points.imag, points.real


@given(generators, sides, sides, sides)
def test_a_warp_is_scipys_bilinear_one_with_the_border_repeated(rng, height, width, side):
    image = rng.integers(256, size=(height, width), dtype=np.uint8)
    centres, steps = rng.uniform(-5, 45, (4, 2)) @ (1, 1j), rng.uniform(-1.2, 1.2, (4, 2)) @ (1, 1j)
    poses = centres, steps, [False, True, True, False]
    expected = [bilinear(image, *grid((7, side), *each)) for each in zip(*poses, strict=True)]
    np.testing.assert_allclose(warp([image], Pose.of(*poses), (7, side)), expected, atol=0.01)


@pytest.mark.parametrize(("step", "halvings"), [(1.5, 0), (2, 1), (3, 1), (4, 2), (50, 2)])
def test_wide_steps_read_a_halving_as_far_as_there_is_one(step, halvings):
    image = np.random.default_rng(0).integers(256, size=(90, 101), dtype=np.uint8)
    octaves, turn = [image, halved(image), halved(halved(image))], step * (0.6 + 0.8j)
    ys, xs = np.divide(grid((9, 12), 48 + 41j, turn, False), 2**halvings)
    [levels] = warp(octaves, Pose.of(48 + 41j, turn), (9, 12))
    np.testing.assert_allclose(levels, bilinear(octaves[halvings], ys, xs), atol=0.01)


def test_a_thin_line_is_not_lost_between_wide_steps():
    image = np.zeros((64, 64), np.uint8)
    image[:, 32] = 240
    assert warp(Pyramid.for_step(image, 6).octaves, Pose.of(32 + 32j, 6), (1, 8)).sum() > 240 / 12


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_a_picture_that_was_flipped_and_turned_comes_back_exactly(quarters, mirrored):
    upright = np.random.default_rng(0).integers(256, size=(6, 19), dtype=np.uint8)
    image = np.rot90(upright[:, ::-1] if mirrored else upright, quarters).copy()
    pose = Pose.of(complex(*image.shape[::-1]) / 2, turn_of(90 * quarters), mirrored)
    np.testing.assert_array_equal(as_grey(warp([image], pose, upright.shape)[0]), upright)


@given(generators, sides, sides, st.lists(st.integers(0, 20), min_size=1, max_size=3))
def test_remapping_is_scipys_at_any_points_in_any_shape(rng, height, width, shape):
    image = rng.integers(256, size=(height, width), dtype=np.uint8)
    ys, xs = rng.uniform(-5, 45, (2, *shape))
    levels = remap(image, ys, xs)
    assert levels.shape == tuple(shape)
    np.testing.assert_allclose(levels, bilinear(image, ys, xs), atol=0.01)


def test_remapping_as_worked_by_hand():
    image = np.uint8([[0, 100], [40, 200]])
    ys, xs = np.array([(0.5, 0.5), (0.5, 1.25), (1, 1), (-9, 9), (1e9, -1e9)]).T
    assert remap(image, ys, xs).tolist() == [0, 75, 85, 100, 40]


def test_grey_levels_are_rounded_and_clipped():
    assert as_grey(np.float32([-3, 0.4, 0.6, 254.6, 300])).tolist() == [0, 0, 1, 255, 255]
