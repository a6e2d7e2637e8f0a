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
from partwise._search.bottom_up import Evidence, Maps, Whole, spread
from partwise._search.plan import Plan, Stage
from partwise._search.top_down import Below, below_of, evidence_of
from partwise._simd import bare_kernel
from partwise._simd.arrays import flat
from partwise._simd.maps import WIDE_RUN, exceeding_block, lowest_bit

NOBODY = -1
# A root lists this many times its top-k before it cuts them. More cut less often, and list more.
LISTED = 2
_NEVER = np.iinfo(np.int16).max
_u = np.uint64

TopK = NDArray[np.int32]  # (height, width, most) templates in rising order, and then NOBODY


class Index(NamedTuple):
    plan: Plan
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
        plan, pooling, *(np.floor(each).astype(np.int16) for each in (-miss, threshold, baseline))
    )


def bounds(index: Index, evidence: Evidence, places: Whole) -> NDArray[np.int64]:
    """The upper bound of every template at a few roots, as (places, templates)."""
    pooled, taps = _pooled(index, evidence)
    terms = pooled.reshape(-1)[(places @ (pooled.shape[2], 1))[:, None] + taps]
    return np.add.reduceat(terms, index.pooling.first[:-1], axis=1, dtype=np.int64)


def top_k(
    index: Index, evidence: Evidence, roots: tuple[int, int, int, int], most: int, exact: bool
) -> TopK:
    """The strongest templates at each root in (top, bottom, left, right). Ties go to the first.

    If `exact`, they are those of the dense pass. If not, the bound stands for the evidence.
    """
    pooled, taps = _pooled(index, evidence)
    upper = index.plan.stages[-1], below_of(index.plan, evidence, len(index.plan.stages) - 1)
    _, height, width = pooled.shape
    # The strength to beat. Outside `roots` it is unbeatable.
    bar = np.full(height * width + WIDE_RUN, _NEVER, np.int16)
    bar[:-WIDE_RUN].reshape(height, width)[roots[0] : roots[1], roots[2] : roots[3]] = -_NEVER
    found = np.full((height, width, most), NOBODY, np.int32)
    span = roots[0] * width + roots[2], (roots[1] - 1) * width + roots[3]
    links = index.pooling.first, index.threshold, index.baseline
    lists = WIDE_RUN, LISTED * most + -LISTED * most % WIDE_RUN
    own, counts = np.empty(WIDE_RUN, np.int16), np.zeros(WIDE_RUN, np.int64)
    room = own, np.empty(lists, np.int16), np.empty(lists, np.int32), counts
    _fill_top_k(links, upper, (pooled.reshape(-1), taps), bar, span, exact, room, found)
    return found


def _pooled(index: Index, evidence: Evidence) -> tuple[Maps, Whole]:
    """The pooled maps, and where among them each link reads for the first root."""
    middle = evidence.spreads[len(index.plan.stages) - 2].astype(np.int16, copy=False)
    pooled = spread(index.pooling, middle, "pooled")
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


@bare_kernel
def _fill_top_k(
    templates: tuple[Whole, Maps, Maps],
    upper: tuple[Stage, Below],
    pooled: tuple[Maps, Whole],
    bar: NDArray[np.int16],
    span: tuple[int, int],
    exact: bool,
    room: tuple[Maps, Maps, NDArray[np.int32], Whole],
    found: TopK,
) -> None:
    """Each root lists those that beat its bar. A full list is cut to the best, raising the bar."""
    (first, threshold, baseline), (own, strengths, listed, counts) = templates, room
    _, width, most = found.shape
    # All templates pass over one run of roots, whose share of the pooled maps stays in the cache.
    for start in range(span[0], span[1], WIDE_RUN):
        for o in range(len(threshold)):
            links, least = (first[o], first[o + 1]), (threshold[o], baseline[o])
            lanes = exceeding_block(*pooled, links, start, least, bar, own)
            while lanes:
                lane = _u(lowest_bit(lanes))
                lanes &= lanes - _u(1)
                strength, count = np.int64(own[lane]), counts[lane]
                if exact:
                    root = start + np.int64(lane)
                    evidence = evidence_of(*upper, o, root // width, root % width)
                    strength = evidence - baseline[o]
                    if evidence <= threshold[o] or strength <= bar[root]:
                        continue
                strengths[lane, _u(count)], listed[lane, _u(count)] = strength, o
                counts[lane] = count + 1
                if count + 1 == listed.shape[1]:
                    bar[_u(start) + lane] = _cut(strengths[lane], listed[lane], most)
                    counts[lane] = most
        for n in range(min(WIDE_RUN, span[1] - start)):
            if counts[n] > most:
                _cut(strengths[n][: counts[n]], listed[n], most)
            kept = flat(found)[(start + n) * most :]
            for rank in range(min(counts[n], most)):
                kept[rank] = listed[n, rank]
            counts[n] = 0


@bare_kernel
def _cut(strengths: Maps, listed: NDArray[np.int32], most: int) -> int:
    """Move the `most` strongest to the front, in their order, and give the least of those."""
    least = most_of_all = strengths[0]
    for i in range(len(strengths)):
        least, most_of_all = min(least, strengths[i]), max(most_of_all, strengths[i])
    low, high, above = np.int64(least), np.int64(most_of_all), np.int64(0)
    while low < high:  # `above` are stronger than `high`, and fewer than `most`
        middle, count = np.int16(low + high >> 1), np.int16(0)
        for i in range(len(strengths)):
            count = np.int16(count + (strengths[i] > middle))
        if count < most:
            high, above = np.int64(middle), np.int64(count)
        else:
            low = np.int64(middle) + 1
    kept, ties = 0, most - above
    for i in range(len(strengths)):
        strength = strengths[i]
        strengths[_u(kept)], listed[_u(kept)] = strength, listed[i]
        tied = (strength == low) & (ties > 0)
        kept, ties = kept + ((strength > low) | tied), ties - tied
    return int(low)
