"""Filters for small maps of ink. Beyond a map's border, its levels go on."""

import numpy as np

from partwise._geometry.warp import Floats
from partwise._simd import kernel, summing_kernel

_f = np.float32

# A line has at least this much ink where it crosses the border.
FAINTEST = 0.2
# This share of its length may have less than half of that, as in a poor scan.
BROKEN = 0.06
# A prime. Steps of it visit a line's places in a scattered order, which finds a break early.
_STRIDE = 1009


@summing_kernel
def smoothed(levels: Floats) -> Floats:
    """By the binomial filter of 3 x 3."""
    height, width = levels.shape
    out, line = np.empty((height, width), _f), np.empty(width + 2, _f)
    for y in range(height):
        above, here, below = levels[max(y - 1, 0)], levels[y], levels[min(y + 1, height - 1)]
        for x in range(width):
            line[x + 1] = above[x] + _f(2) * here[x] + below[x]
        line[0], line[-1], row = line[1], line[-2], out[y]
        for x in range(width):
            row[x] = (line[x] + _f(2) * line[x + 1] + line[x + 2]) * _f(1 / 16)
    return out


@summing_kernel
def dilated(levels: Floats) -> Floats:
    """The greatest of each 3 x 3."""
    height, width = levels.shape
    out, line = np.empty((height, width), _f), np.empty(width + 2, _f)
    for y in range(height):
        above, here, below = levels[max(y - 1, 0)], levels[y], levels[min(y + 1, height - 1)]
        for x in range(width):
            line[x + 1] = max(above[x], here[x], below[x])
        line[0], line[-1], row = line[1], line[-2], out[y]
        for x in range(width):
            row[x] = max(line[x], line[x + 1], line[x + 2])
    return out


@kernel
def passing_lines(ink: Floats) -> Floats:
    """The ink of straight lines from border to border. A border that is mostly ink has none."""
    (height, width), lines = ink.shape, np.zeros_like(ink)
    ends, count = np.empty((2 * (height + width), 2), np.int64), 0
    for y in range(height):
        for x in range(0, width, 1 if y in (0, height - 1) else width - 1):
            if ink[y, x] > FAINTEST:
                ends[count, 0], ends[count, 1] = y, x
                count += 1
    for i in range(count if count <= height + width else 0):
        for j in range(i):
            y, x = ends[i, 0], ends[i, 1]
            dy, dx = ends[j, 0] - y, ends[j, 1] - x
            length, tone = max(abs(dy), abs(dx)), min(ink[y, x], ink[y + dy, x + dx])
            if 2 * length < min(height, width):
                continue
            down, across, breaks, at = dy / length, dx / length, 0, 0
            stride = _STRIDE % length
            for k in range(length):
                at += stride - length * (at + stride >= length)
                breaks += ink[int(y + at * down + 0.5), int(x + at * across + 0.5)] < tone / 2
                if breaks > 1 + BROKEN * k:
                    break
            else:
                for k in range(length + 1):
                    v, u = int(y + k * down + 0.5), int(x + k * across + 0.5)
                    lines[v, u] = max(lines[v, u], min(tone, ink[v, u]))
    return lines
