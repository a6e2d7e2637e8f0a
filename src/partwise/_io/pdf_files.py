"""The PDFs that were read last, kept open so that a page costs the same in a file of any length.

Everything here runs within `pdfium_calls.guarded`.
"""

import logging
import os
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import pypdf
import pypdfium2 as pdfium
from pypdfium2 import raw

from partwise._errors import PartwiseError
from partwise._io.origins import Origin, opened, version_of
from partwise._io.pdfium_calls import at_exit

# Files that stay open. More help those who go back and forth between files, and take more memory.
OPEN_FILES = 4
# A file up to this size is read into memory, so that it can be moved or replaced meanwhile. A
# larger one is opened anew after about this much of it, since PDFium keeps all that it has read.
HELD_BYTES = 64 << 20
# Pages that stay parsed, for their tiles. Each may hold a decoded scan.
PARSED_PAGES = 3

_DRAWN_NAME = re.compile(rb"(/[^\s/]+)\s+Do\b")
# pypdf logs each fault that it reads past, which PDFium has passed over too.
logging.getLogger("pypdf").addHandler(logging.NullHandler())

T = TypeVar("T")
Size = tuple[int, int]


class Layer(NamedTuple):
    """What PDFium does not tell about a picture."""

    size: Size  # its own, or its mask's if that is finer
    is_stencil: bool  # whether one bit a pixel says where it paints


class OpenFile:
    """A PDF, in PDFium for drawing, and in pypdf for what PDFium does not tell."""

    def __init__(self, origin: Origin, name: str) -> None:
        self._bytes = len(origin) if isinstance(origin, bytes) else origin.stat().st_size
        if not isinstance(origin, bytes) and self._bytes <= HELD_BYTES:
            origin = origin.read_bytes()
        self._origin, self._closing = origin, ExitStack()
        self.document = self._closing.enter_context(document_at(origin, name))
        self.document.init_forms()
        self.users = 0
        self._visited: set[int] = set()
        self._kept: dict[Hashable, tuple[pdfium.PdfPage, Any]] = {}  # the last used comes last

    @property
    def is_bloated(self) -> bool:
        return (len(self._visited) - PARSED_PAGES) * self._bytes > HELD_BYTES * len(self.document)

    def close(self) -> None:
        """Its pages too."""
        self._closing.close()

    def page(self, index: int) -> pdfium.PdfPage:
        """Parsed anew. The caller closes it."""
        self._visited.add(index)
        return self.document[index]

    def kept(
        self, key: Hashable, parse: Callable[[], tuple[pdfium.PdfPage, T]]
    ) -> tuple[pdfium.PdfPage, T]:
        """A page and what goes with it. It stays open until other pages have been asked for."""
        self._kept[key] = parsed = self._kept.pop(key, None) or parse()
        everywhere = [(file._kept, each) for file in _files.values() for each in file._kept]
        for pages, each in everywhere[:-PARSED_PAGES]:
            pages.pop(each)[0].close()
        return parsed

    def user_unit(self, index: int) -> float:
        """The points in a unit of the page's coordinates."""
        try:
            unit = float(self._reader.pages[index]["/UserUnit"])  # type: ignore
        except Exception:  # most pages have none, and PDFium draws files that pypdf gives up on
            return 1
        return unit if unit > 0 else 1

    def layers(self, index: int) -> dict[Size, Layer]:
        """The page's pictures, by their own sizes."""
        layers: dict[Size, Layer] = {}
        try:
            page = self._reader.pages[index]  # type: ignore[union-attr]
            for picture in self._pictures(page, page.get_contents(), set()):
                masks = [picture[key] for key in ("/Mask", "/SMask") if key in picture]
                planes = [picture, *(each for each in masks if isinstance(each, dict))]
                finest = max(planes, key=lambda each: each["/Width"] * each["/Height"])
                stencil = getattr(finest.get("/ImageMask"), "value", False)
                layer = Layer(_size(finest), stencil or finest.get("/BitsPerComponent") == 1)
                layers[_size(picture)] = max(layer, layers.get(_size(picture), layer))
                self._forget(*planes)
        except Exception:  # as for the unit
            pass
        return layers

    def _pictures(self, holder: Any, content: Any, seen: set[Any]) -> Iterator[Any]:
        # Only those that are drawn, since all of a file's pages may share one list of resources.
        listed = holder["/Resources"]["/XObject"]
        for name in dict.fromkeys(_DRAWN_NAME.findall(content.get_data())):
            reference = listed.get(name.decode("latin-1"))
            if reference is None or reference in seen:
                continue
            seen.add(reference)
            each = reference.get_object()
            if each.get("/Subtype") == "/Image":
                yield each
            elif "/Resources" not in each:
                yield from self._pictures(holder, each, seen)
            elif "/XObject" in each["/Resources"]:
                yield from self._pictures(each, each, seen)

    def _forget(self, *streams: Any) -> None:
        """pypdf keeps what it reads, which would come to the whole file."""
        for reference in (each.indirect_reference for each in streams):
            reference.pdf.resolved_objects.pop((reference.generation, reference.idnum), None)

    @cached_property
    def _reader(self) -> pypdf.PdfReader | None:
        try:
            reader = pypdf.PdfReader(self._closing.enter_context(opened(self._origin)))
            return reader if len(reader.pages) == len(self.document) else None
        except Exception:  # as for the unit, and remembered so as not to try at each page
            return None


_files: dict[Hashable, OpenFile] = {}  # the last used comes last


@contextmanager
def open_file(origin: Origin, name: str) -> Iterator[OpenFile]:
    # After a fork, two processes would share the position in an open file.
    key = os.getpid(), version_of(origin)
    file = _files.pop(key, None)
    if file is not None and file.is_bloated and not file.users:
        file.close()
        file = None
    _files[key] = file = file or OpenFile(origin, name)
    file.users += 1
    try:
        yield file
    finally:
        file.users -= 1
        _close_all_but(OPEN_FILES)


def document_at(origin: Origin, name: str) -> pdfium.PdfDocument:
    """PDFium reads a path or bytes by itself. A Python file would have it call back."""
    opened(origin).close()  # for the system's reason, if it cannot be read
    try:
        # pypdfium2 would expand a leading tilde.
        return pdfium.PdfDocument(origin if isinstance(origin, bytes) else origin.absolute())
    except pdfium.PdfiumError as error:
        causes = {
            raw.FPDF_ERR_PASSWORD: "needs a password; save a copy without one",
            raw.FPDF_ERR_SECURITY: "is locked by a certificate or by DRM; save a copy that is not",
        }
        cause = causes.get(error.err_code, "is damaged, empty or not a PDF")
        raise PartwiseError(f"{name} {cause}") from None


def _size(picture: Any) -> Size:
    return int(picture["/Width"]), int(picture["/Height"])


def _close_all_but(count: int) -> None:
    for key in list(_files)[: max(0, len(_files) - count)]:
        if not _files[key].users:
            _files.pop(key).close()


def _close_all() -> None:
    while _files:
        _files.popitem()[1].close()


at_exit(_close_all)
