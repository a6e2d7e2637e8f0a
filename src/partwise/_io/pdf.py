"""The pages of a PDF, as a viewer shows them."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from PIL import Image

from partwise import _limits
from partwise._io import pdf_scans
from partwise._io.origins import Origin
from partwise._io.pdf_drawing import drawn, prepare_annotations
from partwise._io.pdf_files import OpenFile, Size, document_at, open_file
from partwise._io.pdfium_calls import give_way, guarded
from partwise._io.pixels import chroma_of
from partwise._io.resolution import stated
from partwise._model.examples import Chroma, Grey, Picture
from partwise._options import Box

T = TypeVar("T")
RGB = NDArray[np.uint8]  # (height, width, 3)

POINTS_AN_INCH = 72
# For a page that is not a scan.
DEFAULT_DPI = 300
# A scan keeps its own pixels at any resolution within this share of its own.
OWN_DPI = 0.002
# A page that has no colour at this length, in pixels, has none. PDFium drops no thin line.
COLOR_PREVIEW_LENGTH = 1500


class Layout(NamedTuple):
    size: Size
    dpi: float | None  # None for a scan that was wrapped at a placeholder size


def page_count(origin: Origin, name: str) -> int:
    def count() -> int:
        with document_at(origin, name) as document:
            return len(document)

    _limits.PAGES.check(pages := guarded(count), name)
    return pages


@dataclass(frozen=True)
class PdfPage:
    """A page at a resolution. Without `dpi`, a scan keeps its own pixels."""

    origin: Origin
    name: str  # for messages
    index: int
    dpi: float | None

    def layout(self) -> Layout:
        return self.using(lambda page, layout: layout)

    def picture(self, *, color: bool) -> Picture:
        def draw() -> tuple[Grey, RGB | None, float | None]:
            with self._own_copy() as (page, layout):
                # Colour is drawn apart, so that the grey is the same with it and without.
                grey = drawn(page, layout.size, meanwhile=give_way)
                return grey, _colours(page, layout.size) if color else None, layout.dpi

        grey, rgb, dpi = guarded(draw)
        return Picture(grey, None, _chroma(rgb), dpi)

    def chroma(self) -> Chroma | None:
        def draw() -> RGB | None:
            with self._own_copy() as (page, layout):
                return _colours(page, layout.size)

        return _chroma(guarded(draw))

    def tile(self, box: Box, size: Size) -> Image.Image:
        """That box of `picture`, drawn anew in RGB at that size."""

        def draw(page: pdfium.PdfPage, layout: Layout) -> RGB:
            zoom = np.divide(size, np.subtract(box[2:], box[:2]))
            left, top = map(round, zoom * box[:2])
            width, height = (max(1, round(side)) for side in zoom * layout.size)
            return drawn(page, (width, height), (left, top, *size), color=True)

        return Image.fromarray(self.using(draw))

    def using(self, work: Callable[[pdfium.PdfPage, Layout], T]) -> T:
        """The result of short work on the parsed page, which is kept for the next."""

        def run() -> T:
            with open_file(self.origin, self.name) as file:
                return work(*file.kept((self.index, self.dpi), partial(self._parsed, file)))

        return guarded(run)

    @contextmanager
    def _own_copy(self) -> Iterator[tuple[pdfium.PdfPage, Layout]]:
        """For long work, which gives way to tiles: a parsed page bears one drawing at a time."""
        with open_file(self.origin, self.name) as file:
            page, layout = self._parsed(file)
            with closing(page):
                at = f"{self.name}, at {layout.dpi:.0f} dpi," if layout.dpi else self.name
                _limits.PIXELS.check(math.prod(layout.size), at)
                yield page, layout

    def _parsed(self, file: OpenFile) -> tuple[pdfium.PdfPage, Layout]:
        page = file.page(self.index)
        try:
            prepare_annotations(page)
            return page, self._laid_out(file, page)
        except BaseException:
            page.close()
            raise

    def _laid_out(self, file: OpenFile, page: pdfium.PdfPage) -> Layout:
        contents = pdf_scans.contents_of(page)
        largest = max((math.prod(each.size) for each in contents.pictures), default=0)
        _limits.PIXELS.check(largest, f"a picture in {self.name}")
        inch = POINTS_AN_INCH / file.user_unit(self.index)
        scanned = pdf_scans.scanned_dpi(page, contents, inch, partial(file.layers, self.index))
        dpi: float | None
        if scanned and math.isclose(self.dpi or max(scanned), max(scanned), rel_tol=OWN_DPI):
            own, stretch = stated(scanned)
            dpi, scale = own and (self.dpi or own), np.multiply(scanned, stretch) / inch
        else:
            dpi = self.dpi or float(DEFAULT_DPI)
            scale = np.full(2, dpi / inch)
        width, height = (max(1, round(side)) for side in scale * page.get_size())
        if scanned:
            pdf_scans.snap(page, contents.pictures, (width, height), scale)
        return Layout((width, height), dpi)


def _colours(page: pdfium.PdfPage, size: Size) -> RGB | None:
    """None if a preview shows that it has none."""
    if (step := max(size) // COLOR_PREVIEW_LENGTH) > 1:
        small = math.ceil(size[0] / step), math.ceil(size[1] / step)
        preview = drawn(page, small, color=True, meanwhile=give_way)
        if (preview[:, :, 1:] == preview[:, :, :1]).all():
            return None
    return drawn(page, size, color=True, meanwhile=give_way)


def _chroma(rgb: RGB | None) -> Chroma | None:
    if rgb is None:
        return None
    return chroma_of(rgb.shape[0], rgb.shape[1], lambda rows: Image.fromarray(rgb[rows]))
