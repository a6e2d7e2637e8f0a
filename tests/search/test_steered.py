"""Matched filters, which say where a deformable class is parsed when it may turn."""

import numpy as np
import pytest
from hypothesis import given, settings

from partwise._features.cells import cells
from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import Pose, turn_of
from partwise._model.examples import Picture
from partwise._model.leaves import ORIENTATIONS
from partwise._model.poses import TURNS, Ranges
from partwise._search.candidates import Candidates
from partwise._search.filter_banks import bank_of, best_filters, in_bytes
from partwise._search.matched_filters import ZOOMS, forms_of, matched_filters, varied_ink
from partwise._search.steered import (
    _inked,
    _running_totals,
    _wholeness,
    at_alike_poses,
    distinct,
    fanned,
)
from partwise._training.data.examples import exemplar_of, from_crop
from tests.drawing import crop, posed
from tests.naive import steered as naive
from tests.naive.models import generators

ANY_POSE = Ranges((1, 1), 180, mirror=True)


def exemplars(*labels, size=48):
    crops = (crop(label, size, seed) for seed, label in enumerate(labels))
    return [exemplar_of(from_crop(0, Picture(each))) for each in crops]


@settings(max_examples=15)
@given(generators)
def test_the_kernel_gives_the_best_of_the_filters_tried_one_by_one(rng):
    count, side = rng.integers(1, 40), 2 * rng.integers(1, 4) + 1
    weights = rng.normal(size=(count, side, side, ORIENTATIONS)) * (rng.random((side, 1, 1)) < 0.8)
    weights, bias = np.float32(weights / 1000 / side), rng.normal(0, 0.1, count)
    grid = rng.integers(90, size=(20, 17, ORIENTATIONS), dtype=np.int16)
    y, x = rng.integers(3, 14, (2, rng.integers(1, 130)))

    score, which = best_filters(bank_of(weights, bias), in_bytes(grid), 17 * y + x)

    every = np.array([naive.scores(weights, bias, grid, *each) for each in zip(y, x, strict=True)])
    # Weights and cells are rounded to a few bits. The scores have a deviation of about 0.15.
    assert score == pytest.approx(every.max(axis=1), abs=0.035)
    assert every[np.arange(len(y)), which] == pytest.approx(score, abs=0.035)


@given(generators)
def test_places_are_tried_that_have_ink_beyond_their_two_chief_orientations(rng):
    grid = rng.integers(9, size=(11, 12, ORIENTATIONS), dtype=np.uint8)
    windows = {
        (y, x): grid[None, y - 1 : y + 2, x - 1 : x + 2] for y in range(2, 9) for x in range(2, 10)
    }
    expected = [
        12 * y + x for (y, x), w in windows.items() if (x + y) % 2 == 0 and varied_ink(w) >= 200
    ]
    assert _inked(_running_totals(grid), 1, 2, 200).tolist() == expected


def test_a_peak_is_dropped_for_a_better_one_of_its_object_and_only_for_that():
    poses = Pose.of(
        [100, 103, 100, 100, 100, 150], turn_of([0, 15, 90, 0, 0, 0]), [0, 0, 0, 1, 0, 0]
    )
    peaks = Candidates.of(poses, np.outer([40, 46, 40, 40, 80, 40], (1.0, 1.0)), np.arange(6))
    assert distinct(peaks).label.tolist() == [0, 2, 3, 4, 5]


def test_a_nearly_round_shape_is_tried_again_at_a_quarter_turn_and_a_lopsided_one_is_not():
    def again(pixels):
        own = [exemplar_of(from_crop(0, Picture(pixels)))]
        peak = Candidates.of(Pose.of([50], turn_of(90)), np.full((1, 2), 48.0), 0)
        ranges = Ranges((1, 1), 180)
        return at_alike_poses(matched_filters(own, ranges, True, False), peak, ranges)

    barred = crop("circle", 48).copy()
    barred[23:26, 3:-3] = 0
    assert set(again(crop("square", 48)).pose.angle.round()) >= {180, -90}
    assert np.abs(again(barred).pose.angle).min() < 16
    assert set(again(crop("flag", 48)).pose.angle.round()) <= {90}


@pytest.mark.parametrize(
    ("label", "most"), [("circle", 2), ("square", TURNS // 4), ("valve", TURNS // 2)]
)
def test_poses_that_symmetry_makes_equal_share_a_filter(label, most):
    assert len(matched_filters(exemplars(label), ANY_POSE, True, False)) <= most * len(ZOOMS)


@pytest.mark.parametrize(("angle", "mirrored"), [(0, False), (75, False), (-120, True)])
def test_the_best_filter_has_the_pose_of_a_shape_without_symmetry(angle, mirrored):
    filters = matched_filters(exemplars("F", "F"), ANY_POSE, True, False)
    page = posed(crop("F", 48, seed=9), (200, 200), 100 + 100j, angle, mirrored=mirrored)
    grid = cells(Pyramid(page, 6), Window(6, 0, 0, 25, 25), True)  # of 8 px
    y, x = np.mgrid[8:17, 8:17].reshape(2, -1)

    score, which = best_filters(bank_of(filters.weights, filters.bias), in_bytes(grid), 25 * y + x)

    best = filters[which[[score.argmax()]]]
    assert (y[score.argmax()], x[score.argmax()], best.mirrored[0]) == (12, 12, mirrored)
    assert -np.angle(best.turn[0], deg=True) == pytest.approx(angle, abs=1)


def test_a_class_is_split_into_its_drawn_forms_and_one_form_stays_whole():
    mixed = exemplars("cross", "circle", "cross", "cross", "circle", "cross", "circle")
    assert forms_of(mixed, True, False) == [[0, 2, 3, 5], [1, 4, 6]]
    assert forms_of(exemplars(*["flag"] * 7), True, False) == [list(range(7))]


@pytest.mark.parametrize(("elongation", "angles"), [(2, [30]), (7, [25, 30, 35])])
def test_a_long_shape_is_parsed_between_the_steps_of_angle(elongation, angles):
    peak = Candidates.of(Pose.of([50], turn_of(30)), np.full((1, 2), 48.0), 0)
    assert fanned(peak, elongation).pose.angle == pytest.approx(angles)


def test_wholeness_is_that_of_the_ninths_taken_one_by_one():
    own, rng = matched_filters(exemplars("F"), ANY_POSE, True, False), np.random.default_rng(0)
    grid = rng.integers(12, size=(20, 23, ORIENTATIONS), dtype=np.uint8)
    (y, x), which = rng.integers(7, 13, (2, 30)), rng.integers(len(own), size=30, dtype=np.int32)

    found = _wholeness(
        grid, 23 * y + x, which, own.weights, own.ninth, own.shares, own.level, own.length
    )

    expected = [
        naive.wholeness(own, n, 8.0 * grid, *at) for n, *at in zip(which, y, x, strict=True)
    ]
    assert found == pytest.approx(expected, abs=1e-4)
    assert own.shares.sum(axis=1) == pytest.approx(1, abs=1e-3)
