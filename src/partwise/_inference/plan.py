"""What the two passes must compute for some of a hierarchy's objects, each shared piece once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import Hierarchy, Level


class Stage(NamedTuple):
    """One level. A *spread* is a child's map, maximised over displacements and subsampled.

    Links that differ only by whole steps of the parent's lattice share a spread.
    """

    stride: tuple[int, int]
    parts: NDArray[np.int64]  # (parts,) their numbers in the dictionary
    first: NDArray[np.int64]  # (parts + 1,) their links
    spread: NDArray[np.int64]  # (links,)
    shift: NDArray[np.int64]  # (links, 2) in steps of the parent's lattice
    rest: NDArray[np.float64]  # (links, 2) from the parent's centre to the child's, in cells
    source: NDArray[np.int64]  # (spreads,) a map of the stage below
    start: NDArray[np.int64]  # (spreads, 2) the first displacement
    row_cost: NDArray[np.int16]  # (spreads, displacements)
    column_cost: NDArray[np.int16]


@dataclass(frozen=True, eq=False)
class Plan:
    stages: tuple[Stage, ...]
    steps: NDArray[np.intp]  # (levels + 1, 2) each lattice's spacing, in cells
    margin: NDArray[np.intp]  # (2,) no part of an object lies further from its root's cell


def make_plan(hierarchy: Hierarchy, objects: Sequence[int] | NDArray[np.intp]) -> Plan:
    """The plan for `objects`, which must be in rising order."""
    steps = hierarchy.steps
    parts, stages = np.asarray(objects, np.int64), []
    for height, level in reversed(list(enumerate(hierarchy.levels))):
        links = np.flatnonzero(np.isin(level.parent, parts))
        below = np.unique(level.child[links]) if height else np.arange(hierarchy.leaves)
        stages.append(_stage(level, parts, links, below, steps[height]))
        parts = below.astype(np.int64)
    stages.reverse()
    return Plan(tuple(stages), steps, _margin(hierarchy, np.asarray(objects)))


def _stage(
    level: Level,
    parts: NDArray[np.int64],
    links: NDArray[np.intp],
    below: NDArray[np.integer],
    step: NDArray[np.intp],
) -> Stage:
    shift, phase = np.divmod(level.offset[links].astype(np.int64), level.stride)
    source = np.searchsorted(below, level.child[links])
    row_cost, column_cost = level.costs(0)[links], level.costs(1)[links]
    keys = np.column_stack([source, phase, row_cost, column_cost])
    _, distinct, spread = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return Stage(
        stride=level.stride,
        parts=parts,
        first=np.concatenate([[0], np.cumsum(np.diff(level.first)[parts])]),
        spread=spread.ravel(),
        shift=shift,
        rest=level.offset[links] * step.astype(float),
        source=source[distinct],
        start=phase[distinct] - level.reach,
        row_cost=row_cost[distinct],
        column_cost=column_cost[distinct],
    )


def _margin(hierarchy: Hierarchy, objects: NDArray[np.intp]) -> NDArray[np.intp]:
    # For each part, how far its descendants reach before and after its own cell: (parts, 2, 2).
    reach = np.zeros((hierarchy.leaves, 2, 2), np.intp)
    for level, step in zip(hierarchy.levels, hierarchy.steps, strict=False):
        # A spread is read at the multiple of the stride that lies at or before the offset.
        phase = level.offset % level.stride
        before = np.maximum(level.reach - level.offset, phase - level.offset)
        after = level.offset + level.reach
        links = reach[level.child] + np.stack([before, after], axis=1) * step
        reach = np.maximum(np.maximum.reduceat(links, level.first[:-1]), 0)
    return reach[objects].max(axis=(0, 1))
