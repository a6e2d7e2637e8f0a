"""What a page shows of one image: a preview, and a close-up and a parse of each detection."""

import base64
import io
import math
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from PIL import Image

from partwise._model.examples import WHITE, Grey
from partwise._results import Detections
from partwise._search.parses import Parse

# The longest side of an image's preview, in pixels. More is sharper, and makes the page larger.
PREVIEW_SIDE = 1800
# The same for the close-up of a detection.
CLOSE_UP_SIDE = 192
# WebP's quality, out of 100. Higher has fewer artefacts, and makes the page larger.
QUALITY = 70
# A close-up is this many times as wide as its box's longer side.
CONTEXT = 1.5
# Only an image's top detections get a close-up. This many bounds the size of the page.
MAX_MATCHES = 20_000


class CloseUp(NamedTuple):
    """A square of an image, in that image's pixels."""

    left: int
    top: int
    side: int
    picture: str  # a data URL


def image_pictures(grey: Grey, found: Detections) -> dict[str, Any]:
    """An image's size and preview, and each detection's close-up and parse, as JSON values.

    A parse is [part, x, y, evidence, visible, *children].
    """
    best = islice(found, MAX_MATCHES)
    return {
        "size": grey.shape[::-1],
        "preview": data_url(Image.fromarray(grey), PREVIEW_SIDE),
        "matches": [(*close_up(grey, each.xyxy), _nested(each.parse)) for each in best],
    }


def close_up(grey: Grey, xyxy: Sequence[float], context: float = CONTEXT) -> CloseUp:
    left, top, right, bottom = xyxy
    side = max(8, math.ceil(context * max(right - left, bottom - top)))
    x, y = round((left + right - side) / 2), round((top + bottom - side) / 2)
    inside = grey[max(0, y) : max(0, y + side), max(0, x) : max(0, x + side)]
    # The square is made at its final size, since a faulty ground-truth box may be huge.
    zoom = min(1, CLOSE_UP_SIDE / side)
    square = Image.new("L", (round(side * zoom),) * 2, WHITE)
    if inside.size:
        height, width = (max(1, round(length * zoom)) for length in inside.shape)
        corner = round(max(0, -x) * zoom), round(max(0, -y) * zoom)
        square.paste(Image.fromarray(inside).resize((width, height)), corner)
    return CloseUp(x, y, side, data_url(square, CLOSE_UP_SIDE))


def data_url(image: Image.Image, most: int) -> str:
    if (zoom := most / max(image.size)) < 1:
        width, height = (max(1, round(side * zoom)) for side in image.size)
        image = image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)
    image.save(file := io.BytesIO(), "WEBP", quality=QUALITY, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def _nested(parse: Parse) -> list[Any]:
    numbers = (round(value, 1) for value in (*parse.xy, parse.evidence))
    return [parse.part, *numbers, int(parse.visible), *map(_nested, parse.children)]
