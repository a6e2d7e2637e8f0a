"""One image, from pixels to detections: propose and verify by tile, and then compete."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._boxes import Boxes, areas
from partwise._evidence.leaves import Filters
from partwise._evidence.pyramid import Grey, Pyramid
from partwise._inference import verify
from partwise._inference.competition import VOTING_RANGE, after_rivalry, one_for_each_object
from partwise._inference.parses import Forest, frame_of
from partwise._inference.proportions import oddness
from partwise._inference.proposals import Proposals, in_pixels, propose
from partwise._inference.tiles import Search, Tile, tiles
from partwise._inference.top_down import Nodes, top_down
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

    def only(self, rows: NDArray[np.intp]) -> "Found":
        roots = [self.roots[row] for row in rows]
        return Found(self.xyxy[rows], self.label[rows], self.odds[rows], roots)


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


def joined(pieces: Iterable[Found]) -> Found:
    every = [Found(np.empty((0, 4)), np.empty(0, np.int32), np.empty(0), []), *pieces]
    xyxy, label, odds = (np.concatenate([each[field] for each in every]) for field in range(3))
    return Found(xyxy, label, odds, [root for each in every for root in each.roots])


def least_for_candidates(least_odds: float) -> float:
    """Weaker candidates can still vote on a box, and likely ones can still beat a rival."""
    return min(least_odds, 0) - VOTING_RANGE


def winners(detector: Detector, candidates: Iterable[Found], least_odds: float) -> Found:
    """The detections that competition leaves of every tile's candidates."""
    xyxy, label, odds, roots = joined(candidates)
    for number in np.unique(label):
        proportions, rows = detector.classes[number].proportions, label == number
        odds[rows] -= oddness(proportions, xyxy[rows], detector.scales)

    best, xyxy = one_for_each_object(xyxy, label, odds)
    odds = after_rivalry(xyxy, label[best], odds[best])
    kept = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds >= least_odds)]
    return Found(xyxy[kept], label[best][kept], odds[kept], [roots[i] for i in best[kept]])


def candidates_of(
    tile: Tile, shape: tuple[int, ...], flipped: bool, levels: list[Nodes], scored: Found
) -> Found:
    """`scored` with a parse for each row. What was found in a mirror image is flipped back."""
    xyxy, frame = scored.xyxy.copy(), frame_of(tile.window)
    if flipped:
        xyxy[:, ::2] = shape[1] - xyxy[:, 2::-2]
        frame[0] = (0, 0, shape[1]) - frame[0]
    forest = Forest(tile.search.plan.parts, frame, shape, levels)
    return scored._replace(xyxy=xyxy, roots=[(forest, root) for root in range(len(xyxy))])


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
    scored = Found(xyxy[kept], proposals.label[kept], odds[kept], [])
    return candidates_of(tile, pyramid.shape, flipped, levels, scored)
