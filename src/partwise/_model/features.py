"""Feature leaves: the first filters of a trained network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array
from partwise._model.leaves import LEAF_BLOCK

# The widest filter, in samples. A cell has two each way.
MAX_SIDE = 31


@dataclass(frozen=True, eq=False)
class Features:
    """A leaf's evidence is the greatest cosine, over a cell, between its filter and the image.

    The cosine is taken within the space that the filters span, so what no filter sees does not
    lower it. That space has one more axis, along which every patch measures `softening`. Plain
    patches lie along it, and it is the filter of the leaves that follow the network's.
    """

    signed: bool  # if not, a filter also stands for its negative
    basis: NDArray[np.float32]  # (depth, side, side) orthonormal, and each of zero sum
    filters: NDArray[np.float32]  # (features, depth) of unit length
    softening: float  # in grey levels

    def __post_init__(self) -> None:
        require_array("basis", self.basis, np.float32, (None, None, None))
        depth, side, width = self.basis.shape
        require_array("filters", self.filters, np.float32, (None, depth))
        require(side == width and side % 2 and side <= MAX_SIDE, "a basis has a wrong window")
        require(0 < depth < LEAF_BLOCK, f"depth {depth} is out of range")
        require(0 < len(self.filters) < LEAF_BLOCK, "too few or too many features")
        require(np.abs(self.basis) <= 1.001, "a basis is not of unit length")
        require(np.abs(np.linalg.norm(self.filters, axis=1) - 1) < 1e-3, "a filter is not a unit")
        require(1e-3 < self.softening < 1e6, f"softening {self.softening} is out of range")

    def __len__(self) -> int:
        """The kernels take a whole block, so the leaf of plain patches fills what is left."""
        return LEAF_BLOCK
