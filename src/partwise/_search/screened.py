"""Where a copy of print may stand, in one tile: the peaks of its stencils.

A stencil's score is the mean cosine between its edges' directions and the image's, as in Steger
(2002). That takes one addition of 8 bits for each tap and place, and most places end after a few
taps. The leaves cost as much as hundreds of stencils, so with few poses they are only computed
for the parse of a match.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.directions import AXES, Directions, directions, filters_of
from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import Points
from partwise._geometry.warp import Grey
from partwise._model.scorers import Score
from partwise._scratch import scratch
from partwise._search.bottom_up import Whole
from partwise._search.candidates import Candidates
from partwise._search.config import ScreeningConfig
from partwise._search.screens import Screen
from partwise._search.stencils import LOTS
from partwise._search.tiles import Search, Tile
from partwise._simd import kernel
from partwise._simd.arrays import empty, flat, zeros
from partwise._simd.maps import WIDE_RUN, lowest_bit, reaching_block, tally_block
from partwise._table import ranks_within

# A peak is its stencil's best within this many pixels, and no other stencil scores this much more.
APART = 2
BETTER = 0.06
# The rows whose directions are made at a time, and so stay in the cache.
BAND = 96
# Scores are integers of this unit.
PERFECT = 1 << 10
_ENDS = (0, *np.cumsum(LOTS).tolist())


@dataclass(frozen=True, eq=False)
class ScreenedSearch(Search):
    """Its cells are the pixels of a halving. Its matches are parsed later, if at all."""

    screens: list[Screen]
    blur: float
    faint: float
    signed: bool

    @property
    def coarsest(self) -> int:
        """Others take the means of a few pixels for a cell."""
        return self.pyramid_level + 3

    @property
    def local(self) -> Search:
        """Its usual tiles are far larger than such a region."""
        return replace(self, fixed=False)


class Peaks(NamedTuple):
    """A style's, best first: the `sure`, and then the rest. Of thousands, few may be scored."""

    screen: Screen
    stencil: Whole
    corner: Points  # of each one's place, in the image's pixels
    score: NDArray[np.float64]
    sure: int

    @property
    def label(self) -> int:
        return int(self.screen.proposals.label[0])

    def candidates(self, rows: slice) -> Candidates:
        """They have no parse yet, and their strength is their score."""
        some = self.screen.proposals[self.stencil[rows]]
        some = some.moved(some.pose.centre + self.corner[rows], some.sides)
        return some.scored(Score.PROPOSAL, self.score[rows])


def screened(image: Pyramid, tile: Tile, config: ScreeningConfig) -> list[Peaks]:
    search, (level, top, left, _, _), core = tile
    assert isinstance(search, ScreenedSearch)
    pixels, (down, across) = image.octaves[level // 2], search.plan.steps[-1].tolist()
    # Peaks are compared with places just outside the core.
    top, left = top + core[0] * down - APART, left + core[2] * across - APART
    height = min((core[1] - core[0]) * down, len(pixels) - top - APART) + 2 * APART
    width = min((core[3] - core[2]) * across, pixels.shape[1] - left - APART) + 2 * APART
    pitch = -(-(width + APART) // WIDE_RUN) * WIDE_RUN
    # On a page that has faded, so have the slopes.
    fading = min(1, max(image.contrast, 1) / max(each.contrast for each in search.screens))
    area, found = Window(level, top, left, height, pitch), []
    by_style = _hits(pixels, area, search, fading * search.faint, config.least)
    for screen, hits in zip(search.screens, by_style, strict=True):
        place, key = hits[_are_peaks(hits, pitch)].T
        y, x = np.divmod(place, pitch)
        inside = (y >= APART) & (y < height - APART) & (x >= APART) & (x < width - APART)
        score = np.minimum(key >> 32, 2 * PERFECT).astype(np.int16)  # which sorts in linear time
        rows = np.flatnonzero(inside)[np.argsort(-score[inside], kind="stable")]
        good = rows[: np.count_nonzero(score[inside] >= config.sure * PERFECT)]
        side = np.ptp(screen.stencils.taps[..., ::2]) + 1
        sure = ranks_within(y[good] // side * pitch + x[good] // side) < config.densest
        rows[: len(good)] = good[np.argsort(~sure, kind="stable")]
        corner = (left + x[rows] + 1j * (top + y[rows])) * 2 ** (level // 2)
        own = key[rows] & 0xFFFFFFFF, corner, score[rows] / PERFECT
        found.append(Peaks(screen, *own, int(sure.sum())))
    return found


def _hits(
    pixels: Grey, area: Window, search: ScreenedSearch, faint: float, shares: tuple[float, ...]
) -> list[Whole]:
    """For each style, what `_tally` gives for all the area."""
    (_, top, left, height, pitch), reach = area, int(search.margin.max())
    maps = scratch("directions", (BAND + 2 * reach, AXES, pitch + 2 * reach), np.int8)
    inked = scratch("directed", (len(maps), maps.shape[2]), np.int8)
    room = scratch("screened", (BAND * pitch, 2), np.int64)
    banks = [
        (own.taps @ maps.strides, np.ceil(own.own * shares).astype(np.int64), own.added, own.own)
        for own, _, _ in search.screens
    ]
    hits: list[list[Whole]] = [[] for _ in banks]
    filters, kept = filters_of(search.blur), 0
    for first in range(0, height, BAND):
        rows = min(BAND, height - first) + 2 * reach
        maps[:kept], inked[:kept] = maps[BAND:][:kept], inked[BAND:][:kept]
        corner, kept, new = (top + first - reach + kept, left - reach), 2 * reach, slice(kept, rows)
        directions(pixels, *corner, filters, faint, maps[new], inked[new])
        busy = _busy(inked[:rows].view(np.uint64), reach)
        for own, bank in zip(hits, banks, strict=True):
            count = _tally(maps, busy, *bank, search.signed, room)
            room[:count, 0] += first * pitch
            own.append(room[:count].copy())
    return [np.concatenate(each) for each in hits]


@kernel
def _busy(inked: NDArray[np.uint64], reach: int) -> NDArray[np.int32]:
    """For each run of places, how many rows within `reach` of it have a direction there.

    `inked` has eight places to a word.
    """
    runs = (8 * inked.shape[1] - 2 * reach) // WIDE_RUN
    busy = zeros((len(inked) - 2 * reach, runs), np.int32)
    for run in range(runs):
        above = 0
        counts = empty(len(inked), np.int32)
        for y in range(len(inked)):
            some, row = np.uint64(0), inked[y][run * WIDE_RUN // 8 :]
            for x in range((WIDE_RUN + 2 * reach) // 8):
                some |= row[x]
            counts[y] = some != 0
            above += counts[y]
            if y >= 2 * reach:
                busy[y - 2 * reach, run] = above
                above -= counts[y - 2 * reach]
    return busy


@kernel
def _tally(
    maps: Directions,
    busy: NDArray[np.int32],
    taps: Whole,
    least: Whole,
    added: Whole,
    own: NDArray[np.float64],
    signed: bool,
    out: Whole,
) -> int:
    """Each place, in reading order, where a stencil passes after every lot; and the best one's key.

    A key's high bits are the score, and its low ones the stencil's number.
    """
    seen, every, pitch = flat(maps), flat(taps), busy.shape[1] * WIDE_RUN
    totals, keys, count = empty(WIDE_RUN, np.int8), zeros(WIDE_RUN, np.int64), 0
    reach, more = (maps.shape[2] - pitch) // 2, empty(WIDE_RUN, np.int8)
    for y in range(len(busy)):
        for run in range(busy.shape[1]):
            if not busy[y, run]:
                continue
            start, hit = (y + reach) * maps.strides[0] + run * WIDE_RUN + reach, np.uint64(0)
            for n in range(len(taps)):
                for i in range(WIDE_RUN):
                    totals[i] = 0
                a, b, c = n * _ENDS[3], n * _ENDS[3] + _ENDS[1], n * _ENDS[3] + _ENDS[2]
                tally_block(seen, start, every, (a, a + added[n, 0], b), totals)
                lanes = reaching_block(totals, least[n, 0], signed)
                if not lanes:
                    continue
                tally_block(seen, start, every, (b, b + added[n, 1], c), totals)
                lanes &= reaching_block(totals, least[n, 1], signed)
                if not lanes:
                    continue
                for i in range(WIDE_RUN):
                    more[i] = 0
                tally_block(seen, start, every, (c, c + added[n, 2], c + LOTS[2]), more)
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - np.uint64(1)
                    total = totals[lane] + more[lane]
                    total = total if signed else abs(total)
                    if total >= least[n, 2]:
                        key = np.int64(PERFECT * total / own[n, 2]) << 32 | n
                        keys[lane] = key if key >> 32 > keys[lane] >> 32 else keys[lane]
                        hit |= np.uint64(1) << np.uint64(lane)
            while hit:
                lane = lowest_bit(hit)
                hit &= hit - np.uint64(1)
                out[count, 0], out[count, 1] = y * pitch + run * WIDE_RUN + lane, keys[lane]
                keys[lane], count = 0, count + 1
    return count


@kernel
def _are_peaks(hits: Whole, pitch: int) -> NDArray[np.bool_]:
    """Whether each is a peak. Of a stencil's equals, the first is."""
    peaks = empty(len(hits), np.bool_)
    for n in range(len(hits)):
        peaks[n] = True
    for dy in range(APART + 1):
        first = 0
        for n in range(len(hits)):
            below = hits[n, 0] + dy * pitch
            while first < len(hits) and (first <= n or hits[first, 0] < below - APART):
                first += 1
            other = first
            while other < len(hits) and hits[other, 0] <= below + APART:
                lead = (hits[other, 1] >> 32) - (hits[n, 1] >> 32)
                same = (hits[other, 1] ^ hits[n, 1]) & 0xFFFFFFFF == 0
                if same or abs(lead) > BETTER * PERFECT:
                    peaks[n if lead > 0 else other] = False
                other += 1
    return peaks
