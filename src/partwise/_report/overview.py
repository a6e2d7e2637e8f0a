"""One picture of a whole run: the examples, the boxes, and a parse for each class."""

from collections.abc import Mapping, Sequence

from PIL import Image

from partwise._report.canvas import FAINT_TEXT, RULE, Canvas, Point, colour
from partwise._report.steps import score_text
from partwise._report.trees import draw_parse_diagram, draw_parse_on_ink
from partwise._results import Detection

WIDTH, MARGIN, GAP = 1200, 24, 24
HEADING = 58  # the height of a title and the line under it
TAG = 24  # the height of a class's name, with the space under it
THUMBNAIL, DIAGRAM = 64, 110
COLUMNS = 4  # classes with a column of examples and a parse; the boxes show every class


def overview(
    examples: Mapping[str, Sequence[Image.Image]], image: Image.Image, found: Sequence[Detection]
) -> Image.Image:
    """`image` is grey, `found` is best first, and each of its labels is a key of `examples`."""
    colours = {label: colour(number) for number, label in enumerate(examples)}
    inner = WIDTH - 2 * MARGIN
    side = (inner + GAP) // COLUMNS - GAP
    lefts = dict(zip(examples, range(MARGIN, inner, side + GAP), strict=False))
    zoom = inner / max(image.size)
    sheet_top = MARGIN + HEADING + TAG + THUMBNAIL + GAP + HEADING
    parses_top = sheet_top + round(image.height * zoom) + GAP + HEADING
    diagram_top = parses_top + TAG + side + GAP
    canvas = Canvas(WIDTH, diagram_top + DIAGRAM + MARGIN)

    _heading(canvas, MARGIN + HEADING, "1. The examples", "All that the model was shown.")
    for label, left in lefts.items():
        top = MARGIN + HEADING
        canvas.tag((left, top + TAG - 6), label, 14, colours[label])
        _thumbnails(canvas, examples[label], left, top + TAG, side)

    _heading(canvas, sheet_top, "2. What it found", "Each box has its class and its confidence.")
    draw_boxes(canvas, (MARGIN, sheet_top), zoom, image, found, colours)

    _heading(
        canvas,
        parses_top,
        "3. Which part is where",
        "The parse tree of each class's best match, on its ink and as a diagram. The black dot is "
        "the whole shape, each colour is one part, and the smallest dots are leaves.",
    )
    for label, left in lefts.items():
        best = next((each for each in found if each.label == label), None)
        caption = label if best else f"{label}: none found"
        # In black, because colours stand for parts here.
        canvas.text((left, parses_top), caption, 16)
        if best:
            draw_parse_on_ink(canvas, (left, parses_top + TAG), side, image, best)
            place = left, diagram_top, left + side, diagram_top + DIAGRAM
            draw_parse_diagram(canvas, place, best.parse)
    return canvas.finished()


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
        caption = f"{each.label} {score_text(each.confidence)}"
        canvas.tag((x + left, y + top), caption, 12, colours[each.label])


def _heading(canvas: Canvas, bottom: int, title: str, explanation: str) -> None:
    canvas.text((MARGIN, bottom - HEADING), title, 21)
    canvas.text((MARGIN, bottom - HEADING + 28), explanation, 14, FAINT_TEXT)


def _thumbnails(
    canvas: Canvas, crops: Sequence[Image.Image], left: int, top: int, width: int
) -> None:
    for x, crop in zip(range(left, left + width - THUMBNAIL, THUMBNAIL + 8), crops, strict=False):
        zoom = THUMBNAIL / max(crop.size)
        place = x, top, x + crop.width * zoom, top + crop.height * zoom
        canvas.paste(crop, place)
        canvas.frame(place, RULE, 1)
