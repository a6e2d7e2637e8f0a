"""Image files as users have them, page by page, turned into upright 8-bit pictures."""

import io
import itertools
import math
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io.files import replacing
from partwise._io.pixels import from_array, from_halves, from_pillow, to_rgb
from partwise._model.examples import WHITE, Picture
from partwise._options import checked_dpi


@runtime_checkable
class PageLike(Protocol):
    """A `partwise.Page`."""

    @property
    def name(self) -> str: ...

    def _picture(self, *, color: bool) -> Picture: ...


ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any] | PageLike

# Pillow reads more formats, but it decodes some on opening, before their size can be checked, and
# runs external programs for others.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")
SUFFIXES = {
    *(".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm"),
    *(".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
}
PDF = ".pdf"
_WITH_PAGES = {PDF, ".tif", ".tiff"}

# Cameras and scanners store 10, 12 or at most this many bits in the low end of a 16-bit sample.
MAX_SENSOR_BITS = 14

_OTHER_BYTE_ORDER: dict[Any, str] = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in (("B", "L"), ("L", "B"), ("N", "B" if sys.byteorder == "little" else "L"))
}
_NOT_A_PAGE = 0b101  # the bits of TIFF's NewSubfileType for a thumbnail and a mask
_WHITE_IS_ZERO = 0  # a value of TIFF's PhotometricInterpretation
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_pillow_lock = threading.Lock()


class FilePage(NamedTuple):
    """One of the several pages of a file."""

    number: int  # from 1
    frame: int  # from 0; a TIFF's thumbnails have frames too


def read_image(image: ImageLike, name: str = "the image", *, color: bool = False) -> Picture:
    """`name` stands for an image that is not a file, in messages. `color` asks for its chroma."""
    if isinstance(image, np.ndarray):
        return from_array(image, name, color)
    if isinstance(image, Image.Image):
        with image_errors(name):
            return from_pillow(ImageOps.exif_transpose(image), name, color)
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

    Args:
        path: The file. A page is read only when the iterator reaches it.
        dpi: A PDF's resolution. By default a scan keeps its own, and any other page gets 300.
        color: Give H x W x 3 in RGB order instead, for a model to which colour matters.

    Raises:
        PartwiseError: If the file or a page cannot be read, or is over a limit.
    """
    file, dpi = Path(path), checked_dpi(dpi)
    pictures = (read_page(file, page, dpi, color=color) for page in pages_in(file))
    return (to_rgb(each) if color else each.grey for each in pictures)


def pages_in(path: Path) -> list[FilePage | None]:
    """A file's pages, or one None if it has just one. Only a PDF or a TIFF is opened to tell."""
    if path.suffix.lower() not in _WITH_PAGES:
        return [None]
    with image_errors(str(path)), path.open("rb") as file:
        frames = _frames(file, path)
    if len(frames) == 1:
        return [None]
    return [FilePage(number, frame) for number, frame in enumerate(frames, start=1)]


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
    name = page_name(path, page)
    with image_errors(name), path.open("rb") if contents is None else io.BytesIO(contents) as file:
        if path.suffix.lower() == PDF:
            from partwise._io import pdf

            frame = page.frame if page else _only(_frames(file, path), name)
            return pdf.rendered(file, name, frame, dpi, color)
        return _decoded(file, name, page, color)


def size_of(path: Path) -> tuple[int, int]:
    """The width and height of an upright image, from its header where that is enough."""
    with image_errors(str(path)), path.open("rb") as file:
        image = _opened(file, str(path))
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        # Pillow turns a TIFF's size by itself.
        turned = orientation in _SIDEWAYS and image.format != "TIFF"
        return (image.height, image.width) if turned else image.size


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
def _with_our_limit() -> Iterator[None]:
    """Swap Pillow's pixel limit, which an A0 scan exceeds, for ours. It is global, so lock it."""
    with _pillow_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, _limits.PIXELS.value
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


def _header(file: BinaryIO) -> ImageFile.ImageFile:
    # Given a name, Pillow maps an uncompressed TIFF into memory, which scrambles a rotated one.
    with _with_our_limit():
        return Image.open(file, formats=FORMATS)


def _frames(file: BinaryIO, path: Path) -> list[int]:
    if path.suffix.lower() != PDF:
        return _frames_of(_header(file), str(path))
    from partwise._io import pdf

    _limits.PAGES.check(count := pdf.page_count(file, str(path)), path)
    return list(range(count))


def _frames_of(image: Any, name: str) -> list[int]:
    """The frames that are pages. Of an animation or a stereo photograph, only the first is."""
    if image.format != "TIFF":
        return [0]
    frames, most = [], _limits.PAGES.value
    for frame in itertools.count():
        try:
            image.seek(frame)
        except EOFError:
            break
        if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _NOT_A_PAGE:
            frames.append(frame)
        following = image.tag_v2.next
        if len(frames) > most or frame > 2 * most + 16:
            raise _limits.PAGES.exceeded(name)
    # Pillow takes a page whose header is cut short for the last.
    if following:
        raise PartwiseError(f"{name} is truncated or damaged at page {max(1, len(frames))}")
    # Some writers mark every page as a thumbnail.
    return frames or list(range(frame))


def _only(frames: list[int], name: str) -> int:
    if len(frames) != 1:
        raise PartwiseError(
            f"{name} has several pages, and one image is needed here; "
            "'partwise detect' and partwise.read_pages take them in turn"
        )
    return frames[0]


def _opened(file: BinaryIO, name: str, page: FilePage | None = None) -> ImageFile.ImageFile:
    """The image, at `page` and checked against the pixel limit, but not yet decoded."""
    image = _header(file)
    if image.format == "TIFF":
        image.seek(page.frame if page else _only(_frames_of(image, name), name))
    _limits.PIXELS.check(image.width * image.height, name)
    return image


def _decoded(file: BinaryIO, name: str, page: FilePage | None, color: bool) -> Picture:
    image = _opened(file, name, page)
    low_bytes = _tiles_of_low_bytes(image)
    tags = getattr(image, "tag_v2", {})
    _load_upright(image)
    if low_bytes and np.max(image.getextrema()[:3]) < 2 ** (MAX_SENSOR_BITS - 8):
        again = _opened(file, name, page)
        again.tile = low_bytes
        _load_upright(again)
        return from_halves(image, again, color)
    picture = from_pillow(image, name, color)
    # Pillow inverts a white-is-zero TIFF only up to 8 bits.
    if (
        image.mode[0] in "IF"
        and tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    ):
        np.subtract(WHITE, picture.grey, out=picture.grey)
    return picture


def _load_upright(image: Image.Image) -> None:
    # Pillow checks its limit again as it decodes a TIFF. Other images can decode without the lock.
    with _pillow_lock:
        large = image.width * image.height > (Image.MAX_IMAGE_PIXELS or math.inf)
    with _with_our_limit() if large and image.format == "TIFF" else nullcontext():
        image.load()
    # Pillow rewrites the raw EXIF block after rotating, and fails on a faulty one. So parse it for
    # the orientation, and drop it.
    image.getexif()
    image.info.pop("exif", None)
    ImageOps.exif_transpose(image, in_place=True)


def _tiles_of_low_bytes(image: ImageFile.ImageFile) -> list[Any]:
    """How to decode the low bytes of 16-bit colour; empty for any other image.

    Pillow keeps only the high bytes, which hold four bits of a 12-bit scan. Told the opposite
    byte order, it keeps the low ones.
    """
    tiles = []
    for tile in image.tile:
        layout, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)
        if layout not in _OTHER_BYTE_ORDER:
            return []
        other = _OTHER_BYTE_ORDER[layout]
        tiles.append(tile._replace(args=(other, *rest) if rest else other))
    return tiles
