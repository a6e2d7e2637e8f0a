"""The device's parse trees, in the arrays that the CPU's top-down pass gives."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._gpu.top_down import EVIDENCE, INDEX, VISIBLE, X, Y
from partwise._inference.plan import Plan
from partwise._inference.top_down import Nodes


class Levels(Sequence[Nodes]):
    """Levels of (trees, slots, FIELDS), leaves first. They are unpacked only if a parse is read."""

    def __init__(self, plan: Plan, forest: list[NDArray[np.int32]]) -> None:
        self._plan, self._forest = plan, forest

    def __len__(self) -> int:
        return len(self._forest)

    def __getitem__(self, height: Any) -> Any:
        return self._unpacked[height]

    @cached_property
    def _unpacked(self) -> list[Nodes]:
        nobody = np.full(len(self._forest[-1]), -1)
        levels = [_nodes(self._forest[-1][:, 0], nobody, nobody)]
        filled = np.ones(len(nobody), bool)
        for stage, level in zip(self._plan.stages[::-1], self._forest[-2::-1], strict=True):
            slots = level.reshape(-1, np.diff(stage.first).max(), level.shape[2])
            live = slots[:, :, INDEX.value] >= 0
            parent, sibling = np.nonzero(live[filled])
            link = stage.first[levels[-1].plane[parent]] + sibling
            levels.append(_nodes(slots[live], parent, link))
            filled = live.ravel()
        return levels[::-1]


def _nodes(nodes: NDArray[np.int32], parent: NDArray[np.intp], link: NDArray[np.intp]) -> Nodes:
    wide = nodes.astype(np.int64)
    place, visible = wide[:, [Y.value, X.value]], wide[:, VISIBLE.value] != 0
    return Nodes(wide[:, INDEX.value], place, wide[:, EVIDENCE.value], visible, parent, link)
