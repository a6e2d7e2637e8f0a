"""Any window of an image at any pyramid level, two samples to a cell: on its edge and in its middle."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.resolution import cell_size
from partwise._scratch import scratch
from partwise._simd import kernel

Grey = NDArray[np.uint8]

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
        pyramid_level, top, left, height, width = self
        return Window(
            pyramid_level, top - cells, left - cells, height + 2 * cells, width + 2 * cells
        )


def octave_of(pyramid_level: int) -> int:
    """How often an image is halved for a pyramid level, leaving at most two pixels to a sample."""
    return max(0, (pyramid_level - 3) // 2)


class Pyramid:
    """An image and its repeated halvings, as far as `coarsest` pyramid level needs them."""

    def __init__(self, image: Grey, coarsest: int) -> None:
        self.shape = image.shape
        # One array type, so that each kernel is compiled once.
        self.octaves = [np.require(image, requirements=["C", "W"])]
        for _ in range(octave_of(coarsest)):
            self.octaves.append(_halve(self.octaves[-1]))

    def extent(self, pyramid_level: int) -> tuple[int, int]:
        """The cells that cover the image."""
        height, width = np.ceil(np.divide(self.shape, cell_size(pyramid_level)))
        return int(height), int(width)

    def samples(self, window: Window) -> NDArray[np.float32]:
        """The window's grey levels, as (2 * height, 2 * width); the border's go on outside."""
        octave = octave_of(window.pyramid_level)
        source = self.octaves[octave]
        step = cell_size(window.pyramid_level - 2 * octave) / 2
        rows = _taps(2 * window.top, 2 * window.height, step, source.shape[0])
        columns = _taps(2 * window.left, 2 * window.width, step, source.shape[1])
        out = scratch("samples", (2 * window.height, 2 * window.width), np.float32)
        _resample(source, *rows, *columns, out)
        return out


@kernel
def _halve(image: Grey) -> Grey:
    height, width = image.shape
    out = np.empty(((height + 1) // 2, (width + 1) // 2), np.uint8)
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
    index, weight = np.empty((count, TAPS), np.uint32), np.empty((count, TAPS), np.float32)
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
    line = np.empty(source.shape[1], np.float32)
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
