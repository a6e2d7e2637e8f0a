"""Indexing: the best few of many objects at each root, without the maps of the top two levels.

Let each grandchild of an object move as if it alone placed its parent, for its share of the cost,
and be hidden whenever that pays. Each then has one *pooled* map on the top lattice, whatever object
it serves, and the sum of an object's pooled maps is an upper bound on its evidence:

    bound[object](x) = sum_j max(pooled[grandchild_j](x + shift_j), -miss_j)

An object is looked at only where its bound is above its floor, by more than the weakest object that
the root already keeps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._inference.bottom_up import Maps, bottom_up, spread
from partwise._inference.plan import Plan, Stage
from partwise._inference.sparse import Upper, room_for_gains, root_evidence
from partwise._inference.top_down import Whole
from partwise._scratch import scratch
from partwise._vectors import WIDE_RUN, exceeding_block, kernel, lowest_bit

NOBODY = -1
_NEVER = np.iinfo(np.int16).max


class Index(NamedTuple):
    pooling: Stage  # whose links go from the objects to their grandchildren
    low: NDArray[np.int16]  # (pooled maps,) what hiding gives
    floor: NDArray[np.int16]  # (objects,)


class Leaders(NamedTuple):
    """Each root's strongest objects, strongest first, as (height, width, most)."""

    plane: NDArray[np.int32]  # or NOBODY
    strength: NDArray[np.int16]  # evidence above the floor


def make_index(plan: Plan, floor: NDArray[np.float32]) -> Index:
    """For objects whose top two levels have one alternative a part, with no prior above zero."""
    middle, top = plan.stages[-2:]
    part = top.source[top.spread]
    counts = np.diff(middle.first)[part]
    above = np.repeat(np.arange(len(part)), counts)
    first = np.concatenate([[0], np.cumsum(counts)])
    below = middle.first[part[above]] + np.arange(len(above)) - first[above]

    # One window and one cost for all, the most lenient, so that more links share a pooled map.
    start, end = top.start.min(axis=0), (top.start + top.span).max(axis=0)
    children = int(counts.max())
    costs = [_least_costs(top, axis, start[axis], end[axis]) // children for axis in (0, 1)]
    shift, phase = np.divmod(middle.shift[below], top.stride)
    shape = len(middle.source), *top.stride
    keys, pooled = np.unique(
        np.ravel_multi_index((middle.spread[below], *phase.T), shape), return_inverse=True
    )
    source, *phases = np.unravel_index(keys, shape)
    miss = np.full(len(keys), _NEVER)
    np.minimum.at(miss, pooled, np.minimum(_misses(middle)[below], (_misses(top) // counts)[above]))
    pooling = top._replace(
        first=first[top.first],
        spread=pooled,
        shift=top.shift[above] + shift,
        source=np.ascontiguousarray(source),
        start=np.column_stack(phases) + start,
        span=np.tile(end - start, (len(keys), 1)),
        row_cost=np.tile(costs[0], (len(keys), 1)),
        column_cost=np.tile(costs[1], (len(keys), 1)),
    )
    return Index(pooling, (-miss).astype(np.int16), np.floor(floor).astype(np.int16))


def lower_levels(plan: Plan, leaves: Maps) -> tuple[list[Maps], Upper]:
    """The dense share of the bottom-up pass."""
    lower = bottom_up(plan, leaves, len(plan.stages) - 2)
    middle, top = plan.stages[-2:]
    return lower, Upper(middle, top, spread(middle, lower[-1], "middle spreads"))


def leaders(
    index: Index, upper: Upper, roots: tuple[int, int, int, int], most: int, exact: bool
) -> Leaders:
    """Of the roots within (top, bottom, left, right). Ties go to the first object.

    If `exact`, they are those of the dense pass. If not, the bound stands for the evidence.
    """
    pooled = spread(index.pooling, upper.spreads, "pooled")
    np.maximum(pooled, index.low[:, None, None], out=pooled)
    _, height, width = pooled.shape
    taps = index.pooling.spread * (height * width) + index.pooling.shift @ (width, 1)
    # The strength to beat. Outside `roots` nothing does.
    bar = scratch("bar", (height * width + WIDE_RUN,), np.int16)
    bar[:] = _NEVER
    bar[:-WIDE_RUN].reshape(height, width)[roots[0] : roots[1], roots[2] : roots[3]] = 0
    shape = height, width, most
    found = Leaders(np.full(shape, NOBODY, np.int32), np.zeros(shape, np.int16))
    span = roots[0] * width + roots[2], (roots[1] - 1) * width + roots[3]
    _lead(index, upper, pooled.reshape(-1), taps, bar, span, exact, found)
    return found


def _misses(stage: Stage) -> NDArray[np.int32]:
    """What hiding each link's child costs; out of reach where it may not be hidden."""
    return np.where(np.repeat(stage.spare, np.diff(stage.first)) > 0, stage.miss, _NEVER)


def _least_costs(top: Stage, axis: int, start: int, end: int) -> NDArray[np.int16]:
    costs = (top.row_cost, top.column_cost)[axis]
    moves = np.arange(costs.shape[1])
    used = moves < top.span[:, axis, None]
    least = np.full(end - start, costs.max())
    np.minimum.at(least, (top.start[:, axis, None] - start + moves)[used], costs[used])
    return least


@kernel
def _lead(
    index: Index,
    upper: Upper,
    pooled: Maps,
    taps: Whole,
    bar: NDArray[np.int16],
    span: tuple[int, int],
    exact: bool,
    found: Leaders,
) -> None:
    first, floor, (planes, strengths) = index.pooling.first, index.floor, found
    _, width, most = planes.shape
    excess, gains = np.empty(WIDE_RUN, np.int16), room_for_gains(upper)
    # All objects pass over one run of roots, whose share of the pooled maps stays in the cache.
    for start in range(span[0], span[1], WIDE_RUN):
        for o in range(len(floor)):
            links = first[o], first[o + 1]
            lanes = exceeding_block(pooled, taps, links, start, floor[o], bar, excess)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - np.uint64(1)
                root, strength = start + lane, np.int64(excess[lane])
                y, x = divmod(root, width)
                if exact:
                    strength = root_evidence(upper, o, y, x, gains) - floor[o]
                    if strength <= bar[root]:
                        continue
                rank = most - 1
                while rank > 0 and strengths[y, x, rank - 1] < strength:
                    planes[y, x, rank] = planes[y, x, rank - 1]
                    strengths[y, x, rank] = strengths[y, x, rank - 1]
                    rank -= 1
                planes[y, x, rank], strengths[y, x, rank] = o, strength
                bar[root] = strengths[y, x, most - 1]
