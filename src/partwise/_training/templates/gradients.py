"""The gradient through the parse.

A template's evidence is a maximum over parses, so the gradient of its best parse is a subgradient:

    evidence = sum over visible leaves of  codes(place) . filter - chance
             - sum over visible nodes of   (d^2 - least d^2) / (2 spread^2),  on each axis
             - sum over hidden children of miss

with d a node's displacement from its anchor, and the last two in nats. Moving a link's offset
takes as much off d. A parse's log likelihood ratio is its evidence without the misses, less the
log of each visible node's normaliser, which is the sum of exp(-cost) over its displacements.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from partwise._model.hierarchy import UNITS_PER_NAT, Hierarchy
from partwise._search.plan import Plan
from partwise._search.top_down import Nodes

Reals = NDArray[Any]  # of either precision


class Gradient(NamedTuple):
    """In units of evidence. The lists have an entry for each level."""

    filters: Reals  # (leaves, depth)
    spreads: list[Reals]  # (children, 2) for the log of the spread that a child has in all links
    offsets: list[Reals]  # (links, 2)
    misses: list[Reals]  # (links,)


def through_parses(
    hierarchy: Hierarchy,
    plan: Plan,
    forest: list[Nodes],
    codes: NDArray[np.int8],
    of_evidence: Reals,
    of_likelihood: Reals,
) -> Gradient:
    """The gradient of a weighted sum of the roots' evidence and log likelihood ratios.

    `of_evidence` and `of_likelihood` are the weights, one for each root. `codes` is
    (height, width, depth). Parts have one alternative, and no spread is zero.
    """
    spreads, offsets, misses = [], [], []
    for height in reversed(range(len(plan.stages))):
        level, stage = hierarchy.levels[height], plan.stages[height]
        nodes, parents = forest[height : height + 2]
        of_evidence, of_likelihood = of_evidence[nodes.parent], of_likelihood[nodes.parent]
        link = np.flatnonzero(np.isin(level.parent, stage.parts))[nodes.link]
        count, hidden = len(level.child), parents.visible[nodes.parent] & ~nodes.visible
        misses.append(-UNITS_PER_NAT * np.bincount(link, of_evidence * hidden, count))
        both = (of_evidence + of_likelihood) * nodes.visible
        normalised = np.bincount(link, of_likelihood * nodes.visible, count)
        moved = nodes.place - parents.place[nodes.parent] * level.stride - level.offset[link]
        wider, further = np.empty((hierarchy.sizes[height], 2)), np.empty((count, 2))
        for axis in (0, 1):
            moves, precision = level.displacements(axis), level.spread[:, axis] ** -2.0
            squares, taken = moves**2 - (moves**2).min(), moved[:, axis] + level.reach
            usual = special.softmax(-np.outer(precision, squares) / 2, axis=1) @ squares
            excess = np.bincount(link, both * squares[taken], count) - normalised * usual
            wider[:, axis] = np.bincount(level.child, excess * precision, len(wider))
            further[:, axis] = np.bincount(link, both * moves[taken], count) * precision
        spreads.append(UNITS_PER_NAT * wider)
        offsets.append(UNITS_PER_NAT * further)

    used = np.flatnonzero(both)
    terms = both[used].astype(np.float32), (nodes.plane[used], np.arange(len(used)))
    reads = sparse.coo_array(terms, shape=(hierarchy.leaves, len(used)))
    filters = reads @ codes[*nodes.place[used].T]
    return Gradient(filters, spreads[::-1], offsets[::-1], misses[::-1])
