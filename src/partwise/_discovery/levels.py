"""The learner's loop: detect a level's parts, cluster their relations, and repeat."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._discovery.blocks import Blocks
from partwise._discovery.mosaic import Mosaic
from partwise._discovery.part_detection import PartDetections, detect_parts
from partwise._discovery.relations import MIN_INSTANCES, Sites, cluster_pairs
from partwise._features.leaves import Filters, on_blank_paper
from partwise._model.discovery import MAX_LEVELS
from partwise._model.hierarchy import Hierarchy, Level
from partwise._model.leaves import FULL_EVIDENCE

# A leaf is seen with this evidence, and is of ink if blank paper gives it less than the second.
LEAF_SEEN, LEAF_OF_PAPER = FULL_EVIDENCE // 2, FULL_EVIDENCE // 5
# Each lattice has half the points of the one below, as a pair has twice the ink of its children.
STRIDES = ((2, 1), (1, 2))


class DetectedLevel(NamedTuple):
    """What is known of one level's parts."""

    detections: PartDetections
    step: NDArray[np.intp]  # of its lattice, in cells
    sites: list[Sites]
    thresholds: NDArray[np.float32]

    def cells(self, part: int) -> NDArray[np.float64]:
        """Where a part was seen, best first."""
        return self.detections.place[self.detections.of(part)] * self.step + (self.step - 1) / 2


def grow_levels(
    mosaic: Mosaic, filters: Filters, blocks: Blocks
) -> tuple[Hierarchy, list[DetectedLevel]]:
    """The storeys start with the leaves'."""
    hierarchy, detected = blocks.hierarchy, list[DetectedLevel]()
    inked = on_blank_paper(filters) < LEAF_OF_PAPER
    # A site's third number says whether it is inked.
    every = [np.array([[0.0, 0.0, each]]) for each in inked]

    def add_storey(thresholds: NDArray[np.float32]) -> None:
        nonlocal every
        height = len(detected)
        if height:
            every = _sites(hierarchy.levels[height - 1], every, detected[-1].step)
        detections = detect_parts(
            mosaic, filters, hierarchy.up_to(height), thresholds, f"Level {height}"
        )
        sites = [each[each[:, 2] == each[:, 2].max(), :2].copy() for each in every]
        detected.append(DetectedLevel(detections, hierarchy.steps[height], sites, thresholds))

    for thresholds in (np.full(hierarchy.leaves, LEAF_SEEN, np.float32), *blocks.thresholds):
        add_storey(thresholds)
    while len(hierarchy.levels) < MAX_LEVELS:
        top, stride = detected[-1], STRIDES[len(hierarchy.levels) % 2]
        middles = np.array([each.mean(axis=0) for each in top.sites])[top.detections.part]
        piece = mosaic.piece_at(np.rint(top.detections.place * top.step + middles).astype(np.intp))
        inside = top.detections._replace(
            **{
                name: getattr(top.detections, name)[piece >= 0]
                for name in ("part", "place", "evidence")
            }
        )
        detected[-1] = top._replace(detections=inside)
        if not (pairs := cluster_pairs(inside, piece[piece >= 0], top.sites, top.step, stride)):
            return hierarchy, detected
        lower, below = hierarchy, every
        hierarchy = replace(lower, levels=(*lower.levels, pairs.level))
        add_storey(pairs.thresholds)
        new = detected[-1]
        if not len(kept := np.flatnonzero(new.detections.counts >= MIN_INSTANCES)):
            return lower, detected[:-1]
        hierarchy = replace(lower, levels=(*lower.levels, pairs.level.only(kept)))
        every = _sites(hierarchy.levels[-1], below, top.step)
        sites = [new.sites[n] for n in kept]
        detected[-1] = DetectedLevel(
            new.detections.only(kept), new.step, sites, new.thresholds[kept]
        )
    return hierarchy, detected


def _sites(
    level: Level, below: list[NDArray[np.float64]], step: NDArray[np.intp]
) -> list[NDArray[np.float64]]:
    """Each part's distinct leaves, from those of the level below."""
    moves = np.pad(level.offset * step, ((0, 0), (0, 1)))
    placed = [below[child] + move for child, move in zip(level.child, moves, strict=True)]
    ends = zip(level.first[:-1], level.first[1:], strict=True)
    return [np.unique(np.vstack(placed[first:last]), axis=0) for first, last in ends]
