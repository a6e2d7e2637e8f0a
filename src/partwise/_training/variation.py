"""What the examples' own pages show of how their instances vary.

Most print repeats itself exactly, and a near copy is then another symbol. But where the near copies
come in many sizes and proportions, and exact ones are few, the drawing does not repeat itself.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import Boxes, ious
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.dpi import zoom_between
from partwise._model.editing import with_classes, with_replaced
from partwise._model.examples import Grey, LabelledImage, Picture
from partwise._model.ink import InkFit
from partwise._pipeline.detect import pyramid_for
from partwise._pipeline.groups import Finder, Request
from partwise._pipeline.pictures import zoomed
from partwise._scoring.ink import InkScorer
from partwise._scoring.scorer import groups_of
from partwise._search.config import DEFAULT
from partwise._training.data.examples import Example
from partwise._training.ink_fits import ANOTHER_HAND, EXACT, LENIENT, VARIED
from partwise._training.templates.posed import with_posed_templates

# The pages that are searched, those with the most examples first; and the most pixels along each
# side of one, around an example. More are surer, and take longer.
PAGES = 2
SIDE = 3000
# A match with these log odds as exact print is an exact copy.
EXACT_ODDS = 4.0
# Handwriting varies if at most this share of the matches are exact copies.
EXACT_SHARE = 0.3
# Print varies if the matches have this many other sizes, and this many for each match of all.
FEWEST = 8
SIZES = 0.3
# Sizes are told apart in steps of this, in the log of each side.
SAME_SIZE = 0.06


def as_the_pages_show(
    detector: Detector,
    numbers: Sequence[int],
    examples: Sequence[list[Example]],
    pages: list[LabelledImage],
) -> Detector:
    """`examples` are those of the classes `numbers`, which have one resolution. Their print is
    judged together.
    """
    sources = {
        n: [each.source for each in own if each.source and pages[each.source[0]].boxes is not None]
        for n, own in zip(numbers, examples, strict=True)
        if (fit := detector.classes[n].ink) and np.array_equal(fit.costs, EXACT.costs)
    }
    if not (judged := [n for n, own in sources.items() if own]):
        return detector
    some = with_classes(detector, judged)
    lenient = replace(
        some, classes=tuple(_refitted(each, LENIENT, LENIENT.freehand) for each in some.classes)
    )
    finder = Finder(lenient, with_posed_templates)
    places = [each for n in judged for each in sources[n]]
    strict = InkScorer(some, DEFAULT)
    exact, count, sizes = 0, 0, set[tuple[int, ...]]()
    for page, _ in Counter(page for page, _ in places).most_common(PAGES):
        boxes = pages[page].boxes
        assert boxes is not None
        own = boxes[[box for number, box in places if number == page]]
        piece, boxes_there = _around(pages[page].read(), own, some.dpi)
        for label, sides, is_exact in _matches(finder, strict, piece, boxes_there):
            exact += is_exact
            count, own_size = count + 1, some.classes[label].exemplars[0].full_sides
            steps = np.rint(np.log(sides / own_size) / SAME_SIZE).astype(int)
            sizes |= {(label, *steps)} if steps.any() else set()
    by_hand = (
        np.median([each.ink.freehand for each in some.classes if each.ink]) < DEFAULT.ink.printed
    )
    # Look-alikes repeat themselves too, so it takes many sizes to show that print varies.
    if exact > EXACT_SHARE * count if by_hand else len(sizes) < max(FEWEST, SIZES * count):
        return detector
    classes = tuple(
        _refitted(each, each.ink or EXACT, ANOTHER_HAND if by_hand else VARIED)
        for each in some.classes
    )
    return with_replaced(detector, judged, replace(some, classes=classes))


def _around(page: Picture, examples: Boxes, dpi: float | None) -> tuple[Grey, Boxes]:
    """The piece of the page around its first example, at that resolution, and their boxes in it."""
    zoom = zoom_between(page.dpi, dpi)
    side = round(SIDE / zoom)
    last = np.maximum(0, np.subtract(page.grey.shape[::-1], side))
    left, top = (examples[0, :2] - side / 2).clip(0, last).astype(int).tolist()
    piece = Picture(page.grey[top : top + side, left : left + side], dpi=page.dpi)
    return zoomed(piece, zoom).grey, zoom * (examples - (left, top) * 2)


def _matches(
    lenient: Finder, strict: InkScorer, grey: Grey, examples: Boxes
) -> Iterator[tuple[int, NDArray[np.float64], bool]]:
    """The class and the sides of each match but the `examples`, and whether it is an exact copy."""
    found, _ = lenient.detect(Picture(grey), Request(0.0))
    found = found[~(ious(found.enclosing, examples) > 0.5).any(axis=1)]
    image = pyramid_for(grey, lenient.pipeline().searches)
    for label, rows in groups_of(found.label):
        own, styles = found[rows], strict.styles(label).values()
        odds = np.max([each.matches(image, own.pose, own.size).odds for each in styles], axis=0)
        yield from (
            (label, *each) for each in zip(own.sides, (odds > EXACT_ODDS).tolist(), strict=True)
        )


def _refitted(shape: ClassModel, fit: InkFit, freehand: float) -> ClassModel:
    assert shape.ink
    least = min(shape.ink.freehand, freehand)
    return replace(shape, ink=replace(fit, freehand=least, styles=shape.ink.styles))
