"""The top-down pass: equation 10 of Yuille and Mottaghi.

    place(child_i) = argmax_q  evidence[child_i](q) - cost(q - place(parent) * stride - offset_i)

for the alternative, and the hidden children, that gave the parent its evidence. Ties go to the
first alternative; to showing a child, or else to hiding the first; and to the lowest cost, and then
the first place in reading order. A hidden part lies where it is likeliest, as does all below it.

The bottom-up pass keeps no evidence, so that of each place is summed again from the spreads.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import runs
from partwise._search.bottom_up import (
    LOWEST,
    Evidence,
    Terms,
    Whole,
    evidence_at,
    greatest_of,
    terms_of,
)
from partwise._search.plan import Plan, Stage
from partwise._simd import bare_kernel, inlined_kernel

_u = np.uint64


class Nodes(NamedTuple):
    """One level of many parse trees. Nodes with the same parent are adjacent."""

    plane: Whole  # (nodes,) the index of the part's map, among the level's
    place: Whole  # (nodes, 2) on the level's lattice
    evidence: Whole  # (nodes,) of a hidden child, minus its miss; below that, zero
    visible: NDArray[np.bool_]
    parent: Whole  # (nodes,) among the nodes of the level above
    link: Whole  # (nodes,) of the stage above


def top_down(plan: Plan, evidence: Evidence, templates: Whole, places: Whole) -> list[Nodes]:
    """The best parse of each top-level part at its place, leaves first.

    Places must be at least `plan.margin` from the border. The roots' maps are not needed.
    """
    nobody, shown = np.full(len(templates), -1), np.ones(len(templates), bool)
    templates, places = np.ascontiguousarray(templates), np.ascontiguousarray(places)
    forest = [Nodes(templates, places, nobody, shown, nobody, nobody)]
    for height, stage in reversed(list(enumerate(plan.stages))):
        below, parents = terms_at(plan, evidence, height), forest[-1]
        mixed = len(stage.prior) > len(stage.parts)
        alternatives = _chosen(stage, below, parents) if mixed else parents.plane
        children, totals = _descended(stage, below, parents.place, parents.visible, alternatives)
        if len(forest) == 1:
            forest[0] = parents._replace(evidence=totals)
        forest.append(children)
    return forest[::-1]


def terms_at(plan: Plan, evidence: Evidence, height: int) -> Terms:
    """Of that level. A leaf is its own only term."""
    if height:
        return terms_of(plan.stages[height - 1], evidence.spreads[height - 1])
    leaves = evidence.leaves
    (depth, *pitch), each = (
        (n // leaves.itemsize for n in leaves.strides),
        np.arange(len(leaves) + 1),
    )
    none, free = np.zeros(len(leaves), np.int64), np.zeros(len(leaves), np.int32)
    flat = leaves.ravel("K")
    return Terms(flat, (pitch[0], pitch[1]), depth * each, none, each, each, free, none, free)


def room_for(stage: Stage, below: Terms) -> Whole:
    """Two rows, for what hiding each child of a part would gain: of the stage, and below it."""
    return np.empty((2, max(np.diff(each.first).max() for each in (stage, below))), np.int64)


def _chosen(stage: Stage, below: Terms, parents: Nodes) -> Whole:
    """Each parent's best alternative; for a hidden one, the likeliest."""
    options, first = runs(stage.mixture, parents.plane)
    owner = np.repeat(np.arange(len(parents.plane)), np.diff(first))
    totals = _descended(stage, below, parents.place[owner], parents.visible[owner], options)[1]
    return options[np.lexsort((-totals, owner))[first[:-1]]]


def _descended(
    stage: Stage, below: Terms, places: Whole, visible: NDArray[np.bool_], alternatives: Whole
) -> tuple[Nodes, Whole]:
    """The children of some alternatives, and the evidence that they give each."""
    count = np.diff(stage.first)[alternatives].sum()
    (plane, evidence, parent, link), totals = np.empty((4, count), np.int64), 0 * alternatives
    place, shown = np.empty((count, 2), np.int64), np.empty(count, bool)
    children = Nodes(plane, place, evidence, shown, parent, link)
    _descend(
        stage, below, (places, visible, alternatives), room_for(stage, below), children, totals
    )
    return children, totals


@bare_kernel
def _descend(
    stage: Stage,
    below: Terms,
    parents: tuple[Whole, NDArray[np.bool_], Whole],
    room: Whole,
    children: Nodes,
    totals: Whole,
) -> None:
    (places, visible, alternatives), gains, node = parents, room[0], 0
    for parent in range(len(alternatives)):
        y, x, shown = places[parent, 0], places[parent, 1], visible[parent]
        first, last = stage.first[alternatives[parent]], stage.first[alternatives[parent] + 1]
        total = np.int64(stage.prior[alternatives[parent]])
        for link in range(first, last):
            top, left, term, cost = placed(stage, below, link, y, x, shown, room[1])
            at = _u(node + link - first)
            children.plane[at], children.visible[at] = stage.source[stage.spread[link]], shown
            children.place[at, 0], children.place[at, 1] = top, left
            children.evidence[at], children.parent[at], children.link[at] = (
                term + cost,
                parent,
                link,
            )
            gains[link - first], total = -stage.miss[link] - term, total + term
        for _ in range(shown * stage.spare[alternatives[parent]]):
            worst = greatest_of(gains, last - first)
            if gains[worst] <= 0:
                break
            at, link = node + worst, first + worst
            top, left, _, _ = placed(stage, below, link, y, x, not shown, room[1])
            children.place[at, 0], children.place[at, 1] = top, left
            children.evidence[at], children.visible[at] = -stage.miss[link], False
            total, gains[worst] = total + gains[worst], 0
        totals[parent], node = total, node + last - first


@inlined_kernel
def placed(
    stage: Stage, below: Terms, link: int, y: int, x: int, shown: bool, gains: Whole
) -> tuple[int, int, int, int]:
    """The best place of a link's child under a parent at (y, x); its term; the cost in that."""
    s = _u(stage.spread[link])
    top = (y + stage.shift[link, 0]) * stage.stride[0] + stage.start[s, 0]
    left = (x + stage.shift[link, 1]) * stage.stride[1] + stage.start[s, 1]
    part, (down, across), best = stage.source[s], below.pitch, LOWEST
    # Most parts are one plain sum, whose links need not be looked up again at each place.
    a = below.mixture[part]
    plain = below.mixture[part + 1] == a + 1 and below.spare[a] == 0
    prior, first, last = np.int64(below.prior[a]), _u(below.first[a]), _u(below.first[a + 1])
    tap = below.taps[first]
    # One key holds the term and both tie-breaks, so the loop has no branch.
    for dy in range(stage.span[s, 0]):
        for dx in range(stage.span[s, 1]):
            cost = stage.row_cost[s, _u(dy)] + stage.column_cost[s, _u(dx)]
            at = (top + dy) * down + (left + dx) * across
            if plain:
                value = prior + below.flat[_u(tap + at)]
                for each in range(first + _u(1), last):
                    value += below.flat[_u(below.taps[each] + at)]
            else:
                value = evidence_at(below, part, at, gains)
            best = max(best, (shown * value - cost << 32) - (cost << 16) - (dy << 8) - dx)
    return top + (-best >> 8 & 255), left + (-best & 255), -(-best >> 32), -best >> 16 & 65535
