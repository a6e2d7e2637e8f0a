"""One image, from pixels to detections. Only the candidates for competition leave the device."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise._errors import PartwiseError
from partwise._evidence.leaves import Filters
from partwise._evidence.pyramid import Grey
from partwise._gpu.bottom_up import bottom_up
from partwise._gpu.cells import cells
from partwise._gpu.parses import Levels
from partwise._gpu.patches import match
from partwise._gpu.proposals import select
from partwise._gpu.pyramid import Pyramid
from partwise._gpu.resident import Resident, resident
from partwise._gpu.tensors import upload
from partwise._gpu.tiles import batches, tiles
from partwise._gpu.top_down import INDEX, top_down
from partwise._gpu.verify import Sight, verify
from partwise._inference.detect import least_for_candidates, winners
from partwise._inference.found import Found, fits_image
from partwise._inference.poses import PosedSearch
from partwise._inference.proposals import in_pixels
from partwise._inference.tiles import Search, Tile
from partwise._inference.upright import candidates_of
from partwise._inference.verify import image_bounds
from partwise._model.detector import Detector
from partwise._model.leaves import PATCH_CELLS

# Selection has room for this many roots of a tile at first, and runs again if it finds more.
ROOM = 2**20
# Trees are parsed and verified in runs of about this many leaf slots, which bounds their memory.
SLOTS = 2**24


class _Proposed(NamedTuple):
    """What the device will have made of a tile, once its launches have run."""

    tile: Tile
    leaves: Tensor
    evidence: list[Tensor]
    roots: Tensor
    found: Tensor  # how many roots


def detect_on_cuda(
    detector: Detector,
    filters: Filters,
    searches: list[Search],
    image: Grey,
    least_odds: float,
) -> Found:
    """`detect` on PyTorch's current GPU. It takes the CPU's arguments, but lays out its filters."""
    device = torch.device("cuda", torch.cuda.current_device())
    try:
        return detect(detector, device, searches, image, least_odds)
    except torch.OutOfMemoryError:
        raise PartwiseError(
            f"{torch.cuda.get_device_name()} has too little free memory for this model and image"
        ) from None


def detect(
    detector: Detector,
    device: torch.device,
    searches: list[Search],
    image: Grey,
    least_odds: float,
) -> Found:
    """Detections with log odds of `least_odds` or more, which do not depend on that bound."""
    if any(isinstance(search, PosedSearch) for search in searches):
        raise PartwiseError("the GPU searches neither rotations nor outlined classes; use the CPU")
    coarsest = max((search.rung for search in searches), default=0)
    pixels, leaves = upload(image, np.uint8, device), len(detector.leaves)
    least = least_for_candidates(least_odds)
    candidates: list[Found] = []
    for flipped in sorted({search.flipped for search in searches}):
        pyramid = Pyramid(pixels.flip(1) if flipped else pixels, coarsest)
        own = (search for search in searches if search.flipped == flipped)
        work = (tile for search in own for tile in tiles(pyramid, search, leaves))
        for batch in batches(work, leaves):
            candidates += _search(detector, least, pyramid, batch)
    return winners(detector, candidates, image.shape, least_odds)


def _search(
    detector: Detector, least_odds: float, pyramid: Pyramid, batch: list[Tile]
) -> Iterator[Found]:
    model = resident(detector, pyramid.octaves[0].device)
    # Nothing is read back until the whole batch is launched, so the host runs ahead of the device.
    proposed = [_propose(detector, model, pyramid, tile) for tile in batch]
    counts = torch.cat([each.found for each in proposed]).tolist()
    for (tile, leaves, evidence, roots, _), count in zip(proposed, counts, strict=True):
        search = tile.search
        stages, objects = model.tables(detector.objects, search)
        if count > len(roots):
            roots, _ = select(evidence[-1], objects, tile.core, count)
        step, margin = search.plan.steps[-1].tolist(), search.margin.tolist()
        sight = Sight(leaves, image_bounds(pyramid, tile.window), step, margin)
        run = max(1, SLOTS // math.prod(stage.fan for stage in stages))
        for first in range(0, count, run):
            forest = top_down(stages, evidence, roots[first : min(first + run, count)])
            verdicts = verify(model.verifiers, objects, sight, forest)
            kept = (verdicts[:, 4] >= least_odds).nonzero()[:, 0]
            if len(kept):
                fetched = [each.index_select(0, kept) for each in (verdicts, *forest)]
                yield _candidates(detector, pyramid.shape, tile, *fetched)


def _propose(detector: Detector, model: Resident, pyramid: Pyramid, tile: Tile) -> _Proposed:
    stages, objects = model.tables(detector.objects, tile.search)
    grid = cells(pyramid, tile.window.grown(PATCH_CELLS // 2), detector.signed)
    leaves, planes = match(model.filters, grid)
    evidence = bottom_up(stages, planes)
    room = min(ROOM, evidence[-1].numel())
    return _Proposed(tile, leaves, evidence, *select(evidence[-1], objects, tile.core, room))


def _candidates(
    detector: Detector,
    shape: tuple[int, ...],
    tile: Tile,
    verdicts: Tensor,
    *forest: Tensor,
) -> Found:
    plan, numbers = tile.search.plan, verdicts.cpu().numpy()
    levels = [level.cpu().numpy() for level in forest]
    xyxy, roots = in_pixels(numbers[:, :4], tile), levels[-1][:, 0]
    # Selection's order varies from run to run, and competition breaks exact ties by order.
    order = np.lexsort(roots.T[::-1])
    order = order[fits_image(xyxy, shape)[order]]
    trees = Levels(plan, [level[order] for level in levels])
    scored = roots[order, INDEX.value], xyxy[order], numbers[order, 4]
    return candidates_of(detector.objects, tile, shape, trees, *scored)  # type: ignore[arg-type]
