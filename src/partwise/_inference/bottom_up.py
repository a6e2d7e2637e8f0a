"""The bottom-up pass: equation 8 of Yuille and Mottaghi, for the anchored relation.

    spread[child](x)  = max_d  evidence[child](x * stride + phase + d) - cost(d)
    evidence[part](x) = sum_i  spread[child_i](x + shift_i)

Maps are treated as one long row, which keeps every loop long and vectorised. Values within
`plan.margin` of a map's border are therefore meaningless; all others are exact.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._inference.plan import Plan, Stage
from partwise._scratch import scratch
from partwise._vectors import inlined_kernel, kernel

Maps = NDArray[np.signedinteger[Any]]  # (parts, height, width)

# Each sweep over a map takes this many terms, so that the running result is seldom stored.
TERMS = 4
_u = np.uint64  # an unsigned index needs no test for wrapping round, and so vectorises


def bottom_up(plan: Plan, leaves: Maps) -> list[Maps]:
    """The evidence of each level, leaves first. The maps' sides are multiples of every step."""
    evidence = [leaves]
    for height, stage in enumerate(plan.stages):
        below = evidence[-1]
        shape = below.shape[1] // stage.stride[0], below.shape[2] // stage.stride[1]
        spreads = scratch("spreads", (len(stage.source), shape[0] * shape[1]), np.int16)
        _spread(below, stage, spreads)
        parts = scratch(f"evidence {height}", (len(stage.parts), spreads.shape[1]), np.int16)
        _compose(spreads, shape[1], stage, parts)
        evidence.append(parts.reshape(-1, *shape))
    return evidence


@kernel
def _spread(below: Maps, stage: Stage, out: NDArray[np.int16]) -> None:
    _, height, width = below.shape
    down, across = stage.stride
    rows = np.zeros(height // down * width, np.int16)
    for s in range(len(out)):
        source, top = below[stage.source[s]].reshape(-1), stage.start[s, 0] * width
        if down == 1:
            _best(rows, 0, len(rows), source, top, 1, width, stage.row_cost[s])
        else:
            costs = stage.row_cost[s]
            for y in range(height // down):
                _best(rows, y * width, width, source, top + y * down * width, 1, width, costs)
        _best(out[s], 0, out.shape[1], rows, stage.start[s, 1], across, 1, stage.column_cost[s])


@inlined_kernel
def _best(
    out: NDArray[np.int16],
    at: int,
    count: int,
    source: Maps,
    start: int,
    stride: int,
    pitch: int,
    costs: NDArray[np.int16],
) -> None:
    """out[at + i] = max_d source[start + i * stride + d * pitch] - costs[d], where all d exist."""
    end = len(costs) - 1
    first = max(0, -(start // stride))
    count = min(count, (len(source) - 1 - start - end * pitch) // stride + 1) - first
    start, to = start + first * stride, _u(at + first)
    for d0 in range(0, len(costs), TERMS):
        # Past the end, the last term is taken again, which changes no maximum.
        d1, d2, d3 = min(d0 + 1, end), min(d0 + 2, end), min(d0 + 3, end)
        cost = costs[d0], costs[d1], costs[d2], costs[d3]
        tap = start + d0 * pitch, start + d1 * pitch, start + d2 * pitch, start + d3 * pitch
        # A stride that is known when compiling turns gathers into shuffles.
        if d0 == 0 and stride == 1:
            for i in range(count):
                out[to + _u(i)] = _best_of_four(source, i, tap, cost)
        elif d0 == 0 and stride == 2:
            for i in range(count):
                out[to + _u(i)] = _best_of_four(source, 2 * i, tap, cost)
        else:
            for i in range(count):
                best = _best_of_four(source, stride * i, tap, cost)
                out[to + _u(i)] = max(best, out[to + _u(i)]) if d0 else best


@inlined_kernel
def _best_of_four(
    source: Maps, i: int, tap: tuple[int, ...], cost: tuple[np.int16, ...]
) -> np.int16:
    return max(
        max(np.int16(source[_u(i + tap[0])] - cost[0]), np.int16(source[_u(i + tap[1])] - cost[1])),
        max(np.int16(source[_u(i + tap[2])] - cost[2]), np.int16(source[_u(i + tap[3])] - cost[3])),
    )


@kernel
def _compose(spreads: NDArray[np.int16], width: int, stage: Stage, out: NDArray[np.int16]) -> None:
    area, flat = out.shape[1], spreads.reshape(-1)
    shifts = stage.shift[:, 0] * width + stage.shift[:, 1]
    for part in range(len(out)):
        link, end = stage.first[part], stage.first[part + 1]
        first, last = max(0, -shifts[link:end].min()), area - max(0, shifts[link:end].max())
        total = out[part, first : max(first, last)]
        taps = stage.spread[link:end] * area + shifts[link:end] + first
        if len(taps) >= TERMS:
            a, b, c, d = _u(taps[0]), _u(taps[1]), _u(taps[2]), _u(taps[3])
            for i in range(_u(len(total))):
                total[i] = flat[a + i] + flat[b + i] + flat[c + i] + flat[d + i]
            taps = taps[TERMS:]
        else:
            total[:] = 0
        for tap in taps:
            for i in range(_u(len(total))):
                total[i] += flat[_u(tap) + i]
