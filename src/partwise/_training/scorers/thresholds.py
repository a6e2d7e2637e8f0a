"""A new class's threshold, its precision and its recall, from held-out scores on the user's pages.

Held-out examples give the recall R(t) at each threshold t. If D(t) unlabelled detections pass it,
the pages hold at most D(t) / R(t) unlabelled instances, and the least such bound is their estimate.
That gives the precision, even where most instances have no box. Even odds then move towards the
threshold with the best F1.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._features.pyramid import Pyramid
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.scorers import Score
from partwise._model.validation import Suspect, Validation
from partwise._pipeline.suppression import across_classes
from partwise._scoring.cnn import CnnScorer
from partwise._scoring.foveated_crops import RECTIFIED
from partwise._scoring.scorer import FeaturePyramid, groups_of
from partwise._search.config import DEFAULT
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.config import ThresholdConfig
from partwise._training.scorers.cross_validation import HeldOut
from partwise._training.scorers.lookalikes import print_of
from partwise._training.scorers.mining import Mined, Status

Reals = NDArray[np.float64]

# The thresholds that are tried, in log odds.
TRIED = np.linspace(-8, 8, 65)
# A class's candidates on the pages that are scored to the end: these, and three for each instance.
SCORED = 150


class Scores(NamedTuple):
    """One class's log odds on real pages."""

    boxed: Reals  # of each example on a page; minus infinity for one that is not proposed
    unlabelled: Reals
    wrong: Reals


class Estimate(NamedTuple):
    threshold: float
    precision: float
    recall: float


def seen_on_pages(
    detector: Detector, data: TrainingSet, mined: list[Mined], held: list[HeldOut]
) -> Mined:
    """The likeliest objects of all classes, with their held-out odds after the CNN."""
    real, chosen = np.array([scene.is_real for scene in data.scenes]), []
    for label, (shape, own, each) in enumerate(zip(detector.classes, mined, held, strict=True)):
        priors, weights = [Score.TRUNCATION, Score.POSE_PRIOR], shape.calibration
        odds = each.odds + own.candidates.scores[:, priors] @ np.take(weights.weights, priors)
        odds += weights.bias + (weights.linear - each.weight) * each.linear
        boxed = own.status == Status.BOXED
        others = own.best_of_each(odds, real[own.scene] & ~boxed)[
            : SCORED + round(3 * each.instances)
        ]
        found = replace(own.candidates, odds=odds, label=np.full(len(own), label, np.int32))
        bare = replace(own, candidates=found, features=own.features[:, :0])
        chosen.append(bare[np.append(own.best_of_each(odds, boxed), others)])
    every, cnn = Mined.concatenate(chosen), CnnScorer(detector, DEFAULT)
    if not cnn.is_used:
        return every
    numbered, scored = replace(every.candidates, root=np.arange(len(every))), [every[:0]]
    for number, rows in groups_of(every.scene):
        image = Pyramid.for_step(data.scenes[number].read(), numbered[rows].size.max() / RECTIFIED)
        found = cnn(FeaturePyramid(image), numbered[rows])
        scored.append(replace(every[found.root], candidates=found))
    return Mined.concatenate(scored)


def scores_of(seen: Mined, odds: Reals, data: TrainingSet) -> list[Scores]:
    """Of each class, once the classes have yielded to each other."""
    odds, boxed = odds.copy(), seen.status == Status.BOXED
    for _, rows in groups_of(seen.scene):
        rows = rows[np.argsort(-odds[rows], kind="stable")]
        left = across_classes(replace(seen.candidates[rows], odds=odds[rows]))
        odds[rows] = np.where(boxed[rows], odds[rows], left)

    def scores(label: int) -> Scores:
        own, best = seen.candidates.label == label, np.full(len(data.classes[label]), -np.inf)
        on = own & boxed & (seen.owner == label)
        np.maximum.at(best, seen.example[on], odds[on])
        on_pages = [
            scene.numbers[n]
            for scene in data.scenes
            for n in scene.examples
            if scene.numbers is not None and scene.labels[n] == label
        ]
        others = (odds[own & (seen.status == each)] for each in (Status.UNLABELLED, Status.WRONG))
        return Scores(best[on_pages], *others)

    return list(map(scores, range(len(data.classes))))


def validated(
    shape: ClassModel,
    scores: Scores,
    held: HeldOut,
    suspects: tuple[Suspect, ...],
    config: ThresholdConfig,
) -> ClassModel:
    """Without enough examples on pages, it keeps its threshold, and its samples give its recall."""
    if len(shape.exemplars) < config.fewest:
        return shape
    suspects += shape.validation.suspects if shape.validation else ()
    if len(scores.boxed) < config.fewest:
        found = np.count_nonzero(held.odds[held.samples] + shape.calibration.bias > 0)
        return replace(
            shape, validation=Validation(found / max(1, len(held.samples)), None, suspects)
        )
    threshold, precision, recall = estimated(scores, config)
    threshold += config.moves[not shape.rigid and print_of(shape) is None]
    shape = replace(shape, validation=Validation(recall, precision, suspects))
    old = shape.calibration
    if shape.backbone_head:
        return replace(
            shape, backbone_head=replace(shape.backbone_head, offset=-threshold - config.backbone)
        )
    return replace(shape, calibration=replace(old, bias=old.bias - threshold / old.before_cnn))


def estimated(scores: Scores, config: ThresholdConfig) -> Estimate:
    boxed, count = scores.boxed + config.halved, len(scores.boxed)
    if not np.isfinite(boxed).any():
        return Estimate(0.0, 0.0, 0.0)
    width = math.hypot(config.smoothing * boxed[np.isfinite(boxed)].std(), config.least_width)

    def passing(odds: Reals, width: float = config.least_width) -> Reals:
        return special.ndtr((odds - TRIED[:, None]) / width).sum(axis=1)

    def instances(recall: Reals) -> float:
        bounds = passing(scores.unlabelled) / recall.clip(1e-9)
        return float(bounds[recall >= min(config.counted, recall.max())].min())

    # A few examples that were picked from many instances are seldom the odd ones.
    picked = (1 - count / (count + instances(passing(boxed, width) / count))) ** 2
    boxed, width = boxed - config.odder * picked, math.hypot(width, config.odder * picked)
    recall, unseen = passing(boxed, width) / count, config.unseen * (1 - picked)
    unlabelled = instances(recall)
    detected = passing(np.append(scores.unlabelled, scores.wrong) + unseen)
    false = (detected - unlabelled * passing(boxed + unseen, width) / count).clip(0)
    hits = recall * (unlabelled + count)
    f1 = 2 * hits / (hits + false + unlabelled + count)
    best = (f1 - config.shrinkage / count * TRIED**2).argmax()
    # Half a mistake more, since a few pages cannot show that there are none.
    precision = hits[best] / (hits[best] + false[best] + 0.5)
    return Estimate(float(TRIED[best]), float(precision), float(recall[best]))
