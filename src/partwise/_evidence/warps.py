"""An image read along a turned, scaled or mirrored grid.

Points are complex, x + iy in pixels, so that turning and scaling are one product.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._evidence.pyramid import Grey, Pyramid
from partwise._vectors import inlined_kernel, kernel

# An image is read from the halving where samples are up to this many pixels apart. Further apart
# they would miss thin lines.
WIDEST_STEP = 1.7

Floats = NDArray[np.float32]
_f = np.float32


def octave_for(step: Any) -> Any:
    return np.maximum(0, np.ceil(np.log2(step / WIDEST_STEP))).astype(int)


def pyramid_for(image: Grey, step: float) -> Pyramid:
    """With the halvings for samples up to `step` pixels apart."""
    return Pyramid(image, 3 + 2 * int(octave_for(step)))


def degrees_of(turn: NDArray[np.complex128]) -> NDArray[np.float64]:
    """Counter-clockwise as seen, in (-180, 180]."""
    return 180 - (180 + np.angle(turn, deg=True)) % 360


def warped(
    pyramid: Pyramid, centre: complex, step: complex, shape: tuple[int, int], mirrored: bool = False
) -> NDArray[np.float32]:
    """Grey levels about `centre`, where a pixel to the right is `step` away in the image.

    The border's levels go on outside.
    """
    octave = min(int(octave_for(abs(step))), len(pyramid.octaves) - 1)
    out = np.empty(shape, np.float32)
    _warp(pyramid.octaves[octave], complex(centre) / 2**octave, complex(step) / 2**octave, out)
    return out[:, ::-1] if mirrored else out


def as_grey(levels: NDArray[np.float32]) -> Grey:
    return (levels + np.float32(0.5)).astype(np.uint8)


@kernel
def read_levels(image: Grey, xs: Floats, ys: Floats, out: Floats) -> None:
    """Bilinear. The centre of the first pixel is (0.5, 0.5). `xs` and `ys` are spoilt."""
    height, width = image.shape
    flat, index = image.reshape(-1), np.empty(len(out), np.uint64)
    right, below = np.uint64(width > 1), np.uint64(width * (height > 1))
    for i in range(len(out)):
        j, xs[i] = _split(xs[i], width)
        k, ys[i] = _split(ys[i], height)
        index[i] = np.int64(k) * width + j
    # Only the reading is left to a loop that cannot be vectorised.
    fours = np.empty((len(out), 4), np.uint8)
    for i in range(len(out)):
        at = index[i]
        fours[i, 0], fours[i, 1] = flat[at], flat[at + right]
        fours[i, 2], fours[i, 3] = flat[at + below], flat[at + below + right]
    four = fours.reshape(-1)
    for i in range(len(out)):
        a, b, c, d = _f(four[4 * i]), _f(four[4 * i + 1]), _f(four[4 * i + 2]), _f(four[4 * i + 3])
        upper, lower = a + xs[i] * (b - a), c + xs[i] * (d - c)
        out[i] = upper + ys[i] * (lower - upper)


@inlined_kernel
def _split(place: np.float32, length: int) -> tuple[np.int32, np.float32]:
    """The pixel before a place, and the share of the next. NaN gives the first pixel."""
    place = place - _f(0.5) if place > _f(0.5) else _f(0)
    place = place if place < _f(length - 1) else _f(length - 1)
    whole = np.int32(min(np.int32(place), np.int32(max(length - 2, 0))))
    return whole, place - _f(whole)


@kernel
def _warp(image: Grey, centre: complex, step: complex, out: Floats) -> None:
    height, width = out.shape
    xs, ys = np.empty(width, _f), np.empty(width, _f)
    for row in range(height):
        start = centre + step * complex(0.5 - width / 2, row + 0.5 - height / 2)
        for i in range(width):
            xs[i], ys[i] = start.real + step.real * i, start.imag + step.imag * i
        read_levels(image, xs, ys, out[row])
