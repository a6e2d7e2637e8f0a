"""The log-likelihood ratio of a given configuration: equation 6 of Yuille and Mottaghi.

sum_leaves log P(I(x) | leaf) / P(I(x) | background)
    + sum_parts log P(children | part) + log U(root)
"""

import math

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._features.pyramid import Window
from partwise._model.hierarchy import CARRIER, UNITS_PER_NAT, Hierarchy, Names, in_units
from partwise._search.fields import Field
from partwise._search.parses import Parse


def log_uniform(field: Field, step: NDArray[np.intp]) -> float:
    """log U, for a root on the lattice of that spacing."""
    return -math.log(max(1, np.prod(-(-np.array(field.extent) // step))))


def configuration_ratio(hierarchy: Hierarchy, names: Names, field: Field, parse: Parse) -> float:
    """In nats; minus infinity for a configuration that the model cannot make."""
    heights = [height for height, level in enumerate(names) if parse.part in level]
    if not heights or parse.part == CARRIER:
        raise PartwiseError(f"the model has no part {parse.part!r}")
    height = heights[0]
    cells = [tuple(np.floor_divide(each.xy[::-1], field.cell)) for each in _shown_leaves(parse)]
    if len(set(cells)) < len(cells):
        return -math.inf
    scorer = _Scorer(hierarchy, names, field)
    units = scorer.evidence(parse, height, names[height].index(parse.part))
    return units / UNITS_PER_NAT + log_uniform(field, hierarchy.steps[height])


def _shown_leaves(node: Parse) -> list[Parse]:
    below = [leaf for child in node.children if child.visible for leaf in _shown_leaves(child)]
    return below if node.children else [node]


class _Scorer:
    def __init__(self, hierarchy: Hierarchy, names: Names, field: Field) -> None:
        self._levels, self._names, self._field = hierarchy.levels, names, field
        self._sides = hierarchy.steps * field.cell
        self._costs = [(level.costs(0), level.costs(1)) for level in self._levels]
        self._windows = [level.windows() for level in self._levels]

    def evidence(self, node: Parse, height: int, part: int) -> float:
        name, place = self._names[height][part], self._place(node, height)
        if name not in (CARRIER, node.part):
            return -math.inf
        if not height:
            y, x = place.tolist()
            return float(self._field.maps(Window(0, y, x, 1, 1))[part, 0, 0])
        # A parse leaves carriers out, so their child stands for them too.
        children, level = (node,) if name == CARRIER else node.children, self._levels[height - 1]
        alternatives = np.arange(*level.mixture[part : part + 2])
        shown = sum(child.visible for child in children)
        fitting = (np.diff(level.first) == len(children)) & (level.least <= shown)
        alternatives = alternatives[fitting[alternatives]]
        totals = in_units(level.prior[alternatives]).astype(float)
        for number, child in enumerate(children):
            totals += self._terms(child, height, level.first[alternatives] + number, place)
        return float(totals.max(initial=-math.inf))

    def _terms(
        self, child: Parse, height: int, links: NDArray[np.intp], parent: NDArray[np.intp]
    ) -> NDArray[np.float64]:
        """The child's term in the sum, if it were the child of each link; -inf if it cannot be."""
        level, (start, span) = self._levels[height - 1], self._windows[height - 1]
        if not child.visible:
            named = np.array(self._names[height - 1])[level.child[links]] == child.part
            return np.where(named, -in_units(level.miss[links]), -np.inf)
        parts, which = np.unique(level.child[links], return_inverse=True)
        terms = np.array([self.evidence(child, height - 1, part) for part in parts])[which]
        moved = self._place(child, height - 1) - parent * level.stride - level.offset[links]
        index = moved - start[links]
        allowed = ((index >= 0) & (index < span[links])).all(axis=1)
        for axis, costs in enumerate(self._costs[height - 1]):
            terms -= costs[links, index[:, axis] * allowed]
        return np.where(allowed, terms, -np.inf)

    def _place(self, node: Parse, height: int) -> NDArray[np.intp]:
        if not np.all(np.abs(node.xy) < 2**30):
            raise PartwiseError(f"part {node.part!r} cannot be at {node.xy}")
        return (np.array(node.xy[::-1]) // self._sides[height]).astype(np.intp)
