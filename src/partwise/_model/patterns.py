"""Direct evidence for posed templates (Yuille and Mottaghi, section 6.3).

A template's *pattern* is its example's cells under its leaves. Shared leaves are too coarse to tell
a thousand shapes apart, and patterns are not.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array
from partwise._model.hierarchy import runs
from partwise._model.leaves import ORIENTATIONS

# Leaves stand at sites this many cells apart, so neighbouring patches overlap by one cell.
PITCH = 2
# Roots are this many cells apart.
STEP = 4


@dataclass(frozen=True, eq=False)
class Patterns:
    """Template t has the sites `first[t]` to `first[t + 1]`. A trained template has none."""

    first: NDArray[np.int32]  # (templates + 1,)
    site: NDArray[np.int8]  # (sites, 2) from the root, in steps of PITCH
    cells: NDArray[np.uint8]  # (sites, ORIENTATIONS)

    def __post_init__(self) -> None:
        require_array("first", self.first, np.int32, (None,))
        require_array("site", self.site, np.int8, (None, 2))
        require_array("cells", self.cells, np.uint8, (len(self.site), ORIENTATIONS))
        require(len(self.first) > 1, "there are no patterns")
        require(self.first[[0, -1]] == (0, len(self.site)), "patterns and sites do not add up")
        require(self.first[1:] >= self.first[:-1], "patterns are out of order")

    def __len__(self) -> int:
        return len(self.first) - 1

    def only(self, templates: NDArray[np.intp]) -> "Patterns":
        sites, first = runs(self.first, templates)
        return Patterns(first, self.site[sites], self.cells[sites])


def no_patterns(templates: int) -> Patterns:
    nothing = np.empty((0, 2), np.int8), np.empty((0, ORIENTATIONS), np.uint8)
    return Patterns(np.zeros(templates + 1, np.int32), *nothing)


def in_a_row(lots: Sequence[Patterns]) -> Patterns:
    """The patterns, concatenated."""
    return Patterns(
        np.concatenate([[0], *(np.diff(each.first) for each in lots)]).cumsum(dtype=np.int32),
        np.concatenate([each.site for each in lots]),
        np.concatenate([each.cells for each in lots]),
    )
