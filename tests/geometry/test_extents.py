"""The upright box around a turned shape."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._geometry.boxes import extents, sides_of
from partwise._geometry.pose import Pose, turn_of
from partwise._search.candidates import Candidates

SIDES, ANGLES = st.tuples(*[st.floats(2, 200)] * 2), st.floats(-180, 180)
OUTLINES = {
    0: np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j]),
    0.5: np.exp(1j * np.linspace(0, 2 * np.pi, 4000)),
}


@given(SIDES, ANGLES, st.sampled_from(list(OUTLINES)))
def test_extents_are_those_of_a_turned_rectangle_or_ellipse(sides, angle, roundness):
    unit = OUTLINES[roundness]
    points = (unit.real * sides[1] + 1j * unit.imag * sides[0]) / 2 * np.exp(1j * np.radians(angle))
    expected = np.ptp(points.imag), np.ptp(points.real)
    assert extents(sides, angle, roundness) == pytest.approx(expected, rel=1e-3)


def turned(sides, angle, roundness):
    pose = Pose.of(50 + 30j, turn_of(angle))
    return Candidates.of(pose, np.array([sides], float), 0).rounded(np.array([roundness]))


def test_a_disc_has_the_same_bounds_at_any_angle_though_its_corners_reach_further():
    disc = turned((20, 20), 45, 0.5)
    assert disc.bounds[0] == pytest.approx([40, 20, 60, 40])
    assert sides_of(disc.enclosing)[0] == pytest.approx([20 * 2**0.5] * 2)


@given(SIDES, ANGLES, SIDES)
def test_a_candidate_that_is_put_within_a_box_has_those_bounds_and_its_angle(sides, angle, wanted):
    box, before = np.array([[7, 9, 7 + wanted[1], 9 + wanted[0]]]), turned(sides, angle, 0.3)
    after = before.within(box)
    assert after.bounds == pytest.approx(box, rel=1e-4, abs=1e-2)
    assert after.pose.turn == before.pose.turn
