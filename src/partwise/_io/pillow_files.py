"""Image files as Pillow opens them, within partwise's limits instead of its own."""

import os
import struct
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin

from partwise import _limits
from partwise._io.pixels import from_pillow, from_samples
from partwise._io.resolution import Resolution, stated
from partwise._model.examples import Picture

# Pillow reads more formats, but it decodes some on opening, before their size can be checked, and
# runs external programs for others.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
# Editors and drawing programs keep whole documents in a PNG's text. Pillow allows 1 MiB a chunk.
MAX_PNG_TEXT = 1 << 29

_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations
_INCHES_IN_UNIT = {2: 1, 3: 1 / 2.54}  # by ResolutionUnit; 1 is no unit
_EXPOSURE = {ExifTags.Base.ExposureTime, ExifTags.Base.FNumber, ExifTags.Base.FocalLength}
# Pillow keeps only the high bytes of a deep PNG in several channels. These give it the low ones.
_LOW_BYTES = {"RGB;16B": "RGB;16L", "RGBA;16B": "RGBA;16L", "LA;16B": "RGBA"}


class Header(NamedTuple):
    """What is known of an image before it is decoded."""

    stored: tuple[int, int]  # its width and height, before it is turned or squared
    orientation: int  # as in EXIF
    resolution: Resolution  # of the upright image

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of its picture."""
        width, height = self.stored
        return self.resolution.squared(
            (height, width) if self.orientation in _SIDEWAYS else (width, height)
        )


def header_from(stored: tuple[int, int], exif: Image.Exif, info: Mapping[Any, Any]) -> Header:
    """`exif` may be a TIFF's tags. `info` is as Pillow gives it."""
    orientation: Any = exif.get(ExifTags.Base.Orientation)
    dpi, stretch = _resolution(exif, info)
    if orientation in _SIDEWAYS:
        stretch = stretch[1], stretch[0]
    return Header(
        stored, orientation if orientation in range(1, 9) else 1, Resolution(dpi, stretch)
    )


def opened_image(file: BinaryIO, name: str) -> ImageFile.ImageFile:
    """Checked against the pixel limit, but not yet decoded."""
    file.seek(0)
    is_iso_media = file.read(8)[4:] == b"ftyp"
    if is_iso_media:
        import pi_heif

        pi_heif.register_heif_opener()
    with _our_limits(), _warnings_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        # Given a name, Pillow maps an uncompressed TIFF into memory, which scrambles a rotated one.
        image = Image.open(file, formats=(*FORMATS, "HEIF") if is_iso_media else FORMATS)
    _limits.PIXELS.check(image.width * image.height, name)
    return image


def header(file: BinaryIO, name: str) -> Header:
    """Of any file but a TIFF."""
    image = opened_image(file, name)
    if image.format == "PNG" and _has_late_notes(file):
        with _our_limits():
            image.load()
    # A PNG's own `getexif` always decodes it.
    return header_from(image.size, Image.Image.getexif(image), image.info)


def decoded(file: BinaryIO, name: str, color: bool) -> Picture:
    """Upright, but with the file's own shape of pixel."""
    image = opened_image(file, name)
    layout = image.tile[0].args if image.format == "PNG" and image.tile else None
    high = upright(image)
    if layout not in _LOW_BYTES:
        return from_pillow(high, name, color)
    again = opened_image(file, name)
    again.tile = [each._replace(args=_LOW_BYTES[layout]) for each in again.tile]
    low = np.asarray(upright(again))
    if layout == "LA;16B":
        grey, alpha = np.moveaxis(np.ascontiguousarray(low).view(">u2"), 2, 0)
        return from_samples(grey, alpha, name)
    samples = np.asarray(high).astype(np.uint16) << 8 | low
    opacity = samples[:, :, 3] if high.mode == "RGBA" else None
    if "transparency" in high.info:
        opacity = (samples != high.info["transparency"]).any(axis=2)
    return from_samples(samples[:, :, :3], opacity, name, color)


def upright(image: ImageFile.ImageFile) -> Image.Image:
    """Decode it, and turn it in place."""
    with _our_limits():
        image.load()
    # Pillow rewrites the raw EXIF block after rotating, and fails on a faulty one. So parse it for
    # the orientation, and drop it.
    image.getexif()
    image.info.pop("exif", None)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _resolution(exif: Image.Exif, info: Mapping[Any, Any]) -> Resolution:
    # A camera's 72, 180, 240, 300 or 350 dpi is a size for prints, and says nothing of the scene.
    with suppress(Exception):  # its notes may be faulty in any way
        if _EXPOSURE & {*exif, *exif.get_ifd(ExifTags.IFD.Exif)}:
            return Resolution()
    inches = _INCHES_IN_UNIT.get(exif.get(ExifTags.Base.ResolutionUnit, 2))
    # Where a JPEG's own header has no unit, Pillow takes EXIF's figure as dpi, unit or none.
    if "dpi" in info and (inches or info.get("jfif_unit")):
        return stated(info["dpi"])
    density = exif.get(ExifTags.Base.XResolution), exif.get(ExifTags.Base.YResolution)
    return stated(density, inches)


def _has_late_notes(png: BinaryIO) -> bool:
    """Whether an orientation may follow its pixels, where Pillow sees it only by decoding them."""
    png.seek(8)
    kinds = [b""]
    while len(start := png.read(8)) == 8 and kinds[-1] != b"IEND":
        length, kind = struct.unpack(">I4s", start)
        kinds.append(kind)
        png.seek(length + 4, os.SEEK_CUR)
    late = kinds[kinds.index(b"IDAT") :] if b"IDAT" in kinds else []
    return not {b"eXIf", b"iTXt", b"zTXt"}.isdisjoint(late)


_warnings_lock = threading.Lock()
_limits_lock = threading.Lock()
_theirs: list[Any] = []  # Pillow's limits, once for each thread that has ours in force


@contextmanager
def _our_limits() -> Iterator[None]:
    """Pillow's limits are global, and an A0 scan exceeds them. The last one out puts them back."""
    pixels = _limits.PIXELS.value
    with _limits_lock:
        found = _set_limits(pixels, MAX_PNG_TEXT, MAX_PNG_TEXT)
        _theirs.append(_theirs[0] if _theirs else found)
    try:
        yield
    finally:
        with _limits_lock:
            theirs = _theirs.pop()
            if not _theirs:
                _set_limits(*theirs)


def _set_limits(pixels: int | None, chunk: int, text: int) -> tuple[int | None, int, int]:
    """Return those that were in force."""
    png = PngImagePlugin
    before = Image.MAX_IMAGE_PIXELS, png.MAX_TEXT_CHUNK, png.MAX_TEXT_MEMORY
    Image.MAX_IMAGE_PIXELS, png.MAX_TEXT_CHUNK, png.MAX_TEXT_MEMORY = pixels, chunk, text
    return before
