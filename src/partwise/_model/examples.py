"""Labelled images, as learning and evaluation take them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import Boxes

Grey = NDArray[np.uint8]
WHITE = 255
Chroma = NDArray[np.uint8]  # (2, height, width) Cb and Cr, as in JPEG
NEUTRAL = 128  # the chroma of any grey
# An image whose chroma is all within this many levels of that has no colour.
COLORLESS = 4


@dataclass(frozen=True, eq=False)
class Picture:
    grey: Grey  # laid on white
    opacity: Grey | None = None  # None where all of it is opaque
    chroma: Chroma | None = None  # None if it has no colour, or was read without
    dpi: float | None = None  # its pixels to an inch; None unless its file states a real one
    as_painted: Grey | None = None  # `grey` before light lines on transparent were made dark


class Reader(Protocol):
    def __call__(self, *, color: bool = False) -> Picture:
        """Decode an image; with `color`, its chroma too."""


def in_memory(picture: Picture) -> Reader:
    return lambda *, color=False: picture


def unless_colorless(chroma: Chroma | None) -> Chroma | None:
    if chroma is None or NEUTRAL - COLORLESS <= chroma.min() <= chroma.max() <= NEUTRAL + COLORLESS:
        return None
    return chroma


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """An image and its boxes. A crop has one label and no boxes: the object fills it."""

    name: str  # for messages
    read: Reader
    labels: tuple[str, ...] = ()
    boxes: Boxes | None = None
    crowded: bool = False  # whether some instances are known to have no box of their own
    box_name: str | None = None  # for messages, if its one box was given as an option
    erased: NDArray[np.bool_] | None = None  # what does not count of its one box, at any size
    # (n, 3) of each box that was drawn as a rotated one: its height and width before it is turned,
    # and its angle in degrees counter-clockwise as seen (as `Pose.angle`); NaN for a box that was
    # drawn upright. None if none is. `boxes` stays the upright box around it.
    rotated: NDArray[np.float64] | None = None
