"""Images of either layout, cut into narrow strips that are laid side by side in vectors' lanes.

A tile is WIDTH strips, which may come from several images. Its pixels are held in a grid, of shape
(channel, row, column, WIDTH). In `corners`, the (3, WIDTH) image, top and left of a tile's strips,
tops and lefts count outputs at a stride of 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._simd import inlined_kernel, kernel
from partwise._simd.reals import WIDTH, Reals
from partwise._simd.separable import BLOCK
from partwise._simd.strips import (
    QUAD,
    read_channels_last,
    read_planar,
    write_channels_last,
    write_planar,
)
from partwise.nn._arrays import Images
from partwise.nn._geometry import Pair

Integers = NDArray[np.int64]

# The most rows of a strip. A taller one repeats fewer rows of halo, until a term's horizontal
# pass outgrows the L1 cache.
_TALLEST = 56
# The rows of work that a tile takes beyond its own, for its halo and its loops. Higher prefers
# tall strips to full lanes.
_OVERHEAD_ROWS = 6
# Memory is fetched this many rows before its turn, since the processor does not foresee strips.
# More hides a slower memory, and takes more of the L1 cache.
_ROWS_AHEAD = 2


class Tiling(NamedTuple):
    """How a batch of outputs, at a stride of 1, is cut into strips of `rows` by BLOCK."""

    batch: int
    rows: int
    counts: Pair  # of the strips in an image
    tiles: int
    stride: Pair


def tiling_of(batch: int, output_size: Pair, stride: Pair) -> Tiling:
    """The tiling with the least work."""
    height, width = ((n - 1) * step + 1 for n, step in zip(output_size, stride, strict=True))

    def with_rows(rows: int) -> Tiling:
        counts = math.ceil(height / rows), math.ceil(width / BLOCK)
        return Tiling(batch, rows, counts, math.ceil(batch * math.prod(counts) / WIDTH), stride)

    choices = map(with_rows, range(BLOCK, _TALLEST + 1, BLOCK))
    return min(choices, key=lambda each: each.tiles * (each.rows + _OVERHEAD_ROWS))


@inlined_kernel
def find_corners(tiling: Tiling, tile: int, corners: Integers) -> None:
    """Spare lanes get strips that lie beyond the right edge."""
    down, across = tiling.counts
    for lane in range(WIDTH):
        image, strip = divmod(tile * WIDTH + lane, down * across)
        if image < tiling.batch:
            top, left = strip // across * tiling.rows, strip % across * BLOCK
        else:
            image, top, left = 0, (down - 1) * tiling.rows, across * BLOCK
        corners[0, lane], corners[1, lane], corners[2, lane] = image, top, left


@kernel
def stage(
    images: Images,
    first: int,
    corners: Integers,
    zeros: Pair,
    rows: Pair,
    grid: Reals,
    starts: Integers,
    lefts: NDArray[np.int32],
) -> None:
    """Fill a grid with a range of a tile's `rows`, from channel `first` on.

    The images have `zeros` above and to the left. `starts` and `lefts` are room for WIDTH values.
    """
    values, (_, _, height, width), steps = images.values, images.shape, images.steps
    channels, _, columns, _ = grid.shape
    extent = (channels - 1) * steps[1] + (columns - 1) * steps[3] + 1
    hops = _hops(steps, images.channels_last)
    for row in range(rows[1] - rows[0]):
        within = True
        for lane in range(WIDTH):
            y, x = corners[1, lane] + rows[0] + row - zeros[0], corners[2, lane] - zeros[1]
            start = corners[0, lane] * steps[0] + first * steps[1] + y * steps[2] + x * steps[3]
            starts[lane], lefts[lane] = (start, x) if 0 <= y < height else (0, width)
            within &= 0 <= starts[lane] <= len(values) - extent
        counts = channels, columns
        if within and images.channels_last:
            read_channels_last(values, starts, hops, grid, (0, row), counts, lefts, width)
        elif within:
            read_planar(values, starts, hops, grid, (0, row), counts, lefts, width)
        else:  # whole runs would be read from beyond the array's ends
            for channel in range(min(channels, images.shape[1] - first)):
                for x in range(columns):
                    for lane in range(WIDTH):
                        at = starts[lane] + channel * steps[1] + x * steps[3]
                        inside = 0 <= lefts[lane] + x < width
                        grid[channel, row, x, lane] = values[at] if inside else 0


@kernel
def write(
    grid: Reals,
    channels: Pair,
    corners: Integers,
    first_row: int,
    stride: Pair,
    output: Images,
    starts: Integers,
    lefts: NDArray[np.int32],
) -> None:
    """Write a grid of sums, which starts at a tile's `first_row`, to a range of `channels`.

    Only those on the stride are written. `starts` and `lefts` are room for WIDTH values.
    """
    values, (_, _, height, width), steps = output.values, output.shape, output.steps
    (first, last), (down, across), rows = channels, stride, grid.shape[1]
    # So many channels and columns are written in whole runs, and the rest value by value.
    run_channels = run_columns = 0
    if stride == (1, 1):
        run_channels = (last - first) // QUAD * QUAD if output.channels_last else last - first
        run_columns = width if output.channels_last else width // QUAD * QUAD
    hops, counts = _hops(steps, output.channels_last), (run_channels, BLOCK)
    for row in range(rows if run_channels else 0):
        for lane in range(WIDTH):
            image, y, x = corners[0, lane], corners[1, lane] + first_row + row, corners[2, lane]
            starts[lane] = image * steps[0] + first * steps[1] + y * steps[2] + x * steps[3]
            lefts[lane] = x if y < height else width
        if output.channels_last:
            write_channels_last(values, starts, hops, grid, (0, row), counts, lefts, width)
        else:
            write_planar(values, starts, hops, grid, (0, row), counts, lefts, width)
    for lane in range(WIDTH):
        image, top, left = corners[0, lane], corners[1, lane] + first_row, corners[2, lane]
        ys = range(-(-top // down), min(-(-(top + rows) // down), height))
        leftmost, end = -(-left // across), min(-(-(left + BLOCK) // across), width)
        for channel in range(run_channels if end <= run_columns else 0, last - first):
            start = image * steps[0] + (first + channel) * steps[1]
            for x in range(max(leftmost, run_columns if channel < run_channels else 0), end):
                for y in ys:
                    total = grid[channel, y * down - top, x * across - left, lane]
                    values[start + y * steps[2] + x * steps[3]] = total


@inlined_kernel
def _hops(steps: tuple[int, int, int, int], channels_last: bool) -> Pair:
    """The `steps` that the transposes take."""
    return steps[3] if channels_last else steps[1], _ROWS_AHEAD * steps[2]
