"""A page's pixels without loss, for the formats that carry them."""

import io
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops

from partwise._errors import PartwiseError
from partwise._io import images, pillow_files
from partwise._io.documents import Page
from partwise._io.files import read_bytes
from partwise._io.pixels import to_rgb


class Jpeg(NamedTuple):
    contents: bytes
    image: Image.Image  # as stored, and not decoded
    orientation: int  # as in EXIF


def stored_jpeg(page: Page) -> Jpeg | None:
    """A grey or RGB JPEG's own bytes, which are far fewer than those of its pixels."""
    with images.image_errors(page.name):
        with page.path.open("rb") as file:
            if file.read(2) != b"\xff\xd8":
                return None
        image = pillow_files.opened_image(io.BytesIO(contents := read_bytes(page.path)), page.name)
    orientation = images.header_of(page.path).orientation
    return Jpeg(contents, image, orientation) if image.mode in ("L", "RGB") else None


def picture_of(page: Page) -> Image.Image:
    """The whole page as it was searched, in the least of RGB, grey and one bit that holds it."""
    whole = page.draw((0, 0, *page.size), page.size) if images.is_pdf(page.path) else _raster(page)
    first, *others = whole.split()
    if any(ImageChops.difference(first, each).getbbox() for each in others):
        return whole
    return first if any(first.histogram()[1:-1]) else first.convert("1", dither=Image.Dither.NONE)


def _raster(page: Page) -> Image.Image:
    picture = page._picture(color=True)
    if picture.chroma is None:
        return Image.fromarray(picture.grey)
    # A picture's chroma is rounded, so the file's own colours are taken where they are plain RGB.
    with suppress(PartwiseError, ValueError):
        own = images.as_pillow(page.path, page._page).convert("RGB")
        if np.array_equal(np.asarray(own.convert("L")), picture.grey):
            return own
    return Image.fromarray(to_rgb(picture))
