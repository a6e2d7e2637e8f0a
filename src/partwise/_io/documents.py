"""A file as a sequence of pages, which can be searched, drawn in part, and read for text."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from numpy.typing import ArrayLike
from PIL import Image

from partwise import _limits
from partwise._io import images
from partwise._io.images import FilePage
from partwise._io.tags import Words, tags_of
from partwise._io.tiles import Reductions
from partwise._model.examples import Picture
from partwise._options import Box, checked_box, checked_dpi, checked_size

if TYPE_CHECKING:
    from partwise._io.pdf import PdfPage


class Page:
    """One page of a `Document`. It stands wherever an image does, and keeps its pixels once read.

    Threads may share it. Whatever reads its file raises `PartwiseError` if that fails.

    Attributes:
        path: Its file.
        number: From 1.
    """

    def __init__(self, path: Path, page: FilePage | None, dpi: float | None) -> None:
        self.path, self.number = path, page.number if page else 1
        self._page, self._dpi = page, dpi
        self._measures: tuple[tuple[int, int], float | None] | None = None
        self._pictures: dict[bool, Picture] = {}  # by whether colour was asked for
        self._reductions: Reductions | None = None
        self._text: Words | None = None
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return f"<Page {self.number} of {self.path}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Page, (self.path, self._page, self._dpi)

    @property
    def name(self) -> str:
        """As messages give it."""
        return images.page_name(self.path, self._page)

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height, in the pixels that boxes are given in."""
        return self._measured()[0]

    @property
    def dpi(self) -> float | None:
        """Those pixels to an inch, or None if the file does not say."""
        return self._measured()[1]

    def load(self) -> None:
        """Read its pixels now, and not when they are first needed."""
        self._picture(color=True)

    def draw(self, box: Box, size: tuple[int, int]) -> Image.Image:
        """That box of the page, in RGB and at that width and height, as a viewer shows it.

        What lies outside the page is white.
        """
        box, (height, width) = checked_box("the box", box), checked_size(size)
        _limits.PIXELS.check(width * height, "the size")
        if images.is_pdf(self.path):
            with self._pdf() as page:
                return page.tile(box, (width, height))
        with self._lock:
            self._reductions = self._reductions or Reductions(self._picture(color=True))
        return self._reductions.tile(box, (width, height))

    def tags(self, boxes: ArrayLike) -> list[str]:
        """The text in each box or nearest to it; empty where the page has none near."""
        return tags_of(self._words, boxes)

    @property
    def _words(self) -> Words:
        if not images.is_pdf(self.path):
            return Words.none()
        from partwise._io.pdf_text import shown_words

        if self._text is None:
            with self._pdf() as page:
                self._text = shown_words(page)
        return self._text

    def _measured(self) -> tuple[tuple[int, int], float | None]:
        if self._measures is None:
            if images.is_pdf(self.path):
                with self._pdf() as page:
                    self._measures = page.layout()
            else:
                header = images.header_of(self.path, self._page)
                self._measures = header.size, header.resolution.dpi
        return self._measures

    def _picture(self, *, color: bool) -> Picture:
        """The same object each time, and for both if the page has no colour: caches go by it."""
        if color in self._pictures:
            return self._pictures[color]
        with self._lock:
            if not self._pictures:
                # An image is decoded once, with the colour that its tiles need.
                whole = color or not images.is_pdf(self.path)
                first = images.read_page(self.path, self._page, self._dpi, color=whole)
                self._measures = (first.grey.shape[1], first.grey.shape[0]), first.dpi
                grey = first if first.chroma is None else replace(first, chroma=None)
                self._pictures = {False: grey} | ({True: first} if whole else {})
            if color not in self._pictures:
                with self._pdf() as page:
                    grey, chroma = self._pictures[False], page.chroma()
                self._pictures[True] = grey if chroma is None else replace(grey, chroma=chroma)
            return self._pictures[color]

    @contextmanager
    def _pdf(self) -> Iterator["PdfPage"]:
        with images.image_errors(self.name):
            yield images.pdf_page(self.path, self._page, self._dpi, self.path)


class Document(Sequence[Page]):
    """The pages of a PDF or a TIFF, or the one of any other image. No page is read until needed.

    Args:
        path: The file.
        dpi: A PDF's resolution. By default a scan keeps its own, and any other page gets 300.

    Raises:
        PartwiseError: If the file cannot be read, or is over a limit.
    """

    def __init__(self, path: str | os.PathLike[str], dpi: float | None = None) -> None:
        self.path, self._dpi = Path(path), checked_dpi(dpi)
        self._pages = images.pages_in(self.path)
        if not images.is_pdf(self.path):
            images.header_of(self.path, self._pages[0])

    def __repr__(self) -> str:
        return f"<Document {self.path}>"

    def __len__(self) -> int:
        return len(self._pages)

    @overload
    def __getitem__(self, index: int) -> Page: ...

    @overload
    def __getitem__(self, index: slice) -> list[Page]: ...

    def __getitem__(self, index: int | slice) -> Page | list[Page]:
        """A new `Page`, from 0. Its pixels are freed when it is dropped."""
        if isinstance(index, slice):
            return [Page(self.path, each, self._dpi) for each in self._pages[index]]
        return Page(self.path, self._pages[index], self._dpi)
