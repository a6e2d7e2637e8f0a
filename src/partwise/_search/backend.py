"""The dense stages, which are all that a device computes. Every decision is made outside them."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import cells_and_leaves, leaf_evidence, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise._model.edges import Edges
from partwise._model.leaves import Leaves
from partwise._search.bottom_up import Evidence, Maps, bottom_up
from partwise._search.plan import Plan


class Backend(Protocol):
    """Arrays are the host's, and may be scratch. Any thread may call."""

    def leaf_evidence(
        self, leaves: Leaves | Edges, pyramid: Pyramid, window: Window
    ) -> NDArray[np.int8]:
        """Each leaf's evidence at each cell of the window, as (height, width, leaves)."""

    def cells_and_leaves(
        self, leaves: Leaves | Edges, pyramid: Pyramid, window: Window
    ) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
        """The cells too, with grain taken for blank paper, as posed templates need them."""

    def bottom_up(self, plan: Plan, leaves: Maps, roots: bool = True) -> Evidence:
        """The spreads of each stage, and the roots' evidence; or neither of the top stage."""


class Cpu:
    def leaf_evidence(
        self, leaves: Leaves | Edges, pyramid: Pyramid, window: Window
    ) -> NDArray[np.int8]:
        return leaf_evidence(prepare(leaves), pyramid, window)

    def cells_and_leaves(
        self, leaves: Leaves | Edges, pyramid: Pyramid, window: Window
    ) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
        return cells_and_leaves(prepare(leaves), pyramid, window)

    def bottom_up(self, plan: Plan, leaves: Maps, roots: bool = True) -> Evidence:
        return bottom_up(plan, leaves, roots)


CPU: Backend = Cpu()
