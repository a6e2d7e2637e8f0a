"""The top-down pass: equation 10 of Yuille and Mottaghi.

    place(child_i) = argmax_q  evidence[child_i](q) - cost(q - place(parent) * stride - offset_i)

for the alternative, and the hidden children, that gave the parent its evidence. Ties go to the
first alternative; to showing a child, or else to hiding the first; and to the lowest cost, and then
the first place in reading order. A hidden part lies where it is likeliest, as does all below it.

The bottom-up pass keeps no evidence, so that of each place is summed again from the spreads.
A child's own spread says what its best place gives, so the search ends at the first that does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import runs
from partwise._search.bottom_up import (
    LOWEST,
    Evidence,
    Maps,
    Terms,
    Whole,
    evidence_at,
    greatest_of,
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
        mixed = len(stage.prior) > len(stage.parts)
        alternatives = _chosen(stage, below, parents) if mixed else parents.plane
        children, totals = _descended(stage, below, parents.place, parents.visible, alternatives)
        if len(forest) == 1:
            forest[0] = parents._replace(evidence=totals)
        forest.append(children)
    return forest[::-1]


def below_of(plan: Plan, evidence: Evidence, height: int) -> Below:
    """For the stage above the level of that height."""
    stage, leaves = plan.stages[height], evidence.leaves
    if height:
        terms = terms_of(plan.stages[height - 1], evidence.spreads[height - 1])
    else:  # a leaf is its own only term
        depth, down, across = (n // leaves.itemsize for n in leaves.strides)
        each, none = np.arange(len(leaves) + 1), np.zeros(len(leaves), np.int64)
        free, taps = none.astype(np.int32), depth * each
        terms = Terms(leaves.ravel("K"), (down, across), taps, none, each, each, free, none, free)
    known = height < len(evidence.spreads)
    spreads = evidence.spreads[height] if known else np.empty((0, 0, 0), evidence.roots.dtype)
    links = max(np.diff(each.first).max() for each in (stage, terms))
    return Below(terms, spreads, np.empty((2, links), np.int64))


def _chosen(stage: Stage, below: Below, parents: Nodes) -> Whole:
    """Each parent's best alternative; for a hidden one, the likeliest."""
    options, first = runs(stage.mixture, parents.plane)
    owner = np.repeat(np.arange(len(parents.plane)), np.diff(first))
    totals = _descended(stage, below, parents.place[owner], parents.visible[owner], options)[1]
    return options[np.lexsort((-totals, owner))[first[:-1]]]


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
            top, left, term, cost = placed(stage, below, link, y, x, shown)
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
            top, left, _, _ = placed(stage, below, link, y, x, not shown)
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
def placed(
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
