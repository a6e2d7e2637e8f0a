import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._geometry.boxes import corners_of
from partwise._geometry.pose import Pose, turn_of
from tests.naive.models import generators


def random_points(rng, count):
    return rng.uniform(-100, 100, (count, 2)) @ (1, 1j)


def random_poses(rng, count):
    turns = rng.uniform(0.1, 10, count) * np.exp(1j * rng.uniform(-np.pi, np.pi, count))
    return Pose.of(random_points(rng, count), turns, rng.random(count) < 0.5)


def test_upright_is_the_identity():
    assert Pose.of(0).matrix.tolist() == [[[1, 0, 0], [0, 1, 0]]]
    assert Pose.of(0).to_image([3 + 4j, -1j]).tolist() == [3 + 4j, -1j]


def test_a_quarter_turn_at_twice_the_size_as_worked_by_hand():
    # With y down, counter-clockwise takes right to up, and down to right.
    pose = Pose.of(10 + 20j, 2 * turn_of(90))
    assert pose.to_image([0, 1, 1j, 3 + 4j]).tolist() == [10 + 20j, 10 + 18j, 12 + 20j, 18 + 14j]
    assert pose.matrix.tolist() == [[[0, 2, 10], [-2, 0, 20]]]
    assert pose.angle.tolist() == [90]


def test_a_shape_is_mirrored_before_it_is_turned():
    # Right goes to left, and then down. In the other order it would end up pointing up.
    pose = Pose.of(0, turn_of(90), mirrored=True)
    assert pose.to_image([1, 1j]).tolist() == [1j, 1]
    assert pose.angle.tolist() == [90]


@given(generators)
def test_to_own_undoes_to_image_and_the_reverse(rng):
    poses, points = random_poses(rng, 9), random_points(rng, 9)
    np.testing.assert_allclose(poses.to_own(poses.to_image(points)), points, atol=1e-9)
    np.testing.assert_allclose(poses.to_image(poses.to_own(points)), points, atol=1e-9)


@given(generators, st.floats(-180, 180), st.floats(0.1, 10), st.booleans())
def test_a_pose_is_a_flip_then_a_rotation_matrix_then_a_shift(rng, angle, scale, mirrored):
    cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    linear = scale * np.array([[cosine, sine], [-sine, cosine]]) @ np.diag([(-1) ** mirrored, 1])
    shift, xy = rng.uniform(-100, 100, 2), rng.uniform(-100, 100, (5, 2))

    pose = Pose.of(complex(*shift), turn_of(angle), mirrored).scaled(scale)

    np.testing.assert_allclose(pose.matrix[0], np.column_stack([linear, shift]), atol=1e-9)
    expected = (xy @ linear.T + shift) @ (1, 1j)
    np.testing.assert_allclose(pose.to_image(xy @ (1, 1j)), expected, atol=1e-9)


def test_angles_are_counter_clockwise_as_seen_and_half_a_turn_is_positive():
    turns = np.array([1, -1j, 1j, complex(-1, 0.0), complex(-1, -0.0)])
    assert Pose.of(np.zeros(5), turns).angle.tolist() == [0, 90, -90, 180, 180]


@given(st.floats(-179.9, 180), st.floats(0.1, 10))
def test_an_angle_comes_back_at_any_scale(angle, scale):
    assert Pose.of(0, scale * turn_of(angle)).angle == pytest.approx([angle], abs=1e-9)


def test_quarter_turns_are_exact():
    assert turn_of([0, 90, 180, -90, 360]).tolist() == [1, -1j, -1, 1j, 1]


@given(st.floats(-180, 180))
def test_a_box_turns_the_same_way_as_a_pose(angle):
    [corners] = corners_of(np.array([(10.0, 20, 16, 24)]), np.array([angle]))
    expected = Pose.of(13 + 22j, turn_of(angle)).to_image([-3 - 2j, 3 - 2j, 3 + 2j, -3 + 2j])
    np.testing.assert_allclose(corners @ (1, 1j), expected)
