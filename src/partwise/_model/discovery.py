"""What discovery leaves in a model: its dictionaries, and each part's statistics."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array
from partwise._model.edges import Edges
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import Leaves
from partwise._model.resolution import COARSEST_PYRAMID_LEVEL, FINEST_PYRAMID_LEVEL

# The levels of 2 x 2 blocks, which classes are made of. Those above are pairs.
BLOCK_LEVELS = 2
MAX_LEVELS = 16
MAX_REACH = 512  # of a part from its root, in cells


@dataclass(frozen=True, eq=False)
class Tally:
    """The detections of one level's parts in the sample of the unlabelled images."""

    threshold: NDArray[np.float32]  # the evidence at which each is detected
    count: NDArray[np.int32]
    best: NDArray[np.uint8]  # (parts, matches, side, side) thumbnails; blank beyond its count

    def __post_init__(self) -> None:
        require_array("a threshold", self.threshold, np.float32, (None,))
        require_array("a count", self.count, np.int32, self.threshold.shape)
        require_array("the best matches", self.best, np.uint8, (len(self.count), None, None, None))
        require(self.best.size > 0, "the best matches have no pixels")
        require((self.threshold > 0) & (self.count >= 0), "a threshold or count is out of range")


@dataclass(frozen=True, eq=False)
class Discovery:
    leaves: Leaves | Edges
    hierarchy: Hierarchy
    pyramid_level: int  # at which the images were sampled
    tallies: tuple[Tally, ...]  # leaves first

    def __post_init__(self) -> None:
        hierarchy = self.hierarchy
        require(len(self.leaves) == hierarchy.leaves, "the counts of leaves differ")
        require(BLOCK_LEVELS <= len(hierarchy.levels) <= MAX_LEVELS, "too few or too many levels")
        require([len(each.count) for each in self.tallies] == hierarchy.sizes, "tallies differ")
        require(
            FINEST_PYRAMID_LEVEL <= self.pyramid_level <= COARSEST_PYRAMID_LEVEL,
            f"pyramid level {self.pyramid_level} is out of range",
        )
        require(hierarchy.fits(np.int32, 128), "a discovered part has too many leaves")
        for height in range(1, len(hierarchy.sizes)):
            reach = max(hierarchy.up_to(height).margins.max(), hierarchy.steps[height].max())
            require(0 <= reach <= MAX_REACH, f"a discovered part reaches over {MAX_REACH} cells")


@dataclass(frozen=True)
class Census:
    """How often a discovered class was detected, and the part that it grew from."""

    count: int  # in the whole pile, at the default threshold
    level: int  # of the composition that it was completed from
    part: int

    def __post_init__(self) -> None:
        require(min(self.count, self.level, self.part) >= 0, "a class's census is negative")


@dataclass(frozen=True, eq=False)
class Classless:
    """The model of a pile in which no whole shape repeats. Parts of shapes still may."""

    discovery: Discovery | None
