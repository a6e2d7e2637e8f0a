"""Separable inference on the CPU: each term is two 1-D passes over a tile that stays in the cache."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from partwise._scratch import scratch
from partwise._vectors import kernel
from partwise._vectors.reals import WIDTH, Reals, scaled_copy
from partwise._vectors.separable import SPAN, add_term
from partwise.nn._arrays import fresh
from partwise.nn._costs import separable_cost
from partwise.nn._filters import Filters
from partwise.nn._geometry import Pair
from partwise.nn._terms import split_into_terms, trimmed
from partwise.nn._workers import share

__all__ = ["Separable"]

# The most outputs of a tile. Taller repeats fewer rows, until a strip of input outgrows the L1
# cache. Narrower gives threads more tiles to share, and stages more columns twice.
_TILE = (96, 64)
_LINE = 16  # float32 values in a cache line


class _Table(NamedTuple):
    """The terms in the order of their input channels, so that each strip is fetched once."""

    first_terms: NDArray[np.int64]  # (groups + 1,)
    places: NDArray[np.int64]  # (terms, 5): source and target within the group, top, left, length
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
        tiling = self._tiling(geometry.output_size(height, width), (0, 0))
        (rows, columns), tiles = tiling.size, batch * math.prod(tiling.counts)
        moved = math.prod(self._planes_shape(tiling)) * geometry.groups
        moved += geometry.out_channels * rows * columns
        return separable_cost(self._lengths, tiles * columns // WIDTH, rows, tiles * moved)

    def __call__(self, input: Tensor) -> Tensor:
        geometry, table = self._filters.geometry, self._table
        size = geometry.output_size(*input.shape[2:])
        extended, zeros = geometry.extend(input.detach())
        images, tiling = extended.float().numpy(force=True), self._tiling(size, zeros)
        output = fresh((len(input), geometry.out_channels, *size))

        def work(start: int, stop: int) -> None:
            planes = scratch("separable.planes", self._planes_shape(tiling), np.float32)
            shape = table.biases.shape[1], tiling.size[0], WIDTH
            sums = scratch("separable.sums", shape, np.float32)
            _convolve(images, table, tiling, planes, sums, output, start, stop)

        share(work, len(input) * geometry.groups * math.prod(tiling.counts))
        return torch.from_numpy(output).to(input.dtype)

    def _tiling(self, output_size: Pair, zeros: Pair) -> _Tiling:
        stride = self._filters.geometry.stride
        height, width = ((n - 1) * step + 1 for n, step in zip(output_size, stride, strict=True))
        down, across = math.ceil(height / _TILE[0]), math.ceil(width / _TILE[1])
        size = math.ceil(height / down), WIDTH * math.ceil(width / across / WIDTH)
        return _Tiling(size, (down, math.ceil(width / size[1])), stride, zeros)

    def _planes_shape(self, tiling: _Tiling) -> tuple[int, int, int]:
        geometry = self._filters.geometry
        rows, columns = (n + reach - 1 for n, reach in zip(tiling.size, self._reach, strict=True))
        # With an odd number of lines to a row, the rows of a strip fall in different cache sets.
        pitch = _LINE * (math.ceil(columns / _LINE) | 1)
        return geometry.in_channels // geometry.groups, rows, pitch

    @cached_property
    def _reach(self) -> list[int]:
        """The rows and the columns of the window that any term reads."""
        starts = self._terms.top, self._terms.left
        return [max((start + self._lengths).tolist(), default=1) for start in starts]

    @cached_property
    def _table(self) -> _Table:
        geometry, terms, bias = self._filters.geometry, self._terms, self._filters.bias
        groups, order = geometry.groups, terms.source.argsort(stable=True)
        inputs, outputs = geometry.in_channels // groups, geometry.out_channels // groups
        places = terms.source % inputs, terms.target % outputs, terms.top, terms.left, self._lengths
        biases = torch.zeros(geometry.out_channels) if bias is None else bias.detach()
        return _Table(
            torch.searchsorted(terms.source[order], inputs * torch.arange(groups + 1)).numpy(),
            torch.stack(places, dim=1)[order].numpy(),
            torch.stack([terms.vertical, terms.horizontal], dim=1)[order].numpy(),
            biases.float().reshape(groups, outputs).contiguous().numpy(),
        )


@kernel
def _convolve(
    images: Reals,
    table: _Table,
    tiling: _Tiling,
    planes: Reals,
    sums: Reals,
    output: Reals,
    start: int,
    stop: int,
) -> None:
    """Do a range of tiles, which are numbered by image, group, row and column."""
    (rows, columns), (down, across) = tiling.size, tiling.counts
    (groups, outputs), inputs = table.biases.shape, len(planes)
    places, taps = table.places, table.taps
    for tile in range(start, stop):
        image, group = divmod(tile // (down * across), groups)
        top, left = tile // across % down * rows, tile % across * columns
        sources = images[image, group * inputs : (group + 1) * inputs]
        targets = output[image, group * outputs : (group + 1) * outputs]
        _stage(sources, top - tiling.zeros[0], left - tiling.zeros[1], planes)
        for x in range(0, columns, WIDTH):
            for target in range(outputs):
                sums[target].fill(table.biases[group, target])
            for t in range(table.first_terms[group], table.first_terms[group + 1]):
                place = places[t, 0], places[t, 2], places[t, 3] + x
                add_term(planes, place, taps, (t, places[t, 1], places[t, 4]), sums, rows)
            _deliver(sums, top, left + x, tiling.stride, targets)


@kernel
def _stage(sources: Reals, top: int, left: int, planes: Reals) -> None:
    """Copy what lies from (top, left) on, with zeros for whatever is outside the image."""
    _, height, width = sources.shape
    first, last = max(-left, 0), min(width - left, planes.shape[2])
    # Unsigned, so that the loop has no test for a negative index and is vectorised.
    to, start, count = np.uint64(first), np.uint64(left + first), np.uint64(max(last - first, 0))
    planes.fill(0)
    for y in range(max(-top, 0), min(height - top, planes.shape[1])):
        for channel in range(len(planes)):
            for x in range(count):
                planes[channel, y, to + x] = sources[channel, top + y, start + x]


@kernel
def _deliver(sums: Reals, top: int, left: int, stride: Pair, targets: Reals) -> None:
    """Write those of a strip's sums that lie on the stride's grid, within the output."""
    (down, across), (_, height, width) = stride, targets.shape
    first_row, last_row = -(-top // down), min(-(-(top + sums.shape[1]) // down), height)
    first, last = -(-left // across), min(-(-(left + WIDTH) // across), width)
    whole = last - first == WIDTH
    for channel in range(len(sums)):
        for y in range(first_row, last_row):
            if whole:
                start, to = (channel, y * down - top, 0), (channel, y, first)
                scaled_copy(sums, start, np.float32(1), targets, to, WIDTH)
            else:
                for x in range(first, last):
                    targets[channel, y, x] = sums[channel, y * down - top, x * across - left]
