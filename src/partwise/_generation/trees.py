"""Sampling a configuration from equation 2: the root, and then each part's children in turn."""

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import UNITS_PER_NAT, Hierarchy, Level
from partwise._search.top_down import Nodes


class TreeSampler:
    """With `hiding`, children are hidden with the odds that the cost of a miss implies."""

    def __init__(self, hierarchy: Hierarchy, hiding: bool) -> None:
        self._levels = [_LevelSampler(level, hiding) for level in hierarchy.levels]

    def tree(self, part: int, rng: np.random.Generator) -> list[Nodes]:
        """A parse of a top-level part, rooted at 0, leaves first. Planes are parts' numbers."""
        rows = [(part, 0, 0, True, -1, -1)]
        levels = [_nodes(rows)]
        for level in self._levels[::-1]:
            rows = [
                (child, y, x, shown and visible, parent, link)
                for parent, (part, *place, visible, _, _) in enumerate(rows)
                for child, y, x, shown, link in level.children(part, place, rng)
            ]
            levels.append(_nodes(rows))
        return levels[::-1]


def moved(levels: list[Nodes], steps: NDArray[np.intp], root: NDArray[np.intp]) -> list[Nodes]:
    """A tree with its root at another place of the top lattice."""
    both = zip(levels, steps, strict=True)
    return [nodes._replace(place=nodes.place + root * steps[-1] // step) for nodes, step in both]


def _nodes(rows: list[tuple[int, int, int, bool, int, int]]) -> Nodes:
    table = np.array(rows, np.int64)
    plane, _, _, visible, parent, link = table.T
    return Nodes(plane, table[:, 1:3], np.zeros_like(plane), visible > 0, parent, link)


class _LevelSampler:
    def __init__(self, level: Level, hiding: bool) -> None:
        self._level = level
        self._spare = (np.diff(level.first) - level.least) * hiding
        self._odds = np.exp(-level.miss.astype(float))
        self._costs, self._windows = (level.costs(0), level.costs(1)), level.windows()
        self._weights = level.prior + level.freedom
        for each in np.flatnonzero(self._spare).tolist():
            self._weights[each] += np.log(self._hiding_odds(each)[0, -1])

    def children(
        self, part: int, place: list[int], rng: np.random.Generator
    ) -> list[tuple[int, int, int, bool, int]]:
        """Each child's part, place, whether it shows, and link."""
        level, (start, span) = self._level, self._windows
        first, last = level.mixture[part : part + 2]
        alternative = first + _draw(self._weights[first:last], rng)
        sums, spare, rows = self._hiding_odds(alternative), self._spare[alternative], []
        for number, link in enumerate(range(*level.first[alternative : alternative + 2])):
            hidden = rng.random() * sums[number, spare] > sums[number + 1, spare]
            spare -= hidden
            moves = [
                _draw(-costs[link, : span[link, axis]] / UNITS_PER_NAT, rng)
                for axis, costs in enumerate(self._costs)
            ]
            y, x = np.multiply(place, level.stride) + level.offset[link] + start[link] + moves
            rows.append((int(level.child[link]), int(y), int(x), not hidden, link))
        return rows

    def _hiding_odds(self, alternative: int) -> NDArray[np.float64]:
        """[i, n]: the summed odds of all ways to hide up to n children, from the i-th on."""
        odds = self._odds[slice(*self._level.first[alternative : alternative + 2])]
        sums = np.ones((len(odds) + 1, self._spare[alternative] + 1))
        for i in reversed(range(len(odds))):
            sums[i, 1:] = sums[i + 1, 1:] + odds[i] * sums[i + 1, :-1]
        return sums


def _draw(log_weights: NDArray[np.floating], rng: np.random.Generator) -> int:
    """An index, with odds of exp(log_weights), by the Gumbel-max trick."""
    return int(np.argmax(log_weights + rng.gumbel(size=len(log_weights))))
