"""From shapes in the mosaic to boxes on the pages that its pieces were cut from."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from partwise._discovery.completion import Shape, round_robin
from partwise._discovery.mosaic import Mosaic, Piece
from partwise._discovery.relations import MIN_INSTANCES
from partwise._errors import PartwiseError
from partwise._geometry.boxes import Boxes
from partwise._kinds.learned import Learned
from partwise._kinds.protocol import Query
from partwise._model.detector import Detector
from partwise._model.examples import Grey, Page, Picture
from partwise._model.resolution import cell_size
from partwise._progress import tracked
from partwise._search.candidates import clipped, share_inside
from partwise._training.data.examples import check_not_blank, check_sides, from_page
from partwise._training.data.training_set import MOST_PAGES

# The instances of a shape that become its examples, from this share of its surest.
EXAMPLES, SUREST = 40, 0.8
# A shape is clear from this separation, if the matches after its instances have under this share
# of their likeness.
CLEAR, MAX_RUNNER_UP_RATIO = 0.88, 0.9
# This share of an example lies on its page: a photograph, and a drawing, which may be a tight
# crop. A shape with fewer such than the last share is the pages' own rim.
ON_PAGE, MIN_INSTANCES_ON_PAGE = (0.85, 0.4), 0.5
# A class that is learned again has this many times its examples, none under this confidence.
RELABEL_GROWTH, RELABEL_THRESHOLD = 1.8, 0.05


def pseudo_labelled(
    mosaic: Mosaic, shapes: Sequence[Shape], most: int
) -> tuple[list[Page], dict[str, Shape]]:
    """Partly labelled pages, for the first `most` shapes that have examples enough."""
    annotations: dict[int, list[tuple[str, Boxes]]] = {}
    chosen: dict[str, Shape] = {}
    for shape in shapes:
        pieces, boxes = _on_pages(mosaic, shape)
        if len(chosen) < most and len(pieces) >= max(
            MIN_INSTANCES, MIN_INSTANCES_ON_PAGE * shape.count
        ):
            chosen[label := f"{len(chosen):06}"] = shape
            best = pieces[: max(MIN_INSTANCES, round(SUREST * len(pieces)))]
            for row in range(len(pieces)) if is_exhaustive(shape) else round_robin(best, EXAMPLES):
                annotations.setdefault(int(pieces[row]), []).append((label, boxes[row]))
    pages = [Page(each.page.name, partial(_read, each)) for each in mosaic.pieces]
    return _annotated(pages, annotations), chosen


def is_exhaustive(shape: Shape) -> bool:
    """Whether a gap parts its instances from its other matches, so that it has no more."""
    runners_up = np.sort(shape.similarity[shape.count :])[-(shape.count // 2) :]
    gap = (
        not len(runners_up) or np.median(runners_up) < MAX_RUNNER_UP_RATIO * shape.median_similarity
    )
    return bool(gap and shape.separation >= CLEAR)


def relabelled(pages: Sequence[Page], detector: Detector) -> list[Page]:
    """The same pages, with more examples of each class: its surest detections there."""
    kind, query = Learned(detector), Query(threshold=RELABEL_THRESHOLD)
    rows = [
        (-each.confidence, number, each.label, each.xyxy)
        for number, page in enumerate(tracked(pages, len(pages), "Finding more"))
        for each in kind.detect(page.read().grey, query)
    ]
    wanted = {each.label: RELABEL_GROWTH * len(each.exemplars) for each in detector.classes}
    annotations: dict[int, list[tuple[str, Boxes]]] = {}
    for _, number, label, xyxy in sorted(rows):
        if wanted[label] > 0:
            wanted[label] -= 1
            annotations.setdefault(number, []).append((label, np.array(xyxy)))
    return _annotated(pages, annotations)


def _annotated(
    pages: Sequence[Page], annotations: dict[int, list[tuple[str, Boxes]]]
) -> list[Page]:
    """Empty if there are no examples. Pages without any are kept, up to what learning looks at."""
    annotated, bare = list[Page](), list[Page]()
    for number, page in enumerate(pages):
        if some := annotations.get(number, []):
            grey = page.read().grey
            some = [(label, box) for label, box in some if _is_learnable(grey, box)]
        boxes = np.reshape([box for _, box in some], (-1, 4))
        labels = tuple(label for label, _ in some)
        (annotated if some else bare).append(replace(page, labels=labels, boxes=boxes))
    return annotated + bare[: max(0, MOST_PAGES - len(annotated))] if annotated else []


def _on_pages(mosaic: Mosaic, shape: Shape) -> tuple[np.ndarray, Boxes]:
    """The piece of each instance that lies on one, and its box in that piece's pixels."""
    pieces = mosaic.piece_at(shape.places[: shape.count] + shape.sides // 2)
    boxes, inside = np.empty((shape.count, 4)), np.zeros(shape.count)
    for row in np.flatnonzero(pieces >= 0):
        piece = mosaic.pieces[pieces[row]]
        left, top, right, bottom = piece.source
        cells = shape.boxes[row] - np.tile(piece.corner, 2)
        boxes[row] = cells[[1, 0, 3, 2]] * cell_size(mosaic.pyramid_level)
        inside[row] = share_inside(boxes[row, None], (bottom - top, right - left))[0]
        boxes[row] = clipped(boxes[row], (bottom - top, right - left))
    kept = inside >= ON_PAGE[mosaic.is_drawing]
    return pieces[kept], boxes[kept]


def _is_learnable(grey: Grey, xyxy: Boxes) -> bool:
    try:
        check_sides("", *(xyxy[:1:-1] - xyxy[1::-1]))
        check_not_blank("", from_page(0, grey, xyxy))
    except PartwiseError:
        return False
    return True


def _read(piece: Piece) -> Picture:
    return Picture(piece.read())
