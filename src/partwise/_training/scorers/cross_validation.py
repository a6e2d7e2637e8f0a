"""Held-out scores of one class's mined candidates, and which of them may serve as negatives.

The strongest unlabelled candidates are mostly instances that nobody boxed. Two linear heads, each
trained on one fold, score the other fold. If a share s of the held-out samples score above some
level, and n unlabelled candidates do, the pages hold about n / s instances. That count says how
many candidates to keep out of the negatives, and how many to give pseudo-labels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import ious
from partwise._model.classes import ClassModel
from partwise._model.scorers import Score
from partwise._scoring.roi_pooling import Features, project, score
from partwise._training.scorers.config import ScorerConfig, SelfTrainingConfig
from partwise._training.scorers.linear_head import RoiBatch, with_score
from partwise._training.scorers.mining import NEAR, Mined, Status, laid_apart

# Clutter counts as the shape itself if it is as like the mean match as this quantile of matches.
SIMILAR = 0.1


class HeldOut(NamedTuple):
    odds: NDArray[np.float64]  # of each candidate, without a bias or a pose prior
    linear: NDArray[np.float64]  # the linear head's score, which is part of that
    samples: NDArray[np.intp]  # the best candidate on each validation sample that was proposed
    ranked: NDArray[np.intp]  # the best candidate of each unlabelled object, best first
    instances: float  # the estimated count of true ones among those
    wrong: NDArray[np.bool_]  # the candidates that may serve as negatives
    weight: float = 0.0  # of `linear` in `odds`


def cross_validated(
    shape: ClassModel,
    batch: RoiBatch,
    mined: Mined,
    marked: Features,
    detected: int,
    config: ScorerConfig,
) -> HeldOut:
    """`marked` are the features of wrong marks. `detected` counts its detections so far."""
    fixed = [Score.PROPOSAL, Score.OUTLINE, Score.INK, Score.BOX_PRIOR]
    others = mined.candidates.scores[:, fixed] @ np.take(shape.calibration.weights, fixed)
    unlabelled, (similarity, least) = mined.status == Status.UNLABELLED, _similarity(batch, mined)
    known = (mined.status == Status.WRONG) | (
        (mined.status == Status.DOUBTFUL) & (similarity < least)
    )
    rule = config.self_training
    held = _counted(mined, similarity, similarity, known, detected, rule)
    held = held._replace(wrong=held.wrong & ~(unlabelled & (similarity >= least)))
    for _ in range(rule.rounds if unlabelled.any() else 1):
        linear = np.empty(len(mined))
        for fold in (0, 1):
            rows = mined.fold == fold
            taught = batch[batch.fold != fold] if len(set(batch.fold)) > 1 else batch
            wrong = mined.features[held.wrong & ~rows]
            head = with_score(shape.head, taught, wrong, marked, config.head)
            linear[rows] = score(head, mined.features[rows])
        odds = others + shape.calibration.linear * linear
        held = _counted(mined, odds, linear, known, detected, rule)
    return held._replace(weight=shape.calibration.linear)


def _counted(
    mined: Mined,
    odds: NDArray[np.float64],
    linear: NDArray[np.float64],
    known: NDArray[np.bool_],
    detected: int,
    config: SelfTrainingConfig,
) -> HeldOut:
    unlabelled = mined.status == Status.UNLABELLED
    samples = mined.best_of_each(odds, mined.status == Status.VALIDATION)
    ranked = mined.best_of_each(odds, unlabelled)
    level = np.quantile(odds[samples], 1 - config.counted) if len(samples) else np.inf
    instances = int(np.count_nonzero(odds[ranked] > level)) / config.counted
    instances = max(instances, config.of_detections * detected)
    count = round(max(config.spared * instances, config.spared_of_detections * detected))
    top = ranked[: count + config.spared_per_page * len(np.unique(mined.scene[unlabelled]))]
    boxes, spared = laid_apart(mined.candidates, mined.scene).bounds, np.zeros(len(odds), bool)
    for scene in np.unique(mined.scene[top]):
        here, there = mined.scene == scene, top[mined.scene[top] == scene]
        spared[here] = ious(boxes[here], boxes[there]).max(axis=1) > NEAR
    return HeldOut(odds, linear, samples, ranked, instances, known | (unlabelled & ~spared))


def _similarity(batch: RoiBatch, mined: Mined) -> tuple[NDArray[np.float64], float]:
    """Each candidate's cosine with the mean match, and the least that a match usually has."""
    matches = batch.features[batch.match]
    centre = np.vstack([batch.features[~batch.match], mined.features[::8], matches[:1]]).mean(
        axis=0
    )
    direction = matches.mean(axis=0) - centre
    axes = np.array([direction, centre], np.float32)

    def cosines(rows: Features) -> NDArray[np.float64]:
        along, common = project(rows, axes).T.astype(float)
        squares = np.einsum("ij,ij->i", rows, rows, dtype=np.int32) - 2 * common + centre @ centre
        lengths = np.sqrt(squares.clip(1)) * np.linalg.norm(direction) + 1
        return (along - centre @ direction) / lengths

    return cosines(mined.features), float(np.quantile(cosines(matches), SIMILAR))
