"""Synthetic negatives, for when little or no background is given.

Sheets are drawn black on white at one scale. Templates are measured in cells, so all of them are
matched against a sheet at the same `PYRAMID_LEVEL`.
"""

import math
import string
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from partwise._model.examples import WHITE, Grey
from partwise._model.resolution import cell_size
from partwise._training.data.augmentation import Augmenter, Warp, degraded, on_paper
from partwise._training.data.examples import Example, resolution_of

PYRAMID_LEVEL = 4
SIDE = 896  # of a sheet, in pixels
SUPERSAMPLING = 2  # Pillow's lines are not antialiased, so they are drawn larger and reduced
CELL = SUPERSAMPLING * cell_size(PYRAMID_LEVEL)
STRIPS = 4  # in a sheet, each with one kind of clutter and one stroke width

Draw = ImageDraw.ImageDraw
Points = NDArray[np.float64]  # (n, 2) as (x, y)
Drawer = Callable[[Draw, Points, int, np.random.Generator], None]


def drawn_sheet(rng: np.random.Generator) -> Grey:
    """Symbols, handwriting, print and hatching."""
    kinds: list[Drawer]
    kinds = [_symbols, _symbols, _symbols, _handwriting, _handwriting, _text, _text, _hatching]
    strips = []
    for _ in range(STRIPS):
        pen, lines = round(CELL * 2 ** rng.uniform(-2, 0.6)), rng.choice([0, 4, 16])
        strips.append(_strip(kinds[rng.integers(len(kinds))], pen, lines, rng))
    return np.vstack(strips)


@cache
def reference_sheet() -> Grey:
    """Always the same drawing, so that templates learned separately have comparable baselines."""
    rng, kinds = np.random.default_rng(0), (_symbols, _handwriting, _handwriting, _text)
    return np.vstack([_strip(kind, round(CELL * 0.6), 0, rng) for kind in kinds])


def scrambled_sheet(
    examples: list[Example], augmenter: Augmenter, rng: np.random.Generator
) -> Grey:
    """The examples' own strokes in wrong arrangements: turned, flipped, and cut and rejoined."""
    sheet = np.full((SIDE, SIDE), WHITE, np.uint8)
    top = left = tallest = 0
    while top < SIDE:
        pair = rng.integers(len(examples), size=2)
        first, second = (_warped(examples[i], augmenter, rng) for i in pair)
        piece = _scrambled(first, second, rng)
        if left + piece.shape[1] > SIDE:
            top, left, tallest = top + tallest, 0, 0
        place = sheet[top : top + piece.shape[0], left : left + piece.shape[1]]
        place[:] = piece[: place.shape[0], : place.shape[1]]
        gap = round(rng.uniform(0, 4) * cell_size(PYRAMID_LEVEL))
        left, tallest = left + piece.shape[1] + gap, max(tallest, piece.shape[0] + gap)
    return sheet


def as_seen(sheet: Grey, on_dark: bool, rng: np.random.Generator) -> Grey:
    """The sheet in the examples' polarity, with its left quarter degraded."""
    sheet = WHITE - sheet if on_dark else sheet.copy()
    sheet[:, : SIDE // 4] = degraded(sheet[:, : SIDE // 4], rng)
    return sheet


def _strip(kind: Drawer, pen: int, lines: int, rng: np.random.Generator) -> Grey:
    extent = np.array([SUPERSAMPLING * SIDE, SUPERSAMPLING * SIDE // STRIPS])
    strip = Image.new("L", tuple(extent.tolist()), WHITE)
    draw = ImageDraw.Draw(strip)
    kind(draw, extent, pen, rng)
    for _ in range(lines):
        _long_line(draw, extent, max(2, pen // 2), rng)
    return np.asarray(strip.reduce(SUPERSAMPLING))


def _warped(example: Example, augmenter: Augmenter, rng: np.random.Generator) -> Grey:
    """A random warp of the example at the sheets' scale; a drawing becomes black on white."""
    own_level = resolution_of([example]).pyramid_level(example.size)
    matrix, bend = augmenter.random_warp(example, rng)
    warp = Warp(cell_size(PYRAMID_LEVEL) / cell_size(own_level) * matrix, bend)
    height, width = np.ceil(warp.sides(example) + 2).astype(int).tolist()
    paper, ink, plain = example.tones
    image = on_paper(example, warp, (height, width), 0)
    if not plain:
        return image
    return np.rint(WHITE * ((image - ink) / (paper - ink)).clip(0, 1)).astype(np.uint8)


def _scrambled(first: Grey, second: Grey, rng: np.random.Generator) -> Grey:
    second = np.rot90(second[:, :: rng.choice([1, -1])], int(rng.integers(1, 4)))
    kind = rng.integers(3)
    if kind == 0:
        return second
    if kind == 1:
        return np.roll(first, np.rint(rng.uniform(0.3, 0.7, 2) * first.shape).astype(int), (0, 1))
    other = np.asarray(Image.fromarray(second).resize(first.shape[::-1]))
    other = other if rng.random() < 0.6 else np.full_like(first, WHITE)
    axis, cut = rng.integers(2), rng.uniform(0.35, 0.5)
    along = np.linspace(0, 1, first.shape[axis])[:: rng.choice([1, -1])]
    return np.where(np.expand_dims(along < cut, 1 - axis), first, other)


def _places(extent: Points, rng: np.random.Generator) -> list[tuple[Points, Points]]:
    """The corner and sides of each box of a loose grid."""
    size, pitch = CELL * rng.uniform(6, 16), rng.uniform(1, 1.5)
    corners = np.mgrid[: extent[0] : size * pitch, : extent[1] : size * pitch].reshape(2, -1).T
    sides = size * np.exp(rng.normal(0, 0.25, corners.shape))
    return list(zip(corners + (size - sides) / 2, sides, strict=True))


def _stroke(draw: Draw, points: Points, pen: int) -> None:
    draw.line(points.ravel().tolist(), 0, pen, "curve" if len(points) < 8 else None)


def _symbols(draw: Draw, extent: Points, pen: int, rng: np.random.Generator) -> None:
    """Lines, polygons and arcs between the points of a small grid, as printed symbols are."""
    for corner, sides in _places(extent, rng):
        steps = rng.choice([2, 2, 4])
        for _ in range(rng.integers(1, 5)):
            points = corner + sides * rng.integers(steps + 1, size=(4, 2)) / steps
            whole = rng.random() < 0.5
            box = [*corner, *corner + sides] if whole else [*points.min(0), *points.max(0)]
            fill = 0 if rng.random() < (0.05 if whole else 0.25) else None
            kind = rng.integers(6)
            if kind == 0:
                draw.ellipse(box, fill, 0, pen)
            elif kind == 1:
                draw.rectangle(box, fill, 0, pen)
            elif kind == 2:
                start = 90 * int(rng.integers(4))
                draw.arc(box, start, start + 90 * int(rng.integers(1, 4)), 0, pen)
            elif kind == 3:
                draw.polygon(points[:3].ravel().tolist(), fill)
                _stroke(draw, points[[0, 1, 2, 0]], pen)
            else:
                _stroke(draw, points[: rng.integers(2, 5)], pen)


def _handwriting(draw: Draw, extent: Points, pen: int, rng: np.random.Generator) -> None:
    knots = np.arange(6)
    # The cubic spline through them, with no knot at the second and the last but one. SciPy's would
    # take a fifth of a second to import.
    at_knots, along = (
        np.column_stack([t[:, None] ** np.arange(4), (t[:, None] - knots[2:-2]).clip(0) ** 3])
        for t in (knots, np.linspace(0, knots[-1], 6 * knots[-1] + 1))
    )
    smooth = along @ np.linalg.inv(at_knots)
    for corner, sides in _places(extent, rng):
        for _ in range(rng.integers(1, 4)):
            curve = smooth @ (corner + sides * rng.random((len(knots), 2)))
            _stroke(draw, curve[: 6 * rng.integers(1, len(knots)) + 2], pen)


def _text(draw: Draw, extent: Points, pen: int, rng: np.random.Generator) -> None:
    height = round(CELL * 2 ** rng.uniform(2, 4.4))
    font, bold = ImageFont.load_default(height), max(0, (pen - height // 12) // 3)
    letters = list(string.ascii_letters + string.digits + "+-=#%&()/<>?@" + " " * 14)
    for top in range(0, int(extent[1]), height):
        line = "".join(rng.choice(letters, int(2.2 * extent[0] / height)))
        draw.text((0, top), line, 0, font, stroke_width=bold, stroke_fill=0)


def _hatching(draw: Draw, extent: Points, pen: int, rng: np.random.Generator) -> None:
    """Squares of parallel lines, most of them crossed by a second set."""
    side = int(extent[1]) // 2
    for left, top in np.mgrid[: extent[0] : side, : extent[1] : side].reshape(2, -1).T.tolist():
        square = Image.new("1", (side, side), 0)
        angle = rng.choice([0, math.pi / 2, math.pi / 4, -math.pi / 4, rng.uniform(0, math.pi)])
        pitch = pen + CELL * 2 ** rng.uniform(0, 3)
        for turn in (angle, angle + math.pi / 2)[: rng.integers(1, 3)]:
            along = np.array([math.cos(turn), math.sin(turn)])
            for offset in np.arange(-side, side, pitch):
                middle = side / 2 + offset * along[::-1] * (1, -1)
                ends = [*middle - side * along, *middle + side * along]
                ImageDraw.Draw(square).line(ends, 1, pen)
        draw.bitmap((left, top), square, 0)


def _long_line(draw: Draw, extent: Points, pen: int, rng: np.random.Generator) -> None:
    ends = rng.random((2, 2)) * extent
    kind = rng.integers(3)
    if kind < 2:
        ends[1, kind] = ends[0, kind]
    _stroke(draw, ends, pen)
