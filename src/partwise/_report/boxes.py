"""An image with a labelled box on each detection."""

from collections.abc import Mapping, Sequence

from PIL import Image

from partwise._report.canvas import RULE, Canvas, Point
from partwise._results import Detection


def draw_boxes(
    canvas: Canvas,
    corner: Point,
    zoom: float,
    image: Image.Image,
    found: Sequence[Detection],
    colours: Mapping[str, str],
) -> None:
    """Draw `image`, `zoom` times its size, from `corner`. `colours` has one for each label."""
    x, y = corner
    place = x, y, x + image.width * zoom, y + image.height * zoom
    canvas.paste(image, place)
    canvas.frame(place, RULE, 1)
    # The best comes last, so that it lies on top.
    for each in reversed(found):
        left, top, right, bottom = (value * zoom for value in each.xyxy)
        canvas.frame((x + left, y + top, x + right, y + bottom), colours[each.label], 2)
        caption = f"{each.label} {each.confidence:.2f}"
        canvas.tag((x + left, y + top), caption, 12, colours[each.label])
