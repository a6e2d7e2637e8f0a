"""Decoded pixels of any kind, as 8-bit grey on white, and chroma if that is asked for.

They are converted a band of rows at a time, so that a large sheet is never held twice in colour.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._errors import PartwiseError
from partwise._io.levels import bands, eight_bits, opacity_of
from partwise._io.light_lines import with_light_lines_dark
from partwise._io.resolution import Resolution
from partwise._model.examples import WHITE, Chroma, Grey, Picture, unless_colorless

# Pillow's, of 8 bits or fewer.
_GREY_MODES = ("1", "L", "LA", "La")

BandAt = Callable[[slice], Image.Image]


def from_pillow(image: Image.Image, name: str, color: bool = False) -> Picture:
    if 0 in image.size:
        raise PartwiseError(f"{name} has no pixels")
    if image.mode[0] not in "IF":
        coloured = image.mode not in _GREY_MODES
        return _on_white(image.height, image.width, partial(_band, image), color and coloured)
    levels = np.asarray(image)
    # Pillow applies the transparent grey of a PNG only up to 8 bits.
    alpha = levels != image.info["transparency"] if "transparency" in image.info else None
    return from_samples(levels, alpha, name)


def from_array(array: NDArray[Any], name: str, color: bool = False) -> Picture:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.size == 0 or array.shape[2:] not in ((), (3,), (4,)) or array.ndim < 2:
        raise PartwiseError(f"{name} has shape {array.shape}, not H x W, or H x W x 3 or 4")
    if array.shape[2:] == (4,):
        return from_samples(array[:, :, :3], array[:, :, 3], name, color)
    return from_samples(array, None, name, color)


def from_samples(
    levels: NDArray[Any], alpha: NDArray[Any] | None, name: str, color: bool = False
) -> Picture:
    """Grey or RGB of any depth, and perhaps its opacity."""
    parts = [eight_bits(levels, name)]
    if alpha is not None:
        parts.append(opacity_of(alpha))
    elif levels.ndim == 2:
        return Picture(parts[0])

    def band(rows: slice) -> Image.Image:
        return Image.fromarray(np.dstack([part[rows] for part in parts]))

    return _on_white(levels.shape[0], levels.shape[1], band, color and levels.ndim == 3)


def at_resolution(picture: Picture, resolution: Resolution) -> Picture:
    """With square pixels, and its dpi."""
    height, width = picture.grey.shape
    if (size := resolution.squared((width, height))) == (width, height):
        return replace(picture, dpi=resolution.dpi)

    def stretched(plane: Grey) -> Grey:
        return np.array(Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC))

    grey = stretched(picture.grey)
    opacity, as_painted = (
        None if each is None else stretched(each) for each in (picture.opacity, picture.as_painted)
    )
    chroma = None if picture.chroma is None else np.stack([*map(stretched, picture.chroma)])
    return Picture(grey, opacity, chroma, resolution.dpi, as_painted)


def chroma_of(height: int, width: int, band_at: BandAt) -> Chroma | None:
    """Laid on white. None if there is no colour."""
    chroma = np.empty((2, height, width), np.uint8)
    for rows in bands(height, width):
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
        for rows in bands(*picture.grey.shape):
            planes = [Image.fromarray(each[rows]) for each in (picture.grey, *picture.chroma)]
            rgb[rows] = np.asarray(Image.merge("YCbCr", planes).convert("RGB"))
    return rgb


def _band(image: Image.Image, rows: slice) -> Image.Image:
    whole = rows == slice(0, image.height)
    band = image if whole else image.crop((0, rows.start, image.width, rows.stop))
    # Pillow has no direct way from this mode to grey.
    return band.convert("LA") if band.mode == "La" else band


def _on_white(height: int, width: int, band_at: BandAt, color: bool = False) -> Picture:
    grey, opacity = np.empty((height, width), np.uint8), None
    for rows in bands(height, width):
        band = band_at(rows)
        if band.mode == "LAB":
            band = band.getchannel("L")
        if band.has_transparency_data:
            band, cover = band.convert("RGBA").convert("LA").split()
            if cover.getextrema() != (WHITE, WHITE):
                opacity = np.full_like(grey, WHITE) if opacity is None else opacity
                opacity[rows] = np.asarray(cover)
                band = Image.composite(band, Image.new("L", band.size, WHITE), cover)
        grey[rows] = np.asarray(band.convert("L"))
    if opacity is not None and not opacity.any():
        # Screen grabbers leave the fourth channel at zero, and mean nothing by it.
        bare = _on_white(height, width, partial(_without_alpha, band_at), color)
        if np.ptp(bare.grey):
            return bare
    chroma = chroma_of(height, width, band_at) if color else None
    return with_light_lines_dark(Picture(grey, opacity, chroma))


def _without_alpha(band_at: BandAt, rows: slice) -> Image.Image:
    return Image.merge("RGB", band_at(rows).convert("RGBA").split()[:3])
