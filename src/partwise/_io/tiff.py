"""The pages of a TIFF, each reached directly by the offset of its tags.

Pillow's libtiff has the codecs, those of faxes above all. It drops or scrambles the bytes of deep
samples in several channels, so tifffile reads those.
"""

import io
import logging
import math
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, BinaryIO, Self, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Tags

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io import pillow_files
from partwise._io.levels import eight_bits, opacity_of
from partwise._io.pixels import from_pillow, from_samples
from partwise._model.examples import WHITE, Picture

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NOT_A_PAGE = 0b101  # the bits of NewSubfileType for a thumbnail and a mask
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK = 0, 1, 2, 5  # values of PhotometricInterpretation
_CHANNELS = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3, _CMYK: 4}
_UNCOMPRESSED, _LZW, _JPEGS = 1, 5, (6, 7)  # values of Compression
_PREMULTIPLIED, _ALPHA = 1, 2  # values of ExtraSamples
# Deep greys that Pillow reads rightly, and tifffile alone cannot when they are packed or predicted:
# their SampleFormat, BitsPerSample, byte order and PhotometricInterpretation.
_PILLOWS_GREYS = {(1, 12, "<", _BLACK_IS_ZERO), (3, 32, "<", _BLACK_IS_ZERO)}

logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_tiff(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(4) in _SIGNATURES


def page_offsets(file: BinaryIO, name: str) -> list[int]:
    tags, most = _directory(_start(file)), _limits.PAGES.value
    pages, seen = list[int](), dict[int, None]()
    while offset := tags.next:
        # Where tags are cut short, Pillow keeps the link that led to them.
        if offset in seen:
            raise PartwiseError(f"{name} is cut short or damaged at page {max(1, len(pages))}")
        seen[offset] = None
        file.seek(offset)
        tags.load(file)
        if not tags.get(Tag.NewSubfileType, 0) & _NOT_A_PAGE:
            pages.append(offset)
        if len(pages) > most or len(seen) > 2 * most + 16:
            raise _limits.PAGES.exceeded(name)
    if not seen:
        raise PartwiseError(f"{name} has no pages, or is cut short")
    # Some writers mark every page as a thumbnail.
    return pages or list(seen)


def header(file: BinaryIO, offset: int, name: str) -> pillow_files.Header:
    tags = _tags(file, offset)
    width, height = tags[Tag.ImageWidth], tags[Tag.ImageLength]
    _limits.PIXELS.check(width * height, name)
    return pillow_files.header_from((width, height), tags, {})


def decoded(file: BinaryIO, offset: int, name: str, color: bool) -> Picture:
    """Upright, but with the file's own shape of pixel."""
    tags = _tags(file, offset)
    kind = tags.get(Tag.PhotometricInterpretation, _BLACK_IS_ZERO)
    if kind in _CHANNELS and not (_pillow_opens(tags) and _suits_pillow(tags)):
        samples = _upright(_samples(file, offset, name), tags.get(Tag.Orientation))
        return _from_channels(samples, kind, _first(tags, Tag.ExtraSamples, 0), name, color)
    return from_pillow(as_pillow(file, offset, name), name, color)


def as_pillow(file: BinaryIO, offset: int, name: str) -> Image.Image:
    with _starting_at(file, offset) as page:
        return pillow_files.upright(pillow_files.opened_image(page, name))


@contextmanager
def _starting_at(file: BinaryIO, offset: int) -> Iterator[BinaryIO]:
    """The file with that page as its first. For any other, Pillow and libtiff walk them all."""
    start = _start(file)
    link = offset.to_bytes(len(start) // 2, "little" if start[:2] == b"II" else "big")
    if start.endswith(link):
        yield file
        return
    file.seek(0)
    stored = file if isinstance(getattr(file, "raw", None), io.FileIO) else _OnDisk(file.read())
    with _Mapped(stored.fileno(), 0, access=mmap.ACCESS_COPY) as copy:
        copy[len(link) : len(start)] = link
        yield cast(BinaryIO, copy)


class _Mapped(mmap.mmap):
    def getvalue(self) -> Self:
        """What Pillow hands to libtiff. Without this it would read the whole file."""
        return self


@lru_cache(1)
class _OnDisk:
    """Bytes in a temporary file, since only a file can be mapped with private changes."""

    def __init__(self, contents: bytes) -> None:
        with tempfile.TemporaryFile() as file:
            file.write(contents)
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def fileno(self) -> int:
        return self._descriptor


def _start(file: BinaryIO) -> bytes:
    """The signature and the link to the first page. A BigTIFF's are twice as long."""
    file.seek(0)
    start = file.read(16)
    return start if b"+" in start[:4] else start[:8]


def _directory(start: bytes) -> Tags:
    """Pillow knows a BigTIFF only by its little-endian signature."""
    return Tags(b"II+\0" + start[4:] if len(start) > 8 else start, prefix=start[:2])


def _tags(file: BinaryIO, offset: int) -> Image.Exif:
    start, tags = _start(file), Image.Exif()
    tags.endian, tags.bigtiff = "<" if start[:2] == b"II" else ">", len(start) > 8
    if _pillow_opens(tags):
        tags.load_from_fp(file, offset)
    else:
        file.seek(offset)
        (directory := _directory(start)).load(file)
        tags.update(directory)
    return tags


def _pillow_opens(tags: Image.Exif) -> bool:
    return not (tags.bigtiff and tags.endian == ">")


def _first(tags: Image.Exif, tag: int, default: int) -> int:
    """Of a tag that has a value for each channel."""
    value = tags.get(tag) or default
    return value[0] if isinstance(value, tuple) else value


def _suits_pillow(tags: Image.Exif) -> bool:
    form, bits = _first(tags, Tag.SampleFormat, 1), _first(tags, Tag.BitsPerSample, 1)
    channels, kind = tags.get(Tag.SamplesPerPixel, 1), tags.get(Tag.PhotometricInterpretation)
    if channels == 1:
        return (form == 1 and bits <= 8) or (form, bits, tags.endian, kind) in _PILLOWS_GREYS
    if tags.get(Tag.Compression) in _JPEGS:
        return True
    interleaved = tags.get(Tag.PlanarConfiguration, 1) == 1
    return (form, bits) == (1, 8) and channels <= 4 and interleaved and kind in (_RGB, _CMYK)


def _samples(file: BinaryIO, offset: int, name: str) -> NDArray[Any]:
    """As (height, width, channels)."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file) as whole:
        whole.filehandle.seek(offset)
        page: Any = tifffile.TiffPage(whole, index=0)
        if page.size > 4 * _limits.PIXELS.value:
            raise _limits.PIXELS.exceeded(name)
        if page.compression == _LZW:
            page.compression = _UNCOMPRESSED
            page.decode = partial(_after_lzw, page.decode, page.bitspersample)
            page.compression = _LZW
        try:
            samples = page.asarray(squeeze=False, maxworkers=1)
        except (ValueError, KeyError, NotImplementedError) as error:
            if "imagecodecs" not in str(error):
                raise
            raise PartwiseError(
                f"{name} has a rare kind of compression; 'pip install imagecodecs' to read it"
            ) from error
    # Its axes are planes, depth, height, width, and the samples of a pixel.
    return np.moveaxis(samples[:, 0], 0, 2).reshape(*samples.shape[2:4], -1)


def _after_lzw(decode: Any, bits: int, data: bytes | None, index: int, **options: Any) -> Any:
    """tifffile has no LZW of its own, so Pillow unpacks each strip, as a TIFF of bytes."""
    if data:
        _, height, *row = decode(None, index)[2]
        tags, strip = Tags(), io.BytesIO()
        tags[Tag.ImageWidth], tags[Tag.ImageLength] = math.ceil(math.prod(row) * bits / 8), height
        tags[Tag.BitsPerSample], tags[Tag.PhotometricInterpretation] = 8, _BLACK_IS_ZERO
        tags[Tag.Compression], tags[Tag.StripOffsets], tags[Tag.StripByteCounts] = (
            _LZW,
            0,
            len(data),
        )
        tags.save(strip)
        strip.write(data)
        data = pillow_files.upright(pillow_files.opened_image(strip, "a strip")).tobytes()
    return decode(data, index, **options)


def _upright(samples: NDArray[Any], orientation: Any) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    down, across = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return samples[:: -1 if down else 1, :: -1 if across else 1]


def _from_channels(samples: NDArray[Any], kind: int, extra: int, name: str, color: bool) -> Picture:
    count = _CHANNELS[kind]
    alpha = samples[:, :, count] if extra in (_PREMULTIPLIED, _ALPHA) else None
    if kind == _CMYK:
        inks = eight_bits(samples[:, :, :count], name)
        size = inks.shape[1], inks.shape[0]
        levels = np.asarray(Image.frombytes("CMYK", size, inks.tobytes()).convert("RGB"))
    elif kind == _WHITE_IS_ZERO:
        levels = WHITE - eight_bits(samples[:, :, 0], name)
    else:
        levels = samples[:, :, :count] if kind == _RGB else samples[:, :, 0]
    if alpha is not None and extra == _PREMULTIPLIED:
        cover = opacity_of(alpha if levels.ndim == 2 else alpha[:, :, None])
        whole = eight_bits(levels, name) * np.uint16(WHITE) // np.where(cover, cover, WHITE)
        levels = whole.clip(0, WHITE).astype(np.uint8)
    return from_samples(np.ascontiguousarray(levels), alpha, name, color)
