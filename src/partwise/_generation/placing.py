"""Where sampled objects go: anywhere that they fit, with equal chances, and never on each other."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._geometry.boxes import Boxes, intersections
from partwise._model.examples import Grey
from partwise._search.parses import Forest

# The attempts at a place, and at a whole layout. More fill a tighter image, and fail more slowly.
MAX_TRIES = 200
# The default image's area for each object, in areas of the largest. Less is harder to lay out.
AREA_PER_OBJECT = 5.0


class Scene(NamedTuple):
    image: Grey
    xyxy: Boxes
    trees: list[Forest]  # each with one root


def default_shape(extents: Sequence[NDArray[np.floating]], min_extent: float) -> tuple[int, int]:
    """A square that holds objects of these (height, width) with ease."""
    longest = max([min_extent, *map(max, extents)])
    side = math.ceil(longest * math.sqrt(AREA_PER_OBJECT * max(1, len(extents))))
    return side, side


def place(
    bounds: Sequence[NDArray[np.floating]],
    shape: Sequence[int],
    step: NDArray[np.integer],
    rng: np.random.Generator,
) -> NDArray[np.intp]:
    """Whole steps (y, x) that move each (top, left, bottom, right) into `shape`, apart."""
    boxes = np.reshape(bounds, (-1, 4))
    low, high = np.ceil(-boxes[:, :2] / step), np.floor((shape - boxes[:, 2:]) / step)
    for _ in range(MAX_TRIES * (low <= high).all()):
        moves, placed = [], np.empty((0, 4))
        for box, first, last in zip(boxes, low, high, strict=True):
            tried = rng.integers(first, last, (MAX_TRIES, 2), endpoint=True)
            there = box + np.tile(tried * step, 2)
            free = np.flatnonzero(~intersections(there, placed).any(axis=1))
            if not len(free):
                break
            moves.append(tried[free[0]])
            placed = np.vstack([placed, there[free[0]]])
        else:
            return np.array(moves, np.intp).reshape(-1, 2)
    raise PartwiseError("the objects do not fit in an image of that size; give a larger one")
