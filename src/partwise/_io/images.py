"""Images as users have them, turned into upright 8-bit grey."""

import math
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps

from partwise._errors import PartwiseError
from partwise._io.files import replacing
from partwise._model.examples import WHITE, Grey, Picture

ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any]

SUFFIXES = {
    *(".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pbm", ".pgm"),
    *(".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
}

# Cameras and scanners put 10, 12 or this many bits in 16.
MOST_SPARSE_BITS = 14

_OTHER_BYTE_ORDER: dict[Any, str] = {
    "RGB;16B": "RGB;16L",
    "RGB;16L": "RGB;16B",
    "RGB;16N": "RGB;16B" if sys.byteorder == "little" else "RGB;16L",
}
_changing_warnings = threading.Lock()


def read_image(image: ImageLike, name: str = "the image") -> Picture:
    """`name` stands for an image that is not a file, in messages."""
    if isinstance(image, np.ndarray):
        return _from_array(image, name)
    if not isinstance(image, str | os.PathLike | Image.Image):
        kind = type(image).__name__
        raise PartwiseError(f"{name} is a {kind}, not a path, a Pillow image or a NumPy array")
    try:
        if isinstance(image, Image.Image):
            return _from_pillow(ImageOps.exif_transpose(image), name)
        name = os.fspath(image)
        with _open(name) as opened:
            if opened.format == "TIFF" and getattr(opened, "n_frames", 1) > 1:
                raise PartwiseError(f"{name} has several pages; save each as a file of its own")
            low_bytes = _tiles_of_low_bytes(opened)
            _load_upright(opened)
            if low_bytes and (high := np.asarray(opened)).max() < 2 ** (MOST_SPARSE_BITS - 8):
                with _open(name) as again:
                    again.tile = low_bytes
                    _load_upright(again)
                    return _from_array(high.astype(np.uint16) << 8 | np.asarray(again), name)
            return _from_pillow(opened, name)
    except PartwiseError:
        raise
    except Image.UnidentifiedImageError:
        raise PartwiseError(f"{name} is not an image, or not in a known format") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        cause = getattr(error, "strerror", None) or error
        raise PartwiseError(f"cannot read {name}: {cause}") from error


def write_png(image: Image.Image, path: Path) -> None:
    with replacing(path) as file:
        image.save(file, "PNG")


def image_files(folder: Path) -> list[Path]:
    """The images in a folder and below it, by name. Hidden and other files are passed over."""
    found = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and not path.is_dir()
        and not any(is_hidden(part) for part in path.relative_to(folder).parts)
    ]
    return sorted(found)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


@contextmanager
def _allowing_large_images() -> Iterator[None]:
    # Pillow warns from 89 megapixels, which an ordinary A0 scan exceeds. Its refusal of twice
    # that is our limit.
    with _changing_warnings, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        yield


@contextmanager
def _open(path: str) -> Iterator[ImageFile.ImageFile]:
    # Given a name, Pillow maps an uncompressed TIFF into memory, which scrambles a rotated one.
    with Path(path).open("rb") as file:
        with _allowing_large_images():
            image = Image.open(file)
        yield image


def _load_upright(image: Image.Image) -> None:
    # A TIFF warns again as it is decoded. Smaller images go on without taking the lock.
    large = image.width * image.height > (Image.MAX_IMAGE_PIXELS or math.inf)
    with _allowing_large_images() if large else nullcontext():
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


def _from_pillow(image: Image.Image, name: str) -> Picture:
    if 0 in image.size:
        raise PartwiseError(f"{name} has no pixels")
    if image.mode[0] in "IF":
        return _from_array(np.asarray(image), name)
    # Pillow has no direct way from these two modes to grey.
    if image.mode == "LAB":
        image = image.getchannel("L")
    elif image.mode == "La":
        image = image.convert("LA")
    if not image.has_transparency_data:
        return Picture(np.array(image.convert("L")))
    grey, opacity = image.convert("RGBA").convert("LA").split()
    if opacity.getextrema() == (WHITE, WHITE):
        return Picture(np.array(grey))
    laid = Image.composite(grey, Image.new("L", image.size, WHITE), opacity)
    return Picture(np.array(laid), np.array(opacity))


def _from_array(array: NDArray[Any], name: str) -> Picture:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.size == 0 or array.shape[2:] not in ((), (3,), (4,)) or array.ndim < 2:
        raise PartwiseError(f"{name} has shape {array.shape}, not H x W, or H x W x 3 or 4")
    if array.ndim == 2:
        return Picture(_eight_bits(array, name))
    # Colour and opacity may each use their own number of bits.
    channels = [_eight_bits(part, name) for part in np.split(array, [3], axis=2) if part.size]
    return _from_pillow(Image.fromarray(np.concatenate(channels, axis=2)), name)


def _eight_bits(array: NDArray[Any], name: str) -> Grey:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "biuf":
        raise PartwiseError(f"{name} holds {array.dtype}, not bool, uint8, uint16 or float")
    low, high = array.min().item(), array.max().item()
    most = 1 if array.dtype.kind in "bf" else 2**16 - 1
    # Filters leave floats a little outside their range.
    if not (low >= -0.02 and high <= most + 0.02):
        raise PartwiseError(f"{name} is {array.dtype} from {low:g} to {high:g}, not 0 to {most}")
    if most == 1:
        return (array.clip(0, 1) * np.float32(WHITE) + np.float32(0.5)).astype(np.uint8)
    # The brightest pixel tells how many of the 16 bits are in use: 8, 10, 12, 14 or all.
    spare = max(0, high.bit_length() - 8)
    return (array >> (spare + spare % 2)).astype(np.uint8)
