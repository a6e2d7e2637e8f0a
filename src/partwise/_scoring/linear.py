"""The linear scorer: learned weights on the leaves' evidence, in a grid over each candidate.

It reads leaves in the candidate's own frame. A trained template's proposals stand upright in their
tile, whose maps are read in place. A posed template's are rectified first.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid, Window, octave_of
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

# A rectified piece has this many times the sides of its class's largest box, and RIM cells more.
SURROUNDINGS = 1.5
RIM = 4
# Trained templates are tried on it if they are within this factor of the class's usual size.
SIZES = 1.3
# What they find counts if its centre is within this share of a piece's sides from the piece's.
CENTRAL = 0.2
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

        # A deformable class's linear head and calibration have seen only the boxes and scores of
        # its upright, trained templates. So those search each rectified piece, and a candidate
        # takes the box and scores that they give. It keeps the parse of its posed template.
        proposed = (
            propose_dense(CPU, detector, mosaic.image, t) for t in tiles(mosaic.image, search)
        )
        found = Candidates.concatenate([_in_place(shape, maps, each) for each, maps in proposed])
        source = mosaic.piece_at(found.pose.centre)
        moved = found.pose.centre - mosaic.middles[source]
        central = (abs(moved.imag) <= CENTRAL * piece[0]) & (abs(moved.real) <= CENTRAL * piece[1])
        centre, sides = mosaic.poses[source].to_image(moved), found.sides * steps[source, None]
        again = replace(own[source].moved(centre, sides), features=found.features)
        for scorer in (Score.PROPOSAL, Score.LINEAR):
            again = again.scored(scorer, found.scores[:, scorer])
        return again[central]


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
    roots = np.ceil((SURROUNDINGS * sides.max(axis=0) + RIM) / STEP)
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
    centre = view.frame.to_image(cell * (boxes[:, :2] @ (1j, 1) + corner))
    return _scored(shape, own.moved(centre, cell * boxes[:, 2:]), source, boxes)


def _cell_boxes(centres: NDArray[np.complexfloating], sides: NDArray[np.float64]) -> CellBoxes:
    return np.column_stack([centres.imag, centres.real, sides])


def _scored(shape: ClassModel, own: Candidates, maps: RoiMaps, boxes: CellBoxes) -> Candidates:
    features = pooled(shape.head, maps, boxes)
    own = replace(own, features=np.fromiter(features, object, len(own)))
    return own.scored(Score.LINEAR, score(shape.head, features))
