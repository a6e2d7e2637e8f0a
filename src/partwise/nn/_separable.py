"""Separable inference on the CPU: each term is two 1-D passes over a tile in the cache."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from partwise._scratch import LINE, scratch
from partwise._simd import kernel
from partwise._simd.reals import WIDTH, Reals, scaled_copy
from partwise._simd.separable import PAIRED_SPAN, SPAN, add_terms
from partwise.nn._arrays import aligned_empty
from partwise.nn._costs import separable_cost
from partwise.nn._filters import Filters
from partwise.nn._geometry import Pair
from partwise.nn._terms import split_into_terms, trimmed
from partwise.nn._workers import parallel_for

# The largest tile of output, as (rows, columns). A taller one repeats fewer rows of halo, until a
# strip of input outgrows the L1 cache. A wider one repeats fewer columns, until its sums outgrow
# the L2 cache.
_TILE = (96, 64)
# Up to this size of window, copying the input is much of the time, so tiles are twice as wide.
_SMALL_REACH = 9
# Wide tiles also need a batch of this many images, or too few would be left to occupy the threads.
_MANY_IMAGES = 4
_LINE = LINE // 4  # float32 values in a cache line


class _Table(NamedTuple):
    """The terms in the order of their input channels, so that each is staged once."""

    first_terms: NDArray[np.int64]  # (in + 1,): where each input channel's terms begin
    places: NDArray[np.int64]  # (terms, 4): target within the group, top, left, length
    taps: Reals  # (terms, 2, SPAN): vertical, horizontal
    biases: Reals  # (groups, out / groups)


class _Tiling(NamedTuple):
    size: Pair  # of a tile, at a stride of 1
    counts: Pair
    stride: Pair
    zeros: Pair


class Separable:
    """Vector kernels in float32, on as many threads as PyTorch uses."""

    name = "separable"

    def __init__(self, filters: Filters, dtype: torch.dtype) -> None:
        self._filters = filters
        self._terms, self._lengths = trimmed(split_into_terms(filters, SPAN, 1))

    def cost(self, batch: int, height: int, width: int) -> float:
        geometry = self._filters.geometry
        tiling = self._tiling(batch, geometry.output_size(height, width), (0, 0))
        (rows, columns), tiles = tiling.size, batch * math.prod(tiling.counts)
        moved = math.prod(self._plane_shape(tiling)) * geometry.in_channels
        moved += geometry.out_channels * rows * columns
        return separable_cost(self._lengths, tiles * columns // WIDTH, rows, tiles * moved)

    def __call__(self, input: Tensor) -> Tensor:
        geometry, table = self._filters.geometry, self._table
        size = geometry.output_size(*input.shape[2:])
        extended, zeros = geometry.extend(input.detach())
        images, tiling = extended.float().numpy(force=True), self._tiling(len(input), size, zeros)
        output = aligned_empty((len(input), geometry.out_channels, *size))

        def work(start: int, stop: int) -> None:
            plane = scratch("separable.plane", self._plane_shape(tiling), np.float32)
            shape = table.biases.shape[1] * tiling.size[1] // WIDTH, tiling.size[0], WIDTH
            sums = scratch("separable.sums", shape, np.float32)
            _convolve(images, table, tiling, plane, sums, output, start, stop)

        parallel_for(work, len(input) * geometry.groups * math.prod(tiling.counts))
        return torch.from_numpy(output).to(input.dtype)

    def _tiling(self, batch: int, output_size: Pair, zeros: Pair) -> _Tiling:
        stride = self._filters.geometry.stride
        height, width = ((n - 1) * step + 1 for n, step in zip(output_size, stride, strict=True))
        widest = _TILE[1] * (2 if batch >= _MANY_IMAGES and max(self._reach) <= _SMALL_REACH else 1)
        down, across = math.ceil(height / _TILE[0]), math.ceil(width / widest)
        size = math.ceil(height / down), WIDTH * math.ceil(width / across / WIDTH)
        return _Tiling(size, (down, math.ceil(width / size[1])), stride, zeros)

    def _plane_shape(self, tiling: _Tiling) -> Pair:
        rows, columns = (n + reach - 1 for n, reach in zip(tiling.size, self._reach, strict=True))
        # With an odd number of lines to a row, the rows of a strip fall in different cache sets.
        return rows, _LINE * (math.ceil(columns / _LINE) | 1)

    @cached_property
    def _reach(self) -> list[int]:
        """The rows and the columns of the window that any term reads."""
        starts = self._terms.top, self._terms.left
        return [max((start + self._lengths).tolist(), default=1) for start in starts]

    @cached_property
    def _table(self) -> _Table:
        geometry, terms, bias = self._filters.geometry, self._terms, self._filters.bias
        outputs = geometry.out_channels // geometry.groups
        places = terms.target % outputs, terms.top, terms.left, self._lengths
        # Sorting by length helps the branch predictor. It also makes neighbours of the terms that
        # read the same pixels, which `add_terms` takes in pairs.
        order = torch.from_numpy(np.lexsort([each.numpy() for each in (*places, terms.source)]))
        lead = terms.horizontal[:, :1]
        biases = torch.zeros(geometry.out_channels) if bias is None else bias.detach()
        return _Table(
            torch.searchsorted(terms.source[order], torch.arange(geometry.in_channels + 1)).numpy(),
            torch.stack(places, dim=1)[order].numpy(),
            torch.stack([terms.vertical * lead, terms.horizontal / lead], dim=1)[order].numpy(),
            biases.float().reshape(-1, outputs).contiguous().numpy(),
        )


@kernel
def _convolve(
    images: Reals,
    table: _Table,
    tiling: _Tiling,
    plane: Reals,
    sums: Reals,
    output: Reals,
    start: int,
    stop: int,
) -> None:
    """Do a range of tiles, which are numbered by image, group, row and column."""
    (rows, columns), (down, across) = tiling.size, tiling.counts
    (groups, outputs), places, taps = table.biases.shape, table.places, table.taps
    inputs, strips = images.shape[1] // groups, columns // WIDTH
    for tile in range(start, stop):
        image, group = divmod(tile // (down * across), groups)
        top, left = tile // across % down * rows, tile % across * columns
        for target in range(outputs):
            sums[target * strips : (target + 1) * strips].fill(table.biases[group, target])
        plane.fill(0)
        for source in range(group * inputs, (group + 1) * inputs):
            first, last = table.first_terms[source], table.first_terms[source + 1]
            if first < last:
                _stage(images[image, source], top - tiling.zeros[0], left - tiling.zeros[1], plane)
            for strip in range(strips):
                t = first
                while t < last:
                    top_tap, left_tap, length = places[t, 1], places[t, 2], places[t, 3]
                    u = min(t + 1, last - 1)
                    following = places[u, 1], places[u, 2], places[u, 3]
                    alike = following == (top_tap, left_tap, length)
                    count = 1 + u - t if alike and length <= PAIRED_SPAN else 1
                    targets = places[t, 0] * strips + strip, places[u, 0] * strips + strip
                    place = top_tap, left_tap + strip * WIDTH
                    add_terms(plane, place, taps, (t, length, count), sums, targets)
                    t += count
        for target in range(outputs):
            own = sums[target * strips : (target + 1) * strips]
            _write_tile(own, top, left, tiling.stride, output[image, group * outputs + target])


@kernel
def _stage(source: Reals, top: int, left: int, plane: Reals) -> None:
    """Copy `source` from (top, left) on into `plane`. What is outside the image is left alone."""
    height, width = source.shape
    first, last = max(-left, 0), min(width - left, plane.shape[1])
    for y in range(max(-top, 0), min(height - top, len(plane)) if first < last else 0):
        if source.strides[1] == source.itemsize:
            start = top + y, left + first
            scaled_copy(source, start, np.float32(1), plane, (y, first), last - first)
        else:
            for x in range(first, last):
                plane[y, x] = source[top + y, left + x]


@kernel
def _write_tile(sums: Reals, top: int, left: int, stride: Pair, target: Reals) -> None:
    """Write those of a tile's (strip, y, x) sums that lie on the stride's grid, within `target`."""
    (down, across), (height, width), (strips, rows, _) = stride, target.shape, sums.shape
    first, last = -(-left // across), min(-(-(left + strips * WIDTH) // across), width)
    for y in range(-(-top // down), min(-(-(top + rows) // down), height)):
        row = y * down - top
        if across == 1:
            for x in range(first, last, WIDTH):
                start = (x - left) // WIDTH, row, 0
                scaled_copy(sums, start, np.float32(1), target, (y, x), min(WIDTH, last - x))
        else:
            for x in range(first, last):
                strip, lane = divmod(x * across - left, WIDTH)
                target[y, x] = sums[strip, row, lane]
