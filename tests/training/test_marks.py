"""Obeying marks, on features that are noisy copies of one pattern."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from partwise._io.model_file import read_model
from partwise._model.cnn import PIXELS
from partwise._model.marks import StoredMark
from partwise._model.scorers import Calibration, Score
from partwise._scoring.roi_pooling import score
from partwise._training.scorers.marks import obeying
from tests.naive.models import EXEMPLAR, class_of, detector_of, generators
from tests.training.tables import DEPTH, blank_head, features_about

MATCH = np.resize([80, 20], DEPTH)
SHAPE = class_of(linear_head=blank_head(), calibration=Calibration(outline=1.0, linear=0.5))
DETECTOR = detector_of([SHAPE])


def mark_of(right, features, outline, pose_prior=0):
    scores = np.zeros((len(features), len(Score)), np.float32)
    scores[:, Score.OUTLINE], scores[:, Score.POSE_PRIOR] = outline, pose_prior
    place, crop = np.float32([0, 0, 8, 8]), np.zeros((PIXELS, PIXELS), np.uint8)
    sides = np.full((len(features), 2), 8, np.float32)
    return StoredMark(right, "", place, EXEMPLAR, crop, features, sides, scores)


def best_odds(shape, mark):
    linear = mark.features @ shape.head.weights[0].ravel() + shape.head.bias[0]
    return (mark.scores[:, Score.OUTLINE] + linear / 2).max()


def obeyed(marks, rng, shape=SHAPE, detector=DETECTOR):
    shape = replace(shape, marks=tuple(marks))
    return obeying(detector, shape, features_about(MATCH, 100, rng), margin=2)


@given(generators)
def test_every_mark_ends_on_its_side_by_the_margin(rng):
    def random_mark(right):
        own = features_about(rng.normal(MATCH, 15), rng.integers(1, 5), rng, noise=3)
        return mark_of(right, own, rng.uniform(-6, 6, len(own)))

    marks = [random_mark(right) for right in rng.random(8) < 0.5]
    shape = obeyed(marks, rng)
    assert all(best_odds(shape, each) * (1 if each.right else -1) > 1.9 for each in marks)


@given(generators)
def test_a_mark_moves_no_further_than_it_must_and_the_usual_match_hardly_at_all(rng):
    mark = mark_of(False, features_about(MATCH, 1, rng, noise=20), 6)
    shape = obeyed([mark], rng)
    assert best_odds(shape, mark) == pytest.approx(-2, abs=0.02)
    assert abs(score(shape.head, MATCH[None].astype(np.int8))[0] / 2) < 0.8


def test_marks_that_hold_or_that_have_no_candidate_change_nothing():
    rng = np.random.default_rng(0)
    some = features_about(MATCH, 2, rng)
    marks = mark_of(True, some, [-9, 3]), mark_of(False, some, -3), mark_of(True, some[:0], 0)
    shape = obeyed(marks, rng)
    assert not shape.head.weights.any() and not shape.head.bias.any()


def test_marks_that_contradict_each_other_leave_the_other_matches_alone():
    rng = np.random.default_rng(0)
    same = features_about(MATCH, 1, rng, noise=20)
    shape = obeyed([mark_of(True, same, 0), mark_of(False, same, 0)], rng)
    assert np.abs(score(shape.head, features_about(MATCH, 50, rng)) / 2).max() < 1


@pytest.mark.parametrize("right", [True, False])
@pytest.mark.parametrize("pose_prior", [0, -4])
@pytest.mark.parametrize("before_cnn", [0.4, 1.3])
def test_a_mark_holds_against_a_cnn_that_disagrees(saved, right, pose_prior, before_cnn):
    rng, sign = np.random.default_rng(0), 1 if right else -1
    source = read_model(saved / "cnn-1.partwise")
    head = source.classes[0].cnn_head
    head = replace(head, weights=0 * head.weights, bias=np.float32([-5 * sign, 0, 0, 0, 0]))
    weights = replace(SHAPE.calibration, cnn=0.8, before_cnn=before_cnn)
    mark = mark_of(right, features_about(MATCH, 1, rng, noise=20), -sign, pose_prior)

    shape = obeyed([mark], rng, replace(SHAPE, cnn_head=head, calibration=weights), source)

    assert sign * (pose_prior + before_cnn * best_odds(shape, mark) + 0.8 * -5 * sign) > 2
