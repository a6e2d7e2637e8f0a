"""The linear scorer: learned weights on the leaves' evidence, in a grid over each candidate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import leaf_evidence, prepare
from partwise._features.pyramid import Pyramid, Window, octave_of
from partwise._geometry.warp import as_grey, warp
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.resolution import cell_size
from partwise._model.scorers import Score
from partwise._scoring.roi_pooling import Features, RoiMaps, pooled, regressed, score
from partwise._scoring.scorer import FeaturePyramid, groups_of
from partwise._search.candidates import Candidates
from partwise._search.config import DetectConfig
from partwise._search.dense import LeafMaps

# A leaf's evidence depends on pixels up to this many cells away.
SEEN = 5
# Rectified candidates whose leaves are computed together. More leave the cache.
BATCH = 64


class LinearScorer:
    """It also regresses the boxes of a deformable class."""

    def __init__(self, detector: Detector, config: DetectConfig) -> None:
        self._classes, self._filters = detector.classes, prepare(detector.leaves)
        self._used = np.array([bool(each.linear_head) for each in self._classes])
        self._gate = config.linear_gate

    def __call__(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        used = self._used[candidates.label]
        if not used.any():
            return candidates
        pieces = [candidates[~used]]
        candidates = candidates[used & (candidates.scores[:, Score.OUTLINE] >= self._gate)]
        for label, rows in groups_of(candidates.label):
            shape, own = self._classes[label], candidates[rows]
            if image.maps:
                own, features = _in_place(shape, image.maps, own)
            else:
                features = np.concatenate(list(self._rectified(shape, image.pixels, own)))
            own = replace(own, features=np.fromiter(features, object, len(own)))
            pieces.append(own.scored(Score.LINEAR, score(shape.head, features)))
        return Candidates.concatenate(pieces)

    def _rectified(self, shape: ClassModel, image: Pyramid, own: Candidates) -> Iterator[Features]:
        """Each candidate is drawn upright at its class's usual size, one below another."""
        level = int(shape.resolution.pyramid_level(shape.median))
        cells = own.sides * (shape.median / cell_size(level) / own.size)[:, None]
        # Whole pixels to a cell, so that every candidate lies alike on the lattice.
        level = (level - 2 * octave_of(level) + 1) // 2 * 2
        cell = round(cell_size(level))
        halves = np.ceil((0.5 + shape.head.context) * cells.max(axis=0)).astype(int) + SEEN
        height, width = (2 * halves).tolist()
        poses = own.pose.scaled(own.sides[:, 0] / cells[:, 0] / cell)
        for first in range(0, len(own), BATCH):
            rows = slice(first, first + BATCH)
            column = as_grey(warp(image.octaves, poses[rows], (height * cell, width * cell)))
            count, pyramid = len(column), Pyramid(column.reshape(-1, width * cell), level)
            window = Window(level, 0, 0, count * height, width)
            maps = RoiMaps.whole(leaf_evidence(self._filters, pyramid, window), count)
            centres = halves + np.outer(np.arange(count), (height, 0))
            yield pooled(shape.head, maps, np.hstack([centres, cells[rows]]))


def _in_place(shape: ClassModel, maps: LeafMaps, own: Candidates) -> tuple[Candidates, Features]:
    """From the maps of the tile that proposed them, in which they already stand upright."""
    leaves, view, (level, top, left, _, _), limit = maps
    cell, corner = cell_size(level), complex(left, top)
    height, width = np.divide(view.shape, cell).tolist()
    source = RoiMaps(
        leaves, (-float(top), height - top, -float(left), width - left), limit[own.root]
    )
    centre: NDArray[np.complex128] = view.frame.to_own(own.pose.centre) / cell - corner
    boxes = np.column_stack([centre.imag, centre.real, own.sides / cell])
    boxes = regressed(shape.head, source, boxes)
    centre = view.frame.to_image(cell * (boxes[:, :2] @ (1j, 1) + corner))
    return own.moved(centre, cell * boxes[:, 2:]), pooled(shape.head, source, boxes)
