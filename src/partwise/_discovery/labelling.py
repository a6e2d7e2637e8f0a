"""From shapes in the mosaic to boxes on the pages that its pieces were cut from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partwise._discovery.completion import Shape, spread_over
from partwise._discovery.mosaic import Mosaic, Piece
from partwise._discovery.relations import FEWEST
from partwise._errors import PartwiseError
from partwise._geometry.boxes import Boxes
from partwise._kinds.learned import Learned
from partwise._kinds.protocol import Query
from partwise._model.detector import Detector
from partwise._model.examples import Grey, Page, Picture
from partwise._model.resolution import cell_size
from partwise._progress import tracked
from partwise._search.candidates import clipped, share_inside
from partwise._training.data.config import DataConfig
from partwise._training.data.examples import check_not_blank, check_sides, from_page

# The instances of a shape that become its examples, from this share of its surest.
EXAMPLES, SUREST = 40, 0.8
# A shape is clear from this separation, if the matches after its instances have under this share
# of their likeness.
CLEAR, GAP = 0.88, 0.9
# This share of an example lies on its page: a photograph, and a drawing, which may be a tight
# crop. A shape with fewer such than the last share is the pages' own rim.
ON_PAGE, OF_THE_PAGES = (0.85, 0.4), 0.5
# A class that is learned again has this many times its examples, none under this confidence.
MORE, DOUBTFUL = 1.8, 0.05


def labelled(
    mosaic: Mosaic, shapes: Sequence[Shape], most: int
) -> tuple[list[Page], dict[str, Shape]]:
    """Partly labelled pages, for the first `most` shapes that have examples enough."""
    marks: dict[int, list[tuple[str, Boxes]]] = {}
    chosen: dict[str, Shape] = {}
    for shape in shapes:
        owner, boxes = _on_pages(mosaic, shape)
        if len(chosen) < most and len(owner) >= max(FEWEST, OF_THE_PAGES * shape.count):
            chosen[label := f"{len(chosen):06}"] = shape
            sure = owner[: max(FEWEST, round(SUREST * len(owner)))]
            for row in range(len(owner)) if is_clear(shape) else spread_over(sure, EXAMPLES):
                marks.setdefault(int(owner[row]), []).append((label, boxes[row]))
    pages = [Page(each.page.name, partial(_read, each)) for each in mosaic.pieces]
    return _marked(pages, marks), chosen


def is_clear(shape: Shape) -> bool:
    """Whether a gap parts its instances from its other matches, so that it has no more."""
    following = np.sort(shape.likeness[shape.count :])[-(shape.count // 2) :]
    gap = not len(following) or np.median(following) < GAP * shape.usual_likeness
    return bool(gap and shape.separation >= CLEAR)


def relabelled(pages: Sequence[Page], detector: Detector) -> list[Page]:
    """The same pages, with more examples of each class: its surest detections there."""
    kind, query = Learned(detector), Query(threshold=DOUBTFUL)
    rows = [
        (-each.confidence, number, each.label, each.xyxy)
        for number, page in enumerate(tracked(pages, len(pages), "Finding more"))
        for each in kind.detect(page.read().grey, query)
    ]
    wanted = {each.label: MORE * len(each.exemplars) for each in detector.classes}
    marks: dict[int, list[tuple[str, Boxes]]] = {}
    for _, number, label, xyxy in sorted(rows):
        if wanted[label] > 0:
            wanted[label] -= 1
            marks.setdefault(number, []).append((label, np.array(xyxy)))
    return _marked(pages, marks)


def _marked(pages: Sequence[Page], marks: dict[int, list[tuple[str, Boxes]]]) -> list[Page]:
    """Empty if there are no examples. Pages without any are kept, up to what learning looks at."""
    marked, bare = list[Page](), list[Page]()
    for number, page in enumerate(pages):
        if some := marks.get(number, []):
            grey = page.read().grey
            some = [(label, box) for label, box in some if _is_learnable(grey, box)]
        boxes = np.reshape([box for _, box in some], (-1, 4))
        labels = tuple(label for label, _ in some)
        (marked if some else bare).append(replace(page, labels=labels, boxes=boxes))
    return marked + bare[: max(0, DataConfig.max_pages - len(marked))] if marked else []


def _on_pages(mosaic: Mosaic, shape: Shape) -> tuple[np.ndarray, Boxes]:
    """The piece of each instance that lies on one, and its box in that piece's pixels."""
    owner = mosaic.owner_at(shape.places[: shape.count] + shape.sides // 2)
    boxes, inside = np.empty((shape.count, 4)), np.zeros(shape.count)
    for row in np.flatnonzero(owner >= 0):
        piece = mosaic.pieces[owner[row]]
        left, top, right, bottom = piece.source
        cells = shape.boxes[row] - np.tile(piece.corner, 2)
        boxes[row] = cells[[1, 0, 3, 2]] * cell_size(mosaic.pyramid_level)
        inside[row] = share_inside(boxes[row, None], (bottom - top, right - left))[0]
        boxes[row] = clipped(boxes[row], (bottom - top, right - left))
    kept = inside >= ON_PAGE[mosaic.plain]
    return owner[kept], boxes[kept]


def _is_learnable(grey: Grey, xyxy: Boxes) -> bool:
    try:
        check_sides("", *(xyxy[:1:-1] - xyxy[1::-1]))
        check_not_blank("", from_page(0, grey, xyxy))
    except PartwiseError:
        return False
    return True


def _read(piece: Piece) -> Picture:
    return Picture(piece.read())
