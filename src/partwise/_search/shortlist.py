"""From each root's top-k templates to the few that are scored, by their patterns' direct evidence.

    direct[template](x) = max_d  (pattern - its mean) . cells(x * step + d) / |pattern - its mean|

over the 4 x 4 cells d of a root. That is the length of the image's projection on the pattern, so a
template that explains more of the ink scores higher.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.leaves import ORIENTATIONS
from partwise._model.patterns import PITCH, STEP, Patterns
from partwise._scratch import scratch
from partwise._search.bottom_up import Whole
from partwise._search.index import NOBODY, TopK
from partwise._simd import kernel
from partwise._simd.arrays import empty, zeros
from partwise._simd.emitting import LANES
from partwise._simd.products import CHAINS, best_product_block

# Cells are taken two orientations at a time. One more pair holds the sum of all, for the mean.
PAIRS = ORIENTATIONS // 2 + 1
# The length of a pattern's weights, in their integers.
UNIT = 4096
# A pattern's gradient cells that are weaker than this count as 0. Higher is faster, and coarser.
MIN_CELL = 32
# Each root sorts its best templates: this many times the shortlist's length, since the limit per
# class rejects some of them. Higher is slower, and fills the shortlist more often.
OVERSAMPLING = 3


class Weights(NamedTuple):
    """`Patterns`, laid out for the kernel. Template t's terms are `first[t]` to `first[t + 1]`."""

    first: Whole
    place: NDArray[np.int8]  # (terms, 3) the site and the pair
    weights: NDArray[np.int16]  # (terms, 2)
    least: NDArray[np.float64]  # (templates,) the direct evidence that each needs


class Shortlist(NamedTuple):
    plane: Whole
    place: Whole  # (n, 2) on the top lattice
    shift: Whole  # (n, 2) the best d
    direct: NDArray[np.float64]


def make_weights(patterns: Patterns, share: float) -> Weights:
    """A template needs that `share` of its own example's direct evidence."""
    owner = np.repeat(np.arange(len(patterns)), np.diff(patterns.first))
    cells = np.where(patterns.cells < MIN_CELL, 0, patterns.cells).astype(np.float32)
    mean = np.bincount(owner, cells.mean(axis=1)) / np.diff(patterns.first)
    own = np.sqrt(np.bincount(owner, np.square(cells - mean[owner, None]).sum(axis=1))) + 1
    pairs = np.column_stack([cells, -mean[owner], 0 * owner]) * (UNIT / own[owner, None])
    pairs = np.rint(pairs).astype(np.int16).reshape(-1, PAIRS, 2)
    site, pair = np.nonzero(pairs.any(axis=2))
    counts = np.bincount(owner[site], minlength=len(patterns))
    # Each template's terms are padded with zeros to a multiple of CHAINS.
    padding = -counts % CHAINS
    first = np.concatenate([[0], np.cumsum(counts + padding)])
    term = np.arange(len(site)) + (np.cumsum(padding) - padding)[owner[site]]
    place, weights = np.zeros((first[-1], 3), np.int8), np.zeros((first[-1], 2), np.int16)
    place[term], weights[term] = np.column_stack([patterns.site[site], pair]), pairs[site, pair]
    return Weights(first, place, weights, share * own)


def shortlist(
    weights: Weights,
    cells: NDArray[np.int16],
    found: TopK,
    label: NDArray[np.int32],
    core: tuple[int, int, int, int],
    most: tuple[int, int],
) -> Shortlist:
    """The templates in `core` that are among the best of their own root and the eight around it.

    `most` is how many may be chosen there, and how many of one class.
    """
    height, width = cells.shape[0] // PITCH, cells.shape[1] // PITCH
    gathered = scratch("gathered", (height, width, PAIRS, LANES, 2), np.int16)
    _gather(cells, gathered)
    keys = _direct(weights, gathered, found)
    plane, place, key = _best_in_neighbourhood(found, keys, label, core, most)
    direct, lane = np.divmod(key, LANES)
    return Shortlist(plane, place, np.column_stack(np.divmod(lane, STEP)), direct / UNIT)


@kernel
def _gather(cells: NDArray[np.int16], out: NDArray[np.int16]) -> None:
    """For each site and pair, the 4 x 4 cells from that site on. The last sites have none."""
    height, width, _ = cells.shape
    pairs = empty((height, PAIRS, width), np.uint32)
    for y in range(height):
        for x in range(width):
            total = np.uint32(0)
            for pair in range(PAIRS - 1):
                a, b = np.uint32(cells[y, x, 2 * pair]), np.uint32(cells[y, x, 2 * pair + 1])
                pairs[y, pair, x] = a | b << 16
                total = np.uint32(total + a + b)
            pairs[y, PAIRS - 1, x] = total
    wide, lanes = pairs.view(np.uint64), out.reshape(*out.shape[:3], -1).view(np.uint64)
    for y in range(len(out) - 1):
        for x in range(out.shape[1] - 1):
            for pair in range(PAIRS):
                for dy in range(STEP):
                    lanes[y, x, pair, 2 * dy] = wide[PITCH * y + dy, pair, x]
                    lanes[y, x, pair, 2 * dy + 1] = wide[PITCH * y + dy, pair, x + 1]


@kernel
def _direct(weights: Weights, gathered: NDArray[np.int16], planes: NDArray[np.int32]) -> Whole:
    """For each of the top-k, its direct evidence times LANES, plus its d; 0 if that is too low."""
    keys, (first, place, terms, least) = zeros(planes.shape, np.int64), weights
    width, source = gathered.shape[1], gathered.reshape(-1, LANES, 2)
    taps, placed = empty(len(place), np.int32), zeros(len(least), np.bool_)
    for y, x in np.ndindex(planes.shape[:2]):
        start = (y * width + x) * (STEP // PITCH * PAIRS)
        for rank in range(planes.shape[2]):
            o = planes[y, x, rank]
            if o == NOBODY:
                break
            if not placed[o]:  # of a large library, few are on one tile
                placed[o] = True
                for j in range(np.uint64(first[o]), np.uint64(first[o + 1])):
                    taps[j] = (place[j, 0] * width + place[j, 1]) * PAIRS + place[j, 2]
            key = best_product_block(source, start, taps, terms, (first[o], first[o + 1]))
            keys[y, x, rank] = key if key >= UNIT * LANES * least[o] else 0
    return keys


@kernel
def _best_in_neighbourhood(
    planes: NDArray[np.int32],
    keys: Whole,
    label: NDArray[np.int32],
    core: tuple[int, int, int, int],
    most: tuple[int, int],
) -> tuple[Whole, Whole, Whole]:
    """A merge of the 3 x 3 roots' sorted lists, which skips repeats and classes that are full."""
    order = _strongest_first(keys, planes, OVERSAMPLING * most[0])
    heads, seen, chosen = empty((3, 3), np.int64), empty(most[0], np.int64), []
    for y in range(core[0], core[1]):
        for x in range(core[2], core[3]):
            heads[:], taken = 0, 0
            while taken < most[0] and order[y, x, heads[1, 1]] != NOBODY:
                key, row, column = 0, 0, 0
                for dy, dx in np.ndindex(3, 3):
                    rank = order[y + dy - 1, x + dx - 1, heads[dy, dx]]
                    if rank != NOBODY and keys[y + dy - 1, x + dx - 1, rank] > key:
                        key, row, column = keys[y + dy - 1, x + dx - 1, rank], dy, dx
                rank = order[y + row - 1, x + column - 1, heads[row, column]]
                plane, same_class = np.int64(planes[y + row - 1, x + column - 1, rank]), 0
                heads[row, column] += 1
                for other in seen[:taken]:
                    same_class += most[1] if other == plane else label[other] == label[plane]
                if same_class < most[1]:
                    if row == column == 1:
                        chosen.append((plane, y, x, key))
                    seen[taken] = plane
                    taken += 1
    table = empty((len(chosen), 4), np.int64)
    for n in range(len(chosen)):
        table[n, 0], table[n, 1], table[n, 2], table[n, 3] = chosen[n]
    return table[:, 0].copy(), table[:, 1:3].copy(), table[:, 3].copy()


@kernel
def _strongest_first(keys: Whole, planes: NDArray[np.int32], most: int) -> Whole:
    """At each root, the indices of its greatest positive keys, then NOBODY. Ties go by template."""
    order = np.full((*keys.shape[:2], most + 1), NOBODY)
    for y, x in np.ndindex(keys.shape[:2]):
        count = 0
        for rank in range(keys.shape[2]):
            if keys[y, x, rank]:
                at, count = count, min(count + 1, most)
                own = (keys[y, x, rank] << 32) - planes[y, x, rank]
                while at:
                    ahead = order[y, x, at - 1]
                    if (keys[y, x, ahead] << 32) - planes[y, x, ahead] > own:
                        break
                    order[y, x, at] = order[y, x, at - 1]
                    at -= 1
                order[y, x, at] = rank
                order[y, x, most] = NOBODY
    return order
