"""Indexing: the top-k of many templates at each root, without the maps of the top two levels.

Relax the model: let each grandchild of a template move independently of its siblings, for its share
of the parent's displacement cost, and be hidden whenever that scores higher. Each then has one
*pooled* map on the top lattice, shared by all templates, and their sum bounds the evidence above:

    bound[template](x) = sum_j max(pooled[grandchild_j](x + shift_j), -miss_j)

A template's *strength* is its evidence less its baseline: what the most similar clutter gives it.
It is evaluated only where its bound is above its proposal threshold, and could enter the top-k.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import runs
from partwise._search.bottom_up import Maps, Whole, spread
from partwise._search.plan import Plan, Stage
from partwise._search.sparse import Upper, root_evidence
from partwise._simd import kernel
from partwise._simd.maps import WIDE_RUN, exceeding_block, lowest_bit

NOBODY = -1
_NEVER, _LAST = np.iinfo(np.int16).max, np.iinfo(np.int32).max

TopK = NDArray[np.int32]  # (height, width, most) templates in no order, and then NOBODY


class Index(NamedTuple):
    pooling: Stage  # whose links go from the templates to their grandchildren
    low: NDArray[np.int16]  # (pooled maps,) minus the cost of hiding
    threshold: NDArray[np.int16]  # (templates,) the proposal threshold
    baseline: NDArray[np.int16]


def make_index(plan: Plan, threshold: NDArray[np.float32], baseline: NDArray[np.float32]) -> Index:
    """Each part of the top two levels must have one alternative, with no prior above zero."""
    middle, top = plan.stages[-2:]
    part = top.source[top.spread]
    below, first = runs(middle.first, part)
    counts = np.diff(first)
    above = np.repeat(np.arange(len(part)), counts)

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
        first=first[top.first].astype(np.int64),
        spread=pooled,
        shift=top.shift[above] + shift,
        source=np.ascontiguousarray(source),
        start=np.column_stack(phases) + start,
        span=np.tile(end - start, (len(keys), 1)),
        row_cost=np.tile(costs[0], (len(keys), 1)),
        column_cost=np.tile(costs[1], (len(keys), 1)),
    )
    return Index(
        pooling, *(np.floor(each).astype(np.int16) for each in (-miss, threshold, baseline))
    )


def upper_levels(plan: Plan, lower: list[Maps]) -> Upper:
    """What the top two levels are computed from, given the maps of all the levels below them."""
    middle, top = plan.stages[-2:]
    gains = np.empty((2, max(np.diff(each.first).max() for each in (middle, top))), np.int64)
    return Upper(middle, top, spread(middle, lower[-1], "middle spreads"), gains)


def bounds(index: Index, upper: Upper, places: Whole) -> NDArray[np.int64]:
    """The upper bound of every template at a few roots, as (places, templates)."""
    pooled, taps = _pooled(index, upper)
    terms = pooled.reshape(-1)[(places @ (pooled.shape[2], 1))[:, None] + taps]
    return np.add.reduceat(terms, index.pooling.first[:-1], axis=1, dtype=np.int64)


def top_k(
    index: Index, upper: Upper, roots: tuple[int, int, int, int], most: int, exact: bool
) -> TopK:
    """The strongest templates at each root in (top, bottom, left, right). Ties go to the first.

    If `exact`, they are those of the dense pass. If not, the bound stands for the evidence.
    """
    pooled, taps = _pooled(index, upper)
    _, height, width = pooled.shape
    # The strength to beat. Outside `roots` it is unbeatable.
    bar = np.full(height * width + WIDE_RUN, _NEVER, np.int16)
    bar[:-WIDE_RUN].reshape(height, width)[roots[0] : roots[1], roots[2] : roots[3]] = -_NEVER
    found = np.full((height, width, most), NOBODY, np.int32)
    span = roots[0] * width + roots[2], (roots[1] - 1) * width + roots[3]
    _fill_top_k(index, upper, pooled.reshape(-1), taps, bar, span, exact, found)
    return found


def _pooled(index: Index, upper: Upper) -> tuple[Maps, Whole]:
    """The pooled maps, and where among them each link reads for the first root."""
    pooled = spread(index.pooling, upper.spreads, "pooled")
    np.maximum(pooled, index.low[:, None, None], out=pooled)
    _, height, width = pooled.shape
    shift = index.pooling.shift
    return pooled, (index.pooling.spread * height + shift[:, 0]) * width + shift[:, 1]


def _misses(stage: Stage) -> NDArray[np.int32]:
    """What hiding each link's child costs; prohibitive where it may not be hidden."""
    return np.where(np.repeat(stage.spare, np.diff(stage.first)) > 0, stage.miss, _NEVER)


def _least_costs(top: Stage, axis: int, start: int, end: int) -> NDArray[np.int16]:
    costs = (top.row_cost, top.column_cost)[axis]
    moves = np.arange(costs.shape[1])
    used = moves < top.span[:, axis, None]
    least = np.full(end - start, costs.max())
    np.minimum.at(least, (top.start[:, axis, None] - start + moves)[used], costs[used])
    return least


@kernel
def _fill_top_k(
    index: Index,
    upper: Upper,
    pooled: Maps,
    taps: Whole,
    bar: NDArray[np.int16],
    span: tuple[int, int],
    exact: bool,
    found: TopK,
) -> None:
    first, threshold, baseline = index.pooling.first, index.threshold, index.baseline
    _, width, most = found.shape
    strengths = np.empty(WIDE_RUN, np.int16)
    # A heap for each root, weakest on top. A key's high bits are a strength; its low, a template.
    heaps, kept = np.empty((WIDE_RUN, most + 1), np.int64), found.reshape(-1, most)
    # All templates pass over one run of roots, whose share of the pooled maps stays in the cache.
    for start in range(span[0], span[1], WIDE_RUN):
        heaps[:, :most], heaps[:, most] = -_NEVER << 32, _NEVER << 32
        for o in range(len(threshold)):
            links, least = (first[o], first[o + 1]), (threshold[o], baseline[o])
            lanes = exceeding_block(pooled, taps, links, start, least, bar, strengths)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - np.uint64(1)
                root, strength = start + lane, np.int64(strengths[lane])
                if exact:
                    evidence = root_evidence(upper, o, root // width, root % width)
                    strength = evidence - baseline[o]
                    if evidence <= threshold[o] or strength <= bar[root]:
                        continue
                key, at = (strength << 32) + _LAST - o, 0
                while 2 * at + 1 < most:
                    child = 2 * at + 1
                    child += heaps[lane, np.uint64(child + 1)] < heaps[lane, np.uint64(child)]
                    if heaps[lane, np.uint64(child)] > key:
                        break
                    heaps[lane, np.uint64(at)], at = heaps[lane, np.uint64(child)], child
                heaps[lane, np.uint64(at)] = key
                bar[root] = heaps[lane, 0] >> 32
        for lane in range(min(WIDE_RUN, span[1] - start)):
            count = 0
            for rank in range(most):
                if heaps[lane, rank] & _LAST:
                    kept[start + lane, count] = _LAST - (heaps[lane, rank] & _LAST)
                    count += 1
