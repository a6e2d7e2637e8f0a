"""The leaf dictionary: small patterns of oriented gradient."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array

ORIENTATIONS = 12
PATCH_CELLS = 3
PATCH_DEPTH = PATCH_CELLS * PATCH_CELLS * ORIENTATIONS
# The kernels take this many leaves at a time.
LEAF_BLOCK = 64
# A whitened patch loses this many bits, to fit 16.
WHITENED_SHIFT = 12
# The length of a filter, in its integers.
UNIT_LENGTH = 2048
# The evidence for a cosine of 1, before `chance` is taken off.
FULL_EVIDENCE = 96


@dataclass(frozen=True, eq=False)
class Leaves:
    """A leaf's evidence is the cosine between its filter and a whitened patch, less `chance`.

    That is the log-likelihood ratio of a von Mises-Fisher distribution about the filter against
    a uniform one, which is roughly what whitening makes of the background.
    """

    signed: bool  # whether an edge from dark to light differs from its reverse
    whitening: NDArray[np.int16]  # (PATCH_DEPTH, depth)
    centre: NDArray[np.int32]  # (depth,) the whitened mean of the background
    softening: float  # added to a patch's length in quadrature, so that plain ones say little
    filters: NDArray[np.int16]  # (depth, leaves)
    chance: int

    def __post_init__(self) -> None:
        require_array("whitening", self.whitening, np.int16, (PATCH_DEPTH, None))
        depth = self.whitening.shape[1]
        require_array("centre", self.centre, np.int32, (depth,))
        require_array("filters", self.filters, np.int16, (depth, None))
        require(depth > 0 and depth % 16 == 0, f"depth {depth} is not a multiple of 16")
        require(
            len(self) > 0 and len(self) % LEAF_BLOCK == 0,
            f"{len(self)} leaves are not a multiple of {LEAF_BLOCK}",
        )
        require(0 < self.softening < 2**31, f"softening {self.softening} is out of range")
        require(self.chance in range(128 - FULL_EVIDENCE), f"chance {self.chance} is out of range")

    def __len__(self) -> int:
        return self.filters.shape[1]
