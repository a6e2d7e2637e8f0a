"""Standing a deformable class's examples alike."""

import numpy as np
import pytest

from partwise._model.poses import Ranges
from partwise._model.scorers import PosePrior
from partwise._training.alignment import _fitted_hull, aligned_examples
from partwise._training.data.training_set import Options, read_examples
from partwise._training.scorers.angles import as_examples_stand
from tests.drawing import crop
from tests.training.turned_pages import turned_page

ANY_ANGLE = Ranges((1, 1), 180)


def stood(label, angles, mirrored=(), ranges=ANY_ANGLE, rotated=False):
    pages = [turned_page(label, a, n in mirrored, n, rotated) for n, a in enumerate(angles)]
    [examples] = read_examples(pages, [label], Options(0, ranges))
    return aligned_examples(examples, 0, ranges, True)


def errors(examples, angles):
    """In degrees. A turn is clockwise, since y points down."""
    return np.angle([e.turn for e in examples] * np.exp(1j * np.radians(angles)), deg=True)


@pytest.mark.parametrize("seed", range(3))
def test_examples_at_any_angles_get_their_angles_and_their_tight_boxes(seed):
    angles = [0, *np.random.default_rng(seed).uniform(-180, 180, 6)]
    examples, _ = stood("E", angles)
    assert np.abs(errors(examples, angles)).max() < 10
    # Upright boxes hardly show that it fills its corners, so those that are askew come out large.
    for each in examples:
        assert each.sides == pytest.approx(crop("E", 48).shape, rel=0.3)
        assert each.sides[0] > 1.15 * each.sides[1]


def test_mirror_images_are_flipped_back_and_quarter_turns_stay_exact():
    angles = [0, 90, 180, -90, 0, 90]
    examples, _ = stood("F", angles, (2, 3, 4), Ranges((1, 1), 180, mirror=True))
    assert [each.flipped for each in examples] == [False, False, True, True, True, False]
    assert errors(examples, angles) == pytest.approx(0, abs=1e-6)


def test_the_boxes_of_an_ellipse_show_it_rounder_than_a_rectangle():
    angles = np.array([0, 10, 20, 30, 65, 75, 100, 165.0] * 2)
    cos, sin = np.abs(np.cos(np.radians(angles))), np.abs(np.sin(np.radians(angles)))
    sides = np.array([[20 * cos, 60 * sin], [20 * sin, 60 * cos]]).transpose(2, 0, 1)
    rectangle = _fitted_hull(sides.sum(axis=2), angles)[0]
    ellipse = _fitted_hull(np.linalg.norm(sides, axis=2), angles)[0]
    assert rectangle.roundness < ellipse.roundness
    assert [rectangle.aspect, ellipse.aspect] == pytest.approx([-np.log(3)] * 2, abs=0.2)


def test_a_rotated_box_gives_the_angle_and_the_sides_of_a_shape_that_shows_neither():
    angles = [10, 47, -100, 163]
    examples, _ = stood("circle", angles, rotated=True)
    # A labeller may start a box at any of its sides.
    assert (errors(examples, angles) + 45) % 90 == pytest.approx(45)
    assert [tuple(each.sides) for each in examples] == [(48, 48)] * 4


def test_angles_cost_less_as_more_examples_stand_at_them():
    usual = PosePrior(half_turn=0.5, mirrored=0, turned=1.0, beyond_angles=0, beyond_sizes=0)
    upright, square, askew = (
        as_examples_stand(usual, [stood("F", angles * 3, rotated=True)[0]], 0)
        for angles in ([0, 0, 0, 0], [0, 90, 180, -90], [20, 65, 140, -50])
    )
    assert upright == usual
    assert square.turned < 0.1 and square.askew > 1
    assert (askew.turned, askew.askew) == (0, 0)


def test_rotated_boxes_give_the_frame_at_quarter_turns_too():
    angles = [90, 180, -90, 0]
    examples, _ = stood("F", angles, ranges=Ranges((1, 1), quarter_turns=True), rotated=True)
    assert errors(examples, angles) == pytest.approx(0, abs=1e-6)
