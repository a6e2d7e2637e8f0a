"""The evidence for every leaf: two integer matrix products over the patches that are not blank."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.cells import cells, hush
from partwise._features.pyramid import Pyramid, Window
from partwise._model.leaves import (
    FULL_EVIDENCE,
    ORIENTATIONS,
    PATCH_CELLS,
    PATCH_DEPTH,
    UNIT_LENGTH,
    WHITENED_SHIFT,
    Leaves,
)
from partwise._scratch import scratch
from partwise._simd import kernel
from partwise._simd.emitting import LANES
from partwise._simd.maps import transpose_block
from partwise._simd.products import BLOCK_ROWS, multiply_block, pack_pairs

# Patches go through both products this many at a time, which keeps them in the L1 cache.
BATCH = 6 * BLOCK_ROWS
_PATCH_ROW = PATCH_CELLS * ORIENTATIONS
_RIM = PATCH_CELLS // 2


class Filters(NamedTuple):
    """`Leaves`, laid out for the kernels."""

    signed: bool
    whitening: NDArray[np.int16]
    centre: NDArray[np.int32]
    softening: float
    filters: NDArray[np.int16]
    chance: int
    features: NDArray[np.float32] | None


def prepare(leaves: Leaves) -> Filters:
    return Filters(
        leaves.signed,
        pack_pairs(leaves.whitening),
        leaves.centre.copy(),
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
    out = scratch("leaves", (height * width, len(filters.filters) * LANES), np.int8)
    # Without the features, so that the kernel is compiled once.
    _match_all(grid.reshape(len(grid), -1), filters._replace(features=None), out)
    return out.reshape(height, width, -1)


def planes(evidence: NDArray[np.int8]) -> NDArray[np.int8]:
    """The same maps as (leaves, height, width). Their area must be a multiple of LANES."""
    height, width, leaves = evidence.shape
    out = scratch("planes", (leaves, height * width), np.int8)
    _transpose(evidence.reshape(-1, leaves), out)
    return out.reshape(leaves, height, width)


@kernel
def _transpose(source: NDArray[np.int8], out: NDArray[np.int8]) -> None:
    rows, columns = source.shape
    run = 16 * LANES  # writing whole cache lines of a few planes at a time
    for start in range(0, rows, run):
        for column in range(0, columns, LANES):
            for row in range(start, min(start + run, rows - LANES + 1), LANES):
                transpose_block(source, row, column, out)


@kernel
def _match_all(grid: NDArray[np.int16], filters: Filters, out: NDArray[np.int8]) -> None:
    height, width = len(grid) - PATCH_CELLS + 1, grid.shape[1] // ORIENTATIONS - PATCH_CELLS + 1
    depth, leaves = len(filters.centre), out.shape[1]
    patches, places = np.zeros((BATCH, PATCH_DEPTH), np.int16), np.zeros(BATCH, np.uint32)
    work = (
        np.empty((BATCH, depth), np.int32),
        np.empty((BATCH, depth), np.int16),
        np.empty(BATCH, np.float32),
        np.empty((BATCH, leaves), np.int32),
    )
    blank = np.empty((1, leaves), np.int8)
    _match(patches, places[:1], filters, work, blank)

    # Four orientations at a time: the patches are copied and tested as 64-bit words.
    words, patch_words = grid.view(np.uint64), patches.view(np.uint64)
    out_words, blank_words = out.view(np.uint64), blank.view(np.uint64)
    count = 0
    for y in range(height):
        for x in range(width):
            ink = np.uint64(0)
            for dy in range(PATCH_CELLS):
                for i in range(_PATCH_ROW // 4):
                    word = words[np.uint32(y + dy), np.uint32(x * (ORIENTATIONS // 4) + i)]
                    patch_words[np.uint32(count), dy * (_PATCH_ROW // 4) + i] = word
                    ink |= word
            place = np.uint32(y * width + x)
            if ink:
                places[count] = place
                count += 1
                if count == BATCH:
                    _match(patches, places, filters, work, out)
                    count = 0
            else:
                for i in range(leaves // 8):
                    out_words[place, i] = blank_words[0, i]
    _match(patches, places[:count], filters, work, out)


@kernel
def _match(
    patches: NDArray[np.int16],
    places: NDArray[np.uint32],
    filters: Filters,
    work: tuple[NDArray[np.int32], NDArray[np.int16], NDArray[np.float32], NDArray[np.int32]],
    out: NDArray[np.int8],
) -> None:
    whitened, centred, gains, products = work
    centre, softening = filters.centre, np.float32(filters.softening**2)
    scale, shift = np.float32(FULL_EVIDENCE / UNIT_LENGTH), np.float32(128.5 - filters.chance)
    for block in range(len(filters.whitening)):
        for row in range(0, len(places), BLOCK_ROWS):
            multiply_block(patches, row, filters.whitening, block, whitened)
    for row in range(len(places)):
        squares = np.int32(0)  # in integers, so that the order of the sum does not matter
        for i in range(len(centre)):
            value = np.int16((whitened[row, i] - centre[i]) >> WHITENED_SHIFT)
            centred[row, i] = value
            squares = np.int32(squares + np.int32(value) * np.int32(value))
        gains[row] = squares
    for row in range(len(places)):
        gains[row] = scale / np.sqrt(gains[row] + softening)
    for block in range(len(filters.filters)):
        for row in range(0, len(places), BLOCK_ROWS):
            multiply_block(centred, row, filters.filters, block, products)
    for row in range(len(places)):
        place, gain = places[row], gains[row]
        for i in range(out.shape[1]):
            # Shifted to be positive, where the conversion rounds down.
            out[place, i] = np.int32(np.float32(products[row, i]) * gain + shift) - 128
