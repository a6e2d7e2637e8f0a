"""An account as a picture: the image in pale grey, and what counted in three colours."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from partwise._explanation.accounts import Account
from partwise._geometry.warp import Floats
from partwise._model.examples import WHITE, Grey
from partwise._scoring.ink_accounts import NOISE
from partwise._scoring.ink_maps import dilated

# They differ in lightness and between blue and yellow, so colour-blind readers tell them apart.
COLOURS = {"matched": "#1e88e5", "missing": "#f0a800", "extra": "#d81b60"}
# Of ink that counts neither way.
IGNORED = "#cccccc"
# Of black in a photograph. It is darker, since the scene must show among the edges.
SCENE = "#8c8c8c"
# A map is painted from the first of these, and in full from the second. Lower paints noise.
OPAQUE = (0.1, 0.45)
# A picture is this many times as wide as its box's longer side.
CONTEXT = 1.5
# The legend's text, and each of its rows, in pixels.
TEXT_SIZE = 15
ROW = 24

Square = tuple[int, int, int]  # left, top and side, in the image's pixels


def square_around(xyxy: Sequence[float], context: float = CONTEXT) -> Square:
    left, top, right, bottom = xyxy
    side = max(8, math.ceil(context * max(right - left, bottom - top)))
    return round((left + right - side) / 2), round((top + bottom - side) / 2), side


def painted(grey: Grey, account: Account, square: Square, size: int) -> Image.Image:
    """A square of the image, as `size` pixels a side."""
    levels, inside = _resampled(grey, square, size)
    missing = _opacity(_in_square(account.missing, account, square, size))
    if account.tones is None:
        ground, pale = SCENE, 1 - levels / WHITE
        matched, extra = (
            _opacity(_in_square(each, account, square, size))
            for each in (account.matched, account.extra)
        )
    else:
        # The image's own strokes are sharper than the maps, which only say how each counted.
        paper, contrast = account.tones
        ground, pale = IGNORED, (levels - paper) / contrast
        stroke = ((pale - OPAQUE[0]) / (1 - 2 * NOISE)).clip(0, 1)
        matched, extra = (
            stroke * _in_square(where.astype(np.float32), account, square, size)
            for where in (dilated(account.matched) > OPAQUE[0], account.extra > 0)
        )
    picture = Image.new("RGB", (size, size), "white")
    layers: tuple[NDArray[np.floating], ...] = pale, matched, missing, extra
    for colour, opacity in zip((ground, *COLOURS.values()), layers, strict=True):
        mask = Image.fromarray((WHITE * inside * opacity.clip(0, 1)).astype(np.uint8))
        picture.paste(ImageColor.getrgb(colour), mask=mask)
    return picture


def with_legend(picture: Image.Image, shares: tuple[float, float, float]) -> Image.Image:
    width, height = picture.size
    page = Image.new("RGB", (width, height + 2 * ROW + ROW // 2), "white")
    page.paste(picture)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(TEXT_SIZE)
    draw.line((0, height, width, height), IGNORED)
    texts = [f"{name} {share:.0%}" for name, share in zip(COLOURS, shares, strict=True)]
    entries = zip((*texts, "not counted"), (*COLOURS.values(), IGNORED), strict=True)
    for number, (text, colour) in enumerate(entries):
        x, y = ROW + number % 2 * width // 2, height + ROW * (number // 2 + 0.75)
        draw.circle((x, y), TEXT_SIZE / 2.5, colour)
        draw.text((x + TEXT_SIZE, y), text, "black", font, anchor="lm")
    return page


def _resampled(grey: Grey, square: Square, size: int) -> tuple[Floats, Floats]:
    """The square's levels, and 1 where it is inside the image."""
    left, top, side = square
    # Sampled sparsely first, since a square may be as large as a sheet.
    step = max(1, side // (4 * size))
    rows, columns = (start + np.arange(step // 2, side, step) for start in (top, left))
    down, across = rows.clip(0, grey.shape[0] - 1), columns.clip(0, grey.shape[1] - 1)
    levels = Image.fromarray(grey[np.ix_(down, across)]).resize((size, size))
    at = (np.arange(size) + 0.5) * (len(rows) / size)
    inside = np.outer(*(each[at.astype(int)] for each in (rows == down, columns == across)))
    return np.asarray(levels, np.float32), inside.astype(np.float32)


def _in_square(dots: Floats, account: Account, square: Square, size: int) -> Floats:
    """A map of the template's dots, resampled to the square."""
    (left, top, side), (origin, right, down) = square, account.frame
    to_dots = np.linalg.pinv([[right.real, down.real], [right.imag, down.imag]])
    corner = to_dots @ (left - origin.real, top - origin.imag) + np.divide(dots.shape[::-1], 2)
    affine = np.column_stack([to_dots * side / size, corner]).ravel().tolist()
    image = Image.fromarray(dots.astype(np.float32))
    method, resampling = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    return np.asarray(image.transform((size, size), method, affine, resampling))


def _opacity(ink: Floats) -> Floats:
    return (ink - OPAQUE[0]) / (OPAQUE[1] - OPAQUE[0])
