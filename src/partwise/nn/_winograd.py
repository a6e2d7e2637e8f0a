"""Inference on the CPU for windows up to 5 wide, by Winograd's minimal filtering along the rows.

Four outputs y of five taps g over eight inputs d take 8 products instead of 20:

    y = A^T ((G g) * (B^T d))

A and G evaluate polynomials of 4 and 5 coefficients at 8 points, and B interpolates from those.
The sums over input channels and the window's rows are taken before A^T, as one matrix product for
each point. So the transforms cost little once a layer has several channels.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from partwise._scratch import scratch
from partwise._simd import kernel
from partwise._simd.mixing import mixer
from partwise._simd.reals import WIDTH, Reals, multiply
from partwise._simd.separable import BLOCK
from partwise._simd.strips import QUAD
from partwise.nn._arrays import Images, as_images, empty_tensor, is_channels_last
from partwise.nn._costs import winograd_cost
from partwise.nn._filters import Filters
from partwise.nn._gaussian import dense_kernel
from partwise.nn._geometry import Pair
from partwise.nn._strips import Tiling, find_corners, stage, tiling_of, write
from partwise.nn._workers import parallel_for

_TAPS = 5
_OUTPUTS = 4
_POINTS = _TAPS + _OUTPUTS - 1
# The groups of outputs in a row of a strip.
_RUNS = BLOCK // _OUTPUTS


def _evaluation(coefficients: int) -> NDArray[np.float64]:
    """At small powers of two, which round least, and at infinity."""
    finite = np.vander([0, 1, -1, 2, -2, 0.5, -0.5], coefficients, increasing=True)
    return np.vstack([finite, np.eye(coefficients)[-1]])


# The inverse's zeros come out as rounding noise.
_transform_inputs = mixer(np.linalg.inv(_evaluation(_POINTS)).T.round(12))
_transform_products = mixer(_evaluation(_OUTPUTS).T)


class _Table(NamedTuple):
    weights: Reals  # (group, point, out, window's row * in)
    biases: Reals  # (out,)


class _Room(NamedTuple):
    """One thread's arrays. All but `transformed` hold one row of a tile."""

    staged: Reals  # a grid
    transformed: Reals  # (point, row * in, _RUNS * WIDTH)
    products: Reals  # (point, out, _RUNS * WIDTH)
    sums: Reals  # a grid


class Winograd:
    """Vector kernels in float32, on as many threads as PyTorch uses. It keeps the layout."""

    name = "winograd"

    def __init__(self, filters: Filters, dtype: torch.dtype) -> None:
        self._filters = filters

    def cost(self, batch: int, height: int, width: int) -> float:
        geometry = self._filters.geometry
        if geometry.extent[1] > _TAPS or geometry.stride != (1, 1):
            return math.inf
        tiling = tiling_of(batch, geometry.output_size(height, width), geometry.stride)
        return winograd_cost(geometry, tiling.tiles, tiling.rows)

    def __call__(self, input: Tensor) -> Tensor:
        geometry, table, channels_last = (
            self._filters.geometry,
            self._table,
            is_channels_last(input),
        )
        size = geometry.output_size(*input.shape[2:])
        extended, zeros = geometry.extend(input.detach())
        output = empty_tensor((len(input), geometry.out_channels, *size), channels_last)
        images, results = (as_images(each, channels_last) for each in (extended, output))

        tiling = tiling_of(len(input), size, geometry.stride)
        inputs, outputs = (n // geometry.groups for n in (images.shape[1], results.shape[1]))
        shapes = (
            (inputs + (-inputs % QUAD if channels_last else 0), 1, BLOCK + _TAPS - 1, WIDTH),
            (_POINTS, (tiling.rows + geometry.extent[0] - 1) * inputs, _RUNS * WIDTH),
            (_POINTS, outputs, _RUNS * WIDTH),
            (outputs, 1, BLOCK, WIDTH),
        )

        def work(start: int, stop: int) -> None:
            arrays = (
                scratch(f"winograd.{name}", shape, np.float32)
                for name, shape in zip(_Room._fields, shapes, strict=True)
            )
            _convolve(images, table, tiling, zeros, _Room(*arrays), results, start, stop)

        parallel_for(work, tiling.tiles * geometry.groups)
        return output.to(input.dtype)

    @cached_property
    def _table(self) -> _Table:
        filters = self._filters
        vertical, horizontal = (taps.double() for taps in filters.dilated())
        horizontal = functional.pad(horizontal, (0, _TAPS - horizontal.shape[-1]))
        weights = dense_kernel(vertical, horizontal @ torch.from_numpy(_evaluation(_TAPS)).T)
        weights = weights.unflatten(0, (filters.geometry.groups, -1)).permute(0, 4, 1, 3, 2)
        return _Table(weights.flatten(3).float().contiguous().numpy(), filters.biases())


@kernel
def _convolve(
    images: Images,
    table: _Table,
    tiling: Tiling,
    zeros: Pair,
    room: _Room,
    output: Images,
    start: int,
    stop: int,
) -> None:
    """Do a range of jobs, which are numbered by tile and group."""
    (weights, biases), (staged, transformed, products, sums) = table, room
    groups, _, outputs, depth = weights.shape
    inputs = images.shape[1] // groups
    halo, corners = depth // inputs - 1, np.empty((3, WIDTH), np.int64)
    starts, lefts = np.empty(WIDTH, np.int64), np.empty(WIDTH, np.int32)
    for job in range(start, stop):
        tile, group = divmod(job, groups)
        find_corners(tiling, tile, corners)
        targets = group * outputs, (group + 1) * outputs
        for row in range(min(tiling.rows, output.shape[2]) + halo):
            stage(images, group * inputs, corners, zeros, (row, row + 1), staged, starts, lefts)
            for source in range(inputs):
                for run in range(_RUNS):
                    at, to = (source, 0, run * _OUTPUTS, 0), (0, row * inputs + source, run * WIDTH)
                    _transform_inputs(staged, at, 1, transformed, to, transformed.shape[1] * _RUNS)
            top = row - halo
            if top < 0:
                continue
            for point in range(_POINTS):
                window = transformed[point, top * inputs : top * inputs + depth]
                multiply(weights[group, point], window, products[point])
            for target in range(outputs):
                # Every power of the second point is 1, so what is added there reaches all outputs.
                bias = biases[targets[0] + target]
                for lane in range(_RUNS * WIDTH):
                    products[1, target, lane] += bias
                for run in range(_RUNS):
                    at_point, to_sums = (0, target, run * WIDTH), (target, 0, run * _OUTPUTS, 0)
                    _transform_products(products, at_point, outputs * _RUNS, sums, to_sums, 1)
            write(sums, targets, corners, top, tiling.stride, output, starts, lefts)
