"""Parse trees: kept as the arrays of the top-down pass, and built only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Window
from partwise._geometry.pose import Pose
from partwise._model.hierarchy import CARRIER, UNITS_PER_NAT, Names
from partwise._model.resolution import cell_size
from partwise._search.top_down import Nodes

# In nats: a learned leaf with less is no likelier than a patch at random.
MISSING = -1.0


@dataclass(frozen=True)
class Parse:
    """A part, where it was found, and what it is made of.

    Attributes:
        part: Its name. The root has the class's label; `"2:17"` is part 17 of level 2, and level 0
            holds the leaves. The same name in two trees is the same shared part.
        xy: Its centre in the image's pixels, which is the mean of its children's. In a
            hand-built model it is the part's place on its own lattice.
        evidence: The log-likelihood ratio of the part against background, in nats: the sum of its
            children's, less the cost of their displacements. A hidden child has minus the cost of
            its miss, and its own children have zero.
        visible: False if it is hidden: covered, missing, or all outside the image. Its place is
            then where the model expects it. In a learned model, a leaf with evidence under -1
            counts as missing too.
        children: Its parts; none for a leaf.
    """

    part: str
    xy: tuple[float, float]
    evidence: float
    visible: bool
    children: tuple["Parse", ...] = field(repr=False)


@dataclass(frozen=True, eq=False)
class Forest:
    """The parses of one tile."""

    parts: tuple[NDArray[np.int64], ...]  # the number of each plane's part, leaves first
    frame: NDArray[np.float64]  # (2, 3) from the tile's cells (y, x, 1) to the image's (x, y)
    image_shape: tuple[int, ...]
    levels: list[Nodes]
    names: Names = ()  # parts without them go by level and number
    steps: NDArray[np.intp] | None = None  # with these, a part is at its own lattice's place

    @property
    def made(self) -> "Forest":
        return self

    def tree(self, root: int, label: str) -> Parse:
        return self._grow(len(self.levels) - 1, root, None if self.names else label)

    def only(self, roots: NDArray[np.intp]) -> "Forest":
        """Those trees, which must be in rising order, numbered afresh."""
        kept = np.zeros(len(self.levels[-1].plane), bool)
        kept[roots] = True
        levels = [Nodes._make(each[kept] for each in self.levels[-1])]
        for nodes in self.levels[-2::-1]:
            numbers, kept = np.cumsum(kept) - 1, kept[nodes.parent]
            rows = np.flatnonzero(kept)
            some = Nodes._make(each[rows] for each in nodes)
            levels.insert(0, some._replace(parent=numbers[some.parent]))
        return replace(self, levels=levels)

    def posed(self, pose: Pose, image_shape: tuple[int, ...]) -> "Forest":
        """In another image, to which one pose takes this one's pixels."""
        return self.at_poses(pose, image_shape)[0]

    def shifted(self, by: complex) -> "Forest":
        frame = self.frame + np.array([[0, 0, by.real], [0, 0, by.imag]])
        return Forest(self.parts, frame, self.image_shape, self.levels, self.names, self.steps)

    def at_poses(self, poses: Pose, image_shape: tuple[int, ...]) -> list["Forest"]:
        """Likewise for each of several. They share their trees."""
        frames = poses.matrix @ np.vstack([self.frame, (0, 0, 1)])
        return [replace(self, frame=each, image_shape=image_shape) for each in frames]

    def _grow(self, height: int, node: int, name: str | None = None) -> Parse:
        nodes = self.levels[height]
        evidence = float(nodes.evidence[node]) / UNITS_PER_NAT
        if name is None:
            part = self.parts[height][nodes.plane[node]]
            name = self.names[height][part] if self.names else f"{height}:{part}"
        step = 1 if self.steps is None else self.steps[height]
        x, y = (self.frame @ [*(nodes.place[node] + 0.5) * step, 1]).tolist()
        if height == 0:
            inside = 0 <= y <= self.image_shape[0] and 0 <= x <= self.image_shape[1]
            # Learned parts hide no single leaf, so a small cover shows only in the evidence.
            shown = nodes.visible[node] and (self.steps is not None or evidence > MISSING)
            return Parse(name, (x, y), evidence, bool(inside and shown), ())
        first, last = np.searchsorted(self.levels[height - 1].parent, [node, node + 1])
        children = tuple(self._grow(height - 1, child) for child in range(first, last))
        if name == CARRIER:
            return replace(children[0], evidence=evidence)
        if self.steps is None:
            x, y = np.mean([child.xy for child in children], axis=0).tolist()
        return Parse(name, (x, y), evidence, any(child.visible for child in children), children)


class LaterForest:
    """One parse, which is made when it is first asked for."""

    def __init__(self, make: Callable[[], Forest]) -> None:
        self._make = make

    @cached_property
    def made(self) -> Forest:
        return self._make()

    def posed(self, pose: Pose, image_shape: tuple[int, ...]) -> "LaterForest":
        return LaterForest(partial(self._posed, pose, image_shape))

    def _posed(self, pose: Pose, image_shape: tuple[int, ...]) -> Forest:
        return self.made.posed(pose, image_shape)


def frame_of(window: Window, cell: tuple[float, float] | None = None) -> NDArray[np.float64]:
    """For a window whose cells are (height, width) pixels; by default, its pyramid level's."""
    down, across = cell or (cell_size(window.pyramid_level),) * 2
    return np.array([[0, across, across * window.left], [down, 0, down * window.top]], float)
