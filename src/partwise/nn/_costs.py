"""Estimates of each path's time, in microseconds, by which a frozen layer picks one.

The CUDA constants are fitted to an H100 (`benchmarks/gpu_layer.py` prints estimates beside
timings), and the CPU ones to one x86 core. Only their ratios matter on other hardware.
"""

import math

import torch

from partwise._simd.reals import PRODUCT_ROWS, WIDTH
from partwise._simd.separable import BLOCK
from partwise.nn._geometry import Geometry
from partwise.nn._terms import Terms

# The Fourier paths need an input-sized spectrum for every pair of channels, and are ruled out
# beyond this many bytes. Higher lets larger layers use them, at the cost of memory.
LARGEST_SPECTRUM_BYTES = 2**28

_PICOSECOND = 1e-6
_NANOSECOND = 1e-3


def dense_cost(
    geometry: Geometry,
    batch: int,
    height: int,
    width: int,
    device: torch.device,
    dtype: torch.dtype,
) -> float:
    """An estimate on the low side, so that another path has to win clearly."""
    rows, columns = geometry.kernel_size
    pixels = batch * math.prod(geometry.output_size(height, width))
    taps = min(rows, height) * min(columns, width)
    inputs, outputs = geometry.in_channels, geometry.out_channels // geometry.groups
    if device.type != "cuda":
        lanes: float = max(outputs, 16)
        if geometry.groups == inputs > 1:  # these kernels skip none of the padding
            lanes, taps = 1.5, rows * columns
        moved = pixels * (inputs + geometry.out_channels)
        return 50 + (pixels * taps * inputs * lanes * 18 + moved * 600) * _PICOSECOND
    # cuDNN's matrix kernels take as long for few channels as for a whole tile of them.
    if geometry.groups > 1:
        per_tap = 0.25 * inputs
    elif dtype.itemsize == 2:
        per_tap = 0.25 * max(inputs, 32 if inputs > 8 else 6)
    else:
        per_tap = 0.5 * max(inputs, 3)
    return 15 + pixels * taps * per_tap * max(outputs / 64, 1) * _PICOSECOND


def fourier_cost(geometry: Geometry, batch: int, period: int, device: torch.device) -> float:
    """For FFTs of `period` pixels, which is rows times columns."""
    transformed = batch * (geometry.in_channels + geometry.out_channels) * period
    spectrum = geometry.in_channels * geometry.out_channels // geometry.groups * period
    if device.type != "cuda":
        return 150 + (5.8 * transformed + spectrum * (0.5 + 0.1 * batch)) * _NANOSECOND
    if geometry.groups == geometry.in_channels:
        return max(120, 15 * transformed * _PICOSECOND)
    return max(170, (20 * transformed + 4.5 * spectrum * max(batch / 32, 1)) * _PICOSECOND)


def spectral_cost(geometry: Geometry, batch: int, height: int, width: int) -> float:
    """A third of a training step by `spectral_convolution`, to compare with `dense_cost`.

    It errs on the high side.
    """
    left, right, top, bottom = geometry.margins
    rows, columns = height + max(top, bottom), width + max(left, right)
    inputs, outputs, period = geometry.in_channels, geometry.out_channels, rows * columns
    if 2 * inputs * outputs * period * 4 > LARGEST_SPECTRUM_BYTES:
        return math.inf
    lanes = max(inputs, WIDTH) + max(outputs, WIDTH)
    transforms = batch * lanes * period * (rows + columns + 100)
    products = 2 * inputs * max(outputs, WIDTH) * period * (batch + 60)
    return 2000 + (transforms + products) * 26 * _PICOSECOND


def separable_cost(
    geometry: Geometry, lengths: torch.Tensor, tiles: int, rows: int, staged: int
) -> float:
    """For terms with (vertical, horizontal) `lengths`, on `tiles` tiles of `rows` rows.

    `staged` counts the vectors of an input channel's tile, with its halo.
    """
    down, across = lengths.unbind(dim=1)
    # Each row takes two passes, and each row of the halo takes the horizontal one.
    products = BLOCK * float((rows * down + (rows + down - 1) * (across - 1) + 30).sum())
    moved = BLOCK * rows * (geometry.in_channels + geometry.out_channels)
    moved += staged * geometry.in_channels // 8  # the halo comes from the cache
    return 90 + tiles * _vector_cost(1.05 * products, moved)


def winograd_cost(geometry: Geometry, tiles: int, rows: int) -> float:
    """For `tiles` tiles of `rows` rows."""
    inputs, outputs = geometry.in_channels, geometry.out_channels // geometry.groups
    products = 2 * rows * geometry.extent[0] * inputs * (outputs + -outputs % PRODUCT_ROWS)
    moved = 1.3 * (rows + geometry.extent[0] - 1) * inputs + rows * geometry.out_channels
    calls = rows * geometry.groups * 500 * _NANOSECOND
    return 90 + tiles * (BLOCK * _vector_cost(products, moved) + calls)


def depthwise_cost(vectors: int, taps: int) -> float:
    """For `vectors` vectors of output, which take `taps` products each."""
    return 40 + vectors * _vector_cost(taps, 0.8)


def _vector_cost(products: float, moved: float) -> float:
    """For so many multiply-adds of vectors, and so many vectors read from memory or written."""
    return WIDTH * (products * 23 + moved * 550) * _PICOSECOND


def triton_cost(terms: Terms, tiles: int, moved: int, rescales: bool) -> float:
    """For `tiles` tiles an output channel, and `moved` elements staged or written in all."""
    launches = 65 if rescales else 50
    work = 0.35 * len(terms) + 1.1 * terms.reads()
    # With few tiles, the time is that of one warp going through its terms.
    longest = int(torch.bincount(terms.target).max()) * work / len(terms)
    return max(launches, max(tiles * work * _NANOSECOND, longest) + 3 * moved * _PICOSECOND)
