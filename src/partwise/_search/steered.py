"""Where a deformable class may stand at any angle, in one tile: the peaks of its matched filters.

A parse of every place at every angle would take 24 times as long as an upright search. These places
are few, and each is stood upright and parsed there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.cells import cells
from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import Pose
from partwise._model.leaves import ORIENTATIONS
from partwise._model.resolution import cell_size
from partwise._search.candidates import Candidates
from partwise._search.config import SteeringConfig
from partwise._search.matched_filters import MatchedFilters
from partwise._search.tiles import Search, Tile
from partwise._simd import kernel
from partwise._simd.emitting import LANES
from partwise._simd.products import BLOCK_ROWS, gathered_block

# A weight's integers reach this. Their sums with the cells then stay within 31 bits.
HEAVIEST = 2000
# Places that all of a bank's filters take at a time, while their cells are in the cache.
BATCH = 16 * BLOCK_ROWS
# The places of a tile beside which the search is always refined.
FEWEST_REFINED = 64


class Bank(NamedTuple):
    """Some of a class's filters, laid out for the kernel in blocks of LANES."""

    label: int
    filters: MatchedFilters
    first: NDArray[np.int64]  # (blocks + 1,) each block's first tap
    taps: NDArray[np.int64]  # (taps, 3) the row, the column and the first of two orientations
    weights: NDArray[np.int16]  # (taps, 2 * LANES)
    gain: NDArray[np.float32]  # (blocks * LANES,)
    bias: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class SteeredSearch(Search):
    """Its plan has the trained templates that will parse what it proposes."""

    banks: tuple[Bank, ...]
    signed: bool


def bank_of(label: int, filters: MatchedFilters) -> Bank:
    # Those that lie the same way share the cells that they read.
    filters = filters[np.argsort(np.angle(filters.turn**2).round(3), kind="stable")]
    spare, side = -len(filters) % LANES, filters.weights.shape[1]
    gain = np.abs(filters.weights).max(axis=(1, 2, 3)) / HEAVIEST + 1e-12
    whole = np.rint(filters.weights / gain[:, None, None, None]).astype(np.int16)
    blocks = np.pad(whole, [(0, spare), (0, 0), (0, 0), (0, 0)])
    blocks = blocks.reshape(-1, LANES, side, side, ORIENTATIONS // 2, 2).transpose(0, 2, 3, 4, 1, 5)
    used = blocks.any(axis=(4, 5))
    return Bank(
        label,
        filters,
        np.cumsum([0, *used.sum(axis=(1, 2, 3))]),
        np.argwhere(used)[:, 1:] * (1, 1, 2) - (side // 2, side // 2, 0),
        np.ascontiguousarray(blocks[used]).reshape(-1, 2 * LANES),
        np.pad(gain, (0, spare)).astype(np.float32),
        np.pad(filters.bias, (0, spare), constant_values=-1e9).astype(np.float32),
    )


def propose_steered(image: Pyramid, tile: Tile, config: SteeringConfig) -> Candidates:
    """Each class's best first. They have no parse yet, and their strength is a filter's score."""
    search, (level, top, left, _, _) = tile.search, tile.window
    assert isinstance(search, SteeredSearch)
    rows, columns = image.extent(level)
    height, width = np.minimum(
        search.plan.steps[-1] * tile.core[1::2], (rows - top, columns - left)
    ).tolist()
    # One cell more on each side, with which peaks are compared.
    rim = 1 + max(each.filters.weights.shape[1] // 2 for each in search.banks)
    grid = cells(image, Window(level, top, left, height, width).grown(rim), search.signed)
    totals = np.pad(grid.sum(axis=2, dtype=np.int32).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    found, cell = [Candidates.empty()], cell_size(level)
    for bank in search.banks:
        side = bank.filters.weights.shape[1]
        sums = (
            totals[side:, side:]
            - totals[side:, :-side]
            - totals[:-side, side:]
            + totals[:-side, :-side]
        )
        ink = sums[rim - 1 - side // 2 :, rim - 1 - side // 2 :][: height + 2, : width + 2]
        inked = ink > config.least_ink * bank.filters.ink.min()
        score, which = _coarse_to_fine(bank, grid, inked, rim - 1, config.refined)
        y, x = _peaks(score, config.least)
        own, filters = which[y, x], bank.filters
        centre = left + x - 0.5 + _top(score[y, x - 1], score[y, x], score[y, x + 1])
        centre = centre + 1j * (top + y - 0.5 + _top(score[y - 1, x], score[y, x], score[y + 1, x]))
        pose = Pose(cell * centre, filters.turn[own], filters.mirrored[own])
        found.append(
            Candidates.of(pose, cell * filters.sides[own], bank.label, strength=score[y, x])
        )
    return Candidates.concatenate(found)


def at_alike_poses(bank: Bank, found: Candidates) -> Candidates:
    """Each as a peak again, at the other poses that its filter may be mistaken for."""
    filters, pose = bank.filters, found.pose
    apart = np.abs(pose.turn[:, None] - filters.turn) + 4 * (
        pose.mirrored[:, None] ^ filters.mirrored
    )
    own = apart.argmin(axis=1)[:, None]
    row, other = np.nonzero(
        (filters.alike[own] == filters.alike) & (own != np.arange(len(filters)))
    )
    sides = filters.sides[other] / np.sqrt(filters.sides[other].prod(axis=1, keepdims=True))
    again = Pose(pose.centre[row], filters.turn[other], filters.mirrored[other])
    return Candidates.of(again, found.size[row, None] * sides, bank.label)


def _coarse_to_fine(
    bank: Bank, grid: NDArray[np.int16], wanted: NDArray[np.bool_], rim: int, refined: float
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """`best_filters` at every other place, as on a chessboard, and then beside the best."""
    score, which = np.zeros(wanted.shape, np.float32), np.zeros(wanted.shape, np.int32)
    even = np.equal.outer(*(np.arange(length) % 2 for length in wanted.shape))
    y, x = np.nonzero(wanted & even)
    score[y, x], which[y, x] = best_filters(bank, grid, y + rim, x + rim)
    count = min(len(y), max(FEWEST_REFINED, round(refined * len(y))))
    good = np.pad(wanted & even & (score >= np.sort(score[y, x])[-count:].min(initial=np.inf)), 1)
    y, x = np.nonzero(
        wanted & (good[:-2, 1:-1] | good[2:, 1:-1] | good[1:-1, :-2] | good[1:-1, 2:])
    )
    score[y, x], which[y, x] = best_filters(bank, grid, y + rim, x + rim)
    return score, which


def best_filters(
    bank: Bank, grid: NDArray[np.int16], y: NDArray[np.intp], x: NDArray[np.intp]
) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """The best score at each of these cells, and the filter that has it."""
    strides = grid.shape[1] * ORIENTATIONS, ORIENTATIONS, 1
    starts = y * strides[0] + x * strides[1]
    starts = np.pad(starts, (0, -len(y) % BLOCK_ROWS), "edge") if len(y) else starts
    score, which = np.empty(len(starts), np.float32), np.empty(len(starts), np.int32)
    layout = bank.first, bank.taps @ strides, bank.weights, bank.gain, bank.bias
    _best_filters(grid.reshape(-1), starts, *layout, score, which)
    return score[: len(y)], which[: len(y)]


def _peaks(score: NDArray[np.float32], least: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Best first. `score` has a rim of one cell, which holds none."""
    (height, width), inner = score.shape, score[1:-1, 1:-1]
    peak = inner > least
    for y, x in np.ndindex(3, 3):
        other = score[y : height - 2 + y, x : width - 2 + x]
        peak &= inner > other if (y, x) < (1, 1) else inner >= other
    rows, columns = np.nonzero(peak)
    order = np.argsort(-inner[rows, columns], kind="stable")
    return rows[order] + 1, columns[order] + 1


def _top(
    before: NDArray[np.float32], at: NDArray[np.float32], after: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Where the parabola through a peak and its two neighbours has its top."""
    return ((after - before) / (2 * (2 * at - before - after) + 1e-9)).astype(float)


@kernel
def _best_filters(
    source: NDArray[np.int16],
    starts: NDArray[np.int64],
    first: NDArray[np.int64],
    taps: NDArray[np.int64],
    weights: NDArray[np.int16],
    gain: NDArray[np.float32],
    bias: NDArray[np.float32],
    score: NDArray[np.float32],
    which: NDArray[np.int32],
) -> None:
    sums = np.empty((BLOCK_ROWS, LANES), np.int32)
    best, blocks = np.empty((BATCH, LANES), np.float32), np.empty((BATCH, LANES), np.int32)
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
