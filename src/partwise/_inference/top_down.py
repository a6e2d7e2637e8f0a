"""The top-down pass: equation 10 of Yuille and Mottaghi, for the anchored relation.

    place(child_i) = argmax_q  evidence[child_i](q) - cost(q - place(parent) * stride - offset_i)

Ties go to the lowest cost, and then to the first place in reading order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._inference.bottom_up import Maps
from partwise._inference.plan import Plan, Stage
from partwise._vectors import kernel


class Nodes(NamedTuple):
    """One level of many parse trees. Nodes with the same parent are adjacent."""

    index: NDArray[np.int64]  # (nodes,) of the part's map
    place: NDArray[np.int64]  # (nodes, 2) on the level's lattice
    evidence: NDArray[np.int64]  # (nodes,)
    parent: NDArray[np.int64]  # (nodes,) among the nodes of the level above
    link: NDArray[np.int64]  # (nodes,) of the stage above


def top_down(
    plan: Plan, evidence: list[Maps], objects: NDArray[np.int64], places: NDArray[np.int64]
) -> list[Nodes]:
    """The best parse of each object at each place, leaves first.

    Places must be at least `plan.margin` from the border.
    """
    nobody = np.full(len(objects), -1)
    scores = evidence[-1][objects, places[:, 0], places[:, 1]].astype(np.int64)
    forest = [Nodes(objects, np.ascontiguousarray(places), scores, nobody, nobody)]
    for stage, below in zip(plan.stages[::-1], evidence[-2::-1], strict=True):
        forest.append(Nodes(*_descend(stage, below, forest[-1].index, forest[-1].place)))
    return forest[::-1]


@kernel
def _descend(
    stage: Stage, below: Maps, parts: NDArray[np.int64], places: NDArray[np.int64]
) -> tuple[NDArray[np.int64], ...]:
    count = 0
    for part in parts:
        count += stage.first[part + 1] - stage.first[part]
    index, place = np.empty(count, np.int64), np.empty((count, 2), np.int64)
    evidence, parents = np.empty(count, np.int64), np.empty(count, np.int64)
    links = np.empty(count, np.int64)
    rows, columns = stage.row_cost.shape[1], stage.column_cost.shape[1]
    node = 0
    for parent, part in enumerate(parts):
        for link in range(stage.first[part], stage.first[part + 1]):
            s = stage.spread[link]
            top = (places[parent, 0] + stage.shift[link, 0]) * stage.stride[0] + stage.start[s, 0]
            left = (places[parent, 1] + stage.shift[link, 1]) * stage.stride[1] + stage.start[s, 1]
            child, best = np.uint64(stage.source[s]), -(1 << 62)
            # One key holds the score and both tie-breaks, so the loop has no branch.
            for dy in range(rows):
                for dx in range(columns):
                    cost = stage.row_cost[s, dy] + stage.column_cost[s, dx]
                    score = below[child, np.uint64(top + dy), np.uint64(left + dx)] - cost
                    best = max(best, (score << 32) - (cost << 16) - (dy << 8) - dx)
            y, x = top + (-best >> 8 & 255), left + (-best & 255)
            index[node], place[node, 0], place[node, 1] = child, y, x
            evidence[node], parents[node], links[node] = below[child, y, x], parent, link
            node += 1
    return index, place, evidence, parents, links
