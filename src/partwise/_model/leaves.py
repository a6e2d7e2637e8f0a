"""The leaf dictionary: small patterns of oriented gradient, or of a network's features."""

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
# The most samples along the side of a network's filter. A cell has two samples each way.
WIDEST_FEATURE = 16
# The greatest magnitude of one of its weights.
HEAVIEST_FEATURE = 64


@dataclass(frozen=True, eq=False)
class Leaves:
    """A leaf's evidence is the cosine between its filter and a whitened patch, less `chance`.

    That is the log-likelihood ratio of a von Mises-Fisher distribution about the filter against
    a uniform one, which is roughly what whitening makes of the background.
    """

    signed: bool  # whether an edge from dark to light differs from its reverse
    whitening: NDArray[np.int16]  # (PATCH_DEPTH, depth)
    centre: NDArray[np.int32]  # (depth,) the whitened mean of the background
    softening: float  # added to a patch's length in quadrature, so faint ones give little evidence
    filters: NDArray[np.int16]  # (depth, leaves)
    chance: int  # subtracted from every leaf's evidence
    # (ORIENTATIONS, side, side) filters of the samples, whose responses fill a cell in place of the
    # gradient's orientations. The side is even. Unless `signed`, each also stands for its negative.
    features: NDArray[np.float32] | None = None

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
        if self.features is not None:
            require_array("features", self.features, np.float32, (ORIENTATIONS, None, None))
            _, height, width = self.features.shape
            require(
                height == width and width in range(2, WIDEST_FEATURE + 1, 2),
                f"features of {height} x {width} are not an even square of up to {WIDEST_FEATURE}",
            )
            require(np.abs(self.features) <= HEAVIEST_FEATURE, "a feature is out of range")

    def __len__(self) -> int:
        return self.filters.shape[1]
