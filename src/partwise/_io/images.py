"""Images as users have them, turned into upright 8-bit grey."""

import os
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from partwise._errors import PartwiseError
from partwise._io.files import replacing
from partwise._model.examples import WHITE, Grey, Picture

ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any]

SUFFIXES = {
    *(".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pbm", ".pgm"),
    *(".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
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
            ImageOps.exif_transpose(opened, in_place=True)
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


def _open(path: str) -> Image.Image:
    # Pillow warns from 89 megapixels, which an ordinary A0 scan exceeds. Its refusal of twice
    # that is our limit.
    with _changing_warnings, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        return Image.open(path)


def _from_pillow(image: Image.Image, name: str) -> Picture:
    if 0 in image.size:
        raise PartwiseError(f"{name} has no pixels")
    if image.mode[0] in "IF":
        return _from_array(np.asarray(image), name)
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
    # Cameras and scanners put 10, 12 or 14 bits in 16.
    spare = max(0, high.bit_length() - 8)
    return (array >> (spare + spare % 2)).astype(np.uint8)
