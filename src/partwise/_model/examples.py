"""Labelled images, as learning and evaluation take them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import Boxes

Grey = NDArray[np.uint8]
WHITE = 255


@dataclass(frozen=True, eq=False)
class Picture:
    grey: Grey  # laid on white
    opacity: Grey | None = None  # None where all of it is opaque


@dataclass(frozen=True, eq=False)
class Page:
    """An image and its boxes. A crop has one label and no boxes: the object fills it."""

    name: str  # for messages
    read: Callable[[], Picture]
    labels: tuple[str, ...] = ()
    boxes: Boxes | None = None
    crowded: bool = False  # whether some instances are known to have no box of their own
