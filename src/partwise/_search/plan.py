"""What the two passes must compute for some top-level parts, with each shared piece once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import Hierarchy, Level, in_units


class Stage(NamedTuple):
    """One level. A *spread* is a child's map, maximised over displacements and subsampled.

    Links that differ only by whole steps of the parent's lattice share a spread.
    """

    stride: tuple[int, int]
    parts: NDArray[np.int64]  # (parts,) their numbers in the dictionary
    mixture: NDArray[np.int64]  # (parts + 1,) their alternatives
    first: NDArray[np.int64]  # (alternatives + 1,) their links
    prior: NDArray[np.int32]  # (alternatives,)
    spare: NDArray[np.int64]  # (alternatives,) how many children may be hidden
    spread: NDArray[np.int64]  # (links,)
    shift: NDArray[np.int64]  # (links, 2) in steps of the parent's lattice
    rest: NDArray[np.float64]  # (links, 2) from the parent's centre to the child's, in cells
    miss: NDArray[np.int32]  # (links,)
    # (spreads, displacements, 3) the row, column and cost of each in its window, the cheapest first
    moves: NDArray[np.int16]
    source: NDArray[np.int64]  # (spreads,) a map of the stage below
    start: NDArray[np.int64]  # (spreads, 2) the first displacement
    span: NDArray[np.int64]  # (spreads, 2) how many there are
    row_cost: NDArray[np.int16]  # (spreads, displacements)
    column_cost: NDArray[np.int16]


@dataclass(frozen=True, eq=False)
class Plan:
    stages: tuple[Stage, ...]
    steps: NDArray[np.intp]  # (levels + 1, 2) each lattice's spacing, in cells
    parts: tuple[NDArray[np.int64], ...]  # the number of each map's part, leaves first
    margin: NDArray[np.intp]  # (2,) no descendant lies further from its root's cell


def make_plan(hierarchy: Hierarchy, templates: Sequence[int] | NDArray[np.intp]) -> Plan:
    """The plan for some parts of the top dictionary, which must be in rising order."""
    steps = hierarchy.steps
    parts, stages = np.asarray(templates, np.int64), []
    for height, level in reversed(list(enumerate(hierarchy.levels))):
        links = np.flatnonzero(np.isin(level.parent, parts))
        below = np.unique(level.child[links]) if height else np.arange(hierarchy.leaves)
        stages.append(_stage(level, parts, links, below, steps[height]))
        parts = below.astype(np.int64)
    stages.reverse()
    numbers = parts, *(stage.parts for stage in stages)
    return Plan(tuple(stages), steps, numbers, hierarchy.margins[np.asarray(templates)].max(axis=0))


def _stage(
    level: Level,
    parts: NDArray[np.int64],
    links: NDArray[np.intp],
    below: NDArray[np.integer],
    step: NDArray[np.intp],
) -> Stage:
    alternatives = np.flatnonzero(np.isin(level.part, parts))
    children = np.diff(level.first)[alternatives].astype(np.int64)
    shift, phase = np.divmod(level.offset[links].astype(np.int64), level.stride)
    source = np.searchsorted(below, level.child[links])
    start, span = (each[links] for each in level.windows())
    row_cost, column_cost = level.costs(0)[links], level.costs(1)[links]
    keys = np.column_stack([source, phase, span, row_cost, column_cost])
    _, distinct, spread = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return Stage(
        stride=level.stride,
        parts=parts,
        mixture=np.concatenate([[0], np.cumsum(np.diff(level.mixture)[parts])]),
        first=np.concatenate([[0], np.cumsum(children)]),
        prior=in_units(level.prior[alternatives]),
        spare=children - level.least[alternatives],
        spread=spread.ravel(),
        shift=shift,
        rest=level.offset[links] * step.astype(float),
        miss=in_units(level.miss[links]),
        moves=_moves(span[distinct], row_cost[distinct], column_cost[distinct]),
        source=source[distinct],
        start=(phase + start)[distinct],
        span=span[distinct],
        row_cost=row_cost[distinct],
        column_cost=column_cost[distinct],
    )


def _moves(
    span: NDArray[np.intp], row_cost: NDArray[np.int16], column_cost: NDArray[np.int16]
) -> NDArray[np.int16]:
    """Equal costs go in reading order, and what is beyond a span comes last."""
    dy, dx = np.indices(span.max(axis=0).tolist(), np.int16).reshape(2, -1)
    cost = row_cost[:, dy] + column_cost[:, dx]
    order = np.lexsort((cost, (dy >= span[:, :1]) | (dx >= span[:, 1:])))
    moves = np.stack([dy[order], dx[order], np.take_along_axis(cost, order, axis=1)], axis=2)
    return np.ascontiguousarray(moves)
