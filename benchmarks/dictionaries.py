"""Hierarchies whose cost the paper's formulas give, and the same templates with nothing shared."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from partwise._model.hierarchy import Alternative, Hierarchy, Level, level_of


def regular(sizes: Sequence[int], children: int, configurations: int, stride: int) -> Hierarchy:
    """Random parts, each with r children in C_r rigid configurations, on lattices of one ratio.

    Every part has a parent, wherever there are parents enough.
    """
    rng, levels = np.random.default_rng(0), []
    for below, count in pairwise(sizes):
        made_of = np.resize(rng.permutation(below), (count, children))
        offsets = rng.integers(stride, size=(count, configurations, children, 2))
        parts = [
            [Alternative(child, offset, 0, -1.0) for offset in some]
            for child, some in zip(made_of, offsets, strict=True)
        ]
        levels.append(level_of(parts, (stride, stride), 0))
    return Hierarchy(sizes[0], tuple(levels))


def unshared(hierarchy: Hierarchy, templates: Sequence[int]) -> Hierarchy:
    """Those templates, with a part of its own for each node of each tree. Only leaves are shared.

    A part's alternatives must all have the same children.
    """
    levels, parts = [], list(templates)
    for height, level in reversed(list(enumerate(hierarchy.levels))):
        copies, below = [], []
        for part in parts:
            alternatives = _alternatives(level, part)
            child = alternatives[0].child
            own = np.arange(len(child)) + len(below) if height else child
            copies.append([each._replace(child=own) for each in alternatives])
            below += child.tolist()
        levels.append(level_of(copies, level.stride, level.reach))
        parts = below
    return Hierarchy(hierarchy.leaves, tuple(levels[::-1]))


def _alternatives(level: Level, part: int) -> list[Alternative]:
    found = []
    for each in range(*level.mixture[part : part + 2]):
        links = slice(*level.first[each : each + 2])
        placed = level.child[links], level.offset[links], level.spread[links]
        found.append(Alternative(*placed, level.prior[each], level.least[each], level.miss[links]))
    return found
