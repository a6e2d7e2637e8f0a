"""Decoded pixels of any kind, as 8-bit grey on white, and chroma if that is asked for.

They are converted a band of rows at a time, so that a large sheet is never held twice in colour.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._errors import PartwiseError
from partwise._model.examples import WHITE, Chroma, Grey, Picture, unless_colorless

# Pixels that are converted at once. More save calls, and take more memory.
BAND_PIXELS = 1 << 22
# Pillow's, of 8 bits or fewer.
_GREY_MODES = ("1", "L", "LA", "La")


def from_pillow(image: Image.Image, name: str, color: bool = False) -> Picture:
    if 0 in image.size:
        raise PartwiseError(f"{name} has no pixels")
    if image.mode[0] not in "IF":
        coloured = image.mode not in _GREY_MODES
        return _on_white(image.height, image.width, partial(_band, image), color and coloured)
    levels = np.asarray(image)
    grey = from_array(levels, name).grey
    if "transparency" not in image.info:
        return Picture(grey)
    # Pillow applies the transparent grey of a PNG only up to 8 bits.
    opacity = np.where(levels == image.info["transparency"], np.uint8(0), np.uint8(WHITE))
    return _on_white(image.height, image.width, lambda rows: _merged(grey[rows], opacity[rows]))


def from_halves(high: Image.Image, low: Image.Image, color: bool = False) -> Picture:
    """16-bit colour, from its high bytes and its low ones."""
    top = int(np.max(high.getextrema()[:3])) << 8 | WHITE

    def band(rows: slice) -> Image.Image:
        upper, lower = (np.asarray(_band(each, rows)) for each in (high, low))
        colour = upper[:, :, :3].astype(np.uint16) << 8 | lower[:, :, :3]
        return _merged(_shifted(colour, top), upper[:, :, 3:])

    return _on_white(high.height, high.width, band, color)


def from_array(array: NDArray[Any], name: str, color: bool = False) -> Picture:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.size == 0 or array.shape[2:] not in ((), (3,), (4,)) or array.ndim < 2:
        raise PartwiseError(f"{name} has shape {array.shape}, not H x W, or H x W x 3 or 4")
    if array.ndim == 2:
        return Picture(_eight_bits(array, name))
    # Colour and opacity may each use their own number of bits.
    parts = [_eight_bits(part, name) for part in np.split(array, [3], axis=2) if part.size]
    height, width = array.shape[:2]
    return _on_white(height, width, lambda rows: _merged(*(part[rows] for part in parts)), color)


def chroma_of(height: int, width: int, band_at: Callable[[slice], Image.Image]) -> Chroma | None:
    """Laid on white. None if there is no colour."""
    chroma = np.empty((2, height, width), np.uint8)
    for rows in _bands(height, width):
        band = band_at(rows)
        if band.has_transparency_data:
            white = Image.new("RGBA", band.size, "white")
            band = Image.alpha_composite(white, band.convert("RGBA"))
        if band.mode not in ("RGB", "YCbCr"):
            band = band.convert("RGB")
        for plane, channel in zip(chroma, band.convert("YCbCr").split()[1:], strict=True):
            plane[rows] = np.asarray(channel)
    return unless_colorless(chroma)


def to_rgb(picture: Picture) -> NDArray[np.uint8]:
    """As (height, width, 3)."""
    rgb = picture.grey[:, :, None].repeat(3, axis=2)
    if picture.chroma is not None:
        for rows in _bands(*picture.grey.shape):
            planes = [Image.fromarray(each[rows]) for each in (picture.grey, *picture.chroma)]
            rgb[rows] = np.asarray(Image.merge("YCbCr", planes).convert("RGB"))
    return rgb


def _bands(height: int, width: int) -> Iterator[slice]:
    step = max(1, BAND_PIXELS // width)
    return (slice(top, min(top + step, height)) for top in range(0, height, step))


def _band(image: Image.Image, rows: slice) -> Image.Image:
    whole = rows == slice(0, image.height)
    return image if whole else image.crop((0, rows.start, image.width, rows.stop))


def _merged(*channels: Grey) -> Image.Image:
    return Image.fromarray(np.dstack(channels))


def _on_white(
    height: int, width: int, band_at: Callable[[slice], Image.Image], color: bool = False
) -> Picture:
    grey, opacity = np.empty((height, width), np.uint8), None
    for rows in _bands(height, width):
        band = band_at(rows)
        # Pillow has no direct way from these two modes to grey.
        if band.mode == "LAB":
            band = band.getchannel("L")
        elif band.mode == "La":
            band = band.convert("LA")
        if band.has_transparency_data:
            band, cover = band.convert("RGBA").convert("LA").split()
            if cover.getextrema() != (WHITE, WHITE):
                opacity = np.full_like(grey, WHITE) if opacity is None else opacity
                opacity[rows] = np.asarray(cover)
                band = Image.composite(band, Image.new("L", band.size, WHITE), cover)
        grey[rows] = np.asarray(band.convert("L"))
    return Picture(grey, opacity, chroma_of(height, width, band_at) if color else None)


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
    levels = np.empty(array.shape, np.uint8)
    for rows in _bands(*array.shape[:2]):
        if most == 1:
            levels[rows] = array[rows].clip(0, 1) * np.float32(WHITE) + np.float32(0.5)
        else:
            levels[rows] = _shifted(array[rows], high)
    return levels


def _shifted(levels: NDArray[Any], brightest: int) -> Grey:
    """Reduce to 8 bits. The brightest pixel tells whether 8, 10, 12, 14 or 16 are in use."""
    spare = max(0, brightest.bit_length() - 8)
    return (levels >> (spare + spare % 2)).astype(np.uint8)
