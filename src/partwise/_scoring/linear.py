"""The linear scorer: learned weights on the leaves' evidence, in a grid over each candidate.

It reads leaves in the candidate's own frame. A trained template's proposals stand upright in their
tile, whose maps are read in place. Any others are rectified first.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid, Window, octave_of
from partwise._geometry.pose import Points, Pose, points_of
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.patterns import STEP
from partwise._model.resolution import cell_size
from partwise._model.scorers import Score
from partwise._scoring.rectification import Mosaic
from partwise._scoring.roi_pooling import CellBoxes, RoiMaps, pooled, regressed, score
from partwise._scoring.scorer import FeaturePyramid, groups_of
from partwise._search.backend import CPU
from partwise._search.candidates import Candidates
from partwise._search.config import DetectConfig
from partwise._search.dense import LeafMaps, propose_dense
from partwise._search.planner import dense_search
from partwise._search.tiles import Search, tiles
from partwise._table import ranks_within

# A rectified piece has this many times the sides of a large box of its class, and RIM cells more.
SURROUNDINGS = 1.4
RIM = 4
# Trained templates are tried on it if they are within this factor of the class's usual size.
SIZES = 1.3
# What they find counts if its centre is within this share of a piece's sides from the piece's.
CENTRAL = 0.22
# So many of those are parsed, the strongest. More vote better on the box, and take longer.
PARSED = 2
# The pieces of one mosaic. More share their margins, and leave the cache.
PIECES = 256


class _Layout(NamedTuple):
    """How a class's candidates are rectified."""

    pyramid_level: int  # of the mosaic
    size: float  # of each candidate there, in pixels
    piece: tuple[int, int]  # likewise
    search: Search | None  # among its trained templates, if it is deformable


class LinearScorer:
    """It also regresses the boxes of a deformable class."""

    def __init__(self, detector: Detector, config: DetectConfig) -> None:
        self._detector, classes = detector, detector.classes
        self._used = np.array([bool(each.linear_head) for each in classes])
        self._gate = np.where(detector.rigid, config.linear_gate, -np.inf)
        self._layouts: dict[int, _Layout] = {}

    def __call__(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        used, gate = self._used[candidates.label], self._gate[candidates.label]
        if not used.any():
            return candidates
        pieces = [candidates[~used]]
        likely = (candidates.scores[:, Score.OUTLINE] >= gate) | candidates.footprint.astype(bool)
        candidates = candidates[used & likely]
        for label, rows in groups_of(candidates.label):
            if image.maps:
                pieces.append(
                    _in_place(self._detector.classes[label], image.maps, candidates[rows])
                )
            else:
                batches = np.array_split(rows, math.ceil(len(rows) / PIECES))
                pieces += (self._rectified(label, image.pixels, candidates[b]) for b in batches)
        return Candidates.concatenate(pieces)

    def _rectified(self, label: int, image: Pyramid, own: Candidates) -> Candidates:
        detector, shape = self._detector, self._detector.classes[label]
        if label not in self._layouts:
            self._layouts[label] = _layout(detector, label)
        level, size, piece, search = self._layouts[label]
        steps, cell = own.size / size, cell_size(level)
        mosaic = Mosaic.of(image, own.pose.scaled(steps), piece)
        if search is None:
            window = Window(level, 0, 0, *mosaic.image.extent(level))
            maps = RoiMaps.whole(CPU.leaf_evidence(detector.leaves, mosaic.image, window), len(own))
            boxes = _cell_boxes(mosaic.middles, own.sides / steps[:, None]) / cell
            return _scored(shape, own, maps, boxes)

        # A deformable class's trained templates search each piece, where its shape stands upright.
        wanted = partial(_best_in_the_middles, mosaic)
        work = tiles(mosaic.image, search)
        proposed = (propose_dense(CPU, detector, mosaic.image, each, wanted) for each in work)
        return Candidates.concatenate([_in_image(shape, mosaic, image, *each) for each in proposed])


def _best_in_the_middles(
    mosaic: Mosaic, centres: Points, strength: NDArray[np.float32]
) -> NDArray[np.intp]:
    piece, (height, width) = mosaic.piece_at(centres), mosaic.piece
    moved = centres - mosaic.middles[piece]
    rows = np.flatnonzero(
        (abs(moved.imag) <= CENTRAL * height) & (abs(moved.real) <= CENTRAL * width)
    )
    rows = rows[np.lexsort((-strength[rows], piece[rows]))]
    return rows[ranks_within(piece[rows]) < PARSED]


def _in_image(
    shape: ClassModel, mosaic: Mosaic, image: Pyramid, found: Candidates, maps: LeafMaps
) -> Candidates:
    """A mosaic's proposals, scored, and taken back to the image."""
    piece, found = mosaic.piece_at(found.pose.centre), _in_place(shape, maps, found)
    poses = mosaic.poses[piece]
    back, step = replace(poses, centre=poses.to_image(-mosaic.middles[piece])), np.abs(poses.turn)
    forests = found.forest[0].at_poses(back, image.shape) if len(found) else ()
    return replace(
        found,
        pose=Pose(back.to_image(found.pose.centre), poses.turn / step, poses.mirrored),
        sides=found.sides * step[:, None],
        forest=np.fromiter(forests, object, len(found)),
    )


def _layout(detector: Detector, label: int) -> _Layout:
    templates, shape = detector.templates, detector.classes[label]
    level = int(shape.resolution.pyramid_level(shape.median))
    cells = shape.median / cell_size(level)
    # Whole pixels to a cell, and whole roots to a piece, so that all pieces lie alike on a lattice.
    level = (level - 2 * octave_of(level) + 1) // 2 * 2
    sides, search = np.array([e.full_sides * cells / e.size for e in shape.exemplars]), None
    if not shape.rigid:
        own = np.flatnonzero((templates.label == label) & ~templates.posed & ~templates.mirrored)
        off = np.abs(np.log(templates.sides[own].prod(axis=1) / cells**2)) / 2
        chosen = own[off <= max(math.log(SIZES), off.min())]
        sides = templates.sides[chosen]
        search = dense_search(detector.hierarchy, templates, level, chosen)
    roots = np.ceil((SURROUNDINGS * np.quantile(sides, 0.75, axis=0) + RIM) / STEP)
    height, width = (roots * STEP * cell_size(level)).astype(int).tolist()
    return _Layout(level, cells * cell_size(level), (height, width), search)


def _in_place(shape: ClassModel, maps: LeafMaps, own: Candidates) -> Candidates:
    leaves, view, (level, top, left, _, _), limit = maps
    cell, corner = cell_size(level), complex(left, top)
    height, width = np.divide(view.shape, cell).tolist()
    bounds = -float(top), height - top, -float(left), width - left
    source = RoiMaps(leaves, bounds, limit[own.root])
    boxes = _cell_boxes(view.frame.to_own(own.pose.centre) / cell - corner, own.sides / cell)
    boxes = regressed(shape.head, source, boxes)
    centre = view.frame.to_image(cell * (points_of(boxes[:, :2]) + corner))
    return _scored(shape, own.moved(centre, cell * boxes[:, 2:]), source, boxes)


def _cell_boxes(centres: NDArray[np.complexfloating], sides: NDArray[np.float64]) -> CellBoxes:
    return np.column_stack([centres.imag, centres.real, sides])


def _scored(shape: ClassModel, own: Candidates, maps: RoiMaps, boxes: CellBoxes) -> Candidates:
    features = pooled(shape.head, maps, boxes)
    own = replace(own, features=np.fromiter(features, object, len(own)))
    return own.scored(Score.LINEAR, score(shape.head, features))
