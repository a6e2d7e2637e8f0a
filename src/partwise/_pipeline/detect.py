"""One image, from pixels to detections: propose and verify by tile, then inspect and compete."""

from collections.abc import Iterable

import numpy as np

from partwise._features.leaves import Filters
from partwise._features.pyramid import Grey, Pyramid
from partwise._geometry.boxes import corners_of, enclosing
from partwise._model.detector import Detector
from partwise._pipeline.suppression import VOTING_RANGE, after_rivalry, one_for_each_object
from partwise._progress import tracked
from partwise._scoring.box_prior import oddness
from partwise._scoring.cnn import WORTHY, inspected, is_inspected
from partwise._scoring.outline import search_poses
from partwise._search.candidates import Found, joined, share_inside
from partwise._search.indexed import PosedSearch
from partwise._search.tiles import Search, Tile, tiles
from partwise._search.upright import search_upright
from partwise._threads import in_parallel

# Nats for the share of a box that is outside the image, where a linear head also forgives a cover.
# With both for nothing, a scrap at the border would pass.
OUTSIDE = 15.0


def detect(
    detector: Detector, filters: Filters, searches: list[Search], image: Grey, least_odds: float
) -> Found:
    """Detections with log odds of `least_odds` or more, best first. No result depends on that."""
    coarsest = max((search.pyramid_level for search in searches), default=0)
    pyramids = {
        flipped: Pyramid(image[:, ::-1] if flipped else image, coarsest)
        for flipped in {search.flipped for search in searches}
    }
    work = [tile for search in searches for tile in tiles(pyramids[search.flipped], search)]
    least = least_for_candidates(detector, least_odds)

    def candidates(tile: Tile) -> Found:
        search = search_poses if isinstance(tile.search, PosedSearch) else search_upright
        return search(detector, filters, least, pyramids[tile.search.flipped], tile)

    searched = tracked(in_parallel(candidates, work), len(work), "Searching")
    return winners(detector, searched, image, least_odds)


def least_for_candidates(detector: Detector, least_odds: float) -> float:
    """Weaker candidates can still vote on a box, and likely ones can still beat a rival."""
    return min(least_odds, WORTHY if is_inspected(detector) else 0) - VOTING_RANGE


def winners(
    detector: Detector, candidates: Iterable[Found], image: Grey, least_odds: float
) -> Found:
    """The detections that competition leaves of every tile's candidates."""
    found, ranges = joined(candidates), detector.ranges
    outside = 1 - share_inside(enclosing(corners_of(found.xyxy, found.angle)), image.shape)
    for label in np.unique(found.label):
        if not (own := detector.classes[label]).is_outlined(ranges):
            rows = found.label == label
            found.odds[rows] -= oddness(own.proportions, found.xyxy[rows], ranges.scales)
            found.odds[rows] -= OUTSIDE * own.trained.occlusion_compensation * outside[rows]

    found = _one_each(found)
    if is_inspected(detector):
        found = _one_each(inspected(detector, image, found))
    odds = after_rivalry(found.xyxy, found.label, found.odds, found.angle)
    kept = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds >= least_odds)]
    return found._replace(odds=odds).only(kept)


def _one_each(found: Found) -> Found:
    best, xyxy = one_for_each_object(found.xyxy, found.label, found.odds, found.angle)
    return found.only(best)._replace(xyxy=xyxy)
