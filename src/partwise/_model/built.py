"""A model that was built by hand. It is purely generative: it has no linear head."""

from dataclasses import dataclass

import numpy as np

from partwise._model.checks import require
from partwise._model.edges import DIRECTIONS, Edges
from partwise._model.hierarchy import CARRIER, UNITS_PER_NAT, Hierarchy, Names
from partwise._model.pixel_templates import PixelTemplates

# No leaf's evidence goes beyond this, and beyond the image's border all have minus this.
MOST_EVIDENCE = 1000 * UNITS_PER_NAT
# In cells. Each tile of an image has margins as wide as an object.
MAX_EXTENT = 1024


@dataclass(frozen=True, eq=False)
class HandBuilt:
    leaves: PixelTemplates | Edges
    hierarchy: Hierarchy
    names: Names
    least_visible: float  # the share of its leaves that a detection must show

    def __post_init__(self) -> None:
        count = DIRECTIONS if isinstance(self.leaves, Edges) else len(self.leaves)
        require(count == self.hierarchy.leaves, "the counts of leaves differ")
        require(list(map(len, self.names)) == self.hierarchy.sizes, "names and parts differ")
        require(CARRIER not in (*self.names[0], *self.names[-1]), "a name is empty")
        require(self.hierarchy.fits(np.int32, MOST_EVIDENCE), "an object has too many leaves")
        extent = np.maximum(self.hierarchy.margins.max(axis=0), self.hierarchy.steps[-1])
        require(extent <= MAX_EXTENT, f"an object reaches over {MAX_EXTENT} cells from its root")
        require(0 <= self.least_visible <= 1, f"least_visible {self.least_visible} is not 0 to 1")
