"""Posed templates: each example is rendered at a pose, and described by the shared parts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from partwise._features.contrast import Amplified, gain_of_example
from partwise._features.leaves import Filters, cells_and_leaves, on_blank_paper, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import Pose, turn_of
from partwise._geometry.warp import as_grey, warp
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.edges import Edges
from partwise._model.exemplars import Exemplar
from partwise._model.hierarchy import UNITS_PER_NAT, Hierarchy, Level
from partwise._model.leaves import Leaves
from partwise._model.patterns import PITCH, Patterns
from partwise._model.poses import TURNS, ZOOMS, Ranges
from partwise._model.resolution import cell_size
from partwise._model.templates import Templates, TemplateSet
from partwise._progress import tracked
from partwise._search.posed_templates import wanted_templates
from partwise._threads import in_parallel
from partwise._training.templates.baselines import baselines
from partwise._training.templates.composition import (
    QUAD,
    STRIDES,
    Composition,
    Grid,
    compose,
    keeping,
)
from partwise._training.templates.config import PosedConfig
from partwise._training.templates.merging import merged
from partwise._training.templates.misses import with_misses

BATCH = 1000  # templates composed at a time after the first batch; more take more memory
NO_NEW_PARTS = (1e9, 1e9)  # sharing losses that any existing part meets
PYRAMID_LEVEL = 4  # at which examples are rendered: 4 pixels to a cell
MARGIN = 4  # cells rendered around the leaves, so that their patches are whole
# One part of level 1 serves for a shape that reaches this many cells from its middle. The strokes
# of a wider one would pass on either side of its leaves.
LONE_PART = 1.9


def with_posed_templates(detector: Detector) -> Detector:
    """With every posed template that its ranges need, made with the default settings."""
    made = detector.leaves, detector.classes, detector.ranges, detector.template_set.made
    return replace(detector, template_set=posed_templates(*made, PosedConfig()))


def without_marked(detector: Detector, labels: Sequence[int]) -> TemplateSet:
    """Its templates, but for those of these classes' marks, whose numbers are about to change."""
    templates = detector.templates
    counts = np.array([len(each.exemplars) for each in detector.classes])
    marked = np.isin(templates.label, labels) & (templates.exemplar >= counts[templates.label])
    return detector.template_set.made.only(np.flatnonzero(~marked))


def posed_templates(
    leaves: Leaves | Edges,
    classes: Sequence[ClassModel],
    ranges: Ranges,
    known: TemplateSet | None,
    config: PosedConfig,
    parts: Sequence[Level] = (),
) -> TemplateSet:
    """`known`, plus the posed templates it lacks. Without it, the dictionaries start as `parts`."""
    keys = np.unique(wanted_templates(classes, ranges).key, axis=0)
    keys = keys[known.templates.numbers_of(keys) < 0] if known else keys
    if known and not len(keys):
        return known
    filters, template_sets = prepare(leaves), [known] if known else []
    count = min(len(keys) + (len(known.templates) if known else 0), config.first_batch)
    losses = tuple(np.multiply(config.sharing_loss_growth, math.log2(count)) + config.sharing_loss)
    on_dark = bool(np.mean([c.exemplars[0].paper < c.exemplars[0].ink for c in classes]) > 0.5)

    @lru_cache(maxsize=256)
    def source(label: int, number: int) -> tuple[Pyramid, complex, int]:
        exemplar = classes[label].sought[number].trimmed
        grey, centre = exemplar.framed()
        pyramid = Pyramid.for_step(grey, float(exemplar.sides.max()) / 8)
        return pyramid, centre, gain_of_example(exemplar)

    def rendered(key: list[int]) -> tuple[Grid, NDArray[np.int16]]:
        exemplar = classes[key[0]].sought[key[1]].trimmed
        return _rendered(filters, exemplar, *source(*key[:2]), *key[2:])

    keys = keys[np.random.default_rng(0).permutation(len(keys))]
    batches = np.split(keys, range(config.first_batch, len(keys), BATCH))
    for n, batch in enumerate(tracked(batches, len(batches), "Learning poses")):
        batch = np.unique(batch, axis=0)
        given = template_sets[-1].hierarchy.levels[:-1] if template_sets else parts
        grids, cells = zip(*in_parallel(rendered, batch.tolist()), strict=True)
        made = compose(list(grids), STRIDES, NO_NEW_PARTS if n else losses, given)
        hierarchy = _with_spread(made.hierarchy, config.spread)
        hierarchy = keeping(with_misses(hierarchy, config.min_visible, config.miss_cost), given)
        made, patterns = made._replace(hierarchy=hierarchy), _patterns(grids, cells, made.centres)
        templates = _templates(classes, batch, made, patterns, filters, config)
        baseline = baselines(filters, hierarchy, on_dark, config.baseline_share)
        template_sets.append(TemplateSet(hierarchy, replace(templates, baseline=baseline)))
    return merged(template_sets)


def _rendered(
    filters: Filters,
    exemplar: Exemplar,
    pyramid: Pyramid,
    centre: complex,
    gain: int,
    mirrored: int,
    turn: int,
    zoom: int,
) -> tuple[Grid, NDArray[np.int16]]:
    """The leaves' evidence at a posed template's sites, and the gradient cells there."""
    cells = 2 ** (zoom / ZOOMS + exemplar.octave)  # per pixel of the exemplar
    back = np.exp(2j * np.pi * turn / TURNS)  # rotates the template back onto the example
    half = (cells * exemplar.sides + 1) / 2
    extent = np.abs([[back.real, back.imag], [back.imag, back.real]]) @ half
    # Whole parts of level 1, of which those outside the turned box are left out.
    parts = np.maximum(np.rint(extent / PITCH), 1 + (extent > LONE_PART))
    rows, columns = (2 * parts.astype(int)).tolist()
    y, x = ((np.arange(n) // 2 * 2 + 1 - n / 2) * PITCH for n in (rows, columns))
    middles = (x + 1j * y[:, None]) * back
    inside = (abs(middles.imag) <= half[0] + 1) & (abs(middles.real) <= half[1] + 1)
    inside[rows // 2 - 1 : rows // 2 + 1, columns // 2 - 1 : columns // 2 + 1] |= not inside.any()

    span, cell = [(n - 1) * PITCH + 1 for n in (rows, columns)], round(cell_size(PYRAMID_LEVEL))
    height, width = ((n + 2 * MARGIN) * cell for n in span)
    step = (back.conjugate() if mirrored else back) / (cells * cell)
    image = as_grey(warp(pyramid.octaves, Pose.of(centre, step, mirrored), (height, width))[0])
    window = Window(PYRAMID_LEVEL, MARGIN, MARGIN, *span)
    both = cells_and_leaves(filters, Amplified(Pyramid(image, PYRAMID_LEVEL), gain), window)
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


def _with_spread(hierarchy: Hierarchy, spread: float) -> Hierarchy:
    levels = (replace(each, spread=np.full_like(each.spread, spread)) for each in hierarchy.levels)
    return replace(hierarchy, levels=tuple(levels))


def _templates(
    classes: Sequence[ClassModel],
    keys: NDArray[np.int32],
    made: Composition,
    patterns: Patterns,
    filters: Filters,
    config: PosedConfig,
) -> Templates:
    label, exemplar, mirrored, turn, zoom = np.ascontiguousarray(keys.T)
    exemplars = [classes[c].sought[n] for c, n in zip(label, exemplar, strict=True)]
    pixels = np.array([each.full_sides for each in exemplars])
    # The templates were rendered about the middle of what is not transparent.
    trimming = np.array([(e.centre - e.trimmed.centre) * 2**e.octave for e in exemplars]) @ (1j, 1)
    frames = Pose.of(0 * turn, turn_of(turn * 360 / TURNS) * 2 ** (zoom / ZOOMS), mirrored)
    shift = frames.to_image(trimming)
    # Blank paper's evidence as the index bounds it, where any part of level 1 may be hidden.
    first, *upper = made.hierarchy.levels
    blank = first.most(on_blank_paper(filters)[first.child].astype(float))
    blank = blank.clip(-len(QUAD) * config.miss_cost * UNITS_PER_NAT)
    for level in upper:
        blank = level.most(blank[level.child])
    span = np.maximum(made.evidence - blank, 10)
    fits = (classes[c].ink for c in label)
    share = np.array(
        [np.interp(f.freehand, *config.ink_thresholds) if f else config.threshold for f in fits]
    )
    return Templates(
        label=label,
        exemplar=exemplar,
        mirrored=mirrored.astype(bool),
        posed=np.ones(len(keys), bool),
        turn=turn,
        zoom=zoom,
        component=np.zeros_like(zoom),
        sides=(pixels * 2 ** (zoom[:, None] / ZOOMS)).astype(np.float32),
        centre=(made.centres + np.column_stack([shift.imag, shift.real])).astype(np.float32),
        threshold=(blank + share * span).astype(np.float32),
        gain=(1 / span).astype(np.float32),
        baseline=np.zeros(len(keys), np.float32),
        patterns=patterns,
    )
