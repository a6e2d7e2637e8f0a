"""Bilinear resampling of an image: at given points, and on the grid of a pose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.pose import Pose
from partwise._simd import kernel
from partwise._simd.arrays import empty
from partwise._simd.emitting import LANES
from partwise._simd.levels import bilinear_block

# An image is read from the halving where samples are up to this many pixels apart. Further apart
# they would miss thin lines.
WIDEST_STEP = 1.7

Grey = NDArray[np.uint8]
Floats = NDArray[np.float32]


def octave_for(step: Any) -> Any:
    """How often to halve an image for samples `step` pixels apart."""
    return np.maximum(0, np.ceil(np.log2(step / WIDEST_STEP))).astype(int)


def warp(octaves: Sequence[Grey], poses: Pose, shape: tuple[int, int]) -> Floats:
    """Each pose's own frame as a picture of `shape` about its origin, as (poses, height, width).

    `octaves` are the image and its halvings. The border's levels go on outside it.
    """
    out = np.empty((len(poses), *shape), np.float32)
    chosen = np.minimum(octave_for(np.abs(poses.turn)), len(octaves) - 1)
    for n, octave in enumerate(chosen.tolist()):
        centre, down = poses.centre[n] / 2**octave, 1j * poses.turn[n] / 2**octave
        warp_one(octaves[octave], centre, down * (1j if poses.mirrored[n] else -1j), down, out[n])
    return out


def remap(image: Grey, ys: NDArray[np.floating], xs: NDArray[np.floating]) -> Floats:
    """The levels at any points, in their shape. The first pixel's centre is (0.5, 0.5)."""
    points = np.zeros((2, xs.size + -xs.size % LANES), np.float32)
    points[:, : xs.size] = xs.ravel(), ys.ravel()
    return read_levels(image, *points)[: xs.size].reshape(xs.shape)


def as_grey(levels: NDArray[np.floating]) -> Grey:
    return (levels + np.float32(0.5)).clip(0, 255).astype(np.uint8)


@kernel
def read_levels(image: Grey, xs: Floats, ys: Floats) -> Floats:
    """`remap` inside a kernel, for a multiple of LANES of points."""
    out = empty(len(xs), np.float32)
    # An image of one row or column holds no shape, and reads as flat.
    if image.shape[0] > 1 and image.shape[1] > 1:
        for start in range(0, len(out), LANES):
            bilinear_block(image, xs, ys, start, out)
    else:
        for i in range(len(out)):
            out[i] = image[0, 0]
    return out


@kernel
def warp_one(image: Grey, centre: complex, right: complex, down: complex, out: Floats) -> None:
    """`warp` inside a kernel: `right` and `down` are the steps between samples in the image."""
    height, width = out.shape
    count = height * width + -(height * width) % LANES
    xs, ys = empty(count, np.float32), empty(count, np.float32)
    for row in range(height):
        x = centre.real + right.real * (0.5 - width / 2) + down.real * (row + 0.5 - height / 2)
        y = centre.imag + right.imag * (0.5 - width / 2) + down.imag * (row + 0.5 - height / 2)
        for i in range(width):
            at, steps = np.uint64(row * width + i), np.int32(i)
            xs[at], ys[at] = x + right.real * steps, y + right.imag * steps
    levels = read_levels(image, xs, ys)  # whatever the last few places are, they are safe to read
    for row in range(height):
        for i in range(width):
            out[row, i] = levels[np.uint64(row * width + i)]
