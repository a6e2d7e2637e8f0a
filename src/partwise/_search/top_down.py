"""The top-down pass: equation 10 of Yuille and Mottaghi.

    place(child_i) = argmax_q  evidence[child_i](q) - cost(q - place(parent) * stride - offset_i)

for the alternative, and the hidden children, that gave the parent its evidence. Ties go to the
first alternative; to showing a child, or else to hiding the first; and to the lowest cost, and then
the first place in reading order. A hidden part lies where it is likeliest, as does all below it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._search.bottom_up import Maps, Whole
from partwise._search.plan import Plan, Stage
from partwise._simd import inlined_kernel, kernel


class Nodes(NamedTuple):
    """One level of many parse trees. Nodes with the same parent are adjacent."""

    plane: Whole  # (nodes,) the index of the part's map, among the level's
    place: Whole  # (nodes, 2) on the level's lattice
    evidence: Whole  # (nodes,) of a hidden child, minus its miss; below that, zero
    visible: NDArray[np.bool_]
    parent: Whole  # (nodes,) among the nodes of the level above
    link: Whole  # (nodes,) of the stage above


def top_down(plan: Plan, evidence: list[Maps], templates: Whole, places: Whole) -> list[Nodes]:
    """The best parse of each top-level part at its place, leaves first.

    Places must be at least `plan.margin` from the border.
    """
    nobody, shown = np.full(len(templates), -1), np.ones(len(templates), bool)
    scores = evidence[-1][templates, places[:, 0], places[:, 1]].astype(np.int64)
    templates, places = np.ascontiguousarray(templates), np.ascontiguousarray(places)
    return descended(
        plan.stages, evidence[:-1], Nodes(templates, places, scores, shown, nobody, nobody)
    )


def descended(stages: Sequence[Stage], evidence: list[Maps], tops: Nodes) -> list[Nodes]:
    """`tops` and all below them, leaves first. `evidence` has the maps below each stage."""
    forest = [tops]
    for stage, below in zip(stages[::-1], evidence[::-1], strict=True):
        parents = forest[-1]
        mixed = len(stage.prior) > len(stage.parts)
        alternatives = _choose(stage, below, parents) if mixed else parents.plane
        forest.append(descend(stage, below, parents, alternatives))
    return forest[::-1]


@kernel
def _choose(stage: Stage, below: Maps, parents: Nodes) -> Whole:
    """Each parent's best alternative; for a hidden one, the likeliest."""
    chosen = np.empty(len(parents.plane), np.int64)
    for n, part in enumerate(parents.plane):
        options = np.arange(stage.mixture[part], stage.mixture[part + 1])
        totals = stage.prior[options].astype(np.int64)
        if parents.visible[n]:
            copies = np.full(len(options), n)
            place, shown = parents.place[copies], parents.visible[copies]
            tried = Nodes(options, place, totals, shown, copies, copies)
            children = descend(stage, below, tried, options)
            for node, option in enumerate(children.parent):
                totals[option] += children.evidence[node]
                if children.visible[node]:
                    totals[option] -= _cost(stage, children, node, place[option])
        chosen[n] = options[totals.argmax()]
    return chosen


@inlined_kernel
def _cost(stage: Stage, children: Nodes, node: int, parent: Whole) -> int:
    link = children.link[node]
    top, left = corner(stage, link, parent[0], parent[1])
    s, (y, x) = stage.spread[link], children.place[node]
    return stage.row_cost[s, y - top] + stage.column_cost[s, x - left]


@inlined_kernel
def corner(stage: Stage, link: int, y: int, x: int) -> tuple[int, int]:
    """The first place that a link's child may take, if its parent is at (y, x)."""
    s = stage.spread[link]
    top = (y + stage.shift[link, 0]) * stage.stride[0] + stage.start[s, 0]
    return top, (x + stage.shift[link, 1]) * stage.stride[1] + stage.start[s, 1]


@kernel
def descend(stage: Stage, below: Maps, parents: Nodes, alternatives: Whole) -> Nodes:
    count = (stage.first[alternatives + 1] - stage.first[alternatives]).sum()
    plane, place = np.empty(count, np.int64), np.empty((count, 2), np.int64)
    evidence, visible = np.empty(count, np.int64), np.empty(count, np.bool_)
    owner, links = np.empty(count, np.int64), np.empty(count, np.int64)
    gains = np.empty(count, np.int64)  # from hiding each child
    first, spread, source, miss, span = (
        stage.first,
        stage.spread,
        stage.source,
        stage.miss,
        stage.span,
    )
    row_cost, column_cost = stage.row_cost, stage.column_cost
    node = 0
    for parent, alternative in enumerate(alternatives):
        y, x, shown = parents.place[parent, 0], parents.place[parent, 1], parents.visible[parent]
        first_child = node
        for link in range(first[alternative], first[alternative + 1]):
            s = spread[link]
            top, left = corner(stage, link, y, x)
            child, best = np.uint64(source[s]), -(1 << 62)
            # One key holds the score and both tie-breaks, so the loop has no branch.
            for dy in range(span[s, 0]):
                for dx in range(span[s, 1]):
                    cost = row_cost[s, dy] + column_cost[s, dx]
                    score = shown * below[child, np.uint64(top + dy), np.uint64(left + dx)] - cost
                    best = max(best, (score << 32) - (cost << 16) - (dy << 8) - dx)
            top, left = top + (-best >> 8 & 255), left + (-best & 255)
            plane[node], place[node, 0], place[node, 1] = child, top, left
            evidence[node], visible[node] = shown * below[child, top, left], shown
            owner[node], links[node], gains[node] = parent, link, (-best >> 32) - miss[link]
            node += 1
        for _ in range(shown * stage.spare[alternative]):
            worst = first_child
            for sibling in range(first_child + 1, node):
                worst = sibling if gains[sibling] > gains[worst] else worst
            if gains[worst] <= 0:
                break
            link = links[worst]
            s, (top, left) = spread[link], corner(stage, link, y, x)
            place[worst, 0] = top + row_cost[s].argmin()
            place[worst, 1] = left + column_cost[s].argmin()
            evidence[worst], visible[worst], gains[worst] = -miss[link], False, 0
    return Nodes(plane, place, evidence, visible, owner, links)
