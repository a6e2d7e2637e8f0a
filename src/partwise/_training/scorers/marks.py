"""Making a class obey its marks: each ends on its side of even odds."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.marks import StoredMark
from partwise._model.scorers import Score
from partwise._scoring.cnn import LOWEST, embed, outputs
from partwise._scoring.priors import box_log_likelihood
from partwise._scoring.roi_pooling import Features, score
from partwise._training.scorers.linear_head import changed

# The most that the linear head is changed for one mark, in that mark's log odds, at the usual
# margin. Higher obeys marks that nearly contradict each other, and distorts the head more.
MAX_CHANGE = 30.0
# The most sweeps over all the marks. One is not enough, since fixing a mark may undo another.
MAX_SWEEPS = 30
# The CNN's log odds for a mark may differ by this, once its box has moved a little.
CNN_LEEWAY = 3.0


def odds_on(
    shape: ClassModel, mark: StoredMark, scales: tuple[float, float]
) -> NDArray[np.float64]:
    """Of the candidates on a mark, as detection has them before the CNN."""
    scores, prior = mark.scores.astype(float), shape.box_prior
    scores[:, Score.LINEAR] = score(shape.head, mark.features)
    scores[:, Score.BOX_PRIOR] = box_log_likelihood(prior.mean, prior.deviation, mark.sides, scales)
    return shape.calibration.bias + scores @ shape.calibration.weights


def obeying(detector: Detector, shape: ClassModel, matches: Features, margin: float) -> ClassModel:
    """With about the least change to its linear head that gives every mark that margin.

    Changes are measured from the usual match, which they therefore leave almost where it is.
    """
    marks = [each for each in shape.marks if len(each.features)]
    if not marks:
        return shape
    centre = matches.mean(axis=0, dtype=np.float32)
    common = 0.1 * float(np.square(matches - centre).sum(axis=1).mean()) + 1
    signs = np.array([1 if each.right else -1 for each in marks])
    extra = _extra_margins(detector, shape, marks, signs)
    # Marks that look alike undo each other's changes, so a wider margin takes more in proportion.
    left = MAX_CHANGE * (1 + extra / margin)
    for _ in range(MAX_SWEEPS):
        before = left.sum()
        for n, mark in enumerate(marks):
            odds = odds_on(shape, mark, detector.ranges.scales)
            if (move := min(margin + extra[n] - signs[n] * odds.max(), left[n])) > 0.01:
                apart = mark.features[odds.argmax()] - centre
                step = signs[n] * move / (apart @ apart + common) / shape.calibration.linear
                head = changed(shape.head, step * apart, step * (common - apart @ centre))
                shape, left[n] = replace(shape, linear_head=head), left[n] - move
        if left.sum() == before:
            break
    return shape


def _extra_margins(
    detector: Detector, shape: ClassModel, marks: list[StoredMark], signs: NDArray[np.intp]
) -> NDArray[np.float64]:
    """The extra margin that each mark needs before the CNN, to hold after blending with it."""
    if not (head := shape.cnn_head):
        return np.zeros(len(marks))
    embeddings = embed(detector.cnns[head.cnn], np.array([each.foveated_crop for each in marks]))
    shortfall = (CNN_LEEWAY - signs * outputs(head, embeddings)[:, 0].clip(LOWEST)).clip(0)
    # The pose prior keeps its whole weight, while the rest loses some to the CNN.
    weights, prior = shape.calibration, np.array([m.scores[0, Score.POSE_PRIOR] for m in marks])
    unweighted = (-signs * weights.pose_prior * prior * (1 - weights.before_cnn)).clip(0)
    return (shortfall * weights.cnn + unweighted) / weights.before_cnn
