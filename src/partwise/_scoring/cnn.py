"""The CNN rescorer: a small network that scores the likely candidates and refines their boxes."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes, fits_image
from partwise._geometry.pose import points_of
from partwise._model.cnn import OUTPUTS, Cnn, CnnHead
from partwise._model.detector import Detector
from partwise._model.scorers import Score
from partwise._scoring.cnn_layers import forward
from partwise._scoring.foveated_crops import (
    FoveatedCrops,
    cells_of,
    foveated_crops,
    straight_inputs,
)
from partwise._scoring.scorer import FeaturePyramid, groups_of
from partwise._search.candidates import Candidates
from partwise._search.config import DetectConfig
from partwise._threads import in_parallel

# The CNN's log odds count as no lower than this, which is also what those under its gate get.
LOWEST = -10.0
# The most that it may do to a box: in sides to the centre, and to the log of a side.
MAX_MOVE = 0.4
# A drawing within this share of its sides from the border may be cut, and is left to the other
# scorers. To the CNN, the smeared border looks like strokes.
BORDER = 0.1
# Boxes that a thread takes at a time.
BATCH = 64
# The scores of what it cannot see, which keep their whole weight beside it.
UNSEEN = [Score.POSE_PRIOR, Score.COLOR]


class CnnScorer:
    """It scores a box, regresses it if the class is deformable, scores again, and averages."""

    def __init__(self, detector: Detector, config: DetectConfig) -> None:
        classes, self._cnns, self._config = detector.classes, detector.cnns, config
        self._heads = [each.cnn_head if each.calibration.cnn else None for each in classes]
        self._cnn = np.array([head.cnn if head else -1 for head in self._heads])
        self._drawn = np.array([not each.photographic for each in classes])
        self._weight = np.array([each.calibration.cnn for each in classes])
        self._before = np.array([each.calibration.before_cnn for each in classes])
        self._unseen = np.array([each.calibration.weights for each in classes])[:, UNSEEN]
        self._move = np.minimum(self._weight, 1) * ~detector.rigid

    @property
    def is_used(self) -> bool:
        return bool((self._cnn >= 0).any())

    def __call__(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        # Neighbours read the same pixels.
        candidates = candidates[np.argsort(candidates.pose.centre.imag, kind="stable")]
        label, cut = candidates.label, _at_the_border(candidates.enclosing, image.pixels.shape)
        cnn = np.where(self._drawn[label] & cut, -1, self._cnn[label])
        likely = (cnn >= 0) & (candidates.odds >= self._config.cnn_gate)
        capped = np.minimum(candidates.odds, self._blended(candidates, LOWEST))
        rest = replace(candidates, odds=np.where(cnn >= 0, capped, candidates.odds))[~likely]
        batches = (
            candidates[rows[first : first + BATCH]]
            for number, rows in groups_of(np.where(likely, cnn, -1))
            for first in range(0, len(rows) * (number >= 0), BATCH)
        )
        rescored = in_parallel(lambda batch: self._rescored(image.pixels, batch), batches)
        return Candidates.concatenate([rest, *rescored])

    def _rescored(self, image: Pyramid, batch: Candidates) -> Candidates:
        said = self._outputs(image, batch)
        odds = self._blended(batch, said[:, 0])
        moves = (said[:, 1:] * self._move[batch.label, None]).clip(-MAX_MOVE, MAX_MOVE)
        moves *= fits_image(_moved(batch, moves).enclosing, image.shape)[:, None]
        batch = _moved(batch, moves)
        again = np.flatnonzero((odds >= self._config.second_look_gate) & moves.any(axis=1))
        if len(again):
            second = self._blended(batch[again], self._outputs(image, batch[again])[:, 0])
            odds[again] = (odds[again] + second) / 2
        return replace(batch, odds=odds)

    def _outputs(self, image: Pyramid, batch: Candidates) -> NDArray[np.float64]:
        cnn, said = self._cnns[self._cnn[batch.label[0]]], np.empty((len(batch), OUTPUTS))
        embeddings = embed(cnn, foveated_crops(image, batch.pose, batch.sides))
        for label, rows in groups_of(batch.label):
            said[rows] = outputs(self._heads[label], embeddings[rows])  # type: ignore[arg-type]
        return said

    def _blended(self, candidates: Candidates, own: ArrayLike) -> NDArray[np.float64]:
        before, weight = self._before[candidates.label], self._weight[candidates.label]
        prior = (self._unseen[candidates.label] * candidates.scores[:, UNSEEN]).sum(axis=1)
        return prior + before * (candidates.odds - prior) + weight * np.maximum(own, LOWEST)


def embed(cnn: Cnn, crops: FoveatedCrops) -> NDArray[np.float32]:
    """The last layer's activity, as (n, depth)."""
    activity = cells_of(straight_inputs(crops), cnn.signed)
    for layer in cnn.layers:
        activity = forward(layer, activity)
    return activity[:, 0, 0]


def outputs(head: CnnHead, embeddings: NDArray[np.float32]) -> NDArray[np.float64]:
    return (head.weights * embeddings[:, None]).sum(axis=-1, dtype=float) + head.bias


def _moved(candidates: Candidates, moves: NDArray[np.float64]) -> Candidates:
    """By moves of the centre (y, x) in sides, and of the log of the sides, in their own frame."""
    centre = candidates.pose.to_image(points_of(moves[:, :2] * candidates.sides))
    return candidates.moved(centre, candidates.sides * np.exp(moves[:, 2:]))


def _at_the_border(xyxy: Boxes, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    room = np.minimum(xyxy[:, :2], shape[::-1] - xyxy[:, 2:])
    return np.min(room / (xyxy[:, 2:] - xyxy[:, :2]), axis=1) < BORDER
