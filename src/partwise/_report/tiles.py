"""An image as tiles, at full size and at each half of that, from which a page cuts all its views.

So the cost is of the image's pixels, however many matches it has.
"""

import base64
import io
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._model.examples import Grey

# A tile's side, in pixels. Less wastes fewer pixels around a match, and adds more headers.
TILE = 512
# Each tile reaches this far into the next, so that no seam shows between them.
OVERLAP = 2
# An image is halved until its longest side is at most this. That preview is always kept whole.
PREVIEW_SIDE = 2048
# A match's close-up keeps this many pixels a side, however large the run, if the image has them.
LEAST_CLOSE_UP = 48
# The most that one image's spare tiles may take.
MAX_SPARE_BYTES = 25_000_000
# In a drawing, at least this share of the pixels equal their left neighbours.
FLAT = 0.8
# JPEG's quality, out of 100. Higher has fewer artefacts, and makes the page larger.
QUALITY = 70

# Data URLs, by "halvings column row".
Tiles = dict[str, str]


def tiled(grey: Grey, squares: NDArray[np.int_]) -> dict[str, Any]:
    """The tiles of an image whose close-ups are `squares`, which are rows of left, top and side.

    Returns "halvings", of the preview; "tiles", which the preview and the close-ups need; and
    "spare", with the other tiles of each larger size in turn, as far as they fit.
    """
    sizes = [Image.fromarray(grey)]
    while max(sizes[-1].size) > PREVIEW_SIDE:
        sizes.append(sizes[-1].reduce(2))
    top = len(sizes) - 1
    rows = grey[:: max(1, len(grey) // 100)]
    flat = np.count_nonzero(rows[:, 1:] == rows[:, :-1]) >= FLAT * rows.size
    encode = _sixteen_greys if flat else jpeg_url
    wanted = np.floor(np.log2(squares[:, 2] / LEAST_CLOSE_UP)).clip(0, top)

    tiles: Tiles = {}
    spare: list[Tiles] = []
    room = MAX_SPARE_BYTES
    for halvings, image in reversed(list(enumerate(sizes))):
        needed = _touched(image, squares[wanted == halvings] / 2**halvings) | (halvings == top)
        tiles |= _cut(image, halvings, needed, encode)
        if halvings < top and room > 0:
            rest = _cut(image, halvings, ~needed, encode)
            room -= bytes_of(rest)
            spare += [rest] if room >= 0 else []
            # The next size takes at least twice as much, so it may not be worth trying.
            room *= room > 2 * bytes_of(rest)
    return {"halvings": top, "tiles": tiles, "spare": spare}


def bytes_of(tiles: Tiles) -> int:
    return sum(map(len, tiles.values()))


def jpeg_url(image: Image.Image) -> str:
    return encoded(image, "jpeg", quality=QUALITY, optimize=True, subsampling=0)


def encoded(image: Image.Image, form: str, **options: Any) -> str:
    """A data URL."""
    image.save(file := io.BytesIO(), form, **options)
    return f"data:image/{form};base64," + base64.b64encode(file.getvalue()).decode()


def _touched(image: Image.Image, squares: NDArray[np.floating]) -> NDArray[np.bool_]:
    """For each row and column of tiles, whether a square lies on it."""
    touched = np.zeros((-(-image.height // TILE), -(-image.width // TILE)), bool)
    corners = np.hstack([squares[:, :2], squares[:, :2] + squares[:, 2:]]).clip(0) // TILE
    for left, top, right, bottom in set(map(tuple, corners.astype(int).tolist())):
        touched[top : bottom + 1, left : right + 1] = True
    return touched


def _cut(
    image: Image.Image, halvings: int, some: NDArray[np.bool_], encode: Callable[[Image.Image], str]
) -> Tiles:
    tiles = {}
    for row, column in np.argwhere(some).tolist():
        left, top = column * TILE, row * TILE
        right = min(left + TILE + OVERLAP, image.width)
        bottom = min(top + TILE + OVERLAP, image.height)
        tiles[f"{halvings} {column} {row}"] = encode(image.crop((left, top, right, bottom)))
    return tiles


def _sixteen_greys(image: Image.Image) -> str:
    """A PNG, which for a drawing is sharper, smaller and quicker to make than a JPEG."""
    indexed = Image.fromarray(np.asarray(image) >> 4)
    indexed.putpalette(bytes(grey for grey in range(0, 256, 17) for _ in "RGB"))
    return encoded(indexed, "png", bits=4, compress_type=zlib.Z_RLE)
