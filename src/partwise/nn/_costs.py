"""Estimates of each path's time, in microseconds, by which a frozen layer picks one.

The CUDA constants are fitted to an H100 (`benchmarks/gpu_layer.py` prints estimates beside
timings), and the CPU ones to one x86 core. Only their ratios matter on other hardware.
"""

import math

import torch

from partwise._simd.reals import WIDTH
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
        lanes = 1.5 if geometry.groups == inputs > 1 else max(outputs, 16)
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


def separable_cost(lengths: torch.Tensor, strips: int, rows: int, moved: int) -> float:
    """For terms with `lengths` taps, on `strips` strips of `rows` rows by one vector.

    `moved` counts the elements that are copied in and out.
    """
    # Each row takes two passes, and each row of the halo takes the horizontal one.
    steps = float((rows * (2 * lengths) + lengths * lengths + 30).sum())
    return 90 + (strips * steps * 0.0175 * WIDTH + moved * 0.35) * _NANOSECOND


def triton_cost(terms: Terms, tiles: int, moved: int, rescales: bool) -> float:
    """For `tiles` tiles an output channel, and `moved` elements staged or written in all."""
    launches = 65 if rescales else 50
    work = 0.35 * len(terms) + 1.1 * terms.reads()
    # With few tiles, the time is that of one warp going through its terms.
    longest = int(torch.bincount(terms.target).max()) * work / len(terms)
    return max(launches, max(tiles * work * _NANOSECOND, longest) + 3 * moved * _PICOSECOND)
