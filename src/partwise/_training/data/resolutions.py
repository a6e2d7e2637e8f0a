"""One resolution for each class, from those that its examples' files state."""

from collections import Counter
from dataclasses import replace

import numpy as np

from partwise._model.classes import ClassModel
from partwise._model.dpi import zoom_between
from partwise._training.data.examples import Example, resolution_of, zoomed_example

# Stated resolutions are false if allowing for them spreads the examples' sizes further by this
# much, in the deviation of their logarithm. Lower believes fewer. Those of photographs are false
# unless they draw the sizes together by as much.
CONTRADICTED = 0.08


def at_one_resolution(
    classes: list[list[Example]], old: list[ClassModel | None]
) -> list[list[Example]]:
    """Each class's new examples, of which all state the same resolution, or none does.

    It is the one that the class has already; or else, of its examples', the one that all classes
    state most, so that they share a search. An example that states none is taken to have it.
    """
    popularity = Counter(example.dpi for examples in classes for example in examples)
    settled = []
    for examples, shape in zip(classes, old, strict=True):
        stated = [each.dpi for each in examples if each.dpi]
        dpi = max(stated, key=lambda each: (popularity[each], each), default=None)
        dpi = shape.dpi if shape else dpi if 2 * len(stated) >= len(examples) else None
        zooms = [zoom_between(each.dpi, dpi) for each in examples]
        if _contradicted(examples, zooms, shape):
            zooms, dpi = [1.0] * len(zooms), shape.dpi if shape else None
        settled.append([replace(e, dpi=dpi) for e in map(zoomed_example, examples, zooms)])
    return settled


def _contradicted(examples: list[Example], zooms: list[float], old: ClassModel | None) -> bool:
    if all(each == 1 for each in zooms):
        return False
    sizes, photographic = [each.size for each in examples], resolution_of(examples).photographic
    known = [each.size for each in old.exemplars] if old else []
    as_they_are, allowed_for = ([*known, *each] for each in (sizes, np.multiply(sizes, zooms)))
    further = np.log(allowed_for).std() - np.log(as_they_are).std()
    return bool(further > (-CONTRADICTED if photographic else CONTRADICTED))
