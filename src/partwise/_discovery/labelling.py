"""From shapes in the mosaic to boxes on the pages that its pieces were cut from."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from partwise._boxes import Boxes
from partwise._discovery.completion import Shape, spread_over
from partwise._discovery.mosaic import Mosaic, Piece
from partwise._discovery.relations import FEWEST
from partwise._errors import PartwiseError
from partwise._inference.found import share_inside
from partwise._learning.examples import check_not_blank, check_sides, from_page
from partwise._model.examples import Grey, Page, Picture
from partwise._model.rungs import cell_size

# The instances of a shape that become its examples, from this share of its surest.
EXAMPLES, SUREST = 40, 0.8
# This share of an example lies on its page. A shape with fewer such than the second share is the
# pages' own rim.
ON_PAGE, OF_THE_PAGES = 0.85, 0.5


def labelled(
    mosaic: Mosaic, shapes: Sequence[Shape], most: int
) -> tuple[list[Page], dict[str, Shape]]:
    """Partly labelled pages, for the first `most` shapes that have examples enough."""
    marks: dict[int, list[tuple[str, Boxes]]] = {}
    chosen: dict[str, Shape] = {}
    for shape in shapes:
        owner, boxes = _on_pages(mosaic, shape)
        if len(chosen) < most and len(owner) >= max(FEWEST, OF_THE_PAGES * shape.count):
            label, sure = f"{len(chosen):06}", max(FEWEST, round(SUREST * len(owner)))
            chosen[label] = shape
            for row in spread_over(owner[:sure], EXAMPLES):
                marks.setdefault(int(owner[row]), []).append((label, boxes[row]))
    pages = []
    for number, some in sorted(marks.items()):
        piece = mosaic.pieces[number]
        grey = piece.read()
        if some := [(label, box) for label, box in some if _is_learnable(grey, box)]:
            labels, xyxy = zip(*some, strict=True)
            pages.append(Page(piece.page.name, partial(_read, piece), labels, np.array(xyxy)))
    return pages, chosen


def _on_pages(mosaic: Mosaic, shape: Shape) -> tuple[np.ndarray, Boxes]:
    """The piece of each instance that lies on one, and its box in that piece's pixels."""
    owner = mosaic.owner_at(shape.places[: shape.count] + shape.sides // 2)
    boxes, inside = np.empty((shape.count, 4)), np.zeros(shape.count)
    for row in np.flatnonzero(owner >= 0):
        piece = mosaic.pieces[owner[row]]
        left, top, right, bottom = piece.source
        cells = shape.boxes[row] - np.tile(piece.corner, 2)
        boxes[row] = cells[[1, 0, 3, 2]] * cell_size(mosaic.rung)
        inside[row] = share_inside(boxes[row, None], (bottom - top, right - left))[0]
    return owner[inside >= ON_PAGE], boxes[inside >= ON_PAGE]


def _is_learnable(grey: Grey, xyxy: Boxes) -> bool:
    try:
        check_sides("", *(xyxy[:1:-1] - xyxy[1::-1]))
        check_not_blank("", from_page(0, grey, xyxy))
    except PartwiseError:
        return False
    return True


def _read(piece: Piece) -> Picture:
    return Picture(piece.read())
