"""The evidence for every leaf: each patch is whitened, and then multiplied by the filters.

Both products are in integers. The first takes only the pairs of orientations that are not zero,
which in a drawing are about a quarter. A patch that equals the one to its left, as on blank paper
or along a ruled line, takes neither.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.cells import cells, hush
from partwise._features.pyramid import Pyramid, Window
from partwise._model.leaves import (
    FULL_EVIDENCE,
    LEAF_BLOCK,
    ORIENTATIONS,
    PATCH_CELLS,
    PATCH_DEPTH,
    UNIT_LENGTH,
    WHITENED_SHIFT,
    Leaves,
)
from partwise._scratch import scratch
from partwise._simd import bare_kernel
from partwise._simd.emitting import LANES
from partwise._simd.maps import copy_block, scaled_block
from partwise._simd.products import (
    BLOCK_COLUMNS,
    BLOCK_ROWS,
    multiply_block,
    pack_pairs,
    sparse_product_block,
)

# Patches are multiplied by the filters this many at a time, which keeps them in the L1 cache.
BATCH = 6 * BLOCK_ROWS
_RIM = PATCH_CELLS // 2
_PAIRS = ORIENTATIONS // 2
# A cell's code has a bit for each pair that is not zero, and this bit if the cell to its left
# differs.
_CHANGED = 1 << _PAIRS
_u = np.uint64
_whitened_block = sparse_product_block(WHITENED_SHIFT)


class Filters(NamedTuple):
    """`Leaves`, laid out for the kernels."""

    signed: bool
    whitening: NDArray[np.int16]
    centre: NDArray[np.int32]
    softening: float
    filters: NDArray[np.int16]
    chance: int
    features: NDArray[np.float32] | None


class _Batch(NamedTuple):
    """Room for patches between the two products."""

    places: NDArray[np.int64]  # (BATCH + 1,) each one's, and that of the next batch's first
    whitened: NDArray[np.int16]
    gains: NDArray[np.float32]
    products: NDArray[np.int32]


def prepare(leaves: Leaves) -> Filters:
    by_columns = leaves.whitening.reshape(PATCH_CELLS, PATCH_CELLS, ORIENTATIONS, -1).swapaxes(0, 1)
    return Filters(
        leaves.signed,
        pack_pairs(by_columns.reshape(PATCH_DEPTH, -1), BLOCK_COLUMNS),
        np.pad(leaves.centre, (0, -len(leaves.centre) % BLOCK_COLUMNS)),
        float(leaves.softening),
        pack_pairs(leaves.filters),
        leaves.chance,
        None if leaves.features is None else leaves.features.copy(),
    )


def leaf_evidence(filters: Filters, pyramid: Pyramid, window: Window) -> NDArray[np.int8]:
    """Each leaf's evidence, centred on each cell of the window, as (height, width, leaves)."""
    return _evidence(filters, cells(pyramid, window.grown(_RIM), filters.signed, filters.features))


def cells_and_leaves(
    filters: Filters, pyramid: Pyramid, window: Window, quiet: int = 0
) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
    """The window's cells, and the leaves' evidence. Cells weaker than `quiet` are blanked first.

    The cells returned are always of gradients: a network's are too broadly tuned to locate ink.
    """
    grid = seen = cells(pyramid, window.grown(_RIM), filters.signed)
    if quiet:
        hush(grid, quiet)
    if filters.features is not None:
        grid = grid.copy()  # the next call to `cells` reuses its buffer
        seen = cells(pyramid, window.grown(_RIM), filters.signed, filters.features)
        if quiet:
            seen *= grid.any(axis=2, keepdims=True)
    return grid[_RIM:-_RIM, _RIM:-_RIM], _evidence(filters, seen)


def _evidence(filters: Filters, grid: NDArray[np.int16]) -> NDArray[np.int8]:
    height, width = (length - 2 * _RIM for length in grid.shape[:2])
    leaves = len(filters.filters) * LANES
    out, codes = (
        scratch("leaves", (height * width, leaves), np.int8),
        scratch("codes", grid.shape[:2], np.uint8),
    )
    _encode(grid.reshape(-1, ORIENTATIONS).view(np.uint32), codes.reshape(-1))
    dx, dy, pair = np.indices((PATCH_CELLS, PATCH_CELLS, _PAIRS)).reshape(3, -1)
    taps = (dy * grid.shape[1] + dx) * ORIENTATIONS + 2 * pair
    batch = _Batch(
        np.empty(BATCH + 1, np.int64),
        np.zeros((BATCH, len(filters.centre)), np.int16),
        np.empty(BATCH, np.float32),
        np.empty((BATCH, leaves), np.int32),
    )
    # Without the features, so that the kernel is compiled once.
    _match_all(grid.reshape(-1), codes, taps, filters._replace(features=None), batch, out)
    return out.reshape(height, width, -1)


def planes(evidence: NDArray[np.int8]) -> NDArray[np.int8]:
    """A view of the same maps as (leaves, height, width)."""
    return evidence.transpose(2, 0, 1)


@bare_kernel
def _encode(pairs: NDArray[np.uint32], codes: NDArray[np.uint8]) -> None:
    for cell in range(len(codes)):
        code, changes, before = 0, 0, _u(max(cell - 1, 0))
        for n in range(_PAIRS):
            code |= (pairs[_u(cell), n] != 0) << n
            changes |= pairs[_u(cell), n] ^ pairs[before, n]
        codes[cell] = code + _CHANGED * (changes != 0)


@bare_kernel
def _match_all(
    grid: NDArray[np.int16],
    codes: NDArray[np.uint8],
    taps: NDArray[np.int64],
    filters: Filters,
    batch: _Batch,
    out: NDArray[np.int8],
) -> None:
    (rows, columns), count, column_bits = codes.shape, 0, PATCH_CELLS * _PAIRS
    for y in range(rows - 2 * _RIM):
        # The patch's pairs, column after column; and the last column that differed from its left.
        bits = changed = 0
        for right in range(columns):
            bits >>= column_bits
            for dy in range(PATCH_CELLS):
                code = int(codes[_u(y + dy), _u(right)])
                bits |= code % _CHANGED << 2 * _RIM * column_bits + dy * _PAIRS
                changed = right if code >= _CHANGED else changed
            x = right - 2 * _RIM
            if x < 0 or x > changed:
                continue
            batch.places[count] = y * (columns - 2 * _RIM) + x
            if count == BATCH:
                _match(filters, batch, count, out)
                batch.places[0], count = batch.places[count], 0
            start, squares = (y * columns + x) * ORIENTATIONS, np.int32(0)
            for block in range(len(filters.whitening)):
                first = block * BLOCK_COLUMNS
                centre, own = filters.centre[first:], batch.whitened[count][first:]
                squares += _whitened_block(
                    grid, start, taps, bits, filters.whitening[block], centre, own
                )
            batch.gains[count] = np.int32(squares)
            count += 1
    batch.places[count] = len(out)
    _match(filters, batch, count, out)


@bare_kernel
def _match(filters: Filters, batch: _Batch, count: int, out: NDArray[np.int8]) -> None:
    """Each patch's evidence fills `out` from its place to the next one's."""
    softening, (places, whitened, gains, products) = np.float32(filters.softening**2), batch
    scale, shift = np.float32(FULL_EVIDENCE / UNIT_LENGTH), np.float32(128.5 - filters.chance)
    for row in range(count):
        gains[row] = scale / np.sqrt(gains[row] + softening)
    for block in range(len(filters.filters)):
        for row in range(0, count, BLOCK_ROWS):
            multiply_block(whitened, row, filters.filters, block, products)
    for row in range(count):
        own, sums, gain = out[places[row]], products[row], gains[row]
        for start in range(0, len(own), LEAF_BLOCK):
            scaled_block(sums, start, gain, shift, own)
        for place in range(places[row] + 1, places[row + 1]):
            for start in range(0, len(own), LEAF_BLOCK):
                copy_block(own, start, out[_u(place)])
