"""What inference costs: equations 12 to 17 of Yuille and Mottaghi, for dictionaries of any shape.

The paper gives every part r children and C_r configurations, and counts one operation for each
configuration at each place. Here each part has its own counts, and the sums are the paper's where
they are all alike. An anchored part has one configuration, once its children's maps are spread; a
spread takes one operation for each displacement that it tries, along each axis in turn.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from partwise._search.plan import Plan, Stage


class Cost(NamedTuple):
    """Counts for one level of one image. Without sharing, each template's tree runs alone."""

    places: float  # |D_h|
    parts: int  # |M_h|
    shared: float  # bottom-up operations, equation 16
    unshared: float  # equations 12 and 15
    top_down: float  # the most that it takes, with a parse at every root: equation 13
    connections: float  # section 4.3

    @property
    def nodes(self) -> float:
        """Of the parallel form, equation 17."""
        return self.places * self.parts


def level_costs(plan: Plan, cells: float) -> list[Cost]:
    """Of each level above the leaves, for a leaf lattice of `cells` places."""
    places = cells / plan.steps.prod(axis=1)
    # How often each part occurs in each template's tree.
    templates = len(plan.stages[-1].parts)
    uses = [Counter({each: 1}) for each in range(templates)]
    costs, searches = [], []
    for height, stage in reversed(list(enumerate(plan.stages, 1))):
        swept = stage.span * (stage.span * stage.stride > 1)
        tried = swept[:, 0] * stage.stride[1] + swept[:, 1]
        tried = np.where(stage.span.max(axis=1) > 1, tried, 0)
        alternatives, made_of = np.diff(stage.mixture), list(_children(stage))
        alone = alternatives + _by_part(stage, tried[stage.spread])
        window = stage.span.prod(axis=1)
        searched = alternatives + _by_part(stage, np.where(window > 1, window, 0)[stage.spread])
        searches.append([sum(n * searched[part] for part, n in tree.items()) for tree in uses])
        costs.append(
            Cost(
                places=places[height],
                parts=len(stage.parts),
                shared=places[height] * (alternatives.sum() + tried.sum()),
                unshared=places[height] * sum(n * alone[p] for t in uses for p, n in t.items()),
                top_down=0,
                connections=places[height] * sum(each.total() for each in made_of),
            )
        )
        uses = [_expanded(tree, made_of) for tree in uses]
    costliest = np.sum(searches, axis=0).argmax()
    both = zip(costs, searches, strict=True)
    return [cost._replace(top_down=places[-1] * each[costliest]) for cost, each in both][::-1]


def _by_part(stage: Stage, of_links: np.ndarray) -> np.ndarray:
    return np.add.reduceat(of_links, stage.first[stage.mixture[:-1]])


def _children(stage: Stage) -> Iterator[Counter[int]]:
    """Each part's children. Its alternatives share those that they have in common."""
    child = stage.source[stage.spread].tolist()
    for first, last in zip(stage.mixture[:-1], stage.mixture[1:], strict=True):
        made_of: Counter[int] = Counter()
        for each in {tuple(child[stage.first[a] : stage.first[a + 1]]) for a in range(first, last)}:
            made_of |= Counter(each)
        yield made_of


def _expanded(tree: Counter[int], made_of: list[Counter[int]]) -> Counter[int]:
    below: Counter[int] = Counter()
    for part, count in tree.items():
        for child, times in made_of[part].items():
            below[child] += count * times
    return below
