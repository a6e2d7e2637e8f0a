"""The image pyramid: any window of an image at any resolution, upright or in a turned frame.

A window is sampled twice a cell along each axis: on the cell's edge, and in its middle.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.pose import Pose
from partwise._geometry.warp import Grey, as_grey, octave_for, warp
from partwise._model.resolution import cell_size
from partwise._scratch import scratch
from partwise._simd import kernel
from partwise._simd.arrays import empty

# The triangle filter is at least this wide, in pixels, to smooth the steps of one-bit scans.
MIN_RADIUS = 1.5
TAPS = 4


class Window(NamedTuple):
    """A rectangle of cells at one pyramid level. It may reach beyond the image."""

    pyramid_level: int
    top: int
    left: int
    height: int
    width: int

    def grown(self, cells: int) -> "Window":
        level, top, left, height, width = self
        return Window(level, top - cells, left - cells, height + 2 * cells, width + 2 * cells)


class Taps(NamedTuple):
    """How a window's samples are made: along each axis, each mixes TAPS pixels of `source`."""

    source: Grey
    rows: NDArray[np.uint32]  # (samples, TAPS)
    row_weights: NDArray[np.float32]
    columns: NDArray[np.uint32]
    column_weights: NDArray[np.float32]


def octave_of(pyramid_level: int) -> int:
    """How often an image is halved for a pyramid level, leaving at most two pixels to a sample."""
    return max(0, (pyramid_level - 3) // 2)


class Pyramid:
    """An image and its repeated halvings, as far as the `coarsest` pyramid level needs them."""

    frame = Pose.of(0)  # from this pyramid's pixels to the image's
    contrast = 255  # from the darkest pixel to the lightest, if the image is a whole page

    def __init__(self, image: Grey, coarsest: int) -> None:
        self.shape: tuple[int, ...] = image.shape
        # One array type, so that each kernel is compiled once.
        self.octaves = [np.require(image, requirements=["C", "W"])]
        for _ in range(octave_of(coarsest)):
            self.octaves.append(_halve(self.octaves[-1]))

    @classmethod
    def for_step(cls, image: Grey, step: float) -> "Pyramid":
        """With the halvings for a warp whose samples are up to `step` pixels apart."""
        return Pyramid(image, 3 + 2 * int(octave_for(step)))

    def extent(self, pyramid_level: int) -> tuple[int, int]:
        """The cells that cover the image."""
        height, width = np.ceil(np.divide(self.shape, cell_size(pyramid_level)))
        return int(height), int(width)

    def samples(self, window: Window) -> NDArray[np.float32]:
        """The window's grey levels, as (2 * height, 2 * width); the border's go on outside."""
        out = scratch("samples", (2 * window.height, 2 * window.width), np.float32)
        _resample(*self.taps(window), out)
        return out

    def taps(self, window: Window) -> Taps:
        octave = octave_of(window.pyramid_level)
        step = cell_size(window.pyramid_level - 2 * octave) / 2
        height, width = (-(-length >> octave) for length in self.shape)
        rows = _taps(2 * window.top, 2 * window.height, step, height)
        columns = _taps(2 * window.left, 2 * window.width, step, width)
        return Taps(self.octaves[octave], *rows, *columns)

    def in_frame(self, turn: complex, mirrored: bool) -> "Pyramid":
        """The pyramid in which shapes at that pose stand upright."""
        return self if turn == 1 and not mirrored else _TurnedPyramid(self, turn, mirrored)


class _TurnedPyramid(Pyramid):
    """The least rectangle around a turned image. Only the windows that are read are warped."""

    def __init__(self, upright: Pyramid, turn: complex, mirrored: bool) -> None:
        height, width = upright.shape
        pose = Pose.of(0, turn, mirrored)
        corners = pose.to_own(np.array([0, width, 1j * height, width + 1j * height]))
        origin = complex(corners.real.min(), corners.imag.min())
        self.frame, self.octaves = Pose.of(pose.to_image(origin), turn, mirrored), upright.octaves
        self.shape = round(np.ptp(corners.imag)), round(np.ptp(corners.real))

    def taps(self, window: Window) -> Taps:
        taps, factor = super().taps(window), 2 ** octave_of(window.pyramid_level)
        top, left = int(taps.rows[0, 0]), int(taps.columns[0, 0])
        shape = int(taps.rows[-1, -1]) + 1 - top, int(taps.columns[-1, -1]) + 1 - left
        middle = self.frame.to_image(factor * complex(left + shape[1] / 2, top + shape[0] / 2))
        pose = Pose(middle, factor * self.frame.turn, self.frame.mirrored)
        source = as_grey(warp(self.octaves, pose, shape)[0])
        return taps._replace(source=source, rows=taps.rows - top, columns=taps.columns - left)


@kernel
def _halve(image: Grey) -> Grey:
    height, width = image.shape
    out = empty(((height + 1) // 2, (width + 1) // 2), np.uint8)
    for y in range(len(out)):
        upper, lower, row = image[2 * y], image[min(2 * y + 1, height - 1)], out[y]
        for x in range(width // 2):
            row[x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1] + 2) >> 2
        if width % 2:
            row[-1] = (upper[-1] + lower[-1] + 1) >> 1
    return out


@kernel
def _taps(
    start: int, count: int, step: float, length: int
) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    radius = max(step, MIN_RADIUS)
    index, weight = empty((count, TAPS), np.uint32), empty((count, TAPS), np.float32)
    for i in range(count):
        centre = (start + i) * step - 0.5
        first, total = int(np.floor(centre)) - 1, 0.0
        for t in range(TAPS):
            index[i, t] = min(max(first + t, 0), length - 1)
            weight[i, t] = max(0.0, radius - abs(first + t - centre))
            total += weight[i, t]
        for t in range(TAPS):
            weight[i, t] /= total
    return index, weight


@kernel
def _resample(
    source: Grey,
    rows: NDArray[np.uint32],
    row_weights: NDArray[np.float32],
    columns: NDArray[np.uint32],
    column_weights: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    line = empty(source.shape[1], np.float32)
    left, right = columns[0, 0], columns[-1, -1] + 1
    used = line[left:right]
    for y in range(len(out)):
        a, b = source[rows[y, 0], left:right], source[rows[y, 1], left:right]
        c, d = source[rows[y, 2], left:right], source[rows[y, 3], left:right]
        wa, wb, wc, wd = row_weights[y, 0], row_weights[y, 1], row_weights[y, 2], row_weights[y, 3]
        for x in range(len(used)):
            used[x] = wa * a[x] + wb * b[x] + wc * c[x] + wd * d[x]
        for x in range(out.shape[1]):
            total = np.float32(0)
            for t in range(TAPS):
                total += column_weights[x, t] * line[columns[x, t]]
            out[y, x] = total
