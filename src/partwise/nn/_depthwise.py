"""Inference on the CPU for depthwise layers, with channels-last pixels as the vectors."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from partwise._scratch import scratch
from partwise._simd import kernel
from partwise._simd.depthwise import filter_row
from partwise._simd.reals import WIDTH, Reals, scaled_copy
from partwise._simd.separable import BLOCK, SWEEP
from partwise.nn._arrays import aligned_empty, as_maps, as_tensor
from partwise.nn._costs import depthwise_cost
from partwise.nn._filters import Filters
from partwise.nn._gaussian import dense_kernel
from partwise.nn._geometry import Pair
from partwise.nn._workers import parallel_for


class _Table(NamedTuple):
    """The channels in bundles of WIDTH, and each row of the window in runs of equal length."""

    taps: Reals  # (bundle, window's row * run, tap, WIDTH)
    biases: Reals  # (bundle, WIDTH)
    runs: int


class Depthwise:
    """The summed filter in float32, less its rows that fall on padding. It gives channels-last."""

    name = "depthwise"

    def __init__(self, filters: Filters, dtype: torch.dtype) -> None:
        self._filters = filters
        self._runs = math.ceil(filters.geometry.extent[1] / SWEEP)
        self._length = math.ceil(filters.geometry.extent[1] / self._runs)

    def cost(self, batch: int, height: int, width: int) -> float:
        geometry = self._filters.geometry
        depthwise = geometry.in_channels == geometry.out_channels == geometry.groups
        if not depthwise or geometry.stride != (1, 1):
            return math.inf
        rows, columns = geometry.output_size(height, width)
        vectors = batch * rows * (columns + -columns % BLOCK) * math.ceil(geometry.groups / WIDTH)
        return depthwise_cost(vectors, min(geometry.extent[0], height) * self._runs * self._length)

    def __call__(self, input: Tensor) -> Tensor:
        geometry, table = self._filters.geometry, self._table
        height, width = geometry.output_size(*input.shape[2:])
        extended, zeros = geometry.extend(input.detach())
        maps = as_maps(extended.float())
        output = aligned_empty((len(input), height, width, geometry.out_channels))
        # An odd pitch spreads a pixel's bundles over the cache's sets.
        pitch = (width + -width % BLOCK + self._runs * self._length - 1) | 1
        shape = len(table.taps), geometry.extent[0] * pitch, WIDTH

        def work(start: int, stop: int) -> None:
            ring = scratch("depthwise.ring", shape, np.float32)
            ring.fill(0)
            _convolve(maps, table, zeros, ring, output, start, stop)

        parallel_for(work, len(input) * height)
        return as_tensor(output).to(input.dtype)

    @cached_property
    def _table(self) -> _Table:
        filters, spare = self._filters, -self._filters.geometry.groups % WIDTH
        dense = dense_kernel(*filters.dilated())[:, 0]
        dense = functional.pad(
            dense, (0, self._runs * self._length - dense.shape[2], 0, 0, 0, spare)
        )
        bundled = dense.reshape(len(dense) // WIDTH, WIDTH, -1, self._length).permute(0, 2, 3, 1)
        taps = aligned_empty(tuple(bundled.shape))
        torch.from_numpy(taps).copy_(bundled)
        return _Table(taps, np.pad(filters.biases(), (0, spare)).reshape(-1, WIDTH), self._runs)


@kernel
def _convolve(
    maps: Reals, table: _Table, zeros: Pair, ring: Reals, output: Reals, start: int, stop: int
) -> None:
    """Do a range of rows, numbered through the batch. The ring holds the window's rows of input."""
    (taps, biases, runs), (_, height, width, channels) = table, maps.shape
    rows, whole = taps.shape[1] // runs, channels // WIDTH
    pitch, reads = ring.shape[1] // rows, np.empty(taps.shape[1], np.int64)
    one, staged = np.float32(1), 0
    for number in range(start, stop):
        image, y = divmod(number, output.shape[1])
        top = y - zeros[0]
        first, last = max(top, 0), min(top + rows, height)
        for row in range(first if number == start or y == 0 else max(staged, first), last):
            place = row % rows * pitch + zeros[1]
            for x in range(width):
                for bundle in range(whole):
                    at, to = (image, row, x, bundle * WIDTH), (bundle, place + x, 0)
                    scaled_copy(maps, at, one, ring, to, WIDTH)
                at, to = (image, row, x, whole * WIDTH), (whole, place + x, 0)
                scaled_copy(maps, at, one, ring, to, channels % WIDTH)
        staged = last
        for row in range(first, last):
            for run in range(runs):
                reads[(row - top) * runs + run] = row % rows * pitch + run * taps.shape[2]
        live, target = ((first - top) * runs, (last - top) * runs), output[image]
        for bundle in range(len(taps)):
            filter_row(ring, reads, live, taps, biases, bundle, target, y)
