"""One tile of a stack of images, searched among variants.

The device indexes, shortlists, parses, fits and sets upright. The host keeps the list of proposals,
and decides among them by the CPU's own code, for each of the CPU's tiles apart.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from partwise._cuda.fitting import fit
from partwise._cuda.index import ranking, top_k
from partwise._cuda.leaves import cells_and_leaves
from partwise._cuda.parses import Levels, fetched
from partwise._cuda.plan import stages_of
from partwise._cuda.poses import similarity
from partwise._cuda.pyramid import Pyramid
from partwise._cuda.resident import resident
from partwise._cuda.shortlist import listed, shortlist
from partwise._cuda.tensors import upload
from partwise._cuda.tiles import seams, tiles
from partwise._cuda.top_down import choose, forests, roots_at
from partwise._cuda.upright import Candidates, search_upright
from partwise._cuda.warps import mosaic
from partwise._model.detector import Detector
from partwise._scoring.icp import Poses
from partwise._scoring.outline import Means, fitted, verify_poses
from partwise._search.candidates import Found, joined
from partwise._search.indexed import Posed, PosedSearch, poses_of
from partwise._search.parses import Forest, frame_of
from partwise._search.righting import Righting
from partwise._search.tiles import Tile
from partwise._search.top_down import Whole


def search_poses(detector: Detector, least_odds: float, pyramid: Pyramid, tile: Tile) -> Candidates:
    """The call launches all up to the shortlist, as `search_upright` does up to selection."""
    search, (top, bottom, left, right) = tile.search, tile.core
    assert isinstance(search, PosedSearch)
    model, stages = resident(detector, pyramid.device), stages_of(search.plan, pyramid.device)
    tables = model.variants(detector.templates, search)
    cells, leaves = cells_and_leaves(model.filters, pyramid, tile.window)
    lower, evidence = ranking(stages, tables.index, leaves, search.exact)
    around = top - 1, bottom + 1, left - 1, right + 1
    best = top_k(tables.index, evidence, around, search.top_k, pyramid.count)
    keys = shortlist(tables.weights, cells, best, tables.label, tile.core, search.contenders)
    return (
        (image, found)
        for image, own in enumerate(keys)
        for found in _verified(detector, least_odds, pyramid.only(image), tile, image, lower, own)
    )


def _verified(
    detector: Detector,
    least_odds: float,
    pyramid: Pyramid,
    tile: Tile,
    image: int,
    lower: list[Tensor],
    keys: Tensor,
) -> Iterator[Found]:
    search, plan, device = tile.search, tile.search.plan, pyramid.device
    assert isinstance(search, PosedSearch)
    few, above = listed(keys, tile.core), image * tile.window.height
    if not len(few.plane):
        return
    tables = resident(detector, device).variants(detector.templates, search)
    stages, step = stages_of(plan, device), plan.steps[-1]
    places = np.column_stack([few.plane, few.place + np.array([above // step[0], 0])])
    roots = roots_at(upload(places, np.int32, device))
    choose(stages[-1], lower[-1], roots)
    turns = torch.cat([similarity(each[0], tables.blank) for each in forests(stages, lower, roots)])
    posed = poses_of(detector.templates, tile, few, turns.cpu().numpy().view(complex)[:, 0])

    # The CPU fits in turn, to spare some. Here all are fitted at once, and then asked for in turn.
    refit = partial(fitted, partial(fit, tables.outlines), search, pyramid, detector.signed)
    every, odds = refit(posed)

    def looked_up(some: Posed) -> tuple[Posed, NDArray[np.float64]]:
        return every.only(some.root), odds[some.root]

    def parsed(rows: Whole) -> Forest:
        some = roots[upload(rows, np.int64, device)]
        levels = Levels(plan, fetched(forests(stages, lower, some), len(stages)), above)
        return Forest(plan.parts, frame_of(tile.window), pyramid.shape, levels)  # type: ignore[arg-type]

    means = Means(looked_up, refit, partial(_search_mosaic, detector, least_odds, pyramid), parsed)
    cell = few.place * step + tile.window[1:3]
    down, across = map(np.digitize, cell.T, seams(pyramid, search))
    group = down * (across.max() + 1) + across
    for each in np.unique(group):
        own = posed.only(group == each)
        yield verify_poses(detector, least_odds, pyramid.shape, search, own, means)


def _search_mosaic(
    detector: Detector,
    least_odds: float,
    pyramid: Pyramid,
    righting: Righting,
    steps: Poses,
    across: int,
) -> Found:
    pieces = Pyramid(
        mosaic(pyramid, steps, righting.piece, across)[None], righting.search.pyramid_level
    )
    return joined(
        found
        for tile in tiles(pieces, righting.search, len(detector.leaves))
        for _, found in search_upright(detector, least_odds, pieces, tile)
    )
