"""One image, from pixels to detections: propose and verify by tile, and then compete."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._boxes import Boxes, areas
from partwise._evidence.patches import Filters
from partwise._evidence.pyramid import Grey, Pyramid
from partwise._inference import verify
from partwise._inference.competition import VOTING_RANGE, after_rivalry, one_for_each_object
from partwise._inference.parses import Forest
from partwise._inference.proportions import oddness
from partwise._inference.proposals import Proposals, in_pixels, propose
from partwise._inference.tiles import Search, Tile, tiles
from partwise._inference.top_down import top_down
from partwise._model.detector import Detector
from partwise._progress import tracked
from partwise._threads import in_parallel

# This share of a box must lie in the image, and no side may exceed the image's by more than that.
LEAST_INSIDE, MOST_OVERHANG = 0.55, 1.2


class Found(NamedTuple):
    """Detections, best first."""

    xyxy: Boxes  # not clipped to the image
    label: NDArray[np.int32]
    odds: NDArray[np.float64]  # their logarithms
    roots: list[tuple[Forest, int]]


class Verified(NamedTuple):
    """The proposals of one class in one tile that lie in the image, with their boxes corrected."""

    label: int
    rows: NDArray[np.intp]  # among the tile's proposals
    xyxy: Boxes
    features: verify.Features


def detect(
    detector: Detector,
    filters: Filters,
    searches: list[Search],
    image: Grey,
    least_odds: float,
    mirror: bool = False,
) -> Found:
    """Detections with log odds of `least_odds` or more, which do not depend on that bound."""
    coarsest = max((search.rung for search in searches), default=0)
    work = [
        (pyramid, flipped, tile)
        for flipped in (False, True)[: 1 + mirror]
        for pyramid in [Pyramid(image[:, ::-1] if flipped else image, coarsest)]
        for search in searches
        for tile in tiles(pyramid, search)
    ]
    least = least_for_candidates(least_odds)
    searched = in_parallel(lambda each: _search(detector, filters, least, *each), work)
    return winners(detector, tracked(searched, len(work), "Searching"), least_odds)


def least_for_candidates(least_odds: float) -> float:
    """Weaker candidates can still vote on a box, and likely ones can still beat a rival."""
    return min(least_odds, 0) - VOTING_RANGE


def winners(detector: Detector, candidates: Iterable[Found], least_odds: float) -> Found:
    """The detections that competition leaves of every tile's candidates."""
    nothing = Found(np.empty((0, 4)), np.empty(0, np.int32), np.empty(0), [])
    parts = [nothing, *candidates]
    xyxy, label, odds = (np.concatenate([part[field] for part in parts]) for field in range(3))
    roots = [root for part in parts for root in part.roots]
    for number in np.unique(label):
        proportions, rows = detector.classes[number].proportions, label == number
        odds[rows] -= oddness(proportions, xyxy[rows], detector.scales)

    best, xyxy = one_for_each_object(xyxy, label, odds)
    odds = after_rivalry(xyxy, label[best], odds[best])
    kept = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds >= least_odds)]
    return Found(xyxy[kept], label[best][kept], odds[kept], [roots[i] for i in best[kept]])


def candidates_of(
    forest: Forest, xyxy: Boxes, label: NDArray[np.int32], odds: NDArray[np.float64]
) -> Found:
    """A candidate for each root. Boxes that were found in a mirror image are flipped back."""
    if forest.flipped:
        xyxy = xyxy.copy()
        xyxy[:, ::2] = forest.image_shape[1] - xyxy[:, 2::-2]
    return Found(xyxy, label, odds, [(forest, root) for root in range(len(label))])


def verified(
    detector: Detector, pyramid: Pyramid, tile: Tile, proposals: Proposals
) -> Iterator[Verified]:
    bounds = verify.image_bounds(pyramid, tile.window)
    for label, rows in proposals.by_class():
        verifier = detector.classes[label].verifier
        sight = verify.Sight(proposals.leaves, bounds, proposals.limit[rows])
        boxes = verify.corrected(verifier, sight, proposals.box[rows])
        xyxy = in_pixels(boxes, tile)
        fits = np.flatnonzero(fits_image(xyxy, pyramid.shape))
        features = verify.pooled(verifier, sight._replace(limit=sight.limit[fits]), boxes[fits])
        yield Verified(label, rows.start + fits, xyxy[fits], features)


def clipped(xyxy: Boxes, shape: tuple[int, ...]) -> Boxes:
    return xyxy.clip(0, (shape[1], shape[0]) * 2)


def fits_image(xyxy: Boxes, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    small = (xyxy[:, 2:] - xyxy[:, :2] <= MOST_OVERHANG * np.array(shape[::-1])).all(axis=1)
    return small & (areas(clipped(xyxy, shape)) >= LEAST_INSIDE * areas(xyxy))


def _search(
    detector: Detector,
    filters: Filters,
    least_odds: float,
    pyramid: Pyramid,
    flipped: bool,
    tile: Tile,
) -> Found:
    proposals = propose(filters, detector.objects, pyramid, tile)
    xyxy, odds = np.zeros((len(proposals.label), 4)), np.full(len(proposals.label), np.nan)
    for label, rows, boxes, features in verified(detector, pyramid, tile, proposals):
        verifier = detector.classes[label].verifier
        xyxy[rows] = boxes
        odds[rows] = verify.log_odds(verifier, features, proposals.strength[rows])
    kept = np.flatnonzero(odds >= least_odds)
    plan = tile.search.plan
    levels = top_down(plan, proposals.evidence, proposals.plane[kept], proposals.place[kept])
    forest = Forest(plan, tile.window, pyramid.shape, flipped, levels)
    return candidates_of(forest, xyxy[kept], proposals.label[kept], odds[kept])
