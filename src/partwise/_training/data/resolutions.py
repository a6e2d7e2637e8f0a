"""One resolution for each class, from those that its examples' files state."""

import math
from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np

from partwise._model.classes import ClassModel
from partwise._model.dpi import zoom_between
from partwise._training.data.examples import Example, resolution_of, zoomed_example

# Stated resolutions are false if the examples' sizes are likelier without them by this many nats.
# Lower believes fewer.
CONTRADICTED = 0.5
# Those of photographs are false unless they draw the sizes together by this much, in the deviation
# of their logarithm.
CONFIRMED = 0.08
# Boxes of one shape differ by about this deviation.
LEAST_SPREAD = 0.05


def at_one_resolution(
    classes: list[list[Example]], old: list[ClassModel | None]
) -> list[list[Example]]:
    """Each class's new examples, of which all state the same resolution, or none does.

    It is the one that the class has already; or else, of its examples', the one that all classes
    state most, so that they share a search. An example that states none is taken to have it.
    """
    popularity = Counter(example.dpi for examples in classes for example in examples)
    dpis, doubts = [], []
    for examples, shape in zip(classes, old, strict=True):
        stated = [each.dpi for each in examples if each.dpi]
        dpi = max(stated, key=lambda each: (popularity[each], each), default=None)
        dpis.append(shape.dpi if shape else dpi if 2 * len(stated) >= len(examples) else None)
        doubts.append(_doubt(examples, dpis[-1], shape))
    # Boxes share their pages, so what some classes show of those holds for the others.
    boxed = [all(each.opacity is None for each in examples) for examples in classes]
    of_pages = sum(each for each in compress(doubts, boxed) if each < math.inf)
    settled = []
    for examples, shape, dpi, doubt, on_pages in zip(
        classes, old, dpis, doubts, boxed, strict=True
    ):
        zooms = [zoom_between(each.dpi, dpi) for each in examples]
        if (of_pages if on_pages and abs(doubt) <= CONTRADICTED else doubt) > CONTRADICTED:
            zooms, dpi = [1.0] * len(zooms), shape.dpi if shape else None
        settled.append([replace(e, dpi=dpi) for e in map(zoomed_example, examples, zooms)])
    return settled


def _doubt(examples: list[Example], dpi: float | None, old: ClassModel | None) -> float:
    """The log-likelihood ratio of their sizes as they are, to their sizes at that resolution."""
    zooms = [zoom_between(each.dpi, dpi) for each in examples]
    if all(each == 1 for each in zooms):
        return 0
    sizes, known = [each.size for each in examples], [e.size for e in old.exemplars] if old else []
    plain, zoomed = (np.log([*known, *each]).std() for each in (sizes, np.multiply(sizes, zooms)))
    if resolution_of(examples).photographic and plain - zoomed < CONFIRMED:
        return math.inf
    ratio = math.hypot(zoomed, LEAST_SPREAD) / math.hypot(plain, LEAST_SPREAD)
    return (len(known) + len(sizes) - 1) * math.log(ratio)
