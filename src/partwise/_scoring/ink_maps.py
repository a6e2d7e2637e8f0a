"""Filters for small maps of ink. Beyond a map's border, its levels go on."""

import numpy as np

from partwise._geometry.warp import Floats
from partwise._simd import finite_kernel, kernel
from partwise._simd.arrays import empty, flat, zeros

_f, _u = np.float32, np.uint64  # an unsigned index needs no test for wrapping round

# A line has at least this much ink where it crosses the border.
FAINTEST = 0.2
# This share of its length may have less than half of that, as in a poor scan.
BROKEN = 0.06
# A prime. Steps of it visit a line's places in a scattered order, which finds a break early.
_STRIDE = 1009
_BITS = 30
_ONE = 1 << _BITS


@kernel
def smoothed(levels: Floats) -> Floats:
    """By the binomial filter of 3 x 3."""
    return _filtered(levels, _f(0))


@kernel
def dilated(levels: Floats) -> Floats:
    """The greatest of each 3 x 3."""
    return _filtered(levels, _f(1))


@kernel
def eroded(levels: Floats) -> Floats:
    """The least of each 3 x 3."""
    return _filtered(levels, _f(-1))


@finite_kernel
def greatest(levels: Floats) -> np.float32:
    """Or 0, if that is more."""
    every, most = flat(levels), _f(0)
    for i in range(len(every)):
        most = every[i] if every[i] > most else most
    return most


@finite_kernel
def _filtered(levels: Floats, sign: np.float32) -> Floats:
    """The map is taken as one long row, which keeps the loops long."""
    (height, width), every, count = levels.shape, flat(levels), levels.size
    out, wide = empty((height, width), _f), empty(count + 2 * width, _f)
    _along(every, 1, sign, wide[width + 1 : width + count - 1])
    for y in range(height):
        first, last, step = _u(y * width), _u((y + 1) * width - 1), _u(width > 1)
        wide[first + _u(width)] = _of_three(every[first], every[first], every[first + step], sign)
        wide[last + _u(width)] = _of_three(every[last - step], every[last], every[last], sign)
    for x in range(_u(width)):
        wide[x], wide[x + _u(count + width)] = wide[x + _u(width)], wide[x + _u(count)]
    _along(wide, width, sign, flat(out))
    return out


@finite_kernel
def _along(levels: Floats, step: int, sign: np.float32, out: Floats) -> None:
    for i in range(_u(len(out))):
        out[i] = _of_three(levels[i], levels[i + _u(step)], levels[i + _u(2 * step)], sign)


@finite_kernel
def _of_three(a: np.float32, b: np.float32, c: np.float32, sign: np.float32) -> np.float32:
    if sign > 0:
        a = a if a > b else b
        return a if a > c else c
    if sign < 0:
        a = a if a < b else b
        return a if a < c else c
    return (a + c) * _f(0.25) + b * _f(0.5)


@finite_kernel
def passing_lines(ink: Floats) -> Floats:
    """The ink of straight lines from border to border. A border that is mostly ink has none."""
    (height, width), lines = ink.shape, zeros(ink.shape, _f)
    ys, xs = empty(2 * (height + width), np.int64), empty(2 * (height + width), np.int64)
    every, drawn, count = flat(ink), flat(lines), 0
    for y in range(height):
        for x in range(0, width, 1 if y == 0 or y == height - 1 else width - 1):
            ys[count], xs[count] = y, x
            count += every[_u(y * width + x)] > FAINTEST
    for i in range(count if count <= height + width else 0):
        for j in range(i):
            y, x, v, u = ys[_u(i)], xs[_u(i)], ys[_u(j)], xs[_u(j)]
            length = max(abs(v - y), abs(u - x))
            if 2 * length < height and 2 * length < width:
                continue
            tone = min(every[_u(y * width + x)], every[_u(v * width + u)])
            # In fixed point, from the middle of the first dot.
            down, across = int((v - y) / length * _ONE), int((u - x) / length * _ONE)
            y, x, breaks, at = y * _ONE + _ONE // 2 + 256, x * _ONE + _ONE // 2 + 256, 0, 0
            stride = np.int64(np.uint32(_STRIDE) % np.uint32(length))
            for k in range(length):
                at += stride - length * (at + stride >= length)
                place = (y + at * down >> _BITS) * width + (x + at * across >> _BITS)
                breaks += every[_u(place)] < _f(0.5) * tone
                if breaks > 1 + BROKEN * k:
                    break
            else:
                for k in range(length + 1):
                    dot = _u((y + k * down >> _BITS) * width + (x + k * across >> _BITS))
                    drawn[dot] = max(drawn[dot], min(tone, every[dot]))
    return lines
