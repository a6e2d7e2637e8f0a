"""Templates as quadtrees of shared parts, from each leaf's evidence at each site of a grid."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import Hierarchy, Level, chained
from partwise._model.patterns import PITCH
from partwise._training.templates.sharing import ABSENT, share

STRIDES = ((2, 1), (1, 2), (2, 2))  # (y, x) from each lattice to the next, leaves first
REACH = 1  # lattice steps that a child may move beyond its parent's cell
FIRST_SPREAD = 1.0  # before spreads are learned, in lattice steps: wide, so as not to bias them
QUAD = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])  # the slots of a part's children

Grid = NDArray[np.float32]  # (rows, columns, children); NaN at a site outside the template


class Composition(NamedTuple):
    hierarchy: Hierarchy
    centres: NDArray[np.float64]  # the middle of each grid, from its template's root
    evidence: NDArray[np.float64]  # of each template on its own grid, with every part at rest


def compose(
    grids: list[Grid],
    strides: Sequence[tuple[int, int]],
    losses: Sequence[float],
    given: Sequence[Level] = (),
) -> Composition:
    """A template for each grid, over dictionaries that extend those `given`."""
    steps = np.cumprod([(1, 1), *strides], axis=0)
    leaves, shapes = grids[0].shape[2], [grid.shape[:2] for grid in grids]
    levels, spacing = [], PITCH
    for height, loss in enumerate(losses):
        offsets = QUAD * spacing // steps[height]
        known = _slots(given[height]) if given else np.empty((0, len(QUAD)), np.intp)
        children, grids = _shared(grids, loss, known)
        part, slot = np.nonzero(children[len(known) :] != ABSENT)
        pieces = list(given[height : height + 1])
        if len(part):
            child = children[len(known) + part, slot]
            pieces.append(plain_level(strides[height], np.bincount(part), child, offsets[slot]))
        levels.append(chained(pieces))
        spacing *= 2

    middles = (np.array(shapes) - 1) * PITCH / 2
    # Whole steps of the top lattice, so that all templates share the same spreads.
    roots = np.rint(middles / steps[-1]).astype(int) * steps[-1]
    sites = [np.argwhere(~np.isnan(grid[..., 0])) for grid in grids]
    fits = [grid[*each.T] for grid, each in zip(grids, sites, strict=True)]
    counts = np.array([len(each) for each in sites])
    child = np.concatenate([each.argmax(axis=1) for each in fits])
    offset = (np.concatenate(sites) * spacing - roots.repeat(counts, axis=0)) // steps[-2]
    levels.append(plain_level(strides[-1], counts, child, offset))
    evidence = np.array([each.max(axis=1).sum() for each in fits], float)
    return Composition(Hierarchy(leaves, tuple(levels)), middles - roots, evidence)


def keeping(hierarchy: Hierarchy, given: Sequence[Level]) -> Hierarchy:
    """With the `given` parts restored to their own spreads and miss costs."""
    levels = list(hierarchy.levels)
    for height, old in enumerate(given):
        more = np.arange(len(old), len(levels[height]))
        levels[height] = chained([old, levels[height].only(more)]) if len(more) else old
    return replace(hierarchy, levels=tuple(levels))


def _shared(
    grids: list[Grid], loss: float, known: NDArray[np.intp]
) -> tuple[NDArray[np.intp], list[Grid]]:
    """A dictionary for the grids' 2 x 2 blocks of sites, and the grids of the level above."""
    fours = [in_fours(grid) for grid in grids]
    profiles = np.concatenate([each.reshape(-1, *each.shape[2:]) for each in fours])
    filled = ~np.isnan(profiles[..., 0])
    used = filled.any(axis=1)
    dictionary = share(profiles[used], filled[used], loss, known)
    fits = np.full((len(used), len(dictionary.children)), np.nan, np.float32)
    fits[used] = dictionary.fits
    ends = np.cumsum([each.shape[0] * each.shape[1] for each in fours])[:-1]
    pairs = zip(np.split(fits, ends), fours, strict=True)
    return dictionary.children, [fit.reshape(*each.shape[:2], -1) for fit, each in pairs]


def in_fours(grid: Grid) -> NDArray[np.float32]:
    """Sites grouped two by two, as (rows, columns, 4, children)."""
    rows, columns, children = grid.shape
    fours = np.full(((rows + 1) // 2, (columns + 1) // 2, len(QUAD), children), np.nan, np.float32)
    for slot, (y, x) in enumerate(QUAD.tolist()):
        sites = grid[y::2, x::2]
        fours[: len(sites), : sites.shape[1], slot] = sites
    return fours


def _slots(level: Level) -> NDArray[np.intp]:
    children = np.full((len(level), len(QUAD)), ABSENT)
    children[level.parent, (level.offset > 0) @ (2, 1)] = level.child
    return children


def plain_level(
    stride: tuple[int, int],
    counts: NDArray[np.intp],
    child: NDArray[np.intp],
    offset: NDArray[np.intp],
) -> Level:
    return Level(
        stride=stride,
        reach=REACH,
        mixture=np.arange(len(counts) + 1, dtype=np.int32),
        first=np.cumsum([0, *counts], dtype=np.int32),
        prior=np.zeros(len(counts), np.float32),
        least=counts.astype(np.int32),
        child=child.astype(np.int32),
        offset=offset.astype(np.int32),
        spread=np.full(offset.shape, FIRST_SPREAD, np.float32),
        miss=np.zeros(len(child), np.float32),
    )
