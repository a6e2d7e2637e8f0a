"""Making variants: each example is drawn at a pose, and described by the shared parts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, cells_and_leaves, on_blank_paper, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise._features.warps import as_grey, pyramid_for, warped
from partwise._model.detector import ClassModel, Detector, Templates
from partwise._model.edges import Edges
from partwise._model.exemplars import Exemplar
from partwise._model.hierarchy import UNITS_PER_NAT, Hierarchy, Level
from partwise._model.leaves import Leaves
from partwise._model.patterns import PITCH, Patterns
from partwise._model.poses import TURNS, ZOOMS, Ranges
from partwise._model.resolution import cell_size
from partwise._progress import tracked
from partwise._search.posed_templates import wanted_variants
from partwise._threads import in_parallel
from partwise._training.templates.baselines import tails
from partwise._training.templates.composition import (
    QUAD,
    STRIDES,
    Composition,
    Grid,
    compose,
    keeping,
)
from partwise._training.templates.merging import TemplateSet, merged
from partwise._training.templates.misses import with_misses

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
# A variant is drawn at this pyramid level, with this many cells around its leaves.
PYRAMID_LEVEL, SEEN = 4, 4


def with_variants(detector: Detector) -> Detector:
    """With every variant that its ranges need."""
    template_set = TemplateSet(detector.hierarchy, detector.templates)
    grown = variants_for(detector.leaves, detector.classes, detector.ranges, template_set)
    return replace(detector, hierarchy=grown.hierarchy, templates=grown.templates)


def variants_for(
    leaves: Leaves | Edges,
    classes: Sequence[ClassModel],
    ranges: Ranges,
    template_set: TemplateSet | None,
    parts: Sequence[Level] = (),
) -> TemplateSet:
    """`template_set`, and the variants that it lacks. Without one, the dictionaries start as `parts`."""
    keys = np.unique(wanted_variants(classes, ranges).key, axis=0)
    keys = keys[template_set.templates.numbers_of(keys) < 0] if template_set else keys
    if not len(keys):
        assert template_set is not None
        return template_set
    filters, template_sets = prepare(leaves), [template_set] if template_set else []
    doublings = math.log2(
        min(len(keys) + (len(template_set.templates) if template_set else 0), FOUNDERS)
    )
    losses = tuple(np.add(LOSS, np.multiply(LOSS_A_DOUBLING, doublings)))
    on_dark = bool(np.mean([c.exemplars[0].paper < c.exemplars[0].ink for c in classes]) > 0.5)

    @lru_cache(maxsize=256)
    def source(label: int, number: int) -> tuple[Pyramid, complex]:
        exemplar = classes[label].exemplars[number]
        grey, centre = exemplar.framed()
        return pyramid_for(grey, float(exemplar.sides.max()) / 8), centre

    def drawn(key: list[int]) -> tuple[Grid, NDArray[np.int16]]:
        return _drawn(filters, classes[key[0]].exemplars[key[1]], *source(*key[:2]), *key[2:])

    keys = keys[np.random.default_rng(0).permutation(len(keys))]
    batches = np.split(keys, range(FOUNDERS, len(keys), BATCH))
    for n, batch in enumerate(tracked(batches, len(batches), "Learning poses")):
        batch = np.unique(batch, axis=0)
        given = template_sets[-1].hierarchy.levels[:-1] if template_sets else parts
        grids, cells = zip(*in_parallel(drawn, batch.tolist()), strict=True)
        made = compose(list(grids), STRIDES, NO_NEW_PARTS if n else losses, given)
        hierarchy = keeping(with_misses(_stiffened(made.hierarchy), NEEDED, MISS), given)
        made, patterns = made._replace(hierarchy=hierarchy), _patterns(grids, cells, made.centres)
        templates = _objects(classes, batch, made, patterns, filters)
        template_sets.append(
            TemplateSet(hierarchy, replace(templates, baseline=tails(filters, hierarchy, on_dark)))
        )
    return merged(template_sets)


def _drawn(
    filters: Filters,
    exemplar: Exemplar,
    pyramid: Pyramid,
    centre: complex,
    mirrored: int,
    turn: int,
    zoom: int,
) -> tuple[Grid, NDArray[np.int16]]:
    """The leaves' evidence at a variant's sites, and the cells there."""
    cells = 2 ** (zoom / ZOOMS + exemplar.octave)  # to a pixel of the exemplar
    back = np.exp(2j * np.pi * turn / TURNS)  # from the variant to the example
    half = (cells * exemplar.sides + 1) / 2
    extent = np.abs([[back.real, back.imag], [back.imag, back.real]]) @ half
    # Whole parts of level 1, of which those outside the turned box are left out.
    rows, columns = (2 * np.maximum(np.rint(extent / PITCH), 1).astype(int)).tolist()
    y, x = ((np.arange(n) // 2 * 2 + 1 - n / 2) * PITCH for n in (rows, columns))
    middles = (x + 1j * y[:, None]) * back
    inside = (abs(middles.imag) <= half[0] + 1) & (abs(middles.real) <= half[1] + 1)
    inside[rows // 2 - 1 : rows // 2 + 1, columns // 2 - 1 : columns // 2 + 1] |= not inside.any()

    span, cell = [(n - 1) * PITCH + 1 for n in (rows, columns)], round(cell_size(PYRAMID_LEVEL))
    height, width = ((n + 2 * SEEN) * cell for n in span)
    step = (back.conjugate() if mirrored else back) / (cells * cell)
    image = as_grey(warped(pyramid, centre, step, (height, width), bool(mirrored)))
    both = cells_and_leaves(
        filters, Pyramid(image, PYRAMID_LEVEL), Window(PYRAMID_LEVEL, SEEN, SEEN, *span)
    )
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
    classes: Sequence[ClassModel],
    keys: NDArray[np.int32],
    made: Composition,
    patterns: Patterns,
    filters: Filters,
) -> Templates:
    label, exemplar, mirrored, turn, zoom = np.ascontiguousarray(keys.T)
    exemplars = [classes[c].exemplars[n] for c, n in zip(label, exemplar, strict=True)]
    pixels = np.array([each.full_sides for each in exemplars])
    first, middle, top = made.hierarchy.levels
    # As much as the index's bound gives, in which any part of level 1 may be hidden.
    blank = _summed(first, on_blank_paper(filters)).clip(-len(QUAD) * MISS * UNITS_PER_NAT)
    blank = _summed(top, _summed(middle, blank))
    span = np.maximum(made.evidence - blank, 10)
    return Templates(
        label=label,
        exemplar=exemplar,
        mirrored=mirrored.astype(bool),
        posed=np.ones(len(keys), bool),
        turn=turn,
        zoom=zoom,
        sides=(pixels * 2 ** (zoom[:, None] / ZOOMS)).astype(np.float32),
        centre=made.centres.astype(np.float32),
        threshold=(blank + FLOOR * span).astype(np.float32),
        gain=(1 / span).astype(np.float32),
        baseline=np.zeros(len(keys), np.float32),
        patterns=patterns,
    )


def _summed(level: Level, below: NDArray[np.number]) -> NDArray[np.float64]:
    return level.most(below[level.child].astype(float))
