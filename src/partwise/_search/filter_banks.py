"""Many filters on the cells, in 8 bits: the best of them at each of some places."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.whitening import Grids
from partwise._model.leaves import ORIENTATIONS
from partwise._simd import kernel
from partwise._simd.arrays import empty
from partwise._simd.emitting import LANES
from partwise._simd.products import BLOCK_ROWS, gathered_block

# Cells are divided by this. An average one of a busy window then has a length of 16.
CELL_STEP = 8
# The length of a filter's integers, times the root of the count of its cells. Its sums then stay
# within 16 bits on windows that are half as busy again.
LENGTH = 2**15 / 24
# The orientations that are multiplied at once.
QUAD = 4
# Places that all the filters take at a time, while their cells are in the cache.
BATCH = 16 * BLOCK_ROWS


class Bank(NamedTuple):
    """Filters in blocks of LANES. Those of a block should cover about the same cells."""

    first: NDArray[np.int64]  # (blocks + 1,) each block's first tap
    taps: NDArray[np.int64]  # (taps, 3) the row, the column and the first of QUAD orientations
    weights: NDArray[np.int8]  # (taps, QUAD * LANES)
    gain: NDArray[np.float32]  # (blocks * LANES,)
    bias: NDArray[np.float32]


def bank_of(weights: Grids, bias: NDArray[np.float64]) -> Bank:
    """`weights` are about their middle cells."""
    spare, side, flat = -len(bias) % LANES, weights.shape[1], weights.reshape(len(bias), -1)
    area = weights.any(axis=3).sum(axis=(1, 2))
    step = np.maximum(
        np.linalg.norm(flat, axis=1) * area**0.5 / LENGTH, abs(flat).max(axis=1) / 127
    )
    whole = np.rint(weights / (step[:, None, None, None] + 1e-12)).astype(np.int8)
    blocks = np.pad(whole, [(0, spare), (0, 0), (0, 0), (0, 0)])
    blocks = np.moveaxis(blocks.reshape(-1, LANES, side, side, ORIENTATIONS // QUAD, QUAD), 1, 4)
    used = blocks.any(axis=(4, 5))
    return Bank(
        np.cumsum([0, *used.sum(axis=(1, 2, 3))]),
        np.argwhere(used)[:, 1:] * (1, 1, QUAD) - (side // 2, side // 2, 0),
        np.ascontiguousarray(blocks[used]).reshape(-1, QUAD * LANES),
        np.pad(step * CELL_STEP, (0, spare)).astype(np.float32),
        np.pad(bias, (0, spare), constant_values=-1e9).astype(np.float32),
    )


def in_bytes(cells: NDArray[np.int16]) -> NDArray[np.uint8]:
    return ((cells + CELL_STEP // 2) // CELL_STEP).astype(np.uint8)


def best_filters(
    bank: Bank, grid: NDArray[np.uint8], places: NDArray[np.intp]
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """The best score at some cells, numbered in reading order, and the filter that has it."""
    starts = ORIENTATIONS * np.append(places, places[:1].repeat(-len(places) % BLOCK_ROWS))
    score, which = np.empty(len(starts), np.float32), np.empty(len(starts), np.int32)
    first, taps, *rest = bank
    _best_filters(grid.reshape(-1), starts, first, taps @ grid.strides, *rest, score, which)
    return score[: len(places)], which[: len(places)]


@kernel
def _best_filters(
    source: NDArray[np.uint8],
    starts: NDArray[np.int64],
    first: NDArray[np.int64],
    taps: NDArray[np.int64],
    weights: NDArray[np.int8],
    gain: NDArray[np.float32],
    bias: NDArray[np.float32],
    score: NDArray[np.float32],
    which: NDArray[np.int32],
) -> None:
    sums = empty((BLOCK_ROWS, LANES), np.int32)
    best, blocks = empty((BATCH, LANES), np.float32), empty((BATCH, LANES), np.int32)
    for start in range(0, len(starts), BATCH):
        count = min(BATCH, len(starts) - start)
        best[:] = -np.inf
        for block in range(len(first) - 1):
            gains, biases = gain[block * LANES :], bias[block * LANES :]
            for row in range(0, count, BLOCK_ROWS):
                span = start + row, first[block], first[block + 1]
                gathered_block(source, starts, taps, weights, sums, span)
                for r in range(BLOCK_ROWS):
                    for lane in range(LANES):
                        value = np.float32(sums[r, lane]) * gains[lane] + biases[lane]
                        better = value > best[row + r, lane]
                        blocks[row + r, lane] = block if better else blocks[row + r, lane]
                        best[row + r, lane] = value if better else best[row + r, lane]
        for row in range(count):
            top = 0
            for lane in range(1, LANES):
                top = lane if best[row, lane] > best[row, top] else top
            score[start + row], which[start + row] = best[row, top], blocks[row, top] * LANES + top
