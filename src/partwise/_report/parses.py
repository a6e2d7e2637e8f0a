"""All of an image's parse trees as one table, from which the page builds those that it shows.

It holds what `Detection.parse` gives, and is made a level at a time and not a node at a time.
"""

import base64
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import UNITS_PER_NAT
from partwise._results import Detections
from partwise._search.parses import MISSING, Forest


class _Level(NamedTuple):
    """The nodes of one height, of all the trees in their order."""

    tree: NDArray[np.intp]
    part: NDArray[np.integer]
    xy: NDArray[np.float64]
    evidence: NDArray[np.float64]
    visible: NDArray[np.bool_]
    children: NDArray[np.intp]  # how many


def parse_table(found: Detections, origins: NDArray[np.integer]) -> dict[str, Any]:
    """Columns with a row for each node: the roots in order, then their children, and so on down.

    "part" indexes "names", where None stands for the match's label and "" for a part that only
    carries its one child. "x" and "y" are tenths of a pixel from the match's row of `origins`, and
    "evidence" is tenths of a nat. Each column is [NumPy's type, its bytes in base 64].
    """
    if not len(found):
        return {}
    levels, given = _levels(found), found._roots[0][0].made.names
    names: list[str | None] = []
    parts = []
    for height, level in reversed(list(enumerate(levels))):
        numbers, index = np.unique(level.part, return_inverse=True)
        parts.append(len(names) + index)
        if given:
            names += [given[height][each] for each in numbers]
        else:
            names += [None if level is levels[-1] else f"{height}:{each}" for each in numbers]
    nodes = _Level._make(map(np.concatenate, zip(*levels[::-1], strict=True)))
    x, y = np.rint(10 * (nodes.xy - origins[nodes.tree])).T
    columns = {"part": np.concatenate(parts), "x": x, "y": y}
    columns |= {"evidence": np.rint(10 * nodes.evidence), "visible": nodes.visible}
    columns |= {"children": nodes.children}
    return {"names": names} | {name: _packed(each) for name, each in columns.items()}


def _levels(found: Detections) -> list[_Level]:
    """Leaves first."""
    # Forests that differ only in their frames share their nodes.
    roots = [(forest.made, root) for forest, root in found._roots]
    by_nodes = {id(forest.levels): forest for forest, _ in roots}
    numbers = {key: number for number, key in enumerate(by_nodes)}
    owner = np.array([numbers[id(forest.levels)] for forest, _ in roots])
    frames = np.array([forest.frame for forest, _ in roots])
    forests, model = list(by_nodes.values()), roots[0][0]
    # Where each forest's nodes start, by height, once all forests are joined.
    sizes = np.array([[len(nodes.plane) for nodes in each.levels] for each in forests])
    starts = np.cumsum(sizes, axis=0) - sizes

    levels: list[_Level] = []
    rows = starts[owner, -1] + [root for _, root in roots]
    tree = np.arange(len(found))
    for height in reversed(range(len(model.levels))):
        own = [each.levels[height] for each in forests]
        part = np.concatenate([f.parts[height][n.plane] for f, n in zip(forests, own, strict=True)])
        place, units, visible = (
            np.concatenate([getattr(nodes, name) for nodes in own])[rows]
            for name in ("place", "evidence", "visible")
        )
        cell = (place + 0.5) * (1 if model.steps is None else model.steps[height])
        xy = np.einsum("nij,nj->ni", frames[tree, :, :2], cell) + frames[tree, :, 2]
        parent = rows[:0]
        if height:
            parent = np.concatenate([each.levels[height - 1].parent for each in forests])
            parent = parent + np.repeat(starts[:, height], sizes[:, height - 1])
        first, last = np.searchsorted(parent, [rows, rows + 1])
        count = last - first
        levels.insert(0, _Level(tree, part[rows], xy, units / UNITS_PER_NAT, visible, count))
        rows = np.arange(count.sum()) + np.repeat(last - np.cumsum(count), count)
        tree = np.repeat(tree, count)
    return _summed_up(levels, model)


def _summed_up(levels: list[_Level], model: Forest) -> list[_Level]:
    """With each part as visible as its children, and in a learned model at their mean."""
    learned, leaves = model.steps is None, levels[0]
    inside = ((leaves.xy >= 0) & (leaves.xy <= model.image_shape[1::-1])).all(axis=1)
    shown = leaves.visible & (leaves.evidence > MISSING) if learned else leaves.visible
    done = [leaves._replace(visible=inside & shown)]
    for level in levels[1:]:
        below, size = done[-1], len(level.tree)
        parent = np.repeat(np.arange(size), level.children)
        x, y, seen = (np.bincount(parent, each, size) for each in (*below.xy.T, below.visible))
        xy = np.column_stack([x, y]) / level.children[:, None] if learned else level.xy
        done.append(level._replace(xy=xy, visible=seen > 0))
    return done


def _packed(values: NDArray[Any]) -> tuple[str, str]:
    most = np.abs(values).max()
    kind = "i1" if most < 2**7 else "i2" if most < 2**15 else "i4"
    return kind, base64.b64encode(values.astype(f"<{kind}").tobytes()).decode()
