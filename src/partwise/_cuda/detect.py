"""Images, from pixels to detections. Those of one size share their launches, in a *stack*."""

from collections.abc import Sequence

import numpy as np
import torch

from partwise._cuda.posed import search_poses
from partwise._cuda.pyramid import Pyramid
from partwise._cuda.tensors import upload
from partwise._cuda.tiles import batches, stacks, tiles
from partwise._cuda.upright import Candidates, search_upright
from partwise._features.pyramid import Grey
from partwise._model.detector import Detector
from partwise._pipeline.detect import least_for_candidates, winners
from partwise._search.candidates import Found
from partwise._search.indexed import PosedSearch
from partwise._search.tiles import Search, Tile


def detect(
    detector: Detector,
    device: torch.device,
    searches: list[Search],
    images: Sequence[Grey],
    least_odds: float,
) -> list[Found]:
    """The CPU's `detect` for each image. No result depends on the other images."""
    coarsest = max((search.pyramid_level for search in searches), default=0)
    leaves, least = len(detector.leaves), least_for_candidates(detector, least_odds)
    candidates: list[list[Found]] = [[] for _ in images]
    for stack in stacks([image.shape for image in images], searches, leaves):
        some = np.stack([images[n] for n in stack]) if len(stack) > 1 else images[stack[0]][None]
        pixels = upload(some, np.uint8, device)
        for flipped in sorted({search.flipped for search in searches}):
            pyramid = Pyramid(pixels.flip(2) if flipped else pixels, coarsest)
            own = (search for search in searches if search.flipped == flipped)
            work = (tile for search in own for tile in tiles(pyramid, search, leaves))
            for batch in batches(work, leaves, len(stack)):
                # A whole batch is launched before any is read, so the host runs ahead.
                for launched in [_search(detector, least, pyramid, tile) for tile in batch]:
                    for image, found in launched:
                        candidates[stack[image]].append(found)
    pairs = zip(candidates, images, strict=True)
    return [winners(detector, each, image, least_odds) for each, image in pairs]


def _search(detector: Detector, least_odds: float, pyramid: Pyramid, tile: Tile) -> Candidates:
    search = search_poses if isinstance(tile.search, PosedSearch) else search_upright
    return search(detector, least_odds, pyramid, tile)
