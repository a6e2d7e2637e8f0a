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
from partwise._vectors import RUN, halving_spread_block, kernel, spread_block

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
        lines = rows.reshape(1 if down == 1 else height // down, -1)
        _best(lines, source, top, (down * width, 1, width), stage.row_cost[s])
        _best(out[s : s + 1], rows, stage.start[s, 1], (0, across, 1), stage.column_cost[s])


@kernel
def _best(
    out: NDArray[np.int16],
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
