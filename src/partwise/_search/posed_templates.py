"""Which posed templates the rigid classes need, to cover some ranges of pose."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._features.contrast import gain_of_example
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.poses import ZOOMS, Ranges
from partwise._model.resolution import FINEST_PYRAMID_LEVEL, cell_size

# The exemplars of a class that have posed templates.
MOST_POSED = 5
# Each takes about a millisecond to make, and adds to every search.
MAX_POSED_TEMPLATES = 250_000
# A shape that is shorter than this, in pixels, is not sought.
SHORTEST = 5
# The most cells that a posed template may cover, with its rim. There is a leaf to four cells, and
# the passes add up the evidence of 239 in 16 bits. The rest is room for the lattice's rounding.
MOST_COVERED = 830
# Parts of level 1 are kept whole, which adds about this many cells to each of its sides.
RIM = 3


class Wanted(NamedTuple):
    """A template that serves at two pyramid levels has a row for each."""

    key: NDArray[np.int32]  # (n, 5) as `Templates.numbers_of` takes them
    pyramid_level: NDArray[np.int32]


def wanted_templates(classes: Sequence[ClassModel], ranges: Ranges) -> Wanted:
    """In the order of their classes.

    Raises:
        PartwiseError: If there are too many to search.
    """
    posed = ((label, shape) for label, shape in enumerate(classes) if shape.rigid)
    sizes = [(label, *size) for label, shape in posed for size in _sizes(shape, ranges)]
    flips = range(1 + ranges.mirror)
    count = len(flips) * len(ranges.turns) * len(sizes)
    if count > MAX_POSED_TEMPLATES:
        raise PartwiseError(
            f"these scales and angles make {count:,} poses of the examples to search, and the most "
            f"is {MAX_POSED_TEMPLATES:,}; narrow the ranges, or split the classes between models"
        )
    rows = [
        (label, exemplar, flip, turn, zoom, level)
        for label, exemplar, zoom, level in sizes
        for flip, turn in product(flips, ranges.turns)
    ]
    table = np.array(rows, np.int32).reshape(-1, 6)
    return Wanted(table[:, :5], table[:, 5])


def has_posed_templates(detector: Detector) -> bool:
    """Whether it has all that its ranges need."""
    keys = wanted_templates(detector.classes, detector.ranges).key
    return bool((detector.templates.numbers_of(keys) >= 0).all())


def posed_exemplars(shape: ClassModel) -> list[int]:
    """The numbers of those that get posed templates."""
    if shape.ink:
        return list(shape.ink.styles)
    return most_varied(np.array([each.full_sides for each in shape.exemplars]), MOST_POSED)


def gain_of_class(shape: ClassModel) -> int:
    """What the image is amplified by for its posed templates: enough for the faintest."""
    return max(gain_of_example(shape.sought[n]) for n in posed_exemplars(shape))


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
    """Exemplar, zoom and pyramid level. One template serves for sizes an octave apart."""
    for number in posed_exemplars(shape):
        exemplar = shape.sought[number]
        size, (width, length) = exemplar.size, sorted(exemplar.trimmed.full_sides.tolist())
        ends = shape.smallest * ranges.scales[0], shape.largest * ranges.scales[1]
        first, last = (round(ZOOMS * math.log2(end / size)) for end in ends)
        for step in range(first, last + 1):
            sought = length * 2 ** (step / ZOOMS)
            beyond = round(ZOOMS * math.log2(sought / shape.length))
            octaves = math.copysign((abs(beyond) + 1) // ZOOMS, beyond)
            level = max(FINEST_PYRAMID_LEVEL, shape.pyramid_level + 2 * int(octaves))
            while _covered(sought / cell_size(level), width / length) > MOST_COVERED:
                level += 2
            if sought >= min(SHORTEST, length):
                yield number, step - level * ZOOMS // 2, level


def _covered(length: float, aspect: float) -> float:
    """The cells under a template that is `length` cells long, and `aspect` times that wide."""
    return (length + RIM) * (aspect * length + RIM)
