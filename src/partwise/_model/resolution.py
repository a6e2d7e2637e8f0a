"""Which pyramid level a shape is searched at.

At pyramid level r a *cell*, the step of the leaves' lattice, is 2^(r/2) pixels. Finer cells see
more detail, and each level down doubles the work.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Finer cells than these hold nothing that the pixels do not.
FINEST_PYRAMID_LEVEL = -1
COARSEST_PYRAMID_LEVEL = 40

# Trained templates use this level where their class's median size then spans from FEWEST_CELLS to
# MOST_CELLS, and otherwise the nearest at which it does.
USUAL_PYRAMID_LEVEL = 4
FEWEST_CELLS = 8.0
MOST_CELLS = 14.0
# An instance below the median size makes do with this many cells before it takes a finer level.
LEAST_CELLS = 3.5

# A posed template's size spans about this many cells. With fewer across it, a narrow shape is not
# proposed beside text or among its own kind.
POSED_CELLS = 11.0
# But its longer side spans at most about this many times as many.
POSED_STRETCH = 1.5
# That side makes do with this range to share a level, since each has its leaves to compute.
POSED_RANGE = (3.5, 20.0)
# Classes that are too small for a level stay on it if they are no more than this share of all,
SPECKS = 0.02
# and span this many cells there.
SPECK_CELLS = 0.5


def cell_size(pyramid_level: Any) -> Any:
    return 2 ** (pyramid_level / 2)


def nearest_pyramid_level(cell: Any) -> Any:
    return np.maximum(FINEST_PYRAMID_LEVEL, np.rint(2 * np.log2(cell))).astype(int)


def shared_pyramid_levels(
    lengths: NDArray[np.float64], sizes: NDArray[np.float64], taken: Iterable[int] = ()
) -> NDArray[np.intp]:
    """Few levels for the posed templates of these shapes, preferring those `taken`.

    A shape's length is its longer side, and its size the geometric mean of its sides.
    """
    spans = np.maximum(sizes, lengths / POSED_STRETCH)
    levels, waiting = np.zeros(len(lengths), np.intp), np.ones(len(lengths), bool)
    offered, (fewest, most) = sorted(set(taken)), POSED_RANGE
    while waiting.any():
        usual = np.quantile(spans[waiting], 0.5, method="lower")
        level = offered.pop() if offered else int(nearest_pyramid_level(usual / POSED_CELLS))
        cells = lengths / cell_size(level)
        served = (cells <= most) & ((cells >= fewest) | (level == FINEST_PYRAMID_LEVEL))
        specks = waiting & (cells >= SPECK_CELLS) & (cells < fewest)
        served |= specks & (specks.mean() <= SPECKS)
        levels[waiting & served] = level
        waiting &= ~served
    return levels


class Resolution(NamedTuple):
    """What sets the pyramid level of a class's trained templates. The fields may be arrays."""

    median: Any  # of its examples' sizes, in pixels
    photographic: Any  # a photograph's detail is worth one level more than a drawing's

    def pyramid_level(self, size: Any) -> Any:
        """For an instance of `size` pixels."""
        usual = np.minimum(nearest_pyramid_level(self.median / FEWEST_CELLS), USUAL_PYRAMID_LEVEL)
        coarsest = nearest_pyramid_level(size / LEAST_CELLS / 2**0.25)
        level = np.maximum(nearest_pyramid_level(size / MOST_CELLS), np.minimum(usual, coarsest))
        return np.maximum(FINEST_PYRAMID_LEVEL, level - self.photographic)
