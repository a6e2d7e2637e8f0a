"""Finding each sheet's page, unchanged since its search, and where on it the matches are."""

import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._export.count import Count, Sheet
from partwise._io.documents import Document, Page
from partwise._io.images import is_pdf
from partwise._io.locating import Located, located_pages
from partwise._io.matches import Match
from partwise._io.results import Origin

# Two sizes of a page agree to within this many pixels.
ROUNDING = 2
_PAGED = (".pdf", ".tif", ".tiff")


class Placed(NamedTuple):
    """A page with the matches that count. Places are shares of its width and height, as (x, y)."""

    document: Document
    number: int
    finished: bool
    matches: list[Match]
    boxes: NDArray[np.float64]  # (n, 2, 2): each upright box's top left and bottom right
    corners: NDArray[np.float64]  # (n, 4, 2)

    def page(self) -> Page:
        """A new one each time, so that the pixels of a whole set are never held at once."""
        return self.document[self.number - 1]


def placed(count: Count, results: Path, images: Path | None, dpi: float | None) -> list[Placed]:
    """The other arguments are those of `located_pages`."""
    located = located_pages(count.matches(), results, images, dpi)
    opened, size_of = cache(Document), cache(lambda origin: _size(located[origin]))
    pages = []
    for sheet in _by_true_file(count.sheets, located):
        try:
            document = opened(sheet.path, sheet.dpi if is_pdf(sheet.path) else None)
        except PartwiseError:
            if sheet.finished or sheet.matches:
                raise
            continue  # a file that the search could not read either
        if sheet.number > len(document):
            raise PartwiseError(f"{sheet.path} has no page {sheet.number}")
        kept = sheet.kept()
        sizes = np.reshape([size_of(each.origin) for each in kept], (-1, 1, 2))
        boxes = np.reshape([each.detection.xyxy for each in kept], (-1, 2, 2)) / sizes
        corners = np.reshape([each.detection.corners for each in kept], (-1, 4, 2)) / sizes
        if (outside := (boxes.mean(axis=1) > 1).any(axis=1)).any():
            match = kept[outside.argmax()]
            raise _off_the_page(match, located[match.origin], size_of(match.origin))
        pages.append(Placed(document, sheet.number, sheet.finished, kept, boxes, corners))
    if dpi is None:
        searched = (each for each in count.matches() if each.image_id is not None)
        _warn_of_unstated_resolution(located[each.origin] for each in searched)
    return pages


def with_other_pages(count: Count, results: Path, images: Path | None) -> Count:
    """Results name only pages with a match. A drawing that is at hand tells what others it has."""
    sheets = []
    for (title, path), group in groupby(count.sheets, lambda each: (each.title, each.path)):
        own = {sheet.number: sheet for sheet in group}
        some, length = [match for sheet in own.values() for match in sheet.matches][:1], 0
        if some and path.suffix.lower() in _PAGED:
            with suppress(PartwiseError):
                (page,) = located_pages(some, results, images).values()
                length = len(Document(page.path))
        for number in sorted({*own, *range(1, length + 1)}):
            sheets.append(own.get(number) or Sheet(title, path, number, assumed=True))
    return count._replace(sheets=sheets)


def _lacks_resolution(page: Located) -> bool:
    return not (page.origin.dpi or page.origin.image_width) and is_pdf(page.path)


def _warn_of_unstated_resolution(pages: Iterable[Located]) -> None:
    if page := next(filter(_lacks_resolution, dict.fromkeys(pages)), None):
        warnings.warn(
            f"the results do not say at what resolution {page.path} was searched; "
            "if it was with --dpi, give the same, or the boxes will be misplaced",
            stacklevel=5,
        )


def _by_true_file(sheets: list[Sheet], located: dict[Origin, Located]) -> list[Sheet]:
    """Each with the path where its file was found. Those that prove to be one page are joined."""
    found = {each.path: located[each.matches[0].origin].path for each in sheets if each.matches}
    paths: dict[str, Path] = {}
    joined: dict[tuple[Path, int], Sheet] = {}
    for sheet in sheets:
        path, dpi = sheet.file or found.get(sheet.path, sheet.path), sheet.dpi
        if sheet.matches:
            page = located[sheet.matches[0].origin]
            path, dpi = page.path, page.dpi
        path = paths.setdefault(os.path.realpath(path), path)
        one = joined.setdefault((path, sheet.number), Sheet(sheet.title, path, sheet.number, dpi))
        one.matches += sheet.matches
        one.finished &= sheet.finished
    return list(joined.values())


def _size(page: Located) -> tuple[int, int]:
    """In the pixels of its records."""
    width, height = page.origin.image_width, page.origin.image_height
    if width and height and page.origin.fingerprint:
        return width, height
    size = Page(page.path, page.source.page, page.dpi).size
    if not (width and height):
        return size
    # A PDF has no size in pixels, but it has a shape.
    zoom = width / size[0] if is_pdf(page.path) else 1
    if np.abs(np.multiply(size, zoom) - (width, height)).max() > ROUNDING * max(1, zoom):
        raise PartwiseError(
            f"{page.name} has {size[0]} x {size[1]} px, and the page that was searched had "
            f"{width} x {height}; give the folder of that one as --images"
        )
    return width, height


def _off_the_page(match: Match, page: Located, size: tuple[int, int]) -> PartwiseError:
    return PartwiseError(
        f"{match.place} has a box outside {page.name}, which has {size[0]} x {size[1]} px"
        + "; give the --dpi that it was searched at" * _lacks_resolution(page)
    )
