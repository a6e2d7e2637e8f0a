"""The pictures that the page asks for: tiles of a sheet, and upright close-ups."""

import io
import math

import numpy as np
from PIL import Image

import partwise
from partwise import PartwiseError
from partwise._studio.work import Point

# A tile's side in pixels. The page is told it.
TILE = 1024
# A page can be drawn at up to 2 to this power times its own pixels, where lines stay sharp.
MAGNIFIED = 2
CLOSE_UP = 160
# A close-up is this many times as wide as its box's longer side.
CONTEXT = 1.5
# The longer side of an example's picture, in pixels.
EXAMPLE = 640


def tile(page: partwise.Page, halvings: int, column: int, row: int) -> Image.Image:
    """Of the page at its size over 2 to the power of `halvings`, which may be negative."""
    if not -MAGNIFIED <= halvings < 32:
        raise PartwiseError("there is no such tile")
    step, corner = 2.0**halvings, np.array([column, row]) * TILE
    size = np.minimum(TILE, np.ceil(np.divide(page.size, step)) - corner).astype(int)
    if size.min() < 1:
        raise PartwiseError("there is no such tile")
    left, top = (corner * step).tolist()
    right, bottom = np.minimum((corner + size) * step, page.size).tolist()
    return page.draw((left, top, right, bottom), (int(size[0]), int(size[1])))


def close_up(page: partwise.Page, corners: tuple[Point, ...], mirrored: bool) -> Image.Image:
    """A rotated box and its surroundings, as its class's first example stands."""
    points = np.array(corners) @ (1, 1j)
    across, centre = points[1] - points[0], points.mean()
    length = max(abs(across), abs(points[3] - points[0]), 1)
    step = CONTEXT * length / CLOSE_UP
    reach = step * CLOSE_UP / math.sqrt(2)
    width, height = page.size
    left, top = max(0, centre.real - reach), max(0, centre.imag - reach)
    right, bottom = min(width, centre.real + reach), min(height, centre.imag + reach)
    size = math.ceil((right - left) / step), math.ceil((bottom - top) / step)
    if min(size) < 1:
        raise PartwiseError("that box is off the page")
    piece = page.draw((left, top, right, bottom), size)
    down = 1j * np.exp(1j * np.angle(across)) * step
    along = down * (1j if mirrored else -1j)
    origin = centre - (along + down) * CLOSE_UP / 2 - complex(left, top)
    x = np.real([along, down, origin]) * size[0] / (right - left)
    y = np.imag([along, down, origin]) * size[1] / (bottom - top)
    affine, smooth = Image.Transform.AFFINE, Image.Resampling.BICUBIC
    return piece.transform((CLOSE_UP, CLOSE_UP), affine, (*x, *y), smooth, fillcolor="white")


def example(patch: partwise.Crop) -> Image.Image:
    assert isinstance(patch.image, Image.Image)
    left, top, right, bottom = patch.box
    scale = EXAMPLE / max(right - left, bottom - top)
    size = max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale))
    return patch.image.resize(size, Image.Resampling.BICUBIC, patch.box)


def encoded(image: Image.Image) -> bytes:
    """As a PNG that is quick to make, since it never crosses a network."""
    image.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
