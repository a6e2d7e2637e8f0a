"""The ladder of resolutions. At pyramid level r a cell, the step of the leaves' lattice, is 2^(r/2) px."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Finer cells than these hold nothing that the pixels do not.
FINEST_PYRAMID_LEVEL = -1
COARSEST_PYRAMID_LEVEL = 40
# A class's median size spans from FEWEST_CELLS to MOST_CELLS, at USUAL_PYRAMID_LEVEL where that fits.
# Finer cells see more detail, and each pyramid level down doubles the work.
FEWEST_CELLS, MOST_CELLS, USUAL_PYRAMID_LEVEL = 8.0, 14.0, 4
# An instance below the median makes do with this many cells before it takes a finer pyramid level.
LEAST_CELLS = 3.5
# A variant's longer side spans about POSED_CELLS. It makes do with anything in POSED_RANGE to share
# a pyramid level with other classes, since each pyramid level has leaves of its own to compute.
POSED_CELLS, POSED_RANGE = 11.0, (3.5, 20.0)
# Specks that are no more than this share of the classes make do with this many cells.
SPECKS, SPECK_CELLS = 0.02, 0.5


def cell_size(pyramid_level: Any) -> Any:
    return 2 ** (pyramid_level / 2)


def nearest_pyramid_level(cell: Any) -> Any:
    return np.maximum(FINEST_PYRAMID_LEVEL, np.rint(2 * np.log2(cell))).astype(int)


def shared_pyramid_levels(
    lengths: NDArray[np.float64], taken: Iterable[int] = ()
) -> NDArray[np.intp]:
    """Few pyramid levels for the variants of shapes of these lengths, starting with those `taken`."""
    pyramid_levels, waiting = np.zeros(len(lengths), np.intp), np.ones(len(lengths), bool)
    offered = sorted(set(taken))
    while waiting.any():
        usual = np.quantile(lengths[waiting], 0.5, method="lower")
        pyramid_level = (
            offered.pop() if offered else int(nearest_pyramid_level(usual / POSED_CELLS))
        )
        cells = lengths / cell_size(pyramid_level)
        served = (cells <= POSED_RANGE[1]) & (
            (cells >= POSED_RANGE[0]) | (pyramid_level == FINEST_PYRAMID_LEVEL)
        )
        specks = waiting & (cells >= SPECK_CELLS) & (cells < POSED_RANGE[0])
        served |= specks & (specks.mean() <= SPECKS)
        pyramid_levels[waiting & served] = pyramid_level
        waiting &= ~served
    return pyramid_levels


class Resolution(NamedTuple):
    """What sets a class's working resolution. The fields may be arrays."""

    median: Any  # of its examples' sizes, in pixels
    photographic: Any  # a photograph's detail is worth one pyramid level more than a drawing's

    def pyramid_level(self, size: Any) -> Any:
        """The pyramid level for an instance of `size` pixels."""
        usual = np.minimum(nearest_pyramid_level(self.median / FEWEST_CELLS), USUAL_PYRAMID_LEVEL)
        coarsest = nearest_pyramid_level(size / LEAST_CELLS / 2**0.25)
        pyramid_level = np.maximum(
            nearest_pyramid_level(size / MOST_CELLS), np.minimum(usual, coarsest)
        )
        return np.maximum(FINEST_PYRAMID_LEVEL, pyramid_level - self.photographic)
