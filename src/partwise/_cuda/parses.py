"""The device's parse trees, in the arrays that the CPU's top-down pass gives."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from partwise._cuda.plan import is_mixed
from partwise._cuda.top_down import CHOICE, EVIDENCE, FIELDS, INDEX, VISIBLE, X, Y
from partwise._search.plan import Plan
from partwise._search.top_down import Nodes


def fetched(forests: Iterable[list[Tensor]], height: int) -> list[NDArray[np.int32]]:
    """Runs of trees with `height` levels above their leaves, as one forest on the host."""
    runs = [[level.cpu().numpy() for level in forest] for forest in forests]
    if not runs:
        return [np.empty((0, 1, FIELDS.value), np.int32)] * (height + 1)
    return [np.concatenate(level) for level in zip(*runs, strict=True)]


class Levels(Sequence[Nodes]):
    """Levels of (trees, slots, FIELDS), leaves first. They are unpacked only if a parse is read."""

    def __init__(self, plan: Plan, forest: list[NDArray[np.int32]], above: int = 0) -> None:
        """The maps had `above` rows of cells, of other images, before those of this one."""
        self._plan, self._forest, self._above = plan, forest, above

    def __len__(self) -> int:
        return len(self._forest)

    def __getitem__(self, height: Any) -> Any:
        return self._unpacked[height]

    @cached_property
    def _unpacked(self) -> list[Nodes]:
        nobody = np.full(len(self._forest[-1]), -1)
        levels = [_nodes(self._forest[-1][:, 0], nobody, nobody)]
        filled, nodes = np.ones(len(nobody), bool), self._forest[-1][:, 0]
        for stage, level in zip(self._plan.stages[::-1], self._forest[-2::-1], strict=True):
            slots = level.reshape(-1, np.diff(stage.first).max(), level.shape[2])
            live = slots[:, :, INDEX.value] >= 0
            parent, sibling = np.nonzero(live[filled])
            alternative = nodes[parent, (CHOICE if is_mixed(stage) else INDEX).value]
            filled, nodes = live.ravel(), slots[live]
            levels.append(_nodes(nodes, parent, stage.first[alternative] + sibling))
        for each, step in zip(levels[::-1], self._plan.steps, strict=True):
            each.place[:, 0] -= self._above // step[0]
        return levels[::-1]


def _nodes(nodes: NDArray[np.int32], parent: NDArray[np.intp], link: NDArray[np.intp]) -> Nodes:
    wide = nodes.astype(np.int64)
    place, visible = wide[:, [Y.value, X.value]], wide[:, VISIBLE.value] != 0
    return Nodes(wide[:, INDEX.value], place, wide[:, EVIDENCE.value], visible, parent, link)
