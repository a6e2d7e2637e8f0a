"""The learner's loop: detect a level's parts, cluster their relations, and repeat."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._discovery.blocks import Blocks
from partwise._discovery.mosaic import Mosaic
from partwise._discovery.relations import FEWEST, Sites, cluster_pairs
from partwise._discovery.sightings import Sightings, sight
from partwise._features.leaves import Filters, on_blank_paper
from partwise._model.discovery import MAX_LEVELS
from partwise._model.hierarchy import Hierarchy, Level
from partwise._model.leaves import FULL_EVIDENCE

# A leaf is seen with this evidence, and is of ink if blank paper gives it less than the second.
LEAF_SEEN, LEAF_OF_PAPER = FULL_EVIDENCE // 2, FULL_EVIDENCE // 5
# Each lattice has half the points of the one below, as a pair has twice the ink of its children.
STRIDES = ((2, 1), (1, 2))


class Storey(NamedTuple):
    """What is known of one level's parts."""

    seen: Sightings
    step: NDArray[np.intp]  # of its lattice, in cells
    sites: list[Sites]
    thresholds: NDArray[np.float32]

    def cells(self, part: int) -> NDArray[np.float64]:
        """Where a part was seen, best first."""
        return self.seen.place[self.seen.of(part)] * self.step + (self.step - 1) / 2


def grow_levels(mosaic: Mosaic, filters: Filters, blocks: Blocks) -> tuple[Hierarchy, list[Storey]]:
    """The storeys start with the leaves'."""
    hierarchy, storeys = blocks.hierarchy, list[Storey]()
    inked = on_blank_paper(filters) < LEAF_OF_PAPER
    # A site's third number says whether it is inked.
    every = [np.array([[0.0, 0.0, each]]) for each in inked]

    def add_storey(thresholds: NDArray[np.float32]) -> None:
        nonlocal every
        height = len(storeys)
        if height:
            every = _sites(hierarchy.levels[height - 1], every, storeys[-1].step)
        seen = sight(mosaic, filters, hierarchy.up_to(height), thresholds, f"Level {height}")
        sites = [each[each[:, 2] == each[:, 2].max(), :2].copy() for each in every]
        storeys.append(Storey(seen, hierarchy.steps[height], sites, thresholds))

    for thresholds in (np.full(hierarchy.leaves, LEAF_SEEN, np.float32), *blocks.thresholds):
        add_storey(thresholds)
    while len(hierarchy.levels) < MAX_LEVELS:
        top, stride = storeys[-1], STRIDES[len(hierarchy.levels) % 2]
        middles = np.array([each.mean(axis=0) for each in top.sites])[top.seen.part]
        piece = mosaic.owner_at(np.rint(top.seen.place * top.step + middles).astype(np.intp))
        inside = top.seen._replace(
            **{name: getattr(top.seen, name)[piece >= 0] for name in ("part", "place", "evidence")}
        )
        storeys[-1] = top._replace(seen=inside)
        if not (pairs := cluster_pairs(inside, piece[piece >= 0], top.sites, top.step, stride)):
            return hierarchy, storeys
        lower, below = hierarchy, every
        hierarchy = replace(lower, levels=(*lower.levels, pairs.level))
        add_storey(pairs.thresholds)
        new = storeys[-1]
        if not len(kept := np.flatnonzero(new.seen.counts >= FEWEST)):
            return lower, storeys[:-1]
        hierarchy = replace(lower, levels=(*lower.levels, pairs.level.only(kept)))
        every = _sites(hierarchy.levels[-1], below, top.step)
        sites = [new.sites[n] for n in kept]
        storeys[-1] = Storey(new.seen.only(kept), new.step, sites, new.thresholds[kept])
    return hierarchy, storeys


def _sites(
    level: Level, below: list[NDArray[np.float64]], step: NDArray[np.intp]
) -> list[NDArray[np.float64]]:
    """Each part's distinct leaves, from those of the level below."""
    moves = np.pad(level.offset * step, ((0, 0), (0, 1)))
    placed = [below[child] + move for child, move in zip(level.child, moves, strict=True)]
    ends = zip(level.first[:-1], level.first[1:], strict=True)
    return [np.unique(np.vstack(placed[first:last]), axis=0) for first, last in ends]
