"""Leaves that are small pictures: the image model of Yuille and Mottaghi's section 3.

The image is a lattice of cells, each the size of a pixel template. A leaf prints its template in
its cell. Any other cell is background: bare paper or, with probability `clutter`, a stray template.
Every pixel then gets independent Gaussian noise.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array

# Grey levels. They leave room for noise before it clips at white and black.
PAPER = 215.0
INK = 40.0
MAX_SIDE = 64
# Less noise would make a wrong pixel cost more than the integers hold.
LEAST_NOISE = 0.02


@dataclass(frozen=True, eq=False)
class PixelTemplates:
    ink: NDArray[np.float32]  # (leaves, height, width) from 0, paper, to 1
    noise: float  # its deviation, as a share of the contrast between ink and paper
    clutter: float

    def __post_init__(self) -> None:
        require_array("the leaves' ink", self.ink, np.float32, (None, None, None))
        require(self.ink.size > 0, "the leaves have no pixels")
        require(max(self.cell) <= MAX_SIDE, f"a leaf's picture is over {MAX_SIDE} px on a side")
        require((self.ink >= 0) & (self.ink <= 1), "a leaf's ink is not from 0 to 1")
        require(LEAST_NOISE <= self.noise <= 10, f"noise {self.noise} is not {LEAST_NOISE} to 10")
        require(0 <= self.clutter < 1, f"clutter {self.clutter} is not from 0 to under 1")

    def __len__(self) -> int:
        return len(self.ink)

    @property
    def cell(self) -> tuple[int, int]:
        return self.ink.shape[1], self.ink.shape[2]

    @property
    def greys(self) -> NDArray[np.float64]:
        """Each pixel template without noise, and last bare paper."""
        return PAPER + (INK - PAPER) * np.pad(self.ink.astype(float), ((0, 1), (0, 0), (0, 0)))

    @property
    def deviation(self) -> float:
        """Of the noise, in grey levels."""
        return self.noise * (PAPER - INK)

    @property
    def background(self) -> NDArray[np.float64]:
        """How often a background cell holds each of `greys`."""
        return np.append(np.full(len(self), self.clutter / len(self)), 1 - self.clutter)
