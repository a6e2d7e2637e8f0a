"""Held-out scores, on features that are two noisy patterns."""

from dataclasses import replace

import numpy as np
import pytest

from partwise._model.scorers import Calibration, Score
from partwise._training.scorers.config import ScorerConfig, SelfTrainingConfig
from partwise._training.scorers.cross_validation import cross_validated
from partwise._training.scorers.linear_head import RoiBatch
from partwise._training.scorers.mining import Status
from tests.naive.models import class_of
from tests.training.tables import DEPTH, blank_head, features_about, mined_of

SHAPE = class_of(linear_head=blank_head(), calibration=Calibration(outline=1.0, linear=0.5))
MATCH, OTHER = np.resize([80, 20], DEPTH), np.resize([20, 20, 80, 80], DEPTH)
NO_MARKS = np.empty((0, DEPTH), np.int8)


def batch_of(rng):
    features = np.vstack([features_about(MATCH, 100, rng), features_about(OTHER, 100, rng)])
    return RoiBatch(features, np.arange(200) < 100, np.arange(200) % 2)


def mined_from(rng, *groups):
    """Each group is a status, a pattern and a count."""
    features = np.vstack([features_about(pattern, count, rng) for _, pattern, count in groups])
    return mined_of([s for s, _, count in groups for _ in range(count)], features=features)


def validated(rng, mined, detected=0, **rule):
    config = ScorerConfig(self_training=SelfTrainingConfig(**rule))
    return cross_validated(SHAPE, batch_of(rng), mined, NO_MARKS, detected, config)


def page(rng, instances):
    groups = (Status.UNLABELLED, MATCH, instances), (Status.UNLABELLED, OTHER, 400)
    return mined_from(rng, *groups, (Status.VALIDATION, MATCH, 200))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("instances", [0, 100])
def test_unlabelled_instances_are_counted_ranked_first_and_kept_out_of_the_negatives(
    seed, instances
):
    rng = np.random.default_rng(seed)
    held = validated(rng, page(rng, instances))

    assert held.instances == pytest.approx(instances, rel=0.25)
    assert sorted(held.ranked[:instances]) == list(range(instances))
    assert sorted(held.samples) == list(range(instances + 400, instances + 600))
    assert not held.wrong[:instances].any() and not held.wrong[held.samples].any()
    assert held.wrong.sum() > 300


def test_what_is_detected_already_is_spared_whatever_the_count():
    rng = np.random.default_rng(0)
    held = validated(rng, page(rng, 0), detected=10, spared_of_detections=3, spared_per_page=5)
    assert np.array_equal(np.flatnonzero(held.wrong), np.sort(held.ranked[35:]))


def test_a_weaker_candidate_on_a_spared_object_is_spared_too():
    rng = np.random.default_rng(0)
    mined = page(rng, 20)
    places = np.arange(len(mined), dtype=float)
    places[20:40] = places[:20] + 0.1
    held = validated(rng, mined_of(mined.status, features=mined.features, places=places))
    assert not held.wrong[:40].any() and not np.isin(np.arange(20, 40), held.ranked).any()


def test_clutter_that_is_the_very_shape_is_no_negative_unless_the_labels_say_so():
    rng = np.random.default_rng(0)
    mined = mined_from(rng, (Status.DOUBTFUL, OTHER, 50), (Status.DOUBTFUL, MATCH, 1))
    mined.features[-1] = MATCH
    assert validated(rng, mined).wrong.tolist() == [True] * 50 + [False]
    assert validated(rng, replace(mined, status=np.full(51, Status.WRONG))).wrong.all()


def test_no_candidate_is_scored_by_a_head_that_was_trained_on_it():
    """A look-alike is wrong in fold 0 alone, so it is only in fold 1 that a head knows it."""
    rng = np.random.default_rng(0)
    look_alike = np.where(np.arange(DEPTH) < 8, 100 - MATCH, MATCH)
    mined = mined_from(rng, (Status.WRONG, look_alike, 40), (Status.VALIDATION, look_alike, 40))
    held = validated(rng, replace(mined, fold=np.repeat([0, 1], 40)))
    assert held.linear[:40].min() > 0 > held.linear[40:].max()


def test_the_held_out_odds_have_no_bias_and_no_pose_prior():
    rng = np.random.default_rng(0)
    mined = page(rng, 5)
    mined.candidates.scores[:] = rng.normal(size=mined.candidates.scores.shape)
    weights = Calibration(bias=9, proposal=2, outline=3, linear=0.5, box_prior=4, truncation=5)
    shape = replace(SHAPE, calibration=weights)

    held = cross_validated(shape, batch_of(rng), mined, NO_MARKS, 0, ScorerConfig())

    others = mined.candidates.scores[:, [Score.PROPOSAL, Score.OUTLINE, Score.BOX_PRIOR]]
    np.testing.assert_allclose(held.odds, others @ [2, 3, 4] + held.linear / 2)


def test_with_nothing_mined_there_is_nothing_to_count():
    held = validated(np.random.default_rng(0), mined_of([]))
    assert held.instances == len(held.odds) == len(held.samples) == len(held.ranked) == 0
