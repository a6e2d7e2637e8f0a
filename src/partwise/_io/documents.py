"""A file as a sequence of pages, which can be searched, drawn in part, and read for text."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from numpy.typing import ArrayLike
from PIL import Image

from partwise._io.images import FilePage, page_name, pages_in, read_page
from partwise._io.pixels import to_rgb
from partwise._io.tags import Words, tags_of
from partwise._model.examples import Picture
from partwise._options import Box, checked_dpi


class Page:
    """One page of a `Document`. It stands wherever an image does, and keeps its pixels once read.

    Attributes:
        path: Its file.
        number: From 1.
    """

    def __init__(self, path: Path, page: FilePage | None, dpi: float | None) -> None:
        self.path, self.number = path, page.number if page else 1
        self._page, self._dpi = page, dpi
        self._pictures: dict[bool, Picture] = {}
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        """As messages give it."""
        return page_name(self.path, self._page)

    @cached_property
    def size(self) -> tuple[int, int]:
        """Its width and height, in the pixels that boxes are given in."""
        height, width = self._picture(color=False).grey.shape
        return width, height

    @property
    def dpi(self) -> float | None:
        """Those pixels to an inch, or None if the file does not say."""
        return self._picture(color=False).dpi

    def load(self) -> None:
        """Read its pixels now, and not when they are first needed."""
        self._picture(color=False)

    def draw(self, box: Box, size: tuple[int, int]) -> Image.Image:
        """That box of the page, in RGB and at that width and height, as a viewer shows it."""
        whole = Image.fromarray(to_rgb(self._picture(color=True)))
        return whole.resize(size, Image.Resampling.BOX, box)

    def tags(self, boxes: ArrayLike) -> list[str]:
        """The text in each box or nearest to it; empty where the page has none near."""
        return tags_of(self._words, boxes)

    @cached_property
    def _words(self) -> Words:
        return Words.none()

    def _picture(self, *, color: bool) -> Picture:
        with self._lock:
            if color not in self._pictures:
                self._pictures[color] = read_page(self.path, self._page, self._dpi, color=color)
            return self._pictures[color]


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
        self._pages = pages_in(self.path)

    def __len__(self) -> int:
        return len(self._pages)

    def __getitem__(self, index: int) -> Page:  # type: ignore[override]
        """A new `Page`, from 0."""
        return Page(self.path, self._pages[index], self._dpi)
