"""What the examples' own pages show of how their instances vary.

Most print repeats itself exactly, and a near copy is then another symbol. But where the near copies
come in many sizes and proportions, and exact ones are few, the drawing does not repeat itself.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise._geometry.boxes import ious
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.editing import with_classes, with_replaced
from partwise._model.examples import Page, Picture
from partwise._model.ink import InkFit
from partwise._pipeline.detect import Pipeline
from partwise._training.data.examples import Example
from partwise._training.ink_fits import EXACT, VARIED

# The pages that are searched, those with the most examples first; and the most pixels along each
# side of one, around an example. More are surer, and take longer.
PAGES = 2
SIDE = 3000
# The matches that count have these log odds as varied copies.
LIKELY = 1.0
# A match is of its example's size if the log of each side is within this.
SAME_SIZE = 0.025
# Instances vary if at least so many matches are of other sizes, and they are this share of all.
FEWEST = 4
VARYING = 0.75


def as_the_pages_show(
    detector: Detector, numbers: Sequence[int], examples: list[list[Example]], pages: list[Page]
) -> Detector:
    """`examples` are those of the classes `numbers`. Their print is judged together."""
    sources = {
        n: [each.source for each in own if each.source and pages[each.source[0]].boxes is not None]
        for n, own in zip(numbers, examples, strict=True)
        if (fit := detector.classes[n].ink) and np.array_equal(fit.costs, EXACT.costs)
    }
    if not (judged := [n for n, own in sources.items() if own]):
        return detector
    some = with_classes(detector, judged)
    varied = replace(some, classes=tuple(map(_varied, some.classes)))
    pipeline, places = Pipeline(varied), [each for n in judged for each in sources[n]]
    same = []
    for page, _ in Counter(page for page, _ in places).most_common(PAGES):
        boxes = pages[page].boxes
        assert boxes is not None
        boxes, grey = boxes[[box for own, box in places if own == page]], pages[page].read().grey
        corner = (boxes[0, :2] - SIDE / 2).clip(
            0, np.maximum(0, np.subtract(grey.shape[::-1], SIDE))
        )
        left, top = corner.astype(int).tolist()
        found = pipeline.detect(Picture(grey[top : top + SIDE, left : left + SIDE]), LIKELY)
        found = found[~(ious(found.enclosing, boxes - (left, top) * 2) > 0.5).any(axis=1)]
        for label, sides in zip(found.label, found.sides, strict=True):
            known = np.array([each.full_sides for each in varied.classes[label].exemplars])
            same.append(np.abs(np.log(sides / known)).max(axis=1).min() < SAME_SIZE)
    if same.count(False) >= max(FEWEST, VARYING * len(same)):
        return with_replaced(detector, judged, varied)
    return detector


def _varied(shape: ClassModel) -> ClassModel:
    assert shape.ink
    freehand = min(shape.ink.freehand, VARIED.freehand)
    return replace(shape, ink=InkFit(VARIED.perfect, VARIED.costs, freehand, shape.ink.styles))
