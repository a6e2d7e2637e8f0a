"""Calibration on held-out scores that are made by hand, and on one whole training."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

import partwise
from partwise._model.scorers import Calibration, PosePrior, Score
from partwise._training.data.scenes import Kind
from partwise._training.scorers.calibration import calibrated
from partwise._training.scorers.config import CalibrationConfig, ScorerConfig
from partwise._training.scorers.mining import Status
from tests.drawing import crop, grid
from tests.naive.models import EXEMPLAR, class_of, detector_of, generators
from tests.naive.suppression import iou
from tests.training.tables import blank_head, held_out_of, mined_of, training_set_of

DEFORMABLE = class_of(
    rigid=False,
    linear_head=blank_head(),
    calibration=Calibration(proposal=1.0, linear=0.5),
    pose_prior=PosePrior(0, 0, 1, 0, 0),
)
RIGID = class_of(linear_head=blank_head(), calibration=Calibration(outline=1.0, linear=0.5))
ALLOWANCES = "base", "of_mistakes", "unseen", "of_samples", "few_examples", "into_the_gap"
NO_ALLOWANCES = CalibrationConfig(**dict.fromkeys(ALLOWANCES, 0), typical=0, real_mistakes=5)
SAMPLES, MISTAKES = [6, 8, 10, 12, 14], [7, 5, 4, 1, 0]
VALVE = frozenset(["valve"])


def first_calibrated(config, kind=Kind.CLUTTER, examples=1, samples=SAMPLES, **options):
    mined = mined_of([Status.VALIDATION] * len(samples) + [Status.WRONG] * len(MISTAKES))
    config = ScorerConfig(calibration=replace(NO_ALLOWANCES, **config))
    shape = replace(DEFORMABLE, exemplars=(EXEMPLAR,) * examples)
    held = held_out_of(mined, [*samples, *MISTAKES])
    return calibrated(shape, training_set_of([kind], config, **options), mined, held, anew=True)


@pytest.mark.parametrize(
    ("config", "case", "threshold"),
    [
        ({}, {}, 0),
        ({"base": 1.5}, {}, 1.5),
        ({"of_mistakes": 0.5}, {}, 2),  # of the third strongest
        ({"unseen": 2, "of_samples": 0.25}, {}, 2 + 8 / 4),
        ({"unseen": 2, "of_samples": 0.25}, {"kind": Kind.COMPLETE}, (2 + 8 / 4) / 2),
        ({"unseen": 50}, {}, 10),  # no further than the median sample
        ({"base": 1, "unseen": 2}, {"samples": []}, 1),
        ({"few_examples": 2}, {}, -2),
        ({"few_examples": 2}, {"examples": 2}, -0.5),
        ({"typical": 1, "into_the_gap": 0.5}, {}, 0),
        ({"typical": 1}, {"typical": VALVE}, -1),
        ({"base": 2, "into_the_gap": 0.5}, {"exhausted": VALVE}, 5),
        ({"base": 9, "into_the_gap": 0.5}, {"exhausted": VALVE}, 9),
    ],
)
def test_the_first_threshold_as_worked_by_hand(config, case, threshold):
    weights = first_calibrated(config, **case).calibration
    assert weights.bias == pytest.approx(-threshold)
    assert weights.weights == DEFORMABLE.calibration.weights


def test_an_allowance_for_unseen_mistakes_makes_other_angles_cheaper():
    unseen, seen = (first_calibrated({}, k).pose_prior for k in (Kind.CLUTTER, Kind.COMPLETE))
    assert 0 < unseen.turned < seen.turned < DEFORMABLE.pose_prior.turned


def recalibrated(shape, others, linear, before, kind=Kind.COMPLETE, pose_prior=0, **options):
    """The first half of the rows are validation samples, and the rest are mistakes."""
    status = np.repeat([Status.VALIDATION, Status.WRONG], len(others) // 2)
    mined = mined_of(status, odds=before + pose_prior)
    mined = replace(mined, candidates=mined.candidates.scored(Score.POSE_PRIOR, pose_prior))
    held = held_out_of(mined, others + shape.calibration.linear * linear, linear)
    data = training_set_of([kind], **options)
    return calibrated(shape, data, mined, held, anew=False).calibration


@pytest.mark.parametrize("shape", [RIGID, DEFORMABLE], ids=["rigid", "deformable"])
@given(rng=generators)
def test_a_typical_instance_keeps_its_odds_when_a_class_is_trained_again(shape, rng):
    others, gain = rng.normal(size=22), rng.normal(0, 5)
    linear = rng.normal(rng.normal(0, 10), 3, 22)

    new = recalibrated(shape, others, linear, others + gain, pose_prior=-rng.random(22))

    assert np.median(new.bias + new.linear * linear[:11]) == pytest.approx(gain)
    assert shape.rigid or new.linear == 0.5


def test_examples_of_a_new_style_do_not_lower_the_odds_of_the_old_one():
    before = np.array([9.0, 9, -20, -20, -20] + [-30] * 5)  # two old samples and three new
    linear, base = np.repeat([4.0, -40], 5), detector_of([DEFORMABLE])

    new = recalibrated(DEFORMABLE, np.zeros(10), linear, before, base=base)

    assert new.bias + new.linear * 4 == pytest.approx(9)


def test_a_rigid_class_trusts_its_linear_head_as_far_as_that_proves_better():
    truth, noise = np.repeat([1.0, -1], 30), np.random.default_rng(0).normal(0, 6, 60)
    alike = np.full(60, 5.0)
    assert recalibrated(RIGID, alike, 2 * truth, alike).linear >= 1
    assert recalibrated(RIGID, 3 * truth, noise, 3 * truth).linear <= 0.25
    # Synthetic clutter proves nothing.
    assert recalibrated(RIGID, alike, 2 * truth, alike, Kind.CLUTTER).linear == 0.5


def with_boxed_instances(mistakes_odds):
    """Samples, instances and mistakes, 30 of each. The head singles out the samples."""
    status = np.repeat([Status.VALIDATION, Status.BOXED, Status.WRONG], 30)
    others, linear = np.repeat([9.0, 9, mistakes_odds], 30), np.repeat([10.0, -10, -10], 30)
    mined = mined_of(status, odds=others)
    held = held_out_of(mined, others + RIGID.calibration.linear * linear, linear)
    new = calibrated(RIGID, training_set_of([Kind.COMPLETE]), mined, held, anew=False).calibration
    return new.bias + 9 - 10 * new.linear


def test_real_instances_keep_their_odds_though_the_head_prefers_samples():
    assert with_boxed_instances(mistakes_odds=-9) == pytest.approx(9)


def test_where_half_the_exact_copies_are_mistakes_instances_keep_only_a_margin():
    assert with_boxed_instances(mistakes_odds=9) == pytest.approx(CalibrationConfig().mark_margin)


def test_without_a_held_out_sample_a_calibration_stays_as_it_is():
    none = np.empty(0)
    assert recalibrated(RIGID, none, none, none) == RIGID.calibration


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["deformable", None])
def test_the_default_threshold_is_nearly_the_best_on_shapes_drawn_by_a_shakier_hand(shape):
    known, others = ["valve", "triangle"], ["circle", "cross", "E", "square"]
    crops = {label: [crop(label, 40, seed) for seed in range(3)] for label in known}
    sheet = grid((known + others) * 6, columns=6, wobble=0.05)

    found = partwise.learn(crops, shape=shape).detect(sheet.pixels, threshold=0)

    right = [
        any(label == each.label and iou(box, each.xyxy) >= 0.5 for label, box in sheet.truth)
        for each in found
    ]
    f1 = 2 * np.cumsum(right) / (np.arange(1, len(found) + 1) + 6 * len(known))
    assert not all(right), "there is nothing for a threshold to reject"
    assert f1[np.sum(found.confidence >= 0.5) - 1] >= f1.max() - 0.1 >= 0.8
