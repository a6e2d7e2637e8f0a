"""Pseudo-labelling: from shapes in the mosaic to boxes on the pages that it was cut from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise._discovery.completion import Shape, round_robin
from partwise._discovery.config import MIN_INSTANCES, DiscoveryConfig
from partwise._discovery.deduplication import unclaimed_matches
from partwise._discovery.figures import Figure
from partwise._discovery.mosaic import Mosaic
from partwise._errors import PartwiseError
from partwise._geometry.boxes import Boxes, clipped, share_inside
from partwise._kinds.learned import Learned
from partwise._kinds.protocol import Query
from partwise._model.detector import Detector
from partwise._model.examples import Grey, LabelledImage
from partwise._model.resolution import cell_size
from partwise._progress import tracked
from partwise._training.data.config import DataConfig
from partwise._training.data.examples import check_not_blank, check_sides, from_page

# The similarity of the runners-up, as a share of the instances', below which none was missed.
# Higher labels more shapes exhaustively, and trains against more missed instances.
MAX_RUNNER_UP_RATIO = 0.9
# The instances that may seem missed, as a share of those found. Higher has the same trade.
MAX_MISSED_SHARE = 0.05
# A similarity is far below another at this share of it. Higher takes look-alikes for missed ones.
SHARP_DROP = 0.6
# The share of an example that lies within its photograph. Lower learns from truncated ones.
MIN_INSIDE_PHOTOGRAPH = 0.85
# The same for a drawing. It is lower, since a tight crop is smaller than its shape's box.
MIN_INSIDE_DRAWING = 0.4
# The share of a shape's instances that must pass that test. Lower makes classes of page borders.
MIN_USABLE_SHARE = 0.5
# A round of self-training multiplies the examples by this. Higher adds variety, and mistakes.
RELABEL_GROWTH = 1.8
# The confidence that those examples need. Higher is cleaner, and adds fewer new sizes.
RELABEL_THRESHOLD = 0.05

Annotations = dict[int, list[tuple[str, Boxes]]]  # labels and boxes, by the page's number


def pseudo_labelled(
    mosaic: Mosaic, shapes: Sequence[Shape], config: DiscoveryConfig
) -> tuple[list[LabelledImage], dict[str, Shape]]:
    """Partly labelled pages, and each label's shape: the first that have enough examples."""
    annotations: Annotations = {}
    chosen: dict[str, Shape] = {}
    for shape in shapes:
        pieces, boxes = _on_pages(mosaic, shape)
        needed = max(MIN_INSTANCES, MIN_USABLE_SHARE * shape.count)
        if len(chosen) < config.classes and len(pieces) >= needed:
            chosen[label := f"{len(chosen):06}"] = shape
            best = pieces[: max(MIN_INSTANCES, round(config.example_share * len(pieces)))]
            every = is_exhaustive(shape, shapes, config)
            for row in range(len(pieces)) if every else round_robin(best, config.examples):
                annotations.setdefault(int(pieces[row]), []).append((label, boxes[row]))
    pages = [LabelledImage(each.page.name, each.read) for each in mosaic.pieces]
    return _annotated(pages, annotations), chosen


def is_exhaustive(shape: Shape, shapes: Sequence[Shape], config: DiscoveryConfig) -> bool:
    """Whether none of its instances can be missing.

    They stand far above its other matches. A few close matches with a sharp drop below them are
    instances that were missed, unless they belong to one of `shapes`. Look-alikes tail off instead.
    """
    runners_up = np.sort(shape.similarity[shape.count :])[-(shape.count // 2) :]
    limit = MAX_RUNNER_UP_RATIO * shape.median_similarity
    has_gap = not len(runners_up) or np.median(runners_up) < limit
    rest = np.append(0, np.sort(shape.similarity[shape.count :]))
    drops = (rest[:-1] < SHARP_DROP * rest[1:]) & (rest[1:] > SHARP_DROP * shape.median_similarity)
    missed = unclaimed_matches(shape, shapes) if drops.any() else 0
    is_whole = missed <= MAX_MISSED_SHARE * shape.count
    return bool(has_gap and is_whole and shape.separation >= config.exhaustive_separation)


def relabelled(pages: Sequence[LabelledImage], detector: Detector) -> list[LabelledImage]:
    """The same pages, with more examples of each class: its most confident detections there."""
    kind, query = Learned(detector), Query(threshold=RELABEL_THRESHOLD)
    rows = [
        (-each.confidence, number, each.label, each.xyxy)
        for number, page in enumerate(tracked(pages, len(pages), "Finding more"))
        for each in kind.detect(page.read(), query)
    ]
    wanted = {each.label: RELABEL_GROWTH * len(each.exemplars) for each in detector.classes}
    annotations: Annotations = {}
    for _, number, label, xyxy in sorted(rows):
        if wanted[label] > 0:
            wanted[label] -= 1
            annotations.setdefault(number, []).append((label, np.array(xyxy)))
    return _annotated(pages, annotations)


def _annotated(pages: Sequence[LabelledImage], annotations: Annotations) -> list[LabelledImage]:
    """The pages with examples, and then others as background. Empty if there are no examples."""
    annotated, bare = list[LabelledImage](), list[LabelledImage]()
    for number, page in enumerate(pages):
        if some := annotations.get(number, []):
            grey = page.read().grey
            some = [(label, box) for label, box in some if _is_learnable(grey, box)]
        boxes = np.reshape([box for _, box in some], (-1, 4))
        labels = tuple(label for label, _ in some)
        (annotated if some else bare).append(replace(page, labels=labels, boxes=boxes))
    return annotated + bare[: max(0, DataConfig.max_pages - len(annotated))] if annotated else []


def _on_pages(mosaic: Mosaic, shape: Shape) -> tuple[np.ndarray, Boxes]:
    """The piece of each instance that lies on one, and its box in that piece's pixels."""
    pieces = mosaic.piece_at(shape.centres[: shape.count])
    boxes, inside = np.empty((shape.count, 4)), np.zeros(shape.count)
    in_mosaic = Figure(mosaic, shape).boxes() if mosaic.is_drawing else shape.boxes
    for row in np.flatnonzero(pieces >= 0):
        piece = mosaic.pieces[pieces[row]]
        left, top, right, bottom = piece.source
        cells = in_mosaic[row] - np.tile(piece.corner, 2)
        boxes[row] = cells[[1, 0, 3, 2]] * cell_size(mosaic.pyramid_level)
        inside[row] = share_inside(boxes[row, None], (bottom - top, right - left))[0]
        boxes[row] = clipped(boxes[row], (bottom - top, right - left))
    kept = inside >= (MIN_INSIDE_DRAWING if mosaic.is_drawing else MIN_INSIDE_PHOTOGRAPH)
    return pieces[kept], boxes[kept]


def _is_learnable(grey: Grey, xyxy: Boxes) -> bool:
    try:
        check_sides("", *(xyxy[:1:-1] - xyxy[1::-1]))
        check_not_blank("", from_page(0, grey, xyxy))
    except PartwiseError:
        return False
    return True
