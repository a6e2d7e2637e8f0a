"""Directions: the image's gradients at unit length, in a few bits, along four axes."""

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.warp import Grey
from partwise._simd import kernel, summing_kernel
from partwise._simd.arrays import empty

# The axes are 45 degrees apart, from x towards y.
AXES = 4
# The integer for a steep gradient along an axis.
UNIT = 3
# The filters reach this many pixels to each side.
REACH = 2

Directions = NDArray[np.int8]  # (height, AXES, width)

_f, _i = np.float32, np.int32
# The steps of a direction to each of those that are kept, before it is projected.
_FINE = 8


def filters_of(blur: float) -> NDArray[np.float32]:
    """A Gaussian at 0, 1 and 2 pixels, and its derivative at 1 and 2."""
    near, far = np.exp(-0.5 * (np.array([1, 2]) / blur) ** 2)
    smooth, slope = np.array([1, near, far]), np.array([near, 2 * far])
    return np.append(smooth / (1 + 2 * near + 2 * far), slope / (2 * near + 8 * far)).astype(_f)


@summing_kernel
def directions(
    image: Grey,
    top: int,
    left: int,
    filters: NDArray[np.float32],
    faint: float,
    out: Directions,
    inked: NDArray[np.int8],
) -> None:
    """From that corner on. The border's levels go on outside the image.

    A slope of `faint` levels a pixel counts half. `inked` gets whether each place has a direction.
    """
    (height, width), count = image.shape, out.shape[2]
    smooth, slope = empty(count + 2 * REACH, _f), empty(count + 2 * REACH, _f)
    xs, ys = empty(count, np.int16), empty(count, np.int16)
    first = min(max(left - REACH, 0), width - 1)
    last = max(min(left + count + REACH, width), first + 1)
    start = min(max(first - left + REACH, 0), len(smooth) - 1)
    s0, s1, s2, d1, d2 = filters[0], filters[1], filters[2], filters[3], filters[4]
    for y in range(len(out)):
        row = top + y
        a = image[min(max(row - 2, 0), height - 1)][first:last]
        b = image[min(max(row - 1, 0), height - 1)][first:last]
        c = image[min(max(row, 0), height - 1)][first:last]
        d = image[min(max(row + 1, 0), height - 1)][first:last]
        e = image[min(max(row + 2, 0), height - 1)][first:last]
        level, rise = smooth[start:], slope[start:]
        for x in range(len(c)):
            level[x] = s0 * _f(c[x]) + s1 * _f(_i(b[x] + d[x])) + s2 * _f(_i(a[x] + e[x]))
        for x in range(len(c)):
            rise[x] = d1 * _f(_i(_i(d[x]) - _i(b[x]))) + d2 * _f(_i(_i(e[x]) - _i(a[x])))
        for x in range(start):
            smooth[x], slope[x] = level[0], rise[0]
        for x in range(len(c), len(level)):
            level[x], rise[x] = level[len(c) - 1], rise[len(c) - 1]
        # Loops over few arrays each, or LLVM would not vectorise them.
        for x in range(count):
            dx = d1 * (smooth[x + 3] - smooth[x + 1]) + d2 * (smooth[x + 4] - smooth[x])
            dy = s1 * (slope[x + 1] + slope[x + 3]) + s2 * (slope[x] + slope[x + 4])
            dy += s0 * slope[x + 2]
            gain = _f(_FINE * (UNIT + 0.45)) / (np.sqrt(dx * dx + dy * dy) + _f(faint))
            xs[x], ys[x] = np.int32(gain * dx), np.int32(gain * dy)
        _project(xs, ys, 1.0, 0.0, out[y, 0])
        _project(xs, ys, 0.5**0.5, 0.5**0.5, out[y, 1])
        _project(xs, ys, 0.0, 1.0, out[y, 2])
        _project(xs, ys, -(0.5**0.5), 0.5**0.5, out[y, 3])
        right, down, some = out[y, 0], out[y, 2], inked[y]
        for x in range(count):
            some[x] = right[x] | down[x]


@kernel
def _project(
    xs: NDArray[np.int16], ys: NDArray[np.int16], cosine: float, sine: float, out: NDArray[np.int8]
) -> None:
    across, down = np.int16(cosine * 256 / _FINE), np.int16(sine * 256 / _FINE)
    for x in range(len(out)):
        out[x] = np.int16(across * xs[x] + down * ys[x] + 128) >> 8
