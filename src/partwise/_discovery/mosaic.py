"""The sample that discovery works on: pieces of the pile, side by side in one image.

Each piece is resized so that a cell has CELL pixels, and normalised: its median grey becomes PAPER,
and its contrast is lowered until its noise is too faint to count as an edge. A drawing also loses
its uneven light and its specks.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._discovery.config import DiscoveryConfig
from partwise._discovery.paper import beyond, despeckled, paper_range
from partwise._discovery.survey import Survey, survey
from partwise._features.cells import GRAIN
from partwise._features.pyramid import Pyramid, Window
from partwise._model.dpi import commonest, zoom_between
from partwise._model.examples import WHITE, Grey, LabelledImage, Picture
from partwise._model.resolution import cell_size, nearest_pyramid_level
from partwise._pipeline.pictures import zoomed
from partwise._progress import tracked

CELL = 4  # in the mosaic's pixels
PYRAMID_LEVEL = 4  # whose cells have that size
PAPER = 128  # the grey of the background
# The longest side of a piece, in cells. Smaller spreads the sample wider, and cuts more shapes.
MAX_PIECE_CELLS = 1024
# The cells around a piece, in which it fades to paper. Fewer save room, and leave a false edge.
GAP = 6
# The pages that decide the resolution and the polarity. More are steadier, and are read twice.
PROBED_PAGES = 24
# The noise level, in lower quartiles of the gradient: above 99% of pure noise. Higher loses ink.
NOISE_PER_QUARTILE = 4.0
# The cells between the points at which the paper's grey is taken, at least. Fewer follow shadows
# closer on small pages, and take large filled shapes for shadows.
MIN_PAPER_STEP = 4
# The area of a speck, in cells. Larger also erases the dots that belong to shapes.
MAX_SPECK_AREA = 1
# The cells across a shape of the size that the user gives. More see finer detail, and are slower.
SHAPE_CELLS = 14


class Piece(NamedTuple):
    """A rectangle of a page, and where it lies in the mosaic."""

    page: LabelledImage
    source: tuple[int, int, int, int]  # left, top, right, bottom in the page's pixels
    corner: tuple[int, int]  # (y, x) in the mosaic's cells
    paper: float  # the page's grey that became PAPER
    gain: float  # the factor on its contrast

    def read(self, *, color: bool = False) -> Picture:
        """Always in grey, which is all that discovery sees."""
        left, top, right, bottom = self.source
        page = self.page.read()
        return Picture(page.grey[top:bottom, left:right].copy(), dpi=page.dpi)


@dataclass(frozen=True, eq=False)
class Mosaic:
    grey: Grey
    piece_map: NDArray[np.int16]  # (rows, columns) each cell's piece; -1 in the gaps
    pieces: tuple[Piece, ...]
    pyramid_level: int  # at which a page has the mosaic's cells
    is_drawing: bool  # whether most images are drawings
    signed: bool  # whether dark on light is told from light on dark

    @cached_property
    def pyramid(self) -> Pyramid:
        return Pyramid(self.grey, PYRAMID_LEVEL)

    def piece_at(self, places: NDArray[np.integer]) -> NDArray[np.int16]:
        """The piece under each cell (y, x); -1 in the gaps, and beyond the mosaic."""
        return self.piece_map[*places.clip(0, np.subtract(self.piece_map.shape, 1)).T]

    def strips(self, rows: int = 256) -> Iterator[Window]:
        height, width = self.piece_map.shape
        return (
            Window(PYRAMID_LEVEL, y, 0, min(rows, height - y), width)
            for y in range(0, height, rows)
        )


def at_one_resolution(pages: Sequence[LabelledImage]) -> Sequence[LabelledImage]:
    """At the one that most of the drawings state. A photograph's says nothing of its subject."""
    probed = (page.read() for page in pages[:: math.ceil(len(pages) / PROBED_PAGES)])
    dpi = commonest(p.dpi for p in probed if p.dpi and (s := survey(p.grey)) and s.is_drawing)

    def read(page: LabelledImage, *, color: bool = False) -> Picture:
        picture = page.read(color=color)
        return zoomed(picture, zoom_between(picture.dpi, dpi))

    return [replace(page, read=partial(read, page)) for page in pages] if dpi else pages


def sample_mosaic(
    pages: Sequence[LabelledImage], config: DiscoveryConfig, rng: np.random.Generator
) -> Mosaic:
    """Pages are read one at a time, in a random order, until the sample is full."""
    pages = [pages[i] for i in rng.permutation(len(pages))]
    is_drawing, on_dark, cell = _pile_stats(pages[:PROBED_PAGES])
    signed = is_drawing and not config.either_polarity and not 0.25 < on_dark < 0.75
    cell = cell if config.size is None else config.size / SHAPE_CELLS
    pyramid_level = int(nearest_pyramid_level(cell))

    sampled = pages[: config.max_sample_pages]
    pieces, images, cells = [], [], 0
    for page in tracked(sampled, len(sampled), "Sampling"):
        if cells >= config.max_sample_cells:
            break
        grey, quota = page.read().grey, cells + config.max_sample_cells / len(pages)
        for source in _cuts(grey.shape, cell_size(pyramid_level), rng):
            resized = _resized(grey, source, cell_size(pyramid_level))
            image, paper, gain = _normalised(resized, is_drawing)
            pieces.append(Piece(page, source, (0, 0), paper, gain))
            images.append(image)
            cells += math.prod(side / CELL + 2 * GAP for side in image.shape)
            if cells >= quota:
                break
    grey, piece_map, corners = _packed(images)
    placed = (each._replace(corner=corner) for each, corner in zip(pieces, corners, strict=True))
    return Mosaic(grey, piece_map, tuple(placed), pyramid_level, is_drawing, signed)


def _pile_stats(pages: Sequence[LabelledImage]) -> tuple[bool, float, float]:
    """Whether most are drawings, the share that are light on dark, and the median cell size."""
    stats = [each for page in pages if (each := survey(page.read().grey))]
    stats = stats or [Survey(True, False, CELL, 1.0)]
    drawings, on_dark, _, _ = np.average(stats, 0, [each.weight for each in stats])
    is_drawing = bool(drawings >= 0.5)
    alike = sorted((each for each in stats if each.is_drawing == is_drawing), key=lambda s: s.cell)
    weights = np.array([each.weight for each in alike])
    return is_drawing, on_dark, alike[np.searchsorted(weights.cumsum(), weights.sum() / 2)].cell


def _cuts(
    shape: tuple[int, ...], cell: float, rng: np.random.Generator
) -> list[tuple[int, int, int, int]]:
    """A page's pieces, as (left, top, right, bottom), in a random order."""
    rows, columns = (
        np.linspace(0, side, 1 + math.ceil(side / cell / MAX_PIECE_CELLS)).astype(int).tolist()
        for side in shape
    )
    cuts = [
        (columns[x], rows[y], columns[x + 1], rows[y + 1])
        for y, x in np.ndindex(len(rows) - 1, len(columns) - 1)
    ]
    return [cuts[i] for i in rng.permutation(len(cuts))]


def _resized(grey: Grey, source: tuple[int, int, int, int], cell: float) -> Grey:
    left, top, right, bottom = source
    width, height = (max(1, round(side * CELL / cell)) for side in (right - left, bottom - top))
    piece = Image.fromarray(grey[top:bottom, left:right])
    return np.asarray(piece.resize((width, height), Image.Resampling.BICUBIC))


def _normalised(grey: Grey, is_drawing: bool) -> tuple[Grey, float, float]:
    """The normalised image, the grey that became PAPER, and the factor on the contrast."""
    pyramid = Pyramid(grey, PYRAMID_LEVEL)
    samples = pyramid.samples(Window(PYRAMID_LEVEL, 0, 0, *pyramid.extent(PYRAMID_LEVEL)))
    falling, rising = samples[1:, 1:] - samples[:-1, :-1], samples[:-1, 1:] - samples[1:, :-1]
    noise = NOISE_PER_QUARTILE * math.sqrt(2 * np.quantile(falling**2 + rising**2, 0.25))
    paper = float(np.median(samples))
    gain = min(0.5, GRAIN / max(noise, GRAIN))
    if is_drawing:
        evened = beyond(grey, paper_range(grey, MIN_PAPER_STEP * CELL))
        deviation = despeckled(evened, MAX_SPECK_AREA * CELL**2)
    else:
        deviation = grey - np.float32(paper)
    return np.rint(PAPER + gain * deviation).clip(0, WHITE).astype(np.uint8), paper, gain


def _packed(images: list[Grey]) -> tuple[Grey, NDArray[np.int16], list[tuple[int, int]]]:
    """Shelf packing: the mosaic, its piece map and each corner. It empties `images`."""
    sides = np.array([np.ceil(np.divide(each.shape, CELL)) for each in images], int)
    padded = sides + 2 * GAP
    widest, square = padded[:, 1].max(), min(MAX_PIECE_CELLS, math.sqrt(padded.prod(axis=1).sum()))
    width = widest * max(1, int(square / widest))
    corners, top, left, bottom = [(0, 0)] * len(images), 0, 0, 0
    for number in np.argsort(-padded[:, 0], kind="stable").tolist():
        if left + padded[number, 1] > width:
            top, left = bottom, 0
        corners[number] = top + GAP, left + GAP
        left, bottom = left + int(padded[number, 1]), max(bottom, top + int(padded[number, 0]))

    grey = np.full((bottom * CELL, width * CELL), PAPER, np.uint8)
    piece_map = np.full((bottom, width), -1, np.int16)
    for number in reversed(range(len(images))):
        (y, x), (rows, columns) = corners[number], sides[number]
        faded = np.pad(images.pop(), GAP * CELL, "linear_ramp", end_values=PAPER)
        grey[(y - GAP) * CELL :, (x - GAP) * CELL :][: len(faded), : faded.shape[1]] = faded
        piece_map[y : y + rows, x : x + columns] = number
    return grey, piece_map, corners
