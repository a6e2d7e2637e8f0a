"""What a page shows of one image: a preview, and each detection's close-up, parse and ink."""

import base64
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from partwise._explanation.explainer import Explainer
from partwise._explanation.painting import CONTEXT, painted, square_around
from partwise._model.examples import WHITE, Grey
from partwise._options import DEFAULT_THRESHOLD
from partwise._results import Detection, Detections
from partwise._search.parses import Parse

# The longest side of an image's preview, in pixels. More is sharper, and makes the page larger.
PREVIEW_SIDE = 1800
# The same for the close-up of a detection.
CLOSE_UP_SIDE = 192
# WebP's quality, out of 100. Higher has fewer artefacts, and makes the page larger.
QUALITY = 70
# Only an image's top detections get a close-up. This many bounds the size of the page.
MAX_MATCHES = 20_000
# Of those, this many of the most doubtful are explained. Each takes a few milliseconds and kB.
MAX_EXPLAINED = 500


class CloseUp(NamedTuple):
    """A square of an image, in that image's pixels."""

    left: int
    top: int
    side: int
    picture: str  # a data URL


def image_pictures(grey: Grey, found: Detections, explainer: Explainer | None) -> dict[str, Any]:
    """An image's size and preview, and each detection's close-up and parse, as JSON values.

    A parse is [part, x, y, evidence, visible, *children]. With an `explainer`, "ink" has for each
    detection [the close-up in colours, matched, missing, extra], or None.
    """
    best = found[:MAX_MATCHES]
    pictures = {
        "size": grey.shape[::-1],
        "preview": data_url(Image.fromarray(grey), PREVIEW_SIDE),
        "matches": [(*close_up(grey, each.xyxy), _nested(each.parse)) for each in best],
    }
    if explainer is None:
        return pictures
    doubt = np.argsort(np.abs(best.confidence - DEFAULT_THRESHOLD), kind="stable")
    ink = {n: _ink(grey, best[n], explainer) for n in doubt[:MAX_EXPLAINED].tolist()}
    return pictures | {"ink": [ink.get(n) for n in range(len(best))]}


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
    image.save(file := io.BytesIO(), "WEBP", quality=QUALITY, method=2)
    return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


def _ink(grey: Grey, found: Detection, explainer: Explainer) -> list[Any]:
    account = explainer.account(grey, found)
    picture = painted(grey, account, square_around(found.xyxy), CLOSE_UP_SIDE)
    return [data_url(picture, CLOSE_UP_SIDE), *(round(each, 2) for each in account.shares)]


def _nested(parse: Parse) -> list[Any]:
    numbers = (round(value, 1) for value in (*parse.xy, parse.evidence))
    return [parse.part, *numbers, int(parse.visible), *map(_nested, parse.children)]
