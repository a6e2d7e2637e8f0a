"""What a page shows of one image: its pixels, and each detection's close-up, parse and ink."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from partwise._explanation.explainer import Explainer
from partwise._explanation.painting import CONTEXT, painted, square_around
from partwise._model.examples import WHITE, Grey
from partwise._options import DEFAULT_THRESHOLD
from partwise._report.parses import parse_table
from partwise._report.tiles import QUALITY, encoded, jpeg_url, tiled
from partwise._results import Detection, Detections

# The longest side of a close-up that is a picture of its own, in pixels.
CLOSE_UP_SIDE = 192
# Ink is pictured at twice its size, with a side in this range. More is sharper, and slower.
INK_SIDES = 96, 192
# Only an image's top detections are pictured. This many bounds the size of the page.
MAX_MATCHES = 100_000
# An image has one more match explained for this many pixels, whose search takes far longer.
PIXELS_PER_EXPLAINED = 1_000_000


class CloseUp(NamedTuple):
    """A square of an image, in that image's pixels."""

    left: int
    top: int
    side: int
    picture: str  # a data URL


def image_pictures(
    grey: Grey, found: Detections, explainer: Explainer | None, explained: int
) -> dict[str, Any]:
    """An image's size and `tiled` pixels, and its `parse_table`, as JSON values.

    "squares" has the left, top and side of each detection's close-up. With an `explainer`, "ink"
    has [the close-up in colours, matched, missing, extra] by the detection's number, for the
    `explained` most doubtful, and more in a large image.
    """
    best = found[:MAX_MATCHES]
    squares = np.array(list(map(square_around, best.xyxy.tolist())), int).reshape(-1, 3)
    pictures = tiled(grey, squares) | {
        "size": grey.shape[::-1],
        "squares": squares.tolist(),
        "parses": parse_table(best, squares[:, :2]),
    }
    if explainer is None:
        return pictures
    doubt = np.argsort(np.abs(best.confidence - DEFAULT_THRESHOLD), kind="stable")
    chosen = doubt[: explained + grey.size // PIXELS_PER_EXPLAINED].tolist()
    return pictures | {"ink": {str(n): _ink(grey, best[n], explainer) for n in chosen}}


def close_up(grey: Grey, xyxy: Sequence[float], context: float = CONTEXT) -> CloseUp:
    x, y, side = square_around(xyxy, context)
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
    return encoded(image, "webp", quality=QUALITY, method=2)


def _ink(grey: Grey, found: Detection, explainer: Explainer) -> list[Any]:
    account = explainer.account(grey, found)
    square = square_around(found.xyxy)
    picture = painted(grey, account, square, int(np.clip(2 * square[2], *INK_SIDES)))
    return [jpeg_url(picture), *(round(each, 2) for each in account.shares)]
