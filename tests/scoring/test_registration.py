import numpy as np
import pytest

from partwise._geometry.pose import Pose, turn_of
from partwise._scoring.registration import register
from tests.figures import BRACKET, HOOK, METER, Page, figure, grain, line, ring
from tests.scoring.inks import poses_on, style_from


def registered(style, pixels, pose, scale=1.0, free=True):
    samples = style.template.samples
    [frame] = style.frames(pose, np.array([scale * style.exemplar.size]))
    estimators = samples.moving if free else samples.shifting
    register(pixels, samples.points, estimators, samples.half, frame)
    return frame


def assert_lies(frame, style, page, scale=1.0):
    """The middle within a sixth of a pixel, and the axes within a hundredth."""
    [true], dot = page.placed, style.template.dot
    down = 1j * scale * dot * np.exp(-1j * np.radians(true.angle))
    right = down * (1j if true.mirrored else -1j)
    middle = frame @ (1, style.template.centre.real, style.template.centre.imag)
    assert abs(middle - true.centre) < 1 / 6
    np.testing.assert_allclose(frame[1:], (right, down), rtol=0.01)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("shape", [HOOK, METER, BRACKET], ids=["hook", "meter", "bracket"])
def test_a_known_motion_is_recovered(shape, mirrored):
    style, rng = style_from(shape), np.random.default_rng(0)
    for _ in range(8):
        angle, scale = rng.uniform(-180, 180), rng.uniform(0.9, 1.1)
        centre = complex(*rng.uniform(65, 75, 2))
        page = Page(140, 140).put(shape, centre, angle, scale, mirrored)
        start = Pose.of(
            centre + complex(*rng.uniform(-1, 1, 2)), turn_of(angle + rng.uniform(-3, 3)), mirrored
        )
        frame = registered(style, page.pixels, start, scale * rng.uniform(0.97, 1.03))
        assert_lies(frame, style, page, scale)


@pytest.mark.parametrize(("paper", "ink"), [(200, 120), (40, 230)], ids=["faded", "inverted"])
def test_paper_contrast_and_noise_do_not_move_it(paper, ink):
    style, page = style_from(HOOK), Page(100, 100, paper).put(HOOK.toned(ink), 50.3 + 49.4j, 20)
    page.levels += 3 * grain((100, 100), 0)
    assert_lies(registered(style, page.pixels, Pose.of(51 + 50j, turn_of(22))), style, page)


def test_shifting_leaves_the_angle_and_the_size_as_they_were():
    style, page = style_from(HOOK), Page(100, 100).put(HOOK, 50.7 + 48.8j)
    frame = registered(style, page.pixels, Pose.of(50 + 50j), free=False)
    assert_lies(frame, style, page)
    assert frame[1:].tolist() == [style.template.dot, 1j * style.template.dot]


def test_a_stretch_is_recovered_along_each_axis():
    def kite(x, y):
        return figure(44, 44, line(-20 * x, -20j * y, 20 * x, 20j * y, -20 * x, 20 * x), ring(5))

    style, page = style_from(kite(1, 1)), Page(100, 100).put(kite(1.06, 0.95), 50 + 50j)
    frame = registered(style, page.pixels, poses_on(page))
    np.testing.assert_allclose(frame[1:] / style.template.dot, (1.06, 0.95j), atol=0.015)


def test_a_ring_is_not_spun():
    hoop = figure(44, 44, ring(20))
    style, page = style_from(hoop), Page(100, 100).put(hoop, 50.6 + 49.3j)
    frame = registered(style, page.pixels, Pose.of(50 + 50j))
    assert abs(np.angle(frame[1], deg=True)) < 2


@pytest.mark.parametrize("centre", [50 + 50j, 0, -500 + 900j], ids=["on", "half off", "far off"])
def test_blank_paper_leaves_the_frame_where_it_was(centre):
    style, pose = style_from(HOOK), Pose.of(centre)
    [start] = style.frames(pose, np.array([style.exemplar.size]))
    np.testing.assert_array_equal(registered(style, Page(100, 100).pixels, pose), start)
