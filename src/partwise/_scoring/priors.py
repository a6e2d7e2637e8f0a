"""The scorers that need no pixels: how usual a candidate's box is, and how usual its pose."""

import math

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import share_inside
from partwise._model.detector import Detector
from partwise._model.poses import HALF_TURN, TURNS
from partwise._model.scorers import Score
from partwise._options import DEFAULT_SCALES
from partwise._scoring.scorer import FeaturePyramid
from partwise._search.candidates import Candidates

# Of the box prior's t distribution. Fewer excuse an odd box sooner.
DEGREES_OF_FREEDOM = 6
# A pose may leave its range by this much for nothing: in the log of its size, and in radians.
LEEWAY = 0.1


def size_and_aspect(sides: NDArray[np.floating]) -> NDArray[np.float64]:
    """The logarithms, for each (height, width)."""
    return np.log(sides) @ np.array([[0.5, 1], [0.5, -1]])


def box_log_likelihood(
    mean: NDArray[np.floating],
    deviation: NDArray[np.floating],
    sides: NDArray[np.floating],
    scales: tuple[float, float] = DEFAULT_SCALES,
) -> NDArray[np.float64]:
    """Of each box, less that of the most usual one.

    A search beyond the default scales says that such sizes are expected, so they cost no more.
    """
    errors = size_and_aspect(sides) - mean
    errors[:, 0] -= errors[:, 0].clip(*np.sort(np.log(np.divide(scales, DEFAULT_SCALES))))
    squares = (errors / deviation) ** 2
    return -(DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squares / DEGREES_OF_FREEDOM).sum(axis=1)


class BoxPriorScorer:
    def __init__(self, detector: Detector) -> None:
        self._mean = np.array([each.box_prior.mean for each in detector.classes])
        self._deviation = np.array([each.box_prior.deviation for each in detector.classes])
        self._scales = detector.ranges.scales

    def __call__(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        prior = self._mean[candidates.label], self._deviation[candidates.label]
        nats = box_log_likelihood(*prior, candidates.sides, self._scales)
        return candidates.scored(Score.BOX_PRIOR, nats)


class PosePriorScorer:
    def __init__(self, detector: Detector) -> None:
        classes, self._ranges = detector.classes, detector.ranges
        self._sizes = np.log(
            [(c.smallest, c.largest) for c in classes] * np.array(self._ranges.scales)
        )
        self._costs = np.array([list(vars(each.pose_prior).values()) for each in classes])

    def __call__(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        angle, size, ranges = np.abs(candidates.pose.angle), np.log(candidates.size), self._ranges
        half_turn, mirrored, turned, beyond_angles, beyond_sizes, askew = self._costs[
            candidates.label
        ].T
        step = np.rint(angle * TURNS / 360)
        nats = (
            half_turn * angle / HALF_TURN * bool(ranges.widest_angle)
            + mirrored * candidates.pose.mirrored
            + turned * (step > 0) * math.log(len(ranges.turns))
            + askew * (step % (TURNS // 4) > 0)
            + beyond_angles * _excess(np.radians(ranges.beyond(angle)))
            + beyond_sizes * _excess(np.abs(size - size.clip(*self._sizes[candidates.label].T)))
        )
        return candidates.scored(Score.POSE_PRIOR, -nats)


def truncation(image: FeaturePyramid, candidates: Candidates) -> Candidates:
    """The scorer of the share of a box that lies outside the image."""
    inside = share_inside(candidates.bounds, image.pixels.shape)
    return candidates.scored(Score.TRUNCATION, inside - 1)


def _excess(beyond: NDArray[np.float64]) -> NDArray[np.float64]:
    return (beyond / LEEWAY - 1).clip(0) ** 2
