"""One tile of a search among trained objects: propose, verify and parse."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters
from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes
from partwise._model.detector import Detector, Templates
from partwise._scoring import linear as verify
from partwise._search.candidates import Found, fits_image, unturned
from partwise._search.dense import Proposals, in_pixels, propose
from partwise._search.parses import Forest, frame_of
from partwise._search.tiles import Tile
from partwise._search.top_down import Nodes, top_down


class Verified(NamedTuple):
    """The proposals of one class in one tile that lie in the image, with their boxes corrected."""

    label: int
    rows: NDArray[np.intp]  # among the tile's proposals
    xyxy: Boxes
    features: verify.Features


def search_upright(
    detector: Detector, filters: Filters, least_odds: float, pyramid: Pyramid, tile: Tile
) -> Found:
    proposals = propose(filters, detector.templates, pyramid, tile)
    xyxy, odds = np.zeros((len(proposals.label), 4)), np.full(len(proposals.label), np.nan)
    for label, rows, boxes, features in verified(detector, pyramid, tile, proposals):
        linear_head = detector.classes[label].trained
        xyxy[rows] = boxes
        odds[rows] = verify.log_odds(linear_head, features, proposals.strength[rows])
    kept = np.flatnonzero(odds >= least_odds)
    plane = proposals.plane[kept]
    levels = top_down(tile.search.plan, proposals.evidence, plane, proposals.place[kept])
    return candidates_of(
        detector.templates, tile, pyramid.shape, levels, plane, xyxy[kept], odds[kept]
    )


def candidates_of(
    templates: Templates,
    tile: Tile,
    shape: tuple[int, ...],
    levels: list[Nodes],
    plane: NDArray[np.int64],
    xyxy: Boxes,
    odds: NDArray[np.float64],
) -> Found:
    """With a parse for each row. What was found in a mirror image is flipped back."""
    xyxy, frame, search = xyxy.copy(), frame_of(tile.window), tile.search
    if search.flipped:
        xyxy[:, ::2] = shape[1] - xyxy[:, 2::-2]
        frame[0] = (0, 0, shape[1]) - frame[0]
    forest, number = Forest(search.plan.parts, frame, shape, levels), search.plan.parts[-1][plane]
    roots = [(forest, root) for root in range(len(xyxy))]
    mirrored = templates.mirrored[number] ^ search.flipped
    return unturned(xyxy, templates.label[number], odds, roots, mirrored)


def verified(
    detector: Detector, pyramid: Pyramid, tile: Tile, proposals: Proposals
) -> Iterator[Verified]:
    bounds = verify.image_bounds(pyramid, tile.window)
    for label, rows in proposals.by_class():
        linear_head = detector.classes[label].trained
        sight = verify.Sight(proposals.leaves, bounds, proposals.limit[rows])
        boxes = verify.corrected(linear_head, sight, proposals.box[rows])
        xyxy = in_pixels(boxes, tile)
        fits = np.flatnonzero(fits_image(xyxy, pyramid.shape))
        features = verify.pooled(linear_head, sight._replace(limit=sight.limit[fits]), boxes[fits])
        yield Verified(label, rows.start + fits, xyxy[fits], features)
