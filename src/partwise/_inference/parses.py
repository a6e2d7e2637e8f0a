"""Parse trees: kept as the arrays of the top-down pass, and built only when asked for."""

from dataclasses import dataclass, field, replace

import numpy as np

from partwise._evidence.pyramid import Window
from partwise._inference.plan import Plan
from partwise._inference.top_down import Nodes
from partwise._model.hierarchy import CARRIER, UNITS_PER_NAT, Names
from partwise._model.rungs import cell_size


@dataclass(frozen=True)
class Parse:
    """A part, where it was found, and what it is made of.

    Attributes:
        part: Its name. The root has the class's label; `"2:17"` is part 17 of level 2, and level 0
            holds the leaves. The same name in two trees is the same shared part.
        xy: Its centre in the image's pixels, which is the mean of its children's.
        evidence: The log-likelihood ratio of the part against background, in nats: the sum of its
            children's, less the cost of their displacements. A hidden child has minus the cost of
            its miss, and its own children have zero.
        visible: False if it is hidden: covered, missing, or all outside the image. Its place is
            then where the model expects it.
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

    plan: Plan
    window: Window
    image_shape: tuple[int, ...]
    flipped: bool  # whether the tile is of the image's mirror image
    levels: list[Nodes]
    names: Names = ()  # parts without them go by level and number

    def tree(self, root: int, label: str | None) -> Parse:
        return self._grow(len(self.levels) - 1, root, label)

    def _grow(self, height: int, node: int, name: str | None = None) -> Parse:
        nodes = self.levels[height]
        evidence = float(nodes.evidence[node]) / UNITS_PER_NAT
        if height == 0:
            cell = nodes.place[node] + (self.window.top, self.window.left) + 0.5
            y, x = (cell * cell_size(self.window.rung)).tolist()
            inside = 0 <= y <= self.image_shape[0] and 0 <= x <= self.image_shape[1]
            x = self.image_shape[1] - x if self.flipped else x
            visible = bool(inside and nodes.visible[node])
            return Parse(self._name(0, nodes.plane[node]), (x, y), evidence, visible, ())
        first, last = np.searchsorted(self.levels[height - 1].parent, [node, node + 1])
        children = tuple(self._grow(height - 1, child) for child in range(first, last))
        x, y = np.mean([child.xy for child in children], axis=0).tolist()
        if name is None:
            name = self._name(height, self.plan.stages[height - 1].parts[nodes.plane[node]])
        if name == CARRIER:
            return replace(children[0], evidence=evidence)
        return Parse(name, (x, y), evidence, any(child.visible for child in children), children)

    def _name(self, height: int, part: int) -> str:
        return self.names[height][part] if self.names else f"{height}:{part}"
