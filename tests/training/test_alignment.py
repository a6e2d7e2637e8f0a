"""Standing a deformable class's examples alike."""

import numpy as np
import pytest

from partwise._model.poses import Ranges
from partwise._model.scorers import PosePrior
from partwise._training.alignment import aligned_examples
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
    assert np.abs(errors(examples, angles)).max() < 8
    for each in examples:
        assert each.sides == pytest.approx(crop("E", 48).shape, rel=0.16)


def test_mirror_images_are_flipped_back_and_quarter_turns_stay_exact():
    angles = [0, 90, 180, -90, 0, 90]
    examples, _ = stood("F", angles, (2, 3, 4), Ranges((1, 1), 180, mirror=True))
    assert [each.flipped for each in examples] == [False, False, True, True, True, False]
    assert errors(examples, angles) == pytest.approx(0, abs=1e-6)


def test_a_disc_is_rounder_than_a_square():
    angles = [0, 20, 45, 65, 100, 130]
    assert stood("square", angles)[1] <= 0.15 < 0.3 <= stood("circle", angles)[1]


def test_a_rotated_box_gives_the_angle_and_the_sides_of_a_shape_that_shows_neither():
    angles = [10, 47, -100, 163]
    examples, _ = stood("circle", angles, rotated=True)
    assert errors(examples, angles) == pytest.approx(0, abs=1e-6)
    assert [tuple(each.sides) for each in examples] == [(48, 48)] * 4


def test_angles_cost_less_as_more_examples_stand_at_them():
    usual = PosePrior(half_turn=0.5, mirrored=0, turned=1.0, beyond_angles=0, beyond_sizes=0)
    upright, square, askew = (
        as_examples_stand(usual, [stood("circle", angles * 3, rotated=True)[0]], 0)
        for angles in ([0, 0, 0, 0], [0, 90, 180, -90], [20, 65, 140, -50])
    )
    assert upright == usual
    assert square.turned < 0.1 and square.askew > 1
    assert (askew.turned, askew.askew) == (0, 0)
