"""An image read along a turned, scaled or mirrored grid.

Points are complex, x + iy in pixels, so that turning and scaling are one product.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Grey, Pyramid
from partwise._simd import kernel
from partwise._simd.emitting import LANES
from partwise._simd.levels import bilinear_block

# An image is read from the halving where samples are up to this many pixels apart. Further apart
# they would miss thin lines.
WIDEST_STEP = 1.7

Floats = NDArray[np.float32]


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
def read_levels(image: Grey, xs: Floats, ys: Floats) -> Floats:
    """Bilinear, for a multiple of LANES of points. The first pixel's centre is (0.5, 0.5)."""
    out = np.full(len(xs), image[0, 0], np.float32)
    # An image of one row or column holds no shape, and reads as flat.
    if min(image.shape) > 1:
        for start in range(0, len(out), LANES):
            bilinear_block(image, xs, ys, start, out)
    return out


@kernel
def _warp(image: Grey, centre: complex, step: complex, out: Floats) -> None:
    height, width = out.shape
    xs, ys = (
        np.empty(width + -width % LANES, np.float32),
        np.empty(width + -width % LANES, np.float32),
    )
    for row in range(height):
        start = centre + step * complex(0.5 - width / 2, row + 0.5 - height / 2)
        for i in range(len(xs)):
            xs[i], ys[i] = start.real + step.real * i, start.imag + step.imag * i
        levels = read_levels(image, xs, ys)
        for i in range(width):
            out[row, i] = levels[i]
