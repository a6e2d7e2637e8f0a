"""From a box that was dragged to an example: its ink's own box, its pixels, and what is erased."""

import io
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

import partwise
from partwise import PartwiseError
from partwise._studio.work import Box, Example, Match, Point, Stroke

# An example's sides, in pixels. A longer one is a view of the page, and would take long to learn.
SHORTEST, LONGEST = 4, 3000
# What is within this many levels of the paper is blank.
BLANK = 16
# The paper that a box keeps around its ink: this many pixels, and this share of its length.
MARGIN = (2, 0.04)


def boxed(page: partwise.Page, box: Box) -> Match:
    """The whole pixels of the box that are on the page, without loose margins of paper."""
    left, top, right, bottom = _whole_pixels(box, page)
    size = right - left, bottom - top
    if min(size) < SHORTEST:
        raise PartwiseError("that is too small, or is off the page; zoom in and try again")
    if max(size) > LONGEST:
        raise PartwiseError(f"that box is over {LONGEST:,} px long; box one symbol, closely")
    pixels = np.asarray(page.draw((left, top, right, bottom), size)).astype(np.int16)
    paper = np.median(np.vstack([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]), axis=0)
    if not len(inked := np.argwhere((np.abs(pixels - paper) >= BLANK).any(axis=2))[:, ::-1]):
        raise PartwiseError("that is blank paper; choose a symbol")
    margin = MARGIN[0] + round(MARGIN[1] * np.ptp(inked, axis=0).max())
    ends = np.array([inked.min(axis=0) - margin, inked.max(axis=0) + 1 + margin]).clip(0, size)
    left, top, right, bottom = (ends + np.array([left, top])).ravel().tolist()
    return Match.upright((left, top, right, bottom), page.tags([(left, top, right, bottom)])[0])


class Patch(NamedTuple):
    """An example apart from its page. All places are in the page's pixels."""

    file: bytes  # a PNG of as much as `learn` looks at around the box
    corner: Point  # its top left
    box: Box
    erased: tuple[Stroke, ...] = ()

    def crop(self) -> partwise.Crop:
        (left, top, right, bottom), (x, y) = self.box, self.corner
        image, box = Image.open(io.BytesIO(self.file)), (left - x, top - y, right - x, bottom - y)
        return partwise.Crop(image, box, erased=erased_pixels(self.box, self.erased))


def patch_around(page: partwise.Page, box: Box) -> Patch:
    reach = max(box[2] - box[0], box[3] - box[1])
    wider = box[0] - reach, box[1] - reach, box[2] + reach, box[3] + reach
    left, top, right, bottom = _whole_pixels(wider, page)
    image = page.draw((left, top, right, bottom), (right - left, bottom - top))
    image.save(file := io.BytesIO(), "PNG", dpi=page.dpi and (page.dpi, page.dpi))
    return Patch(file.getvalue(), (left, top), box)


def patch_of(example: Example, file: bytes) -> Patch:
    return Patch(file, example.corner, example.match.box, example.erased)


def erased_pixels(box: Box, strokes: tuple[Stroke, ...]) -> NDArray[np.bool_] | None:
    if not strokes:
        return None
    left, top, right, bottom = box
    mask = Image.new("1", (round(right - left), round(bottom - top)))
    pen = ImageDraw.Draw(mask)
    for stroke in strokes:
        # Pillow puts whole numbers on the middles of pixels.
        points = [(x - left - 0.5, y - top - 0.5) for x, y in stroke.points]
        pen.line(points, 1, max(1, round(stroke.width)))
        for point in points:
            pen.circle(point, stroke.width / 2, 1)
    return np.asarray(mask)


def _whole_pixels(box: Box, page: partwise.Page) -> tuple[int, int, int, int]:
    width, height = page.size
    left, top = max(0, math.floor(box[0])), max(0, math.floor(box[1]))
    return left, top, min(width, math.ceil(box[2])), min(height, math.ceil(box[3]))
