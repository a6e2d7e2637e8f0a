"""Where a deformable class may stand at any angle, in one tile: the peaks of its matched filters.

A parse of every place at every angle would take 24 times as long as an upright search. These places
are few, and each is stood upright and parsed there. A tile has all the pyramid levels, so that an
object's peaks at several sizes compete.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.cells import cells
from partwise._features.pyramid import Pyramid, Window
from partwise._features.whitening import Grids
from partwise._geometry.pose import Pose, turn_of
from partwise._model.leaves import ORIENTATIONS
from partwise._model.poses import TURNS, Ranges
from partwise._model.resolution import cell_size
from partwise._model.scorers import Score
from partwise._search.candidates import Candidates
from partwise._search.config import SteeringConfig
from partwise._search.filter_banks import CELL_STEP, Bank, bank_of, best_filters, in_bytes
from partwise._search.matched_filters import MatchedFilters
from partwise._search.tiles import Search, Tile
from partwise._simd import kernel, summing_kernel
from partwise._simd.arrays import empty, zeros

# The places of a tile's level beside which the search is always refined.
FEWEST_REFINED = 48
# Two poses are neighbours if their turns are within this distance, which is one step of angle.
NEXT = 0.3
# Two peaks at such poses are of one object within this share of its size, and this factor of it.
NEAR = 0.2
SIMILAR = 1.3
# Shapes that are this many times as long as wide are parsed at three angles a step, and five.
ELONGATED = 4.5, 12


class Steering(NamedTuple):
    """A class's filters at one pyramid level."""

    label: int
    filters: MatchedFilters
    fine: Bank  # of those
    coarse: Bank  # with one blend for a few of them


@dataclass(frozen=True, eq=False)
class SteeredSearch(Search):
    """Its own level is the coarsest. Its plan has the templates that will parse its proposals."""

    levels: dict[int, list[Steering]]
    filters: dict[int, MatchedFilters]  # each class's
    signed: bool


def steering_of(label: int, filters: MatchedFilters) -> Steering:
    apart = _apart(filters.pose, filters.pose) + (filters.form[:, None] != filters.form)
    middles: list[int] = []
    for n in range(len(filters)):
        if not (apart[n, middles] < NEXT).any():
            middles.append(n)
    # Those that lie the same way share the cells that they read.
    lie = np.angle(filters.turn**2).round(3)
    shares = np.select([apart < NEXT / 2, apart < NEXT], [2, 1])[sorted(middles, key=lie.item)]
    shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
    coarse = bank_of(np.tensordot(shares, filters.weights, 1), shares @ filters.bias)
    filters = filters[np.argsort(lie, kind="stable")]
    return Steering(label, filters, bank_of(filters.weights, filters.bias), coarse)


def windows_of(image: Pyramid, tile: Tile) -> list[Window]:
    """Its cells at each of its levels."""
    search, (coarsest, top, left, _, _), core = tile
    assert isinstance(search, SteeredSearch)
    corners = np.array([(top, left), search.plan.steps[-1] * core[1::2] + (top, left)])
    windows = []
    for level in search.levels:
        own = np.rint(corners * cell_size(coarsest) / cell_size(level)).astype(int)
        first, last = np.minimum(own, image.extent(level))
        windows.append(Window(level, *first.tolist(), *(last - first).tolist()))
    return [each for each in windows if each.height and each.width]


def propose_steered(image: Pyramid, tile: Tile, config: SteeringConfig) -> Candidates:
    """Best first. They have no parse yet, and their strength is their `_wholeness`."""
    search, found = tile.search, [Candidates.empty()]
    assert isinstance(search, SteeredSearch)
    for window in windows_of(image, tile):
        level = search.levels[window.pyramid_level]
        # One cell more on each side, with which peaks are compared.
        rim = 1 + max(each.filters.weights.shape[1] // 2 for each in level)
        grid = in_bytes(cells(image, window.grown(rim), search.signed))
        totals = _running_totals(grid)
        found += (_peaks(each, grid, totals, window, rim, config) for each in level)
    peaks = Candidates.concatenate(found)
    return peaks[np.argsort(-peaks.scores[:, Score.PROPOSAL], kind="stable")]


def distinct(peaks: Candidates) -> Candidates:
    """Of one class's, best first: those that no better one has found at another level."""
    pose = peaks.pose
    return peaks[_unrepeated(pose.centre, pose.turn + 4 * pose.mirrored, peaks.size)]


def fanned(peaks: Candidates, elongation: float) -> Candidates:
    """Each at finer steps of angle too, where the ends of so long a shape would stray."""
    count = 1 + 2 * int(np.searchsorted(ELONGATED, elongation))
    turns = turn_of((np.arange(count) - count // 2) * 360 / TURNS / count)
    every = peaks[np.arange(len(peaks)).repeat(count)]
    return replace(every, pose=every.pose.scaled(np.tile(turns, len(peaks))))


def at_alike_poses(filters: MatchedFilters, found: Candidates, ranges: Ranges) -> Candidates:
    """Each as a peak again, at the other poses that filters may mistake its own for.

    Those are the poses of alike filters, and the quarter turns that share a filter.
    """
    pose, own = found.pose, _apart(found.pose, filters.pose).argmin(axis=1)[:, None]
    others = (filters.alike[own] == filters.alike) & (own != np.arange(len(filters)))
    row, other = np.nonzero(others)
    again = Pose(pose.centre[row], filters.turn[other], filters.mirrored[other])
    sides = filters.sides / np.sqrt(filters.sides.prod(axis=1, keepdims=True))
    every = [Candidates.of(again, found.size[row, None] * sides[other], found.label[row])]
    for turned in (pose.scaled(1j**n) for n in (1, 2, 3)):
        shared = _apart(turned, filters.pose).min(axis=1) > NEXT / 2
        peaks = Candidates.of(turned, found.size[:, None] * sides[own[:, 0]], found.label)
        every.append(peaks[shared & (ranges.beyond(turned.angle) < 1)])
    return Candidates.concatenate(every)


def _apart(some: Pose, others: Pose) -> NDArray[np.float64]:
    return abs(some.turn[:, None] - others.turn) + 4 * (some.mirrored[:, None] ^ others.mirrored)


def _peaks(
    steering: Steering,
    grid: NDArray[np.uint8],
    totals: NDArray[np.int32],
    window: Window,
    rim: int,
    config: SteeringConfig,
) -> Candidates:
    """The coarse filters at every other place, and then the fine ones at and beside the best."""
    (label, filters, fine, coarse), (height, width, _) = steering, grid.shape
    least = int(config.least_ink * filters.ink.min() / CELL_STEP) + 1
    places = _inked(totals, filters.weights.shape[1] // 2, rim, least)
    score, which = np.zeros(height * width, np.float32), np.zeros(height * width, np.int32)
    score[places] = best_filters(coarse, grid, places)[0]
    if (count := max(FEWEST_REFINED, round(config.refined * len(places)))) < len(places):
        places = places[score[places] >= np.partition(score[places], -count)[-count]]
    places = np.sort(places[:, None] + (-width, -1, 0, 1, width), axis=None)
    places = places[np.diff(places, prepend=-1) > 0]
    score[places], which[places] = best_filters(fine, grid, places)

    places = places[score[places] > config.least]
    around = score[places[:, None] + np.add.outer((-width, 0, width), (-1, 0, 1)).ravel()]
    y, x = np.subtract(np.divmod(places, width), rim)
    inside = (y >= 0) & (y < window.height) & (x >= 0) & (x < window.width)
    rows = np.flatnonzero(inside & (around.argmax(axis=1) == 4))
    around, own, cell = around[rows].T, which[places[rows]], cell_size(window.pyramid_level)
    centre = window.left + x[rows] + 0.5 + _top(*around[3:6])
    centre = centre + 1j * (window.top + y[rows] + 0.5 + _top(*around[1::3]))
    pose = Pose(cell * centre, filters.turn[own], filters.mirrored[own])
    wholes = filters.weights, filters.ninth, filters.shares, filters.level, filters.length
    strength = _wholeness(grid, places[rows], own, *wholes)
    return Candidates.of(pose, cell * filters.sides[own], label, strength=strength)


def _top(
    before: NDArray[np.float32], at: NDArray[np.float32], after: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Where the parabola through a peak and its two neighbours has its top."""
    return ((after - before) / (2 * (2 * at - before - after) + 1e-9)).astype(float)


@kernel
def _running_totals(grid: NDArray[np.uint8]) -> NDArray[np.int32]:
    """The sum of all the cells above and to the left of each corner, by orientation."""
    height, width = len(grid), grid.shape[1]
    totals = zeros((height + 1, width + 1, ORIENTATIONS), np.int32)
    for y in range(height):
        for x in range(width):
            for o in range(ORIENTATIONS):
                totals[y + 1, x + 1, o] = totals[y + 1, x, o] + grid[y, x, o]
        row, above = totals[y + 1].reshape(-1), totals[y].reshape(-1)
        for i in range(len(row)):
            row[i] += above[i]
    return totals


@kernel
def _inked(totals: NDArray[np.int32], reach: int, rim: int, least: int) -> NDArray[np.intp]:
    """The black squares of a chessboard, inside the `rim`, with so much `varied_ink` in `reach`."""
    height, width = totals.shape[0] - 1, totals.shape[1] - 1
    places, count = empty(height * width, np.intp), 0
    for y in range(rim, height - rim):
        above, below = totals[y - reach], totals[y + reach + 1]
        for x in range(rim + y % 2, width - rim, 2):
            left, right = np.uint32(x - reach), np.uint32(x + reach + 1)
            ink = first = second = 0
            for o in range(ORIENTATIONS):
                own = below[right, o] - below[left, o] - above[right, o] + above[left, o]
                ink, first, second = ink + own, max(first, own), max(second, min(first, own))
            places[count] = y * width + x
            count += ink - first - second >= least
    return places[:count]


@summing_kernel
def _wholeness(
    grid: NDArray[np.uint8],
    places: NDArray[np.intp],
    which: NDArray[np.int32],
    weights: Grids,
    ninth: NDArray[np.int8],
    shares: NDArray[np.float32],
    level: NDArray[np.float32],
    length: NDArray[np.float32],
) -> NDArray[np.float32]:
    """A filter's score, with each ninth held to its share, over the window's relative length.

    One strong edge can give the plain score that a whole shape does.
    """
    out, reach = empty(len(places), np.float32), weights.shape[1] // 2
    sums = empty(9, np.float32)
    for n in range(len(places)):
        top, left, own = (
            places[n] // grid.shape[1] - reach,
            places[n] % grid.shape[1] - reach,
            which[n],
        )
        total = squares = np.float32(1e-9)
        sums[:] = 0
        for y in range(2 * reach + 1):
            for x in range(2 * reach + 1):
                if ninth[own, y, x] >= 0:
                    product = np.float32(0)
                    for o in range(ORIENTATIONS):
                        value = np.float32(CELL_STEP * grid[top + y, left + x, o]) - level[own]
                        product += weights[own, y, x, o] * value
                        squares += value * value
                    sums[ninth[own, y, x]] += product
        for k in range(9):
            total += min(sums[k], shares[own, k])
        out[n] = total * length[own] / np.sqrt(squares)
    return out


@kernel
def _unrepeated(
    centre: NDArray[np.complex128], turn: NDArray[np.complex128], size: NDArray[np.float64]
) -> NDArray[np.bool_]:
    kept = np.ones(len(size), np.bool_)
    for n in range(len(size)):
        for better in range(n):
            way = centre[n] - centre[better]
            if (
                way.real**2 + way.imag**2 < (NEAR * size[n]) ** 2
                and kept[better]
                and abs(turn[n] - turn[better]) < NEXT
                and 1 / SIMILAR < size[n] / size[better] < SIMILAR
            ):
                kept[n] = False
    return kept
