"""Which variants a search needs. A *variant* is an object made from one example at one pose."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._model.detector import ClassModel, Detector
from partwise._model.poses import ZOOMS, Ranges
from partwise._model.resolution import FINEST_PYRAMID_LEVEL

# The examples of a class that have variants.
MOST_POSED = 5
# Each takes about a millisecond to make, and adds to every search.
MAX_VARIANTS = 250_000
# A shape that is shorter than this, in pixels, is not sought.
SHORTEST = 5


class Wanted(NamedTuple):
    """A variant that serves at two pyramid levels has a row for each."""

    key: NDArray[np.int32]  # (n, 5) as `Templates.numbers_of` takes them
    pyramid_level: NDArray[np.int32]


def wanted_variants(classes: Sequence[ClassModel], ranges: Ranges) -> Wanted:
    """In the order of their classes.

    Raises:
        PartwiseError: If there are too many to search.
    """
    flips, turns = range(1 + ranges.mirror), ranges.turns
    sizes = [
        (label, *size)
        for label, shape in enumerate(classes)
        if ranges.rotate or shape.linear_head is None
        for size in _sizes(shape, ranges)
    ]
    count = len(sizes) * len(flips) * len(turns)
    if count > MAX_VARIANTS:
        raise PartwiseError(
            f"these scales and angles make {count:,} poses of the examples to search, and the "
            f"most is {MAX_VARIANTS:,}; narrow the ranges, or split the classes between models"
        )
    rows = [
        (label, exemplar, flip, turn, zoom, pyramid_level)
        for (label, exemplar, zoom, pyramid_level), flip, turn in product(sizes, flips, turns)
    ]
    table = np.array(rows, np.int32).reshape(-1, 6)
    return Wanted(table[:, :5], table[:, 5])


def has_variants(detector: Detector) -> bool:
    """Whether it has all that its ranges need."""
    keys = wanted_variants(detector.classes, detector.ranges).key
    return bool((detector.templates.numbers_of(keys) >= 0).all())


def most_varied(sides: NDArray[np.floating], count: int) -> list[int]:
    """Boxes that differ most, starting from the most typical."""
    if len(sides) <= count:
        return list(range(len(sides)))
    logs = np.log(sides)
    chosen = [int(np.abs(logs - np.median(logs, axis=0)).sum(axis=1).argmin())]
    while len(chosen) < count:
        gaps = np.linalg.norm(logs[:, None] - logs[chosen], axis=2).min(axis=1)
        gaps[chosen] = -1
        chosen.append(int(gaps.argmax()))
    return chosen


def _sizes(shape: ClassModel, ranges: Ranges) -> Iterator[tuple[int, int, int]]:
    """Example, zoom and pyramid level. Sizes an octave apart are one variant, two pyramid levels apart."""
    sides = np.array([each.full_sides for each in shape.exemplars])
    for number in most_varied(sides, MOST_POSED):
        size, length = shape.exemplars[number].size, float(sides[number].max())
        ends = shape.smallest * ranges.scales[0], shape.largest * ranges.scales[1]
        first, last = (round(ZOOMS * math.log2(end / size)) for end in ends)
        for step in range(first, last + 1):
            sought = length * 2 ** (step / ZOOMS)
            beyond = round(ZOOMS * math.log2(sought / shape.length))
            octaves = math.copysign((abs(beyond) + 1) // ZOOMS, beyond)
            pyramid_level = max(FINEST_PYRAMID_LEVEL, shape.pyramid_level + 2 * int(octaves))
            if sought >= min(SHORTEST, length):
                yield number, step - pyramid_level * ZOOMS // 2, pyramid_level
