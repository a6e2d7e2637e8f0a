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


@inlined_kernel
def level_at(image: Grey, x: np.float32, y: np.float32) -> np.float32:
    """Bilinear. The centre of the first pixel is (0.5, 0.5), and NaN reads that one."""
    half, zero, (height, width) = np.float32(0.5), np.float32(0), image.shape
    x = min(x - half, np.float32(width - 1)) if x > half else zero
    y = min(y - half, np.float32(height - 1)) if y > half else zero
    j, i = np.uint32(x), np.uint32(y)
    right, below = np.uint32(min(j + 1, width - 1)), np.uint32(min(i + 1, height - 1))
    x, y = x - np.float32(j), y - np.float32(i)
    upper, lower = np.float32(image[i, j]), np.float32(image[below, j])
    upper += x * (np.float32(image[i, right]) - upper)
    lower += x * (np.float32(image[below, right]) - lower)
    return upper + y * (lower - upper)


@kernel
def _warp(image: Grey, centre: complex, step: complex, out: NDArray[np.float32]) -> None:
    height, width = out.shape
    for row in range(height):
        start = centre + step * complex(0.5 - width / 2, row + 0.5 - height / 2)
        for column in range(width):
            point = start + step * column
            out[row, column] = level_at(image, np.float32(point.real), np.float32(point.imag))
