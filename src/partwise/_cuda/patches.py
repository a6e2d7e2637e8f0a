"""The evidence for every leaf: the CPU's two integer matrix products, on the matrix units.

Those have no 16-bit integers. But float16 holds a byte or a cell exactly, and float32 a sum of
their products, so each 16-bit factor is split into two bytes and nothing is rounded.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from partwise._cuda.cells import CELL_DEPTH
from partwise._cuda.tensors import upload
from partwise._model.leaves import (
    FULL_EVIDENCE,
    LEAF_BLOCK,
    ORIENTATIONS,
    PATCH_CELLS,
    UNIT_LENGTH,
    WHITENED_SHIFT,
    Leaves,
)

BLOCK = 64
WARPS = 4
# The longest whitened patch. A longer one strains shared memory, and in the end float32's digits.
MOST_DEPTH = 128


class Filters(NamedTuple):
    """`Leaves`, with the depth padded to a power of two. A first axis of 2 is (high, low) byte."""

    whitening: Tensor  # (2, PATCH_CELLS ** 2, CELL_DEPTH, depth)
    centre: Tensor  # (depth,)
    filters: Tensor  # (2, depth, leaves)
    softening: float
    chance: int


def prepare(leaves: Leaves, device: torch.device) -> Filters:
    depth = len(leaves.centre)
    padding = (0, triton.next_power_of_2(depth) - depth)
    whitening = leaves.whitening.reshape(-1, ORIENTATIONS, depth)
    whitening = np.pad(whitening, ((0, 0), (0, CELL_DEPTH - ORIENTATIONS), padding))
    return Filters(
        _bytes(whitening, device),
        upload(np.pad(leaves.centre, padding), np.int32, device),
        _bytes(np.pad(leaves.filters, (padding, (0, 0))), device),
        float(leaves.softening),
        leaves.chance,
    )


def match(filters: Filters, grid: Tensor) -> Tensor:
    """The evidence of each whole patch of cells, as (height, width, leaves)."""
    height, width = (length - PATCH_CELLS + 1 for length in grid.shape[:2])
    _, depth, leaves = filters.filters.shape
    out = grid.new_empty((height, width, leaves), dtype=torch.int8)
    _match[(triton.cdiv(height * width, BLOCK),)](
        *(grid, filters[:3], out, height * width, width),
        *(filters.softening**2, FULL_EVIDENCE / UNIT_LENGTH, 128.5 - filters.chance),
        *(PATCH_CELLS, CELL_DEPTH, depth, WHITENED_SHIFT, leaves, LEAF_BLOCK, BLOCK),
        num_warps=WARPS,
        num_stages=1,
        enable_fp_fusion=False,
    )
    return out


def _bytes(values: NDArray[np.int16], device: torch.device) -> Tensor:
    return upload(np.stack([values >> 8, values & 255]), np.float16, device)


@triton.jit(do_not_specialize=["area", "width"])
def _match(
    grid,
    tables,
    out,
    area,
    width,
    softening,
    scale,
    shift,
    SIDE: tl.constexpr,
    CELL_DEPTH: tl.constexpr,
    DEPTH: tl.constexpr,
    WHITENED_SHIFT: tl.constexpr,
    LEAVES: tl.constexpr,
    LEAF_BLOCK: tl.constexpr,
    BLOCK: tl.constexpr,
):
    whitening, centre, filters = tables
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    live, pitch = place < area, width + SIDE - 1
    orientation, component = tl.arange(0, CELL_DEPTH), tl.arange(0, DEPTH)

    grid += (place // width * pitch + place % width) * CELL_DEPTH + orientation[None, :]
    whitening += orientation[:, None] * DEPTH + component[None, :]
    high, low = tl.zeros((BLOCK, DEPTH), tl.float32), tl.zeros((BLOCK, DEPTH), tl.float32)
    for k in tl.static_range(SIDE * SIDE):
        cell = tl.load(grid + (k // SIDE * pitch + k % SIDE) * CELL_DEPTH, live, 0.0)
        high = tl.dot(cell, tl.load(whitening + k * CELL_DEPTH * DEPTH), high)
        low = tl.dot(cell, tl.load(whitening + (SIDE * SIDE + k) * CELL_DEPTH * DEPTH), low)
    whitened = _joined(high, low) - tl.load(centre + component)[None, :]
    centred = (whitened >> WHITENED_SHIFT).to(tl.int16).to(tl.int32)
    squares = tl.sum(centred * centred, axis=1).to(tl.float32)
    gain = tl.div_rn(tl.full((BLOCK,), scale, tl.float32), tl.sqrt_rn(squares + softening))

    upper, lower = (centred >> 8).to(tl.float16), (centred & 255).to(tl.float16)
    for first in range(0, LEAVES, LEAF_BLOCK):
        leaf = first + tl.arange(0, LEAF_BLOCK)[None, :]
        at = filters + component[:, None] * LEAVES + leaf
        high_filter, low_filter = tl.load(at), tl.load(at + DEPTH * LEAVES)
        middle = tl.dot(lower, high_filter, tl.dot(upper, low_filter))
        products = _joined(tl.dot(upper, high_filter), middle) << 8
        products += tl.dot(lower, low_filter).to(tl.int32)
        # Shifted to be positive, where the conversion rounds down.
        shifted = (products.to(tl.float32) * gain[:, None] + shift).to(tl.int32)
        evidence = (shifted - 128).to(tl.int8)
        tl.store(out + place.to(tl.int64) * LEAVES + leaf, evidence, live)


@triton.jit
def _joined(high, low):
    return (high.to(tl.int32) << 8) + low.to(tl.int32)
