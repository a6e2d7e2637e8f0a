"""The bottom-up pass: equation 8 of Yuille and Mottaghi, with the rules of their section 6.3.

    spread[child](x)  = max_d  evidence[child](x * stride + phase + d) - cost(d)
    term_i(x)         = spread[child_i](x + shift_i)
    evidence[part](x) = max over alternatives, and over sets of at most `spare` hidden children, of
                        prior + sum_visible term_i(x) - sum_hidden miss_i

The best set hides the children with the greatest gains, -miss_i - term_i(x), of those above zero.

Maps are treated as one long row, which keeps every loop long and vectorised. Values within
`plan.margin` of a map's border are therefore meaningless; all others are exact.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._scratch import scratch
from partwise._search.plan import Plan, Stage
from partwise._simd import kernel
from partwise._simd.maps import RUN, halving_spread_block, spread_block

Maps = NDArray[np.signedinteger[Any]]  # (parts, height, width)
Whole = NDArray[np.int64]

# Each sweep over a map takes this many terms, so that the running result is seldom stored.
TERMS = 4
# All parts are composed for this many places at a time, whose spreads then stay in the cache.
CHUNK = 4096
_u = np.uint64  # an unsigned index needs no test for wrapping round, and so vectorises


def bottom_up(plan: Plan, leaves: Maps, levels: int | None = None) -> list[Maps]:
    """The evidence of each level, leaves first. The maps' sides are multiples of every step.

    It stops after `levels` levels. Leaves of 8 bits give parts of 16, and those of 32 of 32.
    """
    evidence = [leaves]
    for height, stage in enumerate(plan.stages[:levels]):
        spreads = spread(stage, evidence[-1])
        parts = scratch(f"evidence {height}", (len(stage.parts), *spreads.shape[1:]), spreads.dtype)
        shifts = stage.shift @ (spreads.shape[2], 1)
        links = shifts, stage.spread * spreads[0].size + shifts, (-stage.miss).astype(parts.dtype)
        room = scratch("gains", (stage.spare.max() + 2, CHUNK), parts.dtype)
        _compose(spreads.reshape(-1), stage, *links, room, _flat(parts))
        evidence.append(parts)
    return evidence


def spread(stage: Stage, below: Maps, name: str = "spreads") -> Maps:
    """A stage's spreads, in the scratch buffer of that name."""
    shape = len(stage.source), below.shape[1] // stage.stride[0], below.shape[2] // stage.stride[1]
    out = scratch(name, shape, np.promote_types(below.dtype, np.int16))
    _spread(below, stage, _flat(out))
    return out


def _flat(maps: Maps) -> Maps:
    return maps.reshape(len(maps), -1)


@kernel
def _spread(below: Maps, stage: Stage, out: Maps) -> None:
    _, height, width = below.shape
    down, across = stage.stride
    rows = np.zeros(height // down * width, out.dtype)
    for s in range(len(out)):
        source, top = below[stage.source[s]].reshape(-1), stage.start[s, 0] * width
        row_costs = stage.row_cost[s, : stage.span[s, 0]]
        column_costs = stage.column_cost[s, : stage.span[s, 1]]
        # An axis along which nothing moves or shrinks needs no sweep.
        if down == 1 and len(row_costs) == 1:
            _best(out[s : s + 1], source, top + stage.start[s, 1], (0, across, 1), column_costs)
            continue
        finished = across == 1 and len(column_costs) == 1
        lines = (out[s] if finished else rows).reshape(1 if down == 1 else height // down, -1)
        _best(lines, source, top, (down * width, 1, width), row_costs)
        if not finished:
            _best(out[s : s + 1], rows, stage.start[s, 1], (0, across, 1), column_costs)


@kernel
def _best(
    out: Maps,
    source: Maps,
    start: int,
    steps: tuple[int, int, int],
    costs: NDArray[np.int16],
) -> None:
    """out[y, x] = max_d source[start + (y, x, d) . steps] - costs[d], wherever all d exist."""
    line, stride, pitch = steps
    end = len(costs) - 1
    # Of fewer than four terms the last is taken again, which changes no maximum.
    d1, d2, d3 = min(1, end), min(2, end), min(3, end)
    taps, four = (
        (0, d1 * pitch, d2 * pitch, d3 * pitch),
        (costs[0], costs[d1], costs[d2], costs[d3]),
    )
    for y in range(len(out)):
        base = start + y * line
        first = max(0, -(base // stride))
        last = min(out.shape[1], (len(source) - 1 - base - end * pitch) // stride + 1)
        if stride <= 2 and end < TERMS and last - first > RUN:
            # A block of stride 2 reads one place past its last, so the last is left out.
            for block in range(first, last - 1, RUN):
                x = min(block, last - 1 - RUN)
                if stride == 1:
                    spread_block(source, base + x, taps, four, out, (y, x))
                else:
                    halving_spread_block(source, base + 2 * x, taps, four, out, (y, x))
            first = last - 1
        for x in range(first, last):
            best = source[base + x * stride] - costs[0]
            for d in range(1, len(costs)):
                best = max(best, source[base + x * stride + d * pitch] - costs[d])
            out[y, x] = best


@kernel
def _compose(
    flat: Maps, stage: Stage, shifts: Whole, taps: Whole, lows: Maps, room: Maps, out: Maps
) -> None:
    """Each link has a shift within a map, a tap among all the spreads, and minus its miss."""
    area, other = out.shape[1], room[-1]
    for job in range(-(-area // CHUNK) * len(out)):
        chunk, part = job // len(out), job % len(out)
        alternatives = stage.mixture[part], stage.mixture[part + 1]
        first, last = chunk * CHUNK, min((chunk + 1) * CHUNK, area)
        for link in range(stage.first[alternatives[0]], stage.first[alternatives[1]]):
            first, last = max(first, -shifts[link]), min(last, area - shifts[link])
        best = out[part][first : max(first, last)]
        for a in range(alternatives[0], alternatives[1]):
            total = best if a == alternatives[0] else other[: len(best)]
            links = slice(stage.first[a], stage.first[a + 1])
            if stage.spare[a]:
                hidden = room[: stage.spare[a] + 1]
                _sum_with_misses(total, flat, first, taps[links], lows[links], hidden)
            else:
                _sum(total, flat, first, taps[links])
            if alternatives[1] - alternatives[0] > 1 or stage.prior[a]:
                _keep_best(best, total, out.dtype.type(stage.prior[a]), a == alternatives[0])


@kernel
def _sum(total: Maps, flat: Maps, start: int, taps: Whole) -> None:
    if len(taps) >= TERMS:
        a, b = _u(start + taps[0]), _u(start + taps[1])
        c, d = _u(start + taps[2]), _u(start + taps[3])
        for i in range(_u(len(total))):
            total[i] = flat[a + i] + flat[b + i] + flat[c + i] + flat[d + i]
    else:
        _clear(total)
    for link in range(TERMS if len(taps) >= TERMS else 0, len(taps)):
        tap = _u(start + taps[link])
        for i in range(_u(len(total))):
            total[i] += flat[tap + i]


@kernel
def _clear(row: Maps) -> None:
    for i in range(_u(len(row))):
        row[i] = 0


@kernel
def _sum_with_misses(
    total: Maps, flat: Maps, start: int, taps: Whole, lows: Maps, gains: Maps
) -> None:
    """`gains` is room for the greatest gains in falling order, and one row more."""
    narrow, count = total.dtype.type, _u(len(total))  # narrowing keeps more values to a vector
    if len(taps) == TERMS and len(gains) == 2:
        a, b = _u(start + taps[0]), _u(start + taps[1])
        c, d = _u(start + taps[2]), _u(start + taps[3])
        la, lb, lc, ld = lows[0], lows[1], lows[2], lows[3]
        for i in range(count):
            ta, tb, tc, td = flat[a + i], flat[b + i], flat[c + i], flat[d + i]
            gain = max(narrow(max(ta, la) - ta), narrow(max(tb, lb) - tb))
            gain = max(gain, narrow(max(tc, lc) - tc), narrow(max(td, ld) - td))
            total[i] = ta + tb + tc + td + gain
        return
    _clear(total)
    for rank in range(len(gains)):
        _clear(gains[rank])
    greatest, passed = gains[0], gains[-1]
    for link in range(len(taps)):
        tap, low = start + taps[link], lows[link]
        for i in range(count):
            term = flat[_u(tap) + i]
            gain = narrow(max(term, low) - term)
            total[i] += term
            greatest[i], passed[i] = max(greatest[i], gain), min(greatest[i], gain)
        for rank in range(1, min(link + 1, len(gains) - 1)):
            kept = gains[rank]
            for i in range(count):
                kept[i], passed[i] = max(kept[i], passed[i]), min(kept[i], passed[i])
    for rank in range(len(gains) - 1):
        kept = gains[rank]
        for i in range(count):
            total[i] += kept[i]


@kernel
def _keep_best(best: Maps, total: Maps, prior: int, first: bool) -> None:
    for i in range(_u(len(best))):
        value = best.dtype.type(total[i] + prior)
        best[i] = value if first else max(best[i], value)
