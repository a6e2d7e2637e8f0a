"""The examples that a model keeps, so that it can draw, compare and pose them later."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array
from partwise._model.examples import WHITE, Chroma, Grey

MAX_OCTAVE = 12
# What differs from the paper by less than this share of the contrast is its grain.
FAINT = 0.2


@dataclass(frozen=True, eq=False)
class Exemplar:
    """An example and a little of its surroundings. Lengths are in its own pixels, as (y, x)."""

    grey: Grey  # laid on white
    opacity: Grey | None  # None if the surroundings are its own page's
    octave: int  # how often the example was halved
    centre: NDArray[np.float32]  # of its box
    sides: NDArray[np.float32]
    paper: float
    ink: float
    plain: bool  # whether the paper is of one grey, as in a drawing
    cut_out: bool  # whether it came with transparent pixels
    chroma: Chroma | None = None  # None if it has no colour

    def __post_init__(self) -> None:
        require_array("an exemplar", self.grey, np.uint8, (None, None))
        if self.opacity is not None:
            require_array("an exemplar's opacity", self.opacity, np.uint8, self.grey.shape)
        if self.chroma is not None:
            require_array("an exemplar's chroma", self.chroma, np.uint8, (2, *self.grey.shape))
        for name in ("centre", "sides"):
            require_array(f"an exemplar's {name}", getattr(self, name), np.float32, (2,))
        shape = np.array(self.grey.shape)
        require(
            (shape > 0) & (self.sides > 0) & (self.sides <= 4 * shape),
            "an exemplar's box does not fit it",
        )
        require(np.abs(self.centre - shape / 2) <= shape, "an exemplar's box is outside it")
        require(self.octave in range(MAX_OCTAVE + 1), f"octave {self.octave} is out of range")
        require([0 <= tone <= WHITE for tone in (self.paper, self.ink)], "a tone is not a grey")

    @property
    def size(self) -> float:
        """In the example's pixels."""
        return math.sqrt(self.sides.prod()) * 2**self.octave

    @property
    def full_sides(self) -> NDArray[np.float32]:
        """In the example's pixels."""
        return self.sides * 2**self.octave

    def on_paper(self) -> NDArray[np.float32]:
        """Its grey levels, with its own paper wherever it is transparent."""
        levels = self.grey.astype(np.float32)
        if self.opacity is not None:
            ground = self.paper if self.plain else (self.paper + self.ink) / 2
            levels += (1 - self.opacity / np.float32(WHITE)) * np.float32(ground - WHITE)
        return levels.clip(0, WHITE)

    def framed(self) -> tuple[Grey, complex]:
        """An image whose border's levels may go on outside it, and its box's centre as x + iy."""
        grey, rim = np.rint(self.on_paper()).astype(np.uint8), 0
        if self.plain and self.opacity is not None:
            rim = math.ceil(self.sides.max() / 8)  # so that halvings end in paper too
            grey = np.pad(grey, rim, constant_values=round(self.paper))
        return grey, complex(*(self.centre[::-1] + rim))

    @property
    def corner(self) -> NDArray[np.intp]:
        """The top left pixel of its box."""
        last = np.subtract(self.grey.shape, 1)
        return np.rint(self.centre - self.sides / 2).clip(0, last).astype(np.intp)

    @cached_property
    def figure(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The centre and the sides of what its box holds, without margins of plain paper."""
        inked = np.abs(self.crop() - np.float32(self.paper)) > FAINT * abs(self.ink - self.paper)
        if not (self.plain and inked.any()):
            return self.centre.astype(float), self.sides.astype(float)
        places = np.argwhere(inked) + self.corner
        low, high = places.min(axis=0), places.max(axis=0) + 1
        return (low + high) / 2, (high - low).astype(float)

    @cached_property
    def trimmed(self) -> "Exemplar":
        """With its box cut down to what is not transparent."""
        if self.opacity is None or not self.opacity.any():
            return self
        spans = np.array([np.flatnonzero(self.opacity.any(axis=a))[[0, -1]] for a in (1, 0)])
        low = np.maximum(spans[:, 0], self.centre - self.sides / 2).astype(np.float32)
        high = np.minimum(spans[:, 1] + 1, self.centre + self.sides / 2).astype(np.float32)
        return replace(self, centre=(low + high) / 2, sides=np.maximum(high - low, np.float32(1)))

    def crop(self) -> Grey:
        """What its box holds."""
        (top, left), (height, width) = self.corner, np.ceil(self.sides).astype(int)
        return np.rint(self.on_paper()[top : top + height, left : left + width]).astype(np.uint8)
