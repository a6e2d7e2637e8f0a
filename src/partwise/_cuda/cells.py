"""Cells: gradients, soft-binned by orientation, pooled, locally normalised and square-rooted.

Every sum has the CPU's order, and every operation its rounding, so the integers are the same.
"""

# mypy: disable-error-code="no-untyped-def"

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.samples import resample
from partwise._features.cells import CELL_UNIT, FAINT, GRAIN, NORMALISING_RADIUS
from partwise._features.pyramid import Pyramid, Window
from partwise._model.leaves import ORIENTATIONS
from partwise._model.resolution import cell_size

# A cell's orientations, and zeros up to a length that the matrix units take.
CELL_DEPTH = max(16, triton.next_power_of_2(ORIENTATIONS))
GRADIENT_BLOCK = 1024
CELL_BLOCK = 128


def cells(
    pyramid: Pyramid, window: Window, signed: bool, quiet: int, device: torch.device
) -> Tensor:
    """The window's cells, as (height, width, CELL_DEPTH). All is blank outside the image.

    So is a cell in which no orientation reaches `quiet`.
    Cells are whole numbers up to CELL_UNIT * (2 * NORMALISING_RADIUS + 1), held in float16.
    """
    pooled = window.grown(NORMALISING_RADIUS)
    sampled = pooled.grown(1)
    step = cell_size(window.pyramid_level) / 2
    top, left = 2 * sampled.top, 2 * sampled.left
    bottom, right = (math.ceil(length / step) for length in pyramid.shape)
    inside = (-top, bottom - top, -left, right - left)

    samples = resample(pyramid.taps(sampled), device)
    shape = (2 * pooled.height + 2, 2 * pooled.width + 2)
    strength, angle = samples.new_empty(shape), samples.new_empty(shape)
    quarter = ORIENTATIONS * (1 if signed else 2) / 4
    _gradients[(triton.cdiv(math.prod(shape), GRADIENT_BLOCK),)](
        *(samples, strength, angle, *shape, *inside, quarter, GRAIN, GRADIENT_BLOCK),
        enable_fp_fusion=False,
    )

    shape = (pooled.height, pooled.width)
    histograms = samples.new_empty((*shape, CELL_DEPTH))
    energy = samples.new_empty(shape)
    _pool[(triton.cdiv(math.prod(shape), CELL_BLOCK),)](
        *(strength, angle, histograms, energy, *shape, ORIENTATIONS, CELL_DEPTH, CELL_BLOCK),
        enable_fp_fusion=False,
    )

    shape = (window.height, window.width)
    out = samples.new_empty((*shape, CELL_DEPTH), dtype=torch.float16)
    _normalise[(triton.cdiv(math.prod(shape), CELL_BLOCK),)](
        *(histograms, energy, out, *shape, quiet, NORMALISING_RADIUS, FAINT, CELL_UNIT),
        *(CELL_DEPTH, CELL_BLOCK),
        enable_fp_fusion=False,
    )
    return out


@triton.jit(do_not_specialize=["height", "width", "top", "bottom", "left", "right"])
def _gradients(
    samples,
    strength,
    angle,
    height,
    width,
    top,
    bottom,
    left,
    right,
    quarter,
    GRAIN: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """The gradient amid each 2 x 2 samples but the first. Beyond the bounds it has no strength."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = i < height * width
    y, x, pitch = i // width + 1, i % width + 1, width + 2
    at = samples + y * pitch + x
    falling = tl.load(at + pitch + 1, live, 0.0) - tl.load(at, live, 0.0)
    rising = tl.load(at + 1, live, 0.0) - tl.load(at + pitch, live, 0.0)
    dx, dy = falling + rising, falling - rising
    total = tl.maximum(tl.sqrt_rn(dx * dx + dy * dy) - GRAIN, 0.0)
    inside = (y >= top) & (y < bottom) & (x >= left) & (x < right)
    tl.store(strength + i, tl.where(inside, total, 0.0), live)

    t = tl.div_rn(tl.abs(dy) - tl.abs(dx), tl.abs(dy) + tl.abs(dx) + 1e-6)
    folded = 0.5 + t * (0.5 + 0.1738 * (1.0 - tl.abs(t)))
    folded = tl.where(dx < 0, 2.0 - folded, folded)
    tl.store(angle + i, quarter * tl.where(dy < 0, 4.0 - folded, folded), live)


@triton.jit(do_not_specialize=["height", "width"])
def _pool(
    strength,
    angle,
    histograms,
    energy,
    height,
    width,
    ORIENTATIONS: tl.constexpr,
    DEPTH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Each cell gathers 4 x 4 gradients, weighted 1 3 3 1 along each axis."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    live, pitch = i < height * width, 2 * width + 2
    orientation = tl.arange(0, DEPTH)[None, :]
    corner = 2 * (i // width * pitch + i % width)
    histogram, mass = tl.zeros((BLOCK, DEPTH), tl.float32), tl.zeros((BLOCK, 1), tl.float32)
    for dy in range(4):
        line, sums = tl.zeros((BLOCK, DEPTH), tl.float32), tl.zeros((BLOCK, 1), tl.float32)
        for dx in tl.static_range(4):
            total = tl.load(strength + corner + dy * pitch + dx, live, 0.0)
            position = tl.load(angle + corner + dy * pitch + dx, live, 0.0)
            whole = position.to(tl.int32)
            upper = total * (position - whole.to(tl.float32))
            share = _share(dx)
            second = tl.where(orientation == (whole + 1) % ORIENTATIONS, share * upper, 0.0)
            line += tl.where(orientation == whole % ORIENTATIONS, share * (total - upper), second)
            sums += share * total
        histogram += _share(dy) * line
        mass += _share(dy) * sums
    tl.store(histograms + i * DEPTH + orientation, histogram, live)
    tl.store(energy + i, mass, live)


@triton.jit
def _share(d):
    return tl.where(d % 3 == 0, 1 / 8, 3 / 8)


@triton.jit(do_not_specialize=["height", "width"])
def _normalise(
    histograms,
    energy,
    out,
    height,
    width,
    QUIET: tl.constexpr,
    RADIUS: tl.constexpr,
    FAINT: tl.constexpr,
    UNIT: tl.constexpr,
    DEPTH: tl.constexpr,
    BLOCK: tl.constexpr,
):
    SIDE: tl.constexpr = 2 * RADIUS + 1
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    live, pitch = i < height * width, width + 2 * RADIUS
    orientation = tl.arange(0, DEPTH)[None, :]
    corner = i // width * pitch + i % width
    mean = tl.full((BLOCK, 1), FAINT, tl.float32)
    for dx in tl.static_range(SIDE):
        column = tl.zeros((BLOCK, 1), tl.float32)
        for dy in tl.static_range(SIDE):
            column += tl.load(energy + corner + dy * pitch + dx, live, 0.0) * (1 / SIDE)
        mean += column * (1 / SIDE)
    gain = tl.div_rn(tl.full((BLOCK, 1), UNIT * UNIT, tl.float32), mean)
    middle = corner + RADIUS * pitch + RADIUS
    histogram = tl.load(histograms + middle * DEPTH + orientation, live, 0.0)
    cell = (tl.sqrt_rn(histogram * gain) + 0.5).to(tl.int32)
    if QUIET:
        cell = tl.where(tl.max(cell, axis=1)[:, None] >= QUIET, cell, 0)
    tl.store(out + i * DEPTH + orientation, cell.to(tl.float16), live)
