"""Making variants: each example is drawn at a pose, and described by the shared parts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from partwise._evidence.leaves import Filters, cells_and_leaves, on_blank_paper, prepare
from partwise._evidence.pyramid import Pyramid, Window
from partwise._evidence.warps import as_grey, pyramid_for, warped
from partwise._inference.variants import wanted_variants
from partwise._learning.composition import (
    QUAD,
    STRIDES,
    Composition,
    Grid,
    compose,
    keeping,
)
from partwise._learning.growth import Stock, merged
from partwise._learning.misses import with_misses
from partwise._learning.tails import tails
from partwise._model.detector import Detector, Objects, ShapeClass
from partwise._model.edges import Edges
from partwise._model.hierarchy import UNITS_PER_NAT, Hierarchy, Level
from partwise._model.leaves import Leaves
from partwise._model.patterns import PITCH, Patterns
from partwise._model.portraits import Portrait
from partwise._model.poses import TURNS, ZOOMS, Ranges
from partwise._model.rungs import cell_size
from partwise._progress import tracked
from partwise._threads import in_parallel

# The evidence that a place may lose by taking a shared part, at the first two levels, for a single
# variant. It rises by the second for each doubling of their count, so the dictionaries grow slowly.
LOSS, LOSS_A_DOUBLING = (45.0, 10.0), (6.0, 10.0)
# New parts are made for this many variants, spread over all. The rest take the parts that exist.
FOUNDERS, BATCH = 2500, 1000
NO_NEW_PARTS = (1e9, 1e9)
# Of new parts, for samples and for any trained object that comes to share them.
SPREAD = 0.5
# The rule for misses. Cheaper ones loosen the index's bound.
NEEDED, MISS = (1.0, 1.0, 0.6), 1.0
# A variant proposes from this share of the way between blank paper's evidence and its example's.
FLOOR = 0.5
# A variant is drawn at this rung, with this many cells around its leaves.
RUNG, SEEN = 4, 4


def with_variants(detector: Detector) -> Detector:
    """With every variant that its ranges need."""
    stock = Stock(detector.hierarchy, detector.objects)
    grown = variants_for(detector.leaves, detector.classes, detector.ranges, stock)
    return replace(detector, hierarchy=grown.hierarchy, objects=grown.objects)


def variants_for(
    leaves: Leaves | Edges,
    classes: Sequence[ShapeClass],
    ranges: Ranges,
    stock: Stock | None,
    parts: Sequence[Level] = (),
) -> Stock:
    """`stock`, and the variants that it lacks. Without one, the dictionaries start as `parts`."""
    keys = np.unique(wanted_variants(classes, ranges).key, axis=0)
    keys = keys[stock.objects.numbers_of(keys) < 0] if stock else keys
    if not len(keys):
        assert stock is not None
        return stock
    filters, stocks = prepare(leaves), [stock] if stock else []
    doublings = math.log2(min(len(keys) + (len(stock.objects) if stock else 0), FOUNDERS))
    losses = tuple(np.add(LOSS, np.multiply(LOSS_A_DOUBLING, doublings)))
    on_dark = bool(np.mean([c.portraits[0].paper < c.portraits[0].ink for c in classes]) > 0.5)

    @lru_cache(maxsize=256)
    def source(label: int, number: int) -> tuple[Pyramid, complex]:
        portrait = classes[label].portraits[number]
        grey, centre = portrait.framed()
        return pyramid_for(grey, float(portrait.sides.max()) / 8), centre

    def drawn(key: list[int]) -> tuple[Grid, NDArray[np.int16]]:
        return _drawn(filters, classes[key[0]].portraits[key[1]], *source(*key[:2]), *key[2:])

    keys = keys[np.random.default_rng(0).permutation(len(keys))]
    batches = np.split(keys, range(FOUNDERS, len(keys), BATCH))
    for n, batch in enumerate(tracked(batches, len(batches), "Learning poses")):
        batch = np.unique(batch, axis=0)
        given = stocks[-1].hierarchy.levels[:-1] if stocks else parts
        grids, cells = zip(*in_parallel(drawn, batch.tolist()), strict=True)
        made = compose(list(grids), STRIDES, NO_NEW_PARTS if n else losses, given)
        hierarchy = keeping(with_misses(_stiffened(made.hierarchy), NEEDED, MISS), given)
        made, patterns = made._replace(hierarchy=hierarchy), _patterns(grids, cells, made.centres)
        objects = _objects(classes, batch, made, patterns, filters)
        stocks.append(Stock(hierarchy, replace(objects, tail=tails(filters, hierarchy, on_dark))))
    return merged(stocks)


def _drawn(
    filters: Filters,
    portrait: Portrait,
    pyramid: Pyramid,
    centre: complex,
    mirrored: int,
    turn: int,
    zoom: int,
) -> tuple[Grid, NDArray[np.int16]]:
    """The leaves' evidence at a variant's sites, and the cells there."""
    cells = 2 ** (zoom / ZOOMS + portrait.octave)  # to a pixel of the portrait
    back = np.exp(2j * np.pi * turn / TURNS)  # from the variant to the example
    half = (cells * portrait.sides + 1) / 2
    extent = np.abs([[back.real, back.imag], [back.imag, back.real]]) @ half
    # Whole parts of level 1, of which those outside the turned box are left out.
    rows, columns = (2 * np.maximum(np.rint(extent / PITCH), 1).astype(int)).tolist()
    y, x = ((np.arange(n) // 2 * 2 + 1 - n / 2) * PITCH for n in (rows, columns))
    middles = (x + 1j * y[:, None]) * back
    inside = (abs(middles.imag) <= half[0] + 1) & (abs(middles.real) <= half[1] + 1)
    inside[rows // 2 - 1 : rows // 2 + 1, columns // 2 - 1 : columns // 2 + 1] |= not inside.any()

    span, cell = [(n - 1) * PITCH + 1 for n in (rows, columns)], round(cell_size(RUNG))
    height, width = ((n + 2 * SEEN) * cell for n in span)
    step = (back.conjugate() if mirrored else back) / (cells * cell)
    image = as_grey(warped(pyramid, centre, step, (height, width), bool(mirrored)))
    both = cells_and_leaves(filters, Pyramid(image, RUNG), Window(RUNG, SEEN, SEEN, *span))
    gradients, evidence = (each[::PITCH, ::PITCH] for each in both)
    return np.where(inside[..., None], evidence, np.float32(np.nan)), gradients[inside]


def _patterns(
    grids: Sequence[Grid], cells: Sequence[NDArray[np.int16]], centres: NDArray[np.float64]
) -> Patterns:
    sites = [
        np.argwhere(~np.isnan(grid[..., 0])) - np.subtract(grid.shape[:2], 1) / 2 + centre / PITCH
        for grid, centre in zip(grids, centres, strict=True)
    ]
    return Patterns(
        np.cumsum([0, *map(len, sites)], dtype=np.int32),
        np.rint(np.concatenate(sites)).astype(np.int8),
        np.concatenate(cells).clip(0, 255).astype(np.uint8),
    )


def _stiffened(hierarchy: Hierarchy) -> Hierarchy:
    levels = (replace(each, spread=np.full_like(each.spread, SPREAD)) for each in hierarchy.levels)
    return replace(hierarchy, levels=tuple(levels))


def _objects(
    classes: Sequence[ShapeClass],
    keys: NDArray[np.int32],
    made: Composition,
    patterns: Patterns,
    filters: Filters,
) -> Objects:
    label, portrait, mirrored, turn, zoom = np.ascontiguousarray(keys.T)
    portraits = [classes[c].portraits[n] for c, n in zip(label, portrait, strict=True)]
    pixels = np.array([each.full_sides for each in portraits])
    first, middle, top = made.hierarchy.levels
    # As much as the index's bound gives, in which any part of level 1 may be hidden.
    blank = _summed(first, on_blank_paper(filters)).clip(-len(QUAD) * MISS * UNITS_PER_NAT)
    blank = _summed(top, _summed(middle, blank))
    span = np.maximum(made.evidence - blank, 10)
    return Objects(
        label=label,
        portrait=portrait,
        mirrored=mirrored.astype(bool),
        posed=np.ones(len(keys), bool),
        turn=turn,
        zoom=zoom,
        sides=(pixels * 2 ** (zoom[:, None] / ZOOMS)).astype(np.float32),
        centre=made.centres.astype(np.float32),
        floor=(blank + FLOOR * span).astype(np.float32),
        gain=(1 / span).astype(np.float32),
        tail=np.zeros(len(keys), np.float32),
        patterns=patterns,
    )


def _summed(level: Level, below: NDArray[np.number]) -> NDArray[np.float64]:
    return level.most(below[level.child].astype(float))
