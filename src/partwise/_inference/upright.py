"""One tile of a search among trained objects: propose, verify and parse."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._boxes import Boxes
from partwise._evidence.leaves import Filters
from partwise._evidence.pyramid import Pyramid
from partwise._inference import verify
from partwise._inference.found import Found, fits_image, unturned
from partwise._inference.parses import Forest, frame_of
from partwise._inference.proposals import Proposals, in_pixels, propose
from partwise._inference.tiles import Tile
from partwise._inference.top_down import Nodes, top_down
from partwise._model.detector import Detector, Objects


class Verified(NamedTuple):
    """The proposals of one class in one tile that lie in the image, with their boxes corrected."""

    label: int
    rows: NDArray[np.intp]  # among the tile's proposals
    xyxy: Boxes
    features: verify.Features


def search_upright(
    detector: Detector, filters: Filters, least_odds: float, pyramid: Pyramid, tile: Tile
) -> Found:
    proposals = propose(filters, detector.objects, pyramid, tile)
    xyxy, odds = np.zeros((len(proposals.label), 4)), np.full(len(proposals.label), np.nan)
    for label, rows, boxes, features in verified(detector, pyramid, tile, proposals):
        verifier = detector.classes[label].trained
        xyxy[rows] = boxes
        odds[rows] = verify.log_odds(verifier, features, proposals.strength[rows])
    kept = np.flatnonzero(odds >= least_odds)
    plane = proposals.plane[kept]
    levels = top_down(tile.search.plan, proposals.evidence, plane, proposals.place[kept])
    return candidates_of(
        detector.objects, tile, pyramid.shape, levels, plane, xyxy[kept], odds[kept]
    )


def candidates_of(
    objects: Objects,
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
    mirrored = objects.mirrored[number] ^ search.flipped
    return unturned(xyxy, objects.label[number], odds, roots, mirrored)


def verified(
    detector: Detector, pyramid: Pyramid, tile: Tile, proposals: Proposals
) -> Iterator[Verified]:
    bounds = verify.image_bounds(pyramid, tile.window)
    for label, rows in proposals.by_class():
        verifier = detector.classes[label].trained
        sight = verify.Sight(proposals.leaves, bounds, proposals.limit[rows])
        boxes = verify.corrected(verifier, sight, proposals.box[rows])
        xyxy = in_pixels(boxes, tile)
        fits = np.flatnonzero(fits_image(xyxy, pyramid.shape))
        features = verify.pooled(verifier, sight._replace(limit=sight.limit[fits]), boxes[fits])
        yield Verified(label, rows.start + fits, xyxy[fits], features)
