"""The top-down pass: equation 10 of Yuille and Mottaghi.

    place(child_i) = argmax_q  evidence[child_i](q) - cost(q - place(parent) * stride - offset_i)

for the alternative, and the hidden children, that gave the parent its evidence. Ties go to the
first alternative; to showing a child, or else to hiding the first; and to the lowest cost, and then
the first place in reading order. A hidden part lies where it is likeliest, as does all below it.

Evidence that the bottom-up pass did not keep is summed again from the spreads, place by place.
A child's own spread says what its best place gives, so the search ends at the first that does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._search.bottom_up import (
    LOWEST,
    Evidence,
    Maps,
    Terms,
    Whole,
    evidence_at,
    greatest_of,
    hiding,
    terms_of,
)
from partwise._search.plan import Plan, Stage
from partwise._simd import bare_kernel, inlined_kernel
from partwise._simd.arrays import flat, foresee

# What a parent will read is fetched this many parents early, for so many of each child's moves.
AHEAD = 3
FORESEEN = 6
_u = np.uint64


class Nodes(NamedTuple):
    """One level of many parse trees. Nodes with the same parent are adjacent."""

    plane: Whole  # (nodes,) the index of the part's map, among the level's
    place: Whole  # (nodes, 2) on the level's lattice
    evidence: Whole  # (nodes,) of a hidden child, minus its miss; below that, zero
    visible: NDArray[np.bool_]
    parent: Whole  # (nodes,) among the nodes of the level above
    link: Whole  # (nodes,) of the stage above


class Below(NamedTuple):
    """What a stage's children are placed by."""

    terms: Terms  # of their evidence
    spreads: Maps  # the stage's own; none if the pass left it out
    gains: Whole  # (2, most links) room for what hiding each child would gain: theirs, and below


def top_down(plan: Plan, evidence: Evidence, templates: Whole, places: Whole) -> list[Nodes]:
    """The best parse of each top-level part at its place, leaves first.

    Places must be at least `plan.margin` from the border. The roots' maps are not needed.
    """
    nobody, shown = np.full(len(templates), -1), np.ones(len(templates), bool)
    templates, places = np.ascontiguousarray(templates), np.ascontiguousarray(places)
    forest = [Nodes(templates, places, nobody, shown, nobody, nobody)]
    for height, stage in reversed(list(enumerate(plan.stages))):
        below, parents = below_of(plan, evidence, height), forest[-1]
        alternatives = parents.plane.copy()
        if len(stage.prior) > len(stage.parts):
            _choose(stage, below, parents, alternatives)
        children, totals = _descended(stage, below, parents.place, parents.visible, alternatives)
        if len(forest) == 1:
            forest[0] = parents._replace(evidence=totals)
        forest.append(children)
    return forest[::-1]


def below_of(plan: Plan, evidence: Evidence, height: int) -> Below:
    """For the stage above the level of that height."""
    stage, maps = plan.stages[height], evidence.kept.get(height)
    if maps is None:
        terms = terms_of(plan.stages[height - 1], evidence.spreads[height - 1])
    else:  # each is its own only term
        depth, down, across = (n // maps.itemsize for n in maps.strides)
        each, none = np.arange(len(maps) + 1), np.zeros(len(maps), np.int64)
        free, taps = none.astype(np.int32), depth * each
        terms = Terms(maps.ravel("K"), (down, across), taps, none, each, each, free, none, free)
    known = height < len(evidence.spreads)
    spreads = evidence.spreads[height] if known else np.empty((0, 0, 0), evidence.roots.dtype)
    links = max(np.diff(each.first).max() for each in (stage, terms))
    return Below(terms, spreads, np.empty((2, links), np.int64))


def _descended(
    stage: Stage, below: Below, places: Whole, visible: NDArray[np.bool_], alternatives: Whole
) -> tuple[Nodes, Whole]:
    """The children of some alternatives, and the evidence that they give each."""
    count = np.diff(stage.first)[alternatives].sum()
    (plane, evidence, parent, link), totals = np.empty((4, count), np.int64), 0 * alternatives
    place, shown = np.empty((count, 2), np.int64), np.empty(count, bool)
    children = Nodes(plane, place, evidence, shown, parent, link)
    _descend(stage, below, (places, visible, alternatives), children, totals)
    return children, totals


@bare_kernel
def _choose(stage: Stage, below: Below, parents: Nodes, out: Whole) -> None:
    """Each parent's best alternative; for a hidden one, the likeliest."""
    for n in range(len(out)):
        best, y, x = LOWEST, parents.place[n, 0], parents.place[n, 1]
        for a in range(stage.mixture[parents.plane[n]], stage.mixture[parents.plane[n] + 1]):
            total = evidence_of(stage, below, a, y, x) if parents.visible[n] else stage.prior[a]
            if total > best:
                best, out[n] = total, a


@inlined_kernel
def evidence_of(stage: Stage, below: Below, alternative: int, y: int, x: int) -> int:
    """At one place of the stage's own lattice."""
    total, gains = np.int64(stage.prior[alternative]), below.gains[0]
    first, last = stage.first[alternative], stage.first[alternative + 1]
    for link in range(first, last):
        if len(below.spreads):
            term = below.spreads[
                stage.spread[link], y + stage.shift[link, 0], x + stage.shift[link, 1]
            ]
        else:
            term = _placed(stage, below, link, y, x, True)[2]
        gains[link - first], total = -stage.miss[link] - term, total + term
    return total + hiding(gains, last - first, stage.spare[alternative])


@bare_kernel
def _descend(
    stage: Stage,
    below: Below,
    parents: tuple[Whole, NDArray[np.bool_], Whole],
    children: Nodes,
    totals: Whole,
) -> None:
    (places, visible, alternatives), gains, node = parents, below.gains[0], 0
    for parent in range(len(alternatives)):
        later = min(parent + AHEAD, len(alternatives) - 1)
        _foresee(stage, below, alternatives[later], places[later, 0], places[later, 1])
        y, x, shown = places[parent, 0], places[parent, 1], visible[parent]
        first, last = stage.first[alternatives[parent]], stage.first[alternatives[parent] + 1]
        total = np.int64(stage.prior[alternatives[parent]])
        for link in range(first, last):
            top, left, term, cost = _placed(stage, below, link, y, x, shown)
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
            top, left, _, _ = _placed(stage, below, link, y, x, not shown)
            children.place[at, 0], children.place[at, 1] = top, left
            children.evidence[at], children.visible[at] = -stage.miss[link], False
            total, gains[worst] = total + gains[worst], 0
        totals[parent], node = total, node + last - first


@inlined_kernel
def _foresee(stage: Stage, below: Below, alternative: int, y: int, x: int) -> None:
    """The maps have left the cache, and waiting for each read in turn would take longest."""
    terms, spreads, _ = below
    for link in range(_u(stage.first[alternative]), _u(stage.first[alternative + 1])):
        s, row, column = _u(stage.spread[link]), y + stage.shift[link, 0], x + stage.shift[link, 1]
        foresee(
            flat(spreads), (stage.spread[link] * spreads.shape[1] + row) * spreads.shape[2] + column
        )
        top, left = (
            row * stage.stride[0] + stage.start[s, 0],
            column * stage.stride[1] + stage.start[s, 1],
        )
        own = _u(terms.mixture[_u(stage.source[s])])
        for move in range(_u(min(FORESEEN, stage.moves.shape[1]))):
            at = (top + stage.moves[s, move, 0]) * terms.pitch[0] + (
                left + stage.moves[s, move, 1]
            ) * terms.pitch[1]
            for term in range(_u(terms.first[own]), _u(terms.first[own + _u(1)])):
                foresee(terms.flat, terms.taps[term] + at)


@inlined_kernel
def _placed(
    stage: Stage, below: Below, link: int, y: int, x: int, shown: bool
) -> tuple[int, int, int, int]:
    """The best place of a link's child under a parent at (y, x); its term; the cost in that."""
    s, (terms, spreads, gains) = _u(stage.spread[link]), below
    y, x = y + stage.shift[link, 0], x + stage.shift[link, 1]
    top, left = y * stage.stride[0] + stage.start[s, 0], x * stage.stride[1] + stage.start[s, 1]
    part, (down, across), moves = stage.source[s], terms.pitch, stage.moves[s]
    goal = spreads[s, _u(y), _u(x)] if len(spreads) else -LOWEST
    best, chosen = LOWEST if shown else 0, _u(0)
    for move in range(_u(shown * stage.span[s, 0] * stage.span[s, 1])):
        at = (top + moves[move, 0]) * down + (left + moves[move, 1]) * across
        term = evidence_at(terms, part, at, gains[1]) - moves[move, 2]
        if term > best:
            best, chosen = term, _u(move)
            if term == goal:
                break
    return top + moves[chosen, 0], left + moves[chosen, 1], best, int(moves[chosen, 2])
