"""The ladder of resolutions. At rung r a cell, the step of the leaves' lattice, is 2^(r/2) px."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Finer cells than these hold nothing that the pixels do not.
FINEST_RUNG = -1
COARSEST_RUNG = 40
# A class's median size spans from FEWEST_CELLS to MOST_CELLS, at USUAL_RUNG where that fits.
# Finer cells see more detail, and each rung down doubles the work.
FEWEST_CELLS, MOST_CELLS, USUAL_RUNG = 8.0, 14.0, 4
# An instance below the median makes do with this many cells before it takes a finer rung.
LEAST_CELLS = 3.5
# A variant's longer side spans about POSED_CELLS. It makes do with anything in POSED_RANGE to share
# a rung with other classes, since each rung has leaves of its own to compute.
POSED_CELLS, POSED_RANGE = 11.0, (3.5, 20.0)
# Specks that are no more than this share of the classes make do with this many cells.
SPECKS, SPECK_CELLS = 0.02, 0.5


def cell_size(rung: Any) -> Any:
    return 2 ** (rung / 2)


def nearest_rung(cell: Any) -> Any:
    return np.maximum(FINEST_RUNG, np.rint(2 * np.log2(cell))).astype(int)


def shared_rungs(lengths: NDArray[np.float64], taken: Iterable[int] = ()) -> NDArray[np.intp]:
    """Few rungs for the variants of shapes of these lengths, starting with those `taken`."""
    rungs, waiting = np.zeros(len(lengths), np.intp), np.ones(len(lengths), bool)
    offered = sorted(set(taken))
    while waiting.any():
        usual = np.quantile(lengths[waiting], 0.5, method="lower")
        rung = offered.pop() if offered else int(nearest_rung(usual / POSED_CELLS))
        cells = lengths / cell_size(rung)
        served = (cells <= POSED_RANGE[1]) & ((cells >= POSED_RANGE[0]) | (rung == FINEST_RUNG))
        specks = waiting & (cells >= SPECK_CELLS) & (cells < POSED_RANGE[0])
        served |= specks & (specks.mean() <= SPECKS)
        rungs[waiting & served] = rung
        waiting &= ~served
    return rungs


class Gauge(NamedTuple):
    """What sets a class's working resolution. The fields may be arrays."""

    median: Any  # of its examples' sizes, in pixels
    textured: Any  # a photograph's detail is worth one rung more than a drawing's

    def rung(self, size: Any) -> Any:
        """The rung for an instance of `size` pixels."""
        usual = np.minimum(nearest_rung(self.median / FEWEST_CELLS), USUAL_RUNG)
        coarsest = nearest_rung(size / LEAST_CELLS / 2**0.25)
        rung = np.maximum(nearest_rung(size / MOST_CELLS), np.minimum(usual, coarsest))
        return np.maximum(FINEST_RUNG, rung - self.textured)
