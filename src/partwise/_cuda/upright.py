"""One tile of a stack of images, searched among trained objects: propose, parse and verify."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from partwise._cuda.bottom_up import bottom_up
from partwise._cuda.leaves import leaf_evidence
from partwise._cuda.parses import Levels
from partwise._cuda.plan import stages_of
from partwise._cuda.proposals import select
from partwise._cuda.pyramid import Pyramid
from partwise._cuda.resident import resident
from partwise._cuda.top_down import INDEX, Y, forests
from partwise._cuda.verify import Sight, verify
from partwise._model.detector import Detector
from partwise._scoring.linear import image_bounds
from partwise._search.candidates import Found, fits_image
from partwise._search.dense import in_pixels
from partwise._search.tiles import Tile
from partwise._search.upright import candidates_of

# Selection has room for this many roots of a tile at first, and runs again if it finds more.
ROOM = 2**20

# Each comes with the number of its image in the stack.
Candidates = Iterator[tuple[int, Found]]


def search_upright(
    detector: Detector, least_odds: float, pyramid: Pyramid, tile: Tile
) -> Candidates:
    """The call launches all up to selection. Nothing is read back until the result is iterated."""
    model, plan, images = resident(detector, pyramid.device), tile.search.plan, pyramid.count
    stages, templates = stages_of(plan, pyramid.device), model.sought(detector.templates, plan)
    leaves, planes = leaf_evidence(model.filters, pyramid, tile.window)
    evidence = bottom_up(stages, planes)
    roots, found = select(
        evidence[-1], templates, tile.core, min(ROOM, evidence[-1].numel()), images
    )
    step, margin = plan.steps[-1].tolist(), tile.search.margin.tolist()
    sight = Sight(
        leaves.unflatten(0, (images, -1)), image_bounds(pyramid, tile.window), step, margin
    )

    def verified(roots: Tensor) -> Candidates:
        if (count := int(found)) > len(roots):
            roots, _ = select(evidence[-1], templates, tile.core, count, images)
        for forest in forests(stages, evidence, roots[:count]):
            verdicts = verify(model.linear_heads, templates, sight, forest)
            kept = (verdicts[:, 4] >= least_odds).nonzero()[:, 0]
            if len(kept):
                fetched = [each.index_select(0, kept) for each in (verdicts, *forest)]
                yield from _candidates(detector, pyramid.shape, tile, *fetched)

    return verified(roots)


def _candidates(
    detector: Detector, shape: tuple[int, ...], tile: Tile, verdicts: Tensor, *forest: Tensor
) -> Candidates:
    plan, numbers, height = tile.search.plan, verdicts.cpu().numpy(), tile.window.height
    levels = [level.cpu().numpy() for level in forest]
    xyxy, roots = in_pixels(numbers[:, :4], tile), levels[-1][:, 0]
    # Selection's order varies from run to run, and competition breaks exact ties by order.
    order = np.lexsort(roots.T[::-1])
    order = order[fits_image(xyxy, shape)[order]]
    images = roots[order, Y.value] * plan.steps[-1, 0] // height
    for image in np.unique(images).tolist():
        rows = order[images == image]
        trees = Levels(plan, [level[rows] for level in levels], image * height)
        scored = roots[rows, INDEX.value], xyxy[rows], numbers[rows, 4]
        yield image, candidates_of(detector.templates, tile, shape, trees, *scored)  # type: ignore[arg-type]
