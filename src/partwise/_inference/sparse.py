"""The two passes through the top two levels, at chosen roots only.

They give what `bottom_up` and `top_down` do, for parts of one alternative, without the maps of
either level.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._inference.bottom_up import Maps
from partwise._inference.plan import Plan, Stage
from partwise._inference.top_down import Nodes, Whole, corner, descend, descended
from partwise._vectors import inlined_kernel, kernel


class Upper(NamedTuple):
    """All that the top two levels are computed from."""

    middle: Stage
    top: Stage
    spreads: Maps  # (spreads, height, width) those of the middle stage


def sparse_top_down(
    plan: Plan, lower: list[Maps], upper: Upper, objects: Whole, places: Whole
) -> list[Nodes]:
    """The best parse of each object at each place. `lower` has the maps below the middle level."""
    top, nobody, shown = upper.top, np.full(len(objects), -1), np.ones(len(objects), bool)
    scores, links, corners, windows = _windows(upper, objects, places)
    # Each link's window is a small map of its own, and its root lies at that map's origin.
    spread, own = top.spread[links], np.arange(len(links))
    origins = np.zeros_like(corners)
    apart = top._replace(
        first=np.concatenate([[0], np.cumsum(np.diff(top.first)[objects])]),
        spare=top.spare[objects],
        spread=own,
        shift=origins,
        miss=top.miss[links],
        source=own,
        start=origins,
        span=top.span[spread],
        row_cost=top.row_cost[spread],
        column_cost=top.column_cost[spread],
    )
    roots = Nodes(objects, places, scores, shown, nobody, nobody)
    at_origin = roots._replace(place=np.zeros_like(places))
    parts = descend(apart, windows, at_origin, np.arange(len(objects)))
    parts = parts._replace(plane=top.source[spread], place=parts.place + corners, link=links)
    return [*descended(plan.stages[:-1], lower, parts), roots]


@kernel
def _windows(upper: Upper, objects: Whole, places: Whole) -> tuple[Whole, Whole, Whole, Maps]:
    """Each root's evidence; and for each of its links, where its child may be, and with what."""
    top, gains = upper.top, room_for_gains(upper)
    count = (top.first[objects + 1] - top.first[objects]).sum()
    scores, links = np.empty(len(objects), np.int64), np.empty(count, np.int64)
    corners = np.empty((count, 2), np.int64)
    windows = np.empty((count, top.span[:, 0].max(), top.span[:, 1].max()), upper.spreads.dtype)
    node = 0
    for n, number in enumerate(objects):
        y, x = places[n]
        scores[n] = root_evidence(upper, number, y, x, gains)
        for link in range(top.first[number], top.first[number + 1]):
            s, (row, column) = top.spread[link], corner(top, link, y, x)
            links[node], corners[node, 0], corners[node, 1] = link, row, column
            for dy in range(top.span[s, 0]):
                for dx in range(top.span[s, 1]):
                    value = _part(upper, top.source[s], row + dy, column + dx, gains[1])
                    windows[node, dy, dx] = value
            node += 1
    return scores, links, corners, windows


@kernel
def room_for_gains(upper: Upper) -> NDArray[np.int64]:
    most = max(np.diff(upper.top.first).max(), np.diff(upper.middle.first).max())
    return np.empty((2, most), np.int64)


@kernel
def root_evidence(upper: Upper, number: int, y: int, x: int, gains: NDArray[np.int64]) -> int:
    top, own, theirs = upper.top, gains[0], gains[1]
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
    """The sum of the greatest gains above zero, which it clears."""
    total = 0
    for _ in range(most):
        best = 0
        for i in range(1, count):
            best = i if gains[i] > gains[best] else best
        total += max(gains[best], 0)
        gains[best] = 0
    return total
