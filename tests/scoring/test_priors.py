"""The box prior against scipy's t distribution, and the other priors by hand."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._model.scorers import BoxPrior, PosePrior, Score
from partwise._scoring.priors import BoxPriorScorer, PosePriorScorer, truncation
from partwise._scoring.scorer import FeaturePyramid
from partwise._search.candidates import Candidates
from tests.naive.models import class_of, detector_of, generators

IMAGE = FeaturePyramid(Pyramid(np.zeros((200, 300), np.uint8), 0))
FREE = PosePrior(0, 0, 0, 0, 0)
# Usually 40 px high and 10 px wide.
TALL = class_of(box_prior=BoxPrior(np.log(np.float32([20, 4])), np.log(np.float32([2, 2]))))


def box_scores(classes, sides, label=0, **ranges):
    candidates = Candidates.of(Pose.of(np.zeros(len(sides))), np.array(sides, float), label)
    scored = BoxPriorScorer(detector_of(classes, **ranges))(IMAGE, candidates)
    return scored.scores[:, Score.BOX_PRIOR]


def pose_cost(costs, rotate=0, angle=0, mirrored=False, sides=(20, 20)):
    """For a class of 10 to 40 px, sought from half the least to twice the most."""
    shape = class_of(smallest=10.0, median=20.0, largest=40.0, pose_prior=replace(FREE, **costs))
    detector = detector_of([class_of(), shape], (0.5, 2.0), rotate)
    scorer = PosePriorScorer(detector)
    pose = Pose.of(150 + 100j, turn_of(angle), mirrored)
    scored = scorer(IMAGE, Candidates.of(pose, np.array([sides], float), 1, exemplar=0))
    return -scored.scores[0, Score.POSE_PRIOR]


def test_the_box_prior_as_worked_by_hand():
    # A deviation in size or in shape costs 3.5 log(1 + 1/6), and four cost 3.5 log(1 + 16/6).
    scores = box_scores([TALL], [(40, 10), (80, 20), (20, 5), (40 / 2**0.5, 10 * 2**0.5), (10, 40)])
    assert scores == pytest.approx([0, -0.5395, -0.5395, -0.5395, -4.5475], abs=1e-3)


@given(generators)
def test_the_box_prior_is_a_t_distribution_for_each_class_less_its_peak(rng):
    means, deviations = (
        np.float32(rng.normal(2, 1, (3, 2))),
        np.float32(rng.uniform(0.1, 1, (3, 2))),
    )
    classes = [class_of(box_prior=BoxPrior(*each)) for each in zip(means, deviations, strict=True)]
    (height, width), label = rng.uniform(2, 200, (2, 10)), rng.integers(3, size=10)
    usual = stats.t(6, means[label], deviations[label])
    logs = np.log(np.column_stack([np.sqrt(height * width), height / width]))
    expected = (usual.logpdf(logs) - usual.logpdf(means[label])).sum(axis=1)

    scores = box_scores(classes, np.column_stack([height, width]), label)

    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_sizes_that_wider_scales_ask_for_cost_nothing_more():
    # Four times the default's largest scale makes sizes free up to four times the usual.
    scores = box_scores([TALL], [(20, 5), (80, 20), (160, 40), (320, 80)], scales=(0.8, 5.0))
    assert scores == pytest.approx([-0.5395, 0, 0, -0.5395], abs=1e-3)


@pytest.mark.parametrize(
    ("costs", "case", "nats"),
    [
        (dict.fromkeys(vars(FREE), 1), {}, 0),
        ({"half_turn": 2}, {"rotate": 180, "angle": 180}, 2),
        ({"half_turn": 2}, {"rotate": 180, "angle": -45}, 0.5),
        ({"half_turn": 2}, {"angle": 3}, 0),  # an upright search reports no angle
        ({"mirrored": 0.3}, {"mirrored": True}, 0.3),
        # Angles are 15 degrees apart, and those nearer upright than that are free.
        ({"turned": 2}, {"rotate": 180, "angle": 6}, 0),
        ({"turned": 2}, {"rotate": 30, "angle": -15}, 2 * np.log(5)),
        ({"turned": 2}, {"rotate": 180, "angle": 90}, 2 * np.log(24)),
        ({"askew": 2}, {"rotate": 180, "angle": -95}, 0),
        ({"askew": 2}, {"rotate": 180, "angle": 100}, 2),
        # The first leeway of 0.1 is free, and the rest are squared.
        ({"beyond_angles": 3}, {"rotate": 30, "angle": 35}, 0),
        ({"beyond_angles": 3}, {"rotate": 30, "angle": -30 - np.degrees(0.3)}, 3 * 2**2),
        ({"beyond_sizes": 3}, {"sides": (5, 5)}, 0),
        ({"beyond_sizes": 3}, {"sides": (85, 85)}, 0),
        ({"beyond_sizes": 3}, {"sides": (40, 160 * np.exp(0.6))}, 3 * 2**2),
        ({"beyond_sizes": 3}, {"sides": (5 / np.exp(0.2),) * 2}, 3),
        (
            {"half_turn": 2, "mirrored": 0.3, "turned": 1},
            {"rotate": 180, "angle": 90, "mirrored": True},
            1 + 0.3 + np.log(24),
        ),
    ],
)
def test_the_pose_prior_as_worked_by_hand(costs, case, nats):
    assert pose_cost(costs, **case) == pytest.approx(nats, abs=1e-9)


@pytest.mark.parametrize(
    ("centre", "sides", "angle", "outside"),
    [
        (150 + 100j, (20, 20), 0, 0),
        (5 + 100j, (20, 20), 0, 1 / 4),
        (300 + 200j, (20, 20), 0, 3 / 4),
        (150 + 10j, (10, 40), 0, 0),
        (150 + 10j, (10, 40), 90, 1 / 4),
    ],
)
def test_truncation_is_the_share_of_a_box_outside_the_image(centre, sides, angle, outside):
    box = Candidates.of(Pose.of(centre, turn_of(angle)), np.array([sides], float), 0)
    assert truncation(IMAGE, box).scores[0, Score.TRUNCATION] == pytest.approx(-outside)
