"""Images as users have them, page by page, turned into upright 8-bit pictures."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol, cast, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps
from PIL.ExifTags import Base as Tag

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io import pillow_files, tiff
from partwise._io.files import replacing
from partwise._io.origins import Origin, opened, version_of
from partwise._io.page_arrays import PageArray
from partwise._io.pillow_files import Header
from partwise._io.pixels import at_resolution, from_array, from_pillow, to_rgb
from partwise._io.resolution import Resolution
from partwise._model.examples import Picture
from partwise._options import checked_dpi

if TYPE_CHECKING:
    from partwise._io.pdf import PdfPage


@runtime_checkable
class PageLike(Protocol):
    """A `partwise.Page`."""

    @property
    def name(self) -> str: ...

    def _picture(self, *, color: bool) -> Picture: ...


ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any] | PageLike

# Pictures that are not read. They count as images, so that each is named, and none is left out.
UNREAD = {".jxl": "JPEG XL"} | dict.fromkeys(
    (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"), "a camera's raw format"
)
SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".j2k", ".jfif", ".jp2", ".jpe", ".jpeg"),
    *(".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
    *UNREAD,
}
PDF = ".pdf"
_WITH_PAGES = {PDF, ".tif", ".tiff"}
# The lists of pages of this many files are remembered.
LISTED_FILES = 4


class FilePage(NamedTuple):
    """One of the several pages of a file."""

    number: int  # from 1


def read_image(image: ImageLike, name: str = "the image", *, color: bool = False) -> Picture:
    """`name` stands for an image that is not a file, in messages. `color` asks for its chroma."""
    if isinstance(image, np.ndarray):
        dpi = image.dpi if isinstance(image, PageArray) else None
        return at_resolution(from_array(np.asarray(image), name, color), Resolution(dpi))
    if isinstance(image, Image.Image):
        with image_errors(name):
            return _from_users_image(image, name, color)
    if isinstance(image, PageLike):
        return image._picture(color=color)
    if not isinstance(image, str | os.PathLike):
        kind = type(image).__name__
        raise PartwiseError(f"{name} is a {kind}, not a path, a Pillow image or a NumPy array")
    return read_page(Path(image), color=color)


def read_pages(
    path: str | os.PathLike[str], dpi: float | None = None, *, color: bool = False
) -> Iterator[NDArray[np.uint8]]:
    """Each page of a PDF or a TIFF, or the one of any other image, upright and as 8-bit grey.

    Each array has the page's resolution as `dpi`, or None. So have its crops and copies, and
    `learn` and `detect` heed it.

    Args:
        path: The file. A page is read only when the iterator reaches it.
        dpi: A PDF's resolution. By default a scan keeps its own, and any other page gets 300.
        color: Give H x W x 3 in RGB order instead, for a model to which colour matters.

    Raises:
        PartwiseError: If the file or a page cannot be read, or is over a limit.
    """
    file, dpi = Path(path), checked_dpi(dpi)
    pictures = (read_page(file, page, dpi, color=color) for page in pages_in(file))
    return (PageArray.of(to_rgb(each) if color else each.grey, each.dpi) for each in pictures)


def pages_in(path: Path) -> list[FilePage | None]:
    """A file's pages, or one None if it has just one. Only a PDF or a TIFF is opened to tell."""
    if path.suffix.lower() not in _WITH_PAGES:
        return [None]
    with image_errors(str(path)):
        count = len(_places(path, path))
    return [None] if count == 1 else [FilePage(n + 1) for n in range(count)]


def page_name(path: Path, page: FilePage | None) -> str:
    return str(path) if page is None else f"page {page.number} of {path}"


def read_page(
    path: Path,
    page: FilePage | None = None,
    dpi: float | None = None,
    contents: bytes | None = None,
    *,
    color: bool = False,
) -> Picture:
    """Without `page`, the file must have just one. With `contents`, `path` is only a name."""
    name, origin = page_name(path, page), path if contents is None else contents
    with image_errors(name):
        if is_pdf(path):
            return pdf_page(path, page, dpi, origin).picture(color=color)
        with _raster(path, page, origin) as (file, offset):
            header = _header(file, offset, name)
            return at_resolution(_decoded(file, offset, name, color), header.resolution)


def is_pdf(path: Path) -> bool:
    return path.suffix.lower() == PDF


def pdf_page(path: Path, page: FilePage | None, dpi: float | None, origin: Origin) -> "PdfPage":
    from partwise._io.pdf import PdfPage

    return PdfPage(origin, page_name(path, page), _place(path, page, origin), dpi)


def header_of(path: Path, page: FilePage | None = None) -> Header:
    """The size and resolution of an image, without decoding it."""
    name = page_name(path, page)
    with image_errors(name), _raster(path, page, path) as (file, offset):
        return _header(file, offset, name)


def size_of(path: Path) -> tuple[int, int]:
    """The width and height of an image's picture: upright, and with square pixels."""
    return header_of(path).size


def stored_as(path: Path) -> tuple[int, int, int]:
    """An image's width and height before it is turned or squared, and its EXIF orientation."""
    header = header_of(path)
    return *header.stored, header.orientation


def as_pillow(path: Path, page: FilePage | None) -> Image.Image:
    """An image as Pillow alone decodes it, upright, for copying its exact colours."""
    name = page_name(path, page)
    with image_errors(name), _raster(path, page, path) as (file, offset):
        if offset is None:
            return pillow_files.upright(pillow_files.opened_image(file, name))
        return tiff.as_pillow(file, offset, name)


def write_png(image: Image.Image, path: Path) -> None:
    with replacing(path) as file:
        image.save(file, "PNG")


@contextmanager
def image_errors(name: str) -> Iterator[None]:
    """Whatever goes wrong in reading an image becomes a `PartwiseError` that names it."""
    try:
        yield
    except PartwiseError:
        raise
    except Image.UnidentifiedImageError:
        raise PartwiseError(f"{name} is not an image in a known format, or is cut short") from None
    except UnicodeEncodeError:
        raise PartwiseError(f"cannot read {name}: this locale cannot spell its name") from None
    except Image.DecompressionBombError:
        raise _limits.PIXELS.exceeded(name) from None
    except MemoryError:
        raise PartwiseError(f"cannot read {name}: out of memory") from None
    except Exception as error:  # decoders raise many kinds
        cause = getattr(error, "strerror", None) or f"it is damaged ({error})"
        raise PartwiseError(f"cannot read {name}: {cause}") from error


@contextmanager
def _raster(
    path: Path, page: FilePage | None, origin: Origin
) -> Iterator[tuple[BinaryIO, int | None]]:
    """The open file, and the offset of the page if it is a TIFF."""
    with opened(origin) as file:
        # Most raw files would pass for a TIFF of their thumbnail.
        if kind := UNREAD.get(path.suffix.lower()):
            raise PartwiseError(f"{path} is in {kind}, which is not read; save it as PNG or TIFF")
        yield file, _place(path, page, origin) if tiff.is_tiff(file) else None


def _header(file: BinaryIO, offset: int | None, name: str) -> Header:
    header = pillow_files.header(file, name) if offset is None else tiff.header(file, offset, name)
    _limits.PIXELS.check(header.size[0] * header.size[1], name)
    return header


def _decoded(file: BinaryIO, offset: int | None, name: str, color: bool) -> Picture:
    if offset is None:
        return pillow_files.decoded(file, name, color)
    return tiff.decoded(file, offset, name, color)


def _from_users_image(image: Image.Image, name: str, color: bool) -> Picture:
    # Pillow copies `info` to whatever is made of an image, though it be resized or turned.
    if not (isinstance(image, ImageFile.ImageFile) and _has_its_files_size(image)):
        return from_pillow(ImageOps.exif_transpose(image), name, color)
    header = pillow_files.header_from(image.size, Image.Image.getexif(image), image.info)
    # Pillow would lose the low bytes of deep colour, so until then it is read as its file is.
    offset = image.tag_v2.offset if hasattr(image, "tag_v2") else None
    if image.tile and image.fp and (offset or (image.format == "PNG" and image.tell() == 0)):
        picture = _decoded(cast(BinaryIO, image.fp), offset, name, color)
    else:
        picture = from_pillow(ImageOps.exif_transpose(image), name, color)
    return at_resolution(picture, header.resolution)


def _has_its_files_size(image: ImageFile.ImageFile) -> bool:
    """`thumbnail` and `draft` shrink an image in place."""
    stored = image.size
    # A pickled or copied image has lost its tags, and perhaps its name.
    if hasattr(image, "tag_v2"):
        stored = image.tag_v2[Tag.ImageWidth], image.tag_v2[Tag.ImageLength]
    elif os.path.isfile(getattr(image, "filename", "")):
        with suppress(PartwiseError):
            stored = header_of(Path(os.fsdecode(image.filename))).stored
    return sorted(stored) == sorted(image.size)


def _place(path: Path, page: FilePage | None, origin: Origin) -> int:
    places = _places(path, origin)
    if page is None and len(places) != 1:
        raise PartwiseError(
            f"{path} has several pages, and one image is needed here; "
            "'partwise detect' and partwise.read_pages take them in turn"
        )
    if page is not None and page.number > len(places):
        raise PartwiseError(f"there is no page {page.number} in {path} any more; it has changed")
    return places[page.number - 1 if page else 0]


def _places(path: Path, origin: Origin) -> Sequence[int]:
    """Where each page is: its index in a PDF, or its offset in a TIFF."""
    return _listed(path, origin, (version_of(origin), _limits.PAGES.value))


@lru_cache(LISTED_FILES)
def _listed(path: Path, origin: Origin, version: Hashable) -> Sequence[int]:
    if is_pdf(path):
        from partwise._io.pdf import page_count

        return range(page_count(origin, str(path)))
    with opened(origin) as file:
        return tiff.page_offsets(file, str(path)) if tiff.is_tiff(file) else [0]
