"""Mined candidates and training sets made by hand, for testing a stage of training alone."""

import numpy as np

from partwise._model.poses import Ranges
from partwise._model.scorers import LinearHead
from partwise._search.candidates import Candidates
from partwise._training.config import TrainConfig
from partwise._training.data.scenes import in_memory
from partwise._training.data.training_set import Options, TrainingSet
from partwise._training.scorers.config import ScorerConfig
from partwise._training.scorers.cross_validation import HeldOut
from partwise._training.scorers.mining import Mined, Status

DEPTH = 64  # of the features
BLANK = np.full((20, 20), 255, np.uint8)


def blank_head():
    """Of one bin."""
    weights, typical = np.zeros((5, 1, 1, DEPTH), np.float32), np.zeros((1, 1, DEPTH), np.int8)
    return LinearHead(0.0, weights, np.zeros(5, np.float32), typical)


def features_about(mean, count, rng, noise=8):
    return np.rint(rng.normal(mean, noise, (count, DEPTH))).clip(0, 127).astype(np.int8)


def in_a_row(places):
    """Boxes of 10 px as xyxy, whose left sides are at 20 px times their places."""
    return np.array([0.0, 0, 10, 10]) + np.outer(places, [20, 0, 20, 0])


def mined_of(status, odds=0, scene=0, label=0, features=None, places=None):
    """Side by side unless they have `places`, and in alternate folds."""
    count = len(status)
    boxes = in_a_row(np.arange(count) if places is None else places)
    return Mined(
        Candidates.upright(boxes, label, odds),
        np.zeros((count, DEPTH), np.int8) if features is None else features,
        np.full(count, scene, np.intp),
        np.array(status, np.intp),
        np.arange(count) % 2,
        np.full(count, -1),
        np.full(count, -1),
    )


def held_out_of(mined, odds, linear=0, instances=0):
    odds = np.array(odds, float)

    def best_first(status):
        rows = np.flatnonzero(mined.status == status)
        return rows[np.argsort(-odds[rows])]

    samples, ranked = best_first(Status.VALIDATION), best_first(Status.UNLABELLED)
    linear, wrong = np.full(len(odds), linear, float), mined.status == Status.WRONG
    return HeldOut(odds, linear, samples, ranked, instances, wrong)


def training_set_of(kinds, config=None, image=BLANK, **options):
    """With only a scene of each of `kinds`, and options with this `ScorerConfig`."""
    config = TrainConfig(scorers=config or ScorerConfig())
    options = Options(0, Ranges((0.8, 1.25)), config=config, **options)
    scenes = [in_memory(kind, image) for kind in kinds]
    return TrainingSet(options, [], [], scenes, None, [], signed=True, on_dark=False)
