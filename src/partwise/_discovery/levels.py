"""The learner's loop: detect a level's parts, cluster their relations, and repeat."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from partwise._discovery.blocks import Blocks
from partwise._discovery.config import MIN_INSTANCES, DiscoveryConfig
from partwise._discovery.mosaic import Mosaic
from partwise._discovery.part_detection import PartDetections, detect_parts
from partwise._discovery.relations import Sites, cluster_pairs
from partwise._features.leaves import on_blank_paper, prepare
from partwise._model.discovery import MAX_LEVELS
from partwise._model.edges import Edges
from partwise._model.hierarchy import Hierarchy, Level
from partwise._model.leaves import FULL_EVIDENCE, Leaves

# The evidence at which a leaf is detected. Lower counts looser matches.
LEAF_THRESHOLD = FULL_EVIDENCE // 2
# A leaf is ink if blank paper gives it less evidence than this. Higher counts fainter leaves.
MAX_PAPER_EVIDENCE = FULL_EVIDENCE // 5
# Each lattice has half the points of the one below, as a pair has twice the ink of its children.
STRIDES = ((2, 1), (1, 2))


@dataclass(frozen=True, eq=False)
class DetectedLevel:
    """One level's parts, and their detections in the mosaic."""

    detections: PartDetections
    step: NDArray[np.intp]  # of its lattice, in cells
    leaves: list[NDArray[np.float64]]  # of each part: rows of y, x, and 1 if the leaf is ink
    thresholds: NDArray[np.float32]

    @cached_property
    def sites(self) -> list[Sites]:
        """The places of each part's leaves of ink, or of all its leaves if it has none."""
        return [each[each[:, 2] == each[:, 2].max(), :2].copy() for each in self.leaves]

    def cells(self, part: int) -> NDArray[np.float64]:
        """Where a part was detected, best first."""
        return self.detections.place[self.detections.of(part)] * self.step + (self.step - 1) / 2

    def only(self, parts: NDArray[np.intp]) -> "DetectedLevel":
        leaves = [self.leaves[each] for each in parts]
        return DetectedLevel(self.detections.only(parts), self.step, leaves, self.thresholds[parts])


def grow_levels(
    mosaic: Mosaic, features: Leaves | Edges, blocks: Blocks, config: DiscoveryConfig
) -> tuple[Hierarchy, list[DetectedLevel]]:
    """The blocks with levels of pairs above them, and each level's detections, leaves first."""
    hierarchy, levels = blocks.hierarchy, list[DetectedLevel]()
    singles = [
        np.array([[0.0, 0.0, ink]])
        for ink in on_blank_paper(prepare(features)) < MAX_PAPER_EVIDENCE
    ]

    def detect_next(grown: Hierarchy, thresholds: NDArray[np.float32]) -> DetectedLevel:
        height = len(levels)
        leaves = _leaves_of(grown.levels[height - 1], levels[-1]) if height else singles
        found = detect_parts(mosaic, features, grown.up_to(height), thresholds, f"Level {height}")
        return DetectedLevel(found, grown.steps[height], leaves, thresholds)

    for thresholds in (np.full(hierarchy.leaves, LEAF_THRESHOLD, np.float32), *blocks.thresholds):
        levels.append(detect_next(hierarchy, thresholds))
    while len(hierarchy.levels) < MAX_LEVELS:
        top, stride = levels[-1], STRIDES[len(hierarchy.levels) % 2]
        middles = np.array([each.mean(axis=0) for each in top.sites])[top.detections.part]
        piece = mosaic.piece_at(np.rint(top.detections.place * top.step + middles).astype(np.intp))
        inside = top.detections.where(piece >= 0)
        levels[-1] = replace(top, detections=inside)
        pairs = cluster_pairs(inside, piece[piece >= 0], top.sites, top.step, stride, config)
        if not pairs:
            break
        grown = replace(hierarchy, levels=(*hierarchy.levels, pairs.level))
        new = detect_next(grown, pairs.thresholds)
        if not len(kept := np.flatnonzero(new.detections.counts >= MIN_INSTANCES)):
            break
        hierarchy = replace(hierarchy, levels=(*hierarchy.levels, pairs.level.only(kept)))
        levels.append(new.only(kept))
    return hierarchy, levels


def _leaves_of(level: Level, below: DetectedLevel) -> list[NDArray[np.float64]]:
    """Each part's distinct leaves, from those of the level below."""
    moves = np.pad(level.offset * below.step, ((0, 0), (0, 1)))
    placed = [below.leaves[child] + move for child, move in zip(level.child, moves, strict=True)]
    ends = zip(level.first[:-1], level.first[1:], strict=True)
    return [np.unique(np.vstack(placed[first:last]), axis=0) for first, last in ends]
