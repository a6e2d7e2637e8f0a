"""The two passes through the top two levels, at chosen roots only.

They give what `bottom_up` and `top_down` do, for parts of one alternative, without the maps of
either level.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._search.bottom_up import Maps, Whole
from partwise._search.plan import Plan, Stage
from partwise._search.top_down import Nodes, corner, descend, descended
from partwise._simd import inlined_kernel, kernel


class Upper(NamedTuple):
    """All that the top two levels are computed from."""

    middle: Stage
    top: Stage
    spreads: Maps  # (spreads, height, width) those of the middle stage
    gains: Whole  # (2, most links of a part) room for what hiding each child would gain


def sparse_top_down(
    plan: Plan, lower: list[Maps], upper: Upper, templates: Whole, places: Whole
) -> list[Nodes]:
    """The best parse of each template at its place. `lower` has the maps below the middle level."""
    top, nobody, shown = upper.top, np.full(len(templates), -1), np.ones(len(templates), bool)
    first = np.concatenate([[0], np.cumsum(np.diff(top.first)[templates])])
    windows = np.empty((first[-1], *top.span.max(axis=0)), upper.spreads.dtype)
    scores, links, corners = _fill(upper, templates, places, windows)
    # Each link's window is a small map of its own, and its root lies at that map's origin.
    spread, own = top.spread[links], np.arange(len(links))
    origins = np.zeros_like(corners)
    apart = top._replace(
        first=first,
        spare=top.spare[templates],
        spread=own,
        shift=origins,
        miss=top.miss[links],
        source=own,
        start=origins,
        span=top.span[spread],
        row_cost=top.row_cost[spread],
        column_cost=top.column_cost[spread],
    )
    roots = Nodes(templates, places, scores, shown, nobody, nobody)
    at_origin = roots._replace(place=np.zeros_like(places))
    parts = descend(apart, windows, at_origin, np.arange(len(templates)))
    parts = parts._replace(plane=top.source[spread], place=parts.place + corners, link=links)
    return [*descended(plan.stages[:-1], lower, parts), roots]


@kernel
def _fill(
    upper: Upper, templates: Whole, places: Whole, windows: Maps
) -> tuple[Whole, Whole, Whole]:
    """Each root's evidence, its links, and where each one's window starts."""
    top, count = upper.top, len(windows)
    scores, links = np.empty(len(templates), np.int64), np.empty(count, np.int64)
    corners, node = np.empty((count, 2), np.int64), 0
    for n, number in enumerate(templates):
        y, x = places[n, 0], places[n, 1]
        scores[n] = root_evidence(upper, number, y, x)
        for link in range(top.first[number], top.first[number + 1]):
            s, (row, column) = top.spread[link], corner(top, link, y, x)
            links[node], corners[node, 0], corners[node, 1] = link, row, column
            for dy in range(top.span[s, 0]):
                for dx in range(top.span[s, 1]):
                    value = _part(upper, top.source[s], row + dy, column + dx, upper.gains[1])
                    windows[node, dy, dx] = value
            node += 1
    return scores, links, corners


@kernel
def root_evidence(upper: Upper, number: int, y: int, x: int) -> int:
    top, own, theirs = upper.top, upper.gains[0], upper.gains[1]
    total, first, last = np.int64(top.prior[number]), top.first[number], top.first[number + 1]
    for link in range(first, last):
        s, (row, column), term = top.spread[link], corner(top, link, y, x), -(1 << 62)
        for dy in range(top.span[s, 0]):
            for dx in range(top.span[s, 1]):
                value = _part(upper, top.source[s], row + dy, column + dx, theirs)
                term = max(term, value - top.row_cost[s, dy] - top.column_cost[s, dx])
        total += term
        own[link - first] = -top.miss[link] - term
    return total + _greatest(own, last - first, top.spare[number])


@inlined_kernel
def _part(upper: Upper, part: int, y: int, x: int, gains: NDArray[np.int64]) -> int:
    stage = upper.middle
    total, first, last = np.int64(stage.prior[part]), stage.first[part], stage.first[part + 1]
    for link in range(first, last):
        row, column = np.uint64(y + stage.shift[link, 0]), np.uint64(x + stage.shift[link, 1])
        term = np.int64(upper.spreads[np.uint64(stage.spread[link]), row, column])
        total += term
        gains[link - first] = -stage.miss[link] - term
    return total + _greatest(gains, last - first, stage.spare[part])


@inlined_kernel
def _greatest(gains: NDArray[np.int64], count: int, most: int) -> int:
    """The sum of up to `most` of the greatest positive gains. It zeroes those that it takes."""
    total = 0
    for _ in range(most):
        best = 0
        for i in range(1, count):
            best = i if gains[i] > gains[best] else best
        total += max(gains[best], 0)
        gains[best] = 0
    return total
