"""The bottom-up pass: equation 8 of Yuille and Mottaghi, with the rules of their section 6.3.

    spread[child](x)  = max_d  evidence[child](x * stride + phase + d) - cost(d)
    term_i(x)         = spread[child_i](x + shift_i)
    evidence[part](x) = max over alternatives, and over sets of at most `spare` hidden children, of
                        prior + sum_visible term_i(x) - sum_hidden miss_i

The best set hides the children with the greatest gains, -miss_i - term_i(x), of those above zero.

Between the leaves and the roots, evidence is made for a band of rows, and spread while it is in the
cache. It is kept only for a level whose parts would be slow to sum again.

Maps are treated as one long row, which keeps every loop long and vectorised. Values within
`plan.margin` of a map's border are therefore meaningless; all others are exact.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._scratch import scratch
from partwise._search.plan import Plan, Stage
from partwise._simd import bare_kernel, inlined_kernel
from partwise._simd.emitting import LANES
from partwise._simd.passes import (
    RUN,
    TALL,
    halving_spread_block,
    spread_block,
    sum_block,
    sum_hiding_block,
    sum_hiding_one_block,
    transpose_block,
)

Maps = NDArray[np.signedinteger[Any]]  # (parts, height, width)
Whole = NDArray[np.int64]

# The places in a band. More repeat less work between bands, and leave the cache.
BAND = 16384
# A band is at least this many times as tall as a child's window.
WINDOWS = 4
# Parts whose maps are kept are composed for this many places at a time.
CHUNK = 2048
# A level's evidence is kept if one of its parts takes more steps than this at a place.
MOST_STEPS = 16
LOWEST = -(1 << 62)
_u = np.uint64  # an unsigned index needs no test for wrapping round, and so vectorises


class Evidence(NamedTuple):
    """What the pass leaves, in scratch buffers."""

    kept: dict[int, Maps]  # the evidence of some levels, by height; the leaves' always
    spreads: list[Maps]  # of each stage, and as wide as what they spread
    roots: Maps  # the evidence of the top-level parts; none if it was not asked for


class Terms(NamedTuple):
    """A level's evidence, as sums of the spreads below it. The other fields are its `Stage`'s."""

    flat: Maps  # all those spreads, as one row
    pitch: tuple[int, int]  # the steps in it to the next row and column
    taps: Whole  # (links,) where each reads for the first place
    shifts: Whole  # (links,) the part of that which lies within one map
    mixture: Whole
    first: Whole
    prior: NDArray[np.int32]
    spare: Whole
    miss: NDArray[np.int32]


class _Spreading(NamedTuple):
    """One band of a stage's spreads. The other fields are the `Stage`'s."""

    rows: tuple[int, int]  # of the spreads
    places: tuple[int, int]  # those that they read of each map below
    width: int  # of those maps
    stride: tuple[int, int]
    source: Whole
    start: Whole
    span: Whole
    row_cost: NDArray[np.int16]
    column_cost: NDArray[np.int16]


class _Work(NamedTuple):
    """Room for composing a part."""

    own: Maps  # its evidence at some places
    other: Maps  # and that of one alternative
    greatest: Maps  # (most hidden, RUN) the greatest gains
    gains: Whole  # (most links,) all gains at one place


def bottom_up(plan: Plan, leaves: Maps, roots: bool = True) -> Evidence:
    """The maps' sides are multiples of every step. Without `roots`, the top stage is left out.

    Leaves of 8 bits give parts of 16, and those of 32 of 32.
    """
    leaves, stages = laid_out(leaves), plan.stages if roots else plan.stages[:-1]
    kept, spreads = {0: leaves}, list[Maps]()
    for height, stage in enumerate(stages):
        name, below = f"spreads {height}", stages[height - 1]
        if height and is_kept(below):
            kept[height] = _composed(below, spreads[-1], f"evidence {height}")
        spreads.append(
            spread(stage, kept[height], name)
            if height in kept
            else _spread_unkept(stage, below, spreads[-1], name)
        )
    tops = (
        _composed(stages[-1], spreads[-1], "roots") if roots else np.empty((0, 0, 0), _wide(leaves))
    )
    return Evidence(kept, spreads, tops)


def is_kept(stage: Stage) -> bool:
    """Whether its parts have so many alternatives, children or misses that their maps are kept."""
    steps = np.add.reduceat(np.diff(stage.first) * (1 + stage.spare), stage.mixture[:-1])
    return bool(steps.max() > MOST_STEPS)


def laid_out(leaves: Maps) -> Maps:
    """As the passes read them: map after map, or interleaved as `planes` leaves them."""
    return leaves if _are_interleaved(leaves) else np.ascontiguousarray(leaves)


def terms_of(stage: Stage, spreads: Maps) -> Terms:
    _, height, width = spreads.shape
    shifts = stage.shift @ (width, 1)
    own = stage.mixture, stage.first, stage.prior, stage.spare, stage.miss
    return Terms(
        spreads.reshape(-1), (width, 1), stage.spread * height * width + shifts, shifts, *own
    )


def spread(stage: Stage, below: Maps, name: str) -> Maps:
    """A stage's spreads of some maps, in the scratch buffer of that name."""
    count, *shape = below.shape
    out, interleaved = _room(stage, shape, below.dtype, name), _are_interleaved(below)
    for band in _bands(stage, shape):
        first, last = band.places
        if interleaved:
            # An odd count of cache lines from map to map keeps them from evicting each other.
            maps, origin = scratch("band", (count, (last - first) // 128 * 128 + 192), np.int8), 0
            _transpose(below.transpose(1, 2, 0).reshape(-1, count)[first:last], maps)
        else:
            maps, origin = _flat(below), first
        _spread_maps(maps, origin, band, scratch("rows", (last - first,), out.dtype), _flat(out))
    return out


def _composed(stage: Stage, spreads: Maps, name: str) -> Maps:
    out = scratch(name, (len(stage.parts), *spreads.shape[1:]), _wide(spreads))
    _compose_all(terms_of(stage, spreads), _work(stage, CHUNK, out.dtype), _flat(out))
    return out


def _spread_unkept(stage: Stage, below: Stage, spreads: Maps, name: str) -> Maps:
    """A stage's spreads, from the `spreads` of the stage below."""
    terms, (_, *shape) = terms_of(below, spreads), spreads.shape
    out = _room(stage, shape, _wide(spreads), name)
    for band in _bands(stage, shape):
        room = _work(below, band.places[1] - band.places[0], out.dtype)
        _spread_parts(terms, shape[0] * shape[1], band, room, _flat(out))
    return out


def _are_interleaved(maps: Maps) -> bool:
    """Whether they lie as (height, width, leaves), in blocks that `_transpose` takes."""
    whole = maps.dtype == np.int8 and len(maps) % LANES == 0 and maps.shape[2] >= TALL
    return whole and maps.transpose(1, 2, 0).flags.c_contiguous


def _wide(maps: Maps) -> np.dtype[Any]:
    return np.promote_types(maps.dtype, np.int16)


def _flat(maps: Maps) -> Maps:
    return maps.reshape(len(maps), -1)


def _room(stage: Stage, shape: list[int], dtype: np.dtype[Any], name: str) -> Maps:
    (height, width), (down, across) = shape, stage.stride
    return scratch(name, (len(stage.source), height // down, width // across), dtype)


def _work(stage: Stage, places: int, dtype: np.dtype[Any]) -> _Work:
    own, other = scratch("work", (2, places), dtype)
    gains = scratch("gains", (int(stage.spare.max()), RUN), dtype)
    return _Work(own, other, gains, np.empty(np.diff(stage.first).max(), np.int64))


def _bands(stage: Stage, shape: list[int]) -> Iterator[_Spreading]:
    (height, width), down = shape, stage.stride[0]
    above, beneath = int(stage.start[:, 0].min()), int((stage.start + stage.span)[:, 0].max())
    count = max(BAND // width, WINDOWS * (beneath - above)) // down + 1
    windows = stage.source, stage.start, stage.span, stage.row_cost, stage.column_cost
    for top in range(0, height // down, count):
        bottom = min(top + count, height // down)
        first, last = top * down + min(above, 0), max((bottom - 1) * down + beneath, bottom * down)
        places = max(first, 0) * width, min(last, height) * width
        yield _Spreading((top, bottom), places, width, stage.stride, *windows)


@bare_kernel
def _transpose(source: NDArray[np.int8], out: NDArray[np.int8]) -> None:
    rows, columns = source.shape
    for start in range(0, rows, RUN):  # a whole cache line of each map
        for column in range(0, columns, LANES):
            for row in range(start, start + RUN, TALL):
                transpose_block(source, min(row, rows - TALL), column, out)


@bare_kernel
def _spread_maps(maps: Maps, origin: int, band: _Spreading, rows: Maps, out: Maps) -> None:
    """The band starts at `origin` in each of the maps."""
    for s in range(len(out)):
        _spread(maps[band.source[s]][origin : origin + len(rows)], band, s, rows, out[s])


@bare_kernel
def _spread_parts(terms: Terms, area: int, band: _Spreading, work: _Work, out: Maps) -> None:
    for s in range(len(out)):
        if s == 0 or band.source[s] != band.source[s - 1]:
            _compose(terms, band.source[s], band.places[0], area, work, work.own)
        _spread(work.own, band, s, work.other, out[s])


@bare_kernel
def _compose_all(terms: Terms, work: _Work, out: Maps) -> None:
    for start in range(0, out.shape[1], CHUNK):
        for part in range(len(out)):
            _compose(terms, part, start, out.shape[1], work, out[part][start : start + CHUNK])


@bare_kernel
def _spread(source: Maps, band: _Spreading, s: int, rows: Maps, out: Maps) -> None:
    """From the band's places of one map to its rows of spread `s`."""
    (down, across), width, (top, bottom) = band.stride, band.width, band.rows
    own = out[top * width // across : bottom * width // across]
    start, left = (top * down + band.start[s, 0]) * width - band.places[0], band.start[s, 1]
    row_costs = band.row_cost[s][: band.span[s, 0]]
    column_costs = band.column_cost[s][: band.span[s, 1]]
    # An axis along which nothing moves or shrinks needs no sweep.
    if down == 1 and len(row_costs) == 1:
        _best(own, source, start + left, across, 1, column_costs)
        return
    finished = across == 1 and len(column_costs) == 1
    lines = own if finished else rows[: (bottom - top) * width]
    length = len(lines) if down == 1 else width
    for first in range(0, len(lines), length):
        # A short line runs on into the next ones, which are written after it.
        line = lines[first : first + max(length, RUN)]
        _best(line, source, start + first * down, 1, width, row_costs)
    if not finished:
        _best(own, lines, left, across, 1, column_costs)


@bare_kernel
def _best(
    out: Maps, source: Maps, start: int, stride: int, pitch: int, costs: NDArray[np.int16]
) -> None:
    """out[x] = max_d source[start + x * stride + d * pitch] - costs[d], wherever all d exist."""
    end = len(costs) - 1
    room = len(source) - 1 - start - end * pitch
    first = 0 if start >= 0 else -(start // stride)
    last = len(out) if room >= len(out) * stride else min(len(out), room // stride + 1)
    if last - first >= RUN and stride == 1:
        for block in range(first, last, RUN):
            x = min(block, last - RUN)
            spread_block(source, start + x, pitch, costs, out, x)
        return
    if last - first >= RUN and stride == 2 and end % 2:
        for block in range(first, last, RUN):
            x = min(block, last - RUN)
            halving_spread_block(source, start + 2 * x, pitch, costs, out, x)
        return
    for x in range(first, last):
        best = source[start + x * stride] - costs[0]
        for d in range(1, len(costs)):
            best = max(best, source[start + x * stride + d * pitch] - costs[d])
        out[x] = best


@bare_kernel
def _compose(terms: Terms, part: int, start: int, area: int, work: _Work, out: Maps) -> None:
    """A part's evidence from the place `start` on, wherever all its children's maps reach."""
    alternatives, first, last = (terms.mixture[part], terms.mixture[part + 1]), 0, len(out)
    for link in range(terms.first[alternatives[0]], terms.first[alternatives[1]]):
        shift = start + terms.shifts[link]
        first, last = max(first, -shift), min(last, area - shift)
    if last - first < RUN:
        for i in range(first, last):
            out[i] = evidence_at(terms, part, start + i, work.gains)
        return
    for a in range(alternatives[0], alternatives[1]):
        total, prior = out if a == alternatives[0] else work.other, terms.prior[a]
        links, greatest = slice(terms.first[a], terms.first[a + 1]), work.greatest[: terms.spare[a]]
        taps, misses = terms.taps[links], terms.miss[links]
        for block in range(first, last, RUN):
            i = min(block, last - RUN)
            if len(greatest) == 0:
                sum_block(terms.flat, start + i, taps, misses, greatest, prior, total, i)
            elif len(greatest) == 1:
                sum_hiding_one_block(terms.flat, start + i, taps, misses, greatest, prior, total, i)
            else:
                sum_hiding_block(terms.flat, start + i, taps, misses, greatest, prior, total, i)
        if a > alternatives[0]:
            for j in range(_u(first), _u(last)):
                out[j] = max(out[j], total[j])


@inlined_kernel
def evidence_at(terms: Terms, part: int, at: int, gains: Whole) -> int:
    """At one place. `gains` is room for a value for each link of an alternative."""
    best = LOWEST
    for a in range(terms.mixture[part], terms.mixture[part + 1]):
        total, first, last = np.int64(terms.prior[a]), terms.first[a], terms.first[a + 1]
        for link in range(first, last):
            term = terms.flat[_u(terms.taps[_u(link)] + at)]
            gains[_u(link - first)], total = -terms.miss[_u(link)] - term, total + term
        best = max(best, total + hiding(gains, last - first, terms.spare[a]))
    return best


@inlined_kernel
def hiding(gains: Whole, count: int, most: int) -> int:
    """The sum of up to `most` of the greatest positive gains. It zeroes those that it takes."""
    total = 0
    for _ in range(most):
        best = greatest_of(gains, count)
        if gains[best] <= 0:
            break
        total, gains[best] = total + gains[best], 0
    return total


@inlined_kernel
def greatest_of(gains: Whole, count: int) -> int:
    """The index of the first of the greatest."""
    best = 0
    for i in range(1, count):
        best = i if gains[_u(i)] > gains[_u(best)] else best
    return best
