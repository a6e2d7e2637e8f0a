"""The searches that cover a detector's ranges of pose.

Trained templates cover a deformable class's poses. At a few angles they are evaluated densely, and
at many only where matched filters steer them. Posed templates cover a rigid class's poses. They are
many, so they are indexed; but a few classes of print are screened, and only their matches parsed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import on_blank_paper, prepare
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.hierarchy import Hierarchy
from partwise._model.patterns import STEP
from partwise._model.poses import Ranges
from partwise._model.resolution import (
    FINEST_PYRAMID_LEVEL,
    Resolution,
    cell_size,
    nearest_pyramid_level,
)
from partwise._model.templates import Templates
from partwise._search.config import DetectConfig, ScreeningConfig, SteeringConfig
from partwise._search.index import make_index
from partwise._search.indexed import IndexedSearch
from partwise._search.matched_filters import matched_filters, usual_cells
from partwise._search.plan import Plan, make_plan
from partwise._search.posed_templates import Wanted, gain_of_class, wanted_templates
from partwise._search.screened import ScreenedSearch
from partwise._search.screens import Screen, Sight, Sought, screen_of, sought_as
from partwise._search.shortlist import make_weights
from partwise._search.steered import SteeredSearch, Steering, steering_of
from partwise._search.tiles import TILE, Search, whole_margin

# The linear head may look this many of a template's sides from its root.
LINEAR_HEAD_REACH = 0.9
# An example has trained templates a quarter of an octave apart, so each answers for half of that.
SIZE_SLACK = 2 ** (1 / 8)
# An indexed search's share of the usual tile's side: it has many more parts of level 1 to hold.
INDEXED_TILE = 0.6
# A screened search has only a lattice.
_NO_PARTS = Plan((), np.full((1, 2), STEP), (), np.zeros(2, np.intp))


def plan_searches(detector: Detector, config: DetectConfig) -> list[Search]:
    """The detector must have the posed templates that its ranges need."""
    turns, rigid = detector.ranges.turns, _rigid(detector, config)
    if detector.rigid.all():
        return rigid
    if len(turns) > config.steering.dense_turns:
        return _steered(detector, config.steering) + rigid
    upright = upright_searches(detector)
    return [replace(e, turn=turn) for turn in turns for e in upright] + rigid


def upright_searches(detector: Detector) -> list[Search]:
    """Those that the deformable classes would have if they did not turn."""
    templates = detector.templates
    trained = ~templates.posed & ~detector.rigid[templates.label]
    searches = _dense(detector, trained)
    if detector.ranges.mirror:
        one_way = trained & ~detector.trained_mirrored[templates.label]
        searches += [replace(each, mirrored=True) for each in _dense(detector, one_way)]
    return searches


def dense_search(
    hierarchy: Hierarchy, templates: Templates, pyramid_level: int, chosen: NDArray[np.intp]
) -> Search:
    plan, reach = make_plan(hierarchy, chosen), LINEAR_HEAD_REACH * templates.sides[chosen]
    return Search(
        pyramid_level,
        plan,
        whole_margin(plan, reach.max(axis=0)),
        radius=_radius(templates.sides[chosen]),
    )


def _radius(sides: NDArray[np.floating]) -> float:
    return float(np.hypot(*sides.T).max() / 2)


def _dense(detector: Detector, among: NDArray[np.bool_]) -> list[Search]:
    """Upright searches for some trained templates, over the range of their classes' sizes."""
    if not among.any():
        return []
    templates, label = detector.templates, detector.templates.label
    resolution = Resolution(*np.array([c.resolution for c in detector.classes]).T[:, label, None])
    sizes = np.array([(c.smallest, c.largest) for c in detector.classes]) * detector.ranges.scales
    cells = np.sqrt(templates.sides.prod(axis=1))[:, None]
    coarsest = nearest_pyramid_level(sizes.max() / cells[among].min()) + 1
    levels = np.arange(FINEST_PYRAMID_LEVEL, coarsest + 1)
    size, (least, most) = cells * cell_size(levels), sizes[label].T[:, :, None]
    wanted = among[:, None] & (least / SIZE_SLACK <= size) & (size <= most * SIZE_SLACK)
    # A small instance does not need the detail of a large example, which would cost a finer level.
    # Detailed templates step in only for the sizes that no plainer one of their class covers.
    plain = wanted & (levels >= resolution.pyramid_level(size))
    covered = np.full(len(sizes), np.inf)
    np.minimum.at(covered, label, np.where(plain, size, np.inf).min(axis=1))
    gap = covered[label, None] / SIZE_SLACK > least
    wanted = plain | (wanted & gap & (size * SIZE_SLACK < covered[label, None]))
    return [
        dense_search(detector.hierarchy, templates, level, np.flatnonzero(column))
        for level, column in zip(levels.tolist(), wanted.T, strict=True)
        if column.any()
    ]


def _steered(detector: Detector, config: SteeringConfig) -> list[Search]:
    """One search, whose pyramid levels have the filters of the classes that have sizes there."""
    templates, ranges = detector.templates, detector.ranges
    levels, every = dict[int, list[Steering]](), {}
    for label in np.flatnonzero(~detector.rigid).tolist():
        shape = detector.classes[label]
        seen = [*shape.exemplars, *(each.exemplar for each in shape.marks if each.right)]
        filters = every[label] = matched_filters(seen, ranges, detector.signed, shape.photographic)
        cells, made = usual_cells(seen), dict[bytes, Steering]()
        least, most = np.multiply((shape.smallest, shape.largest), ranges.scales)
        sizes = cells * filters.zoom
        for level in range(FINEST_PYRAMID_LEVEL, int(nearest_pyramid_level(most / cells)) + 2):
            size = sizes * cell_size(level)
            wanted = (least <= size * SIZE_SLACK) & (size <= most * SIZE_SLACK)
            # The finest level's smallest filters answer for all that is smaller.
            wanted |= (level == FINEST_PYRAMID_LEVEL) & (least <= size) & (sizes == sizes.min())
            if wanted.any():
                if wanted.tobytes() not in made:
                    made[wanted.tobytes()] = steering_of(label, filters[wanted])
                levels.setdefault(level, []).append(made[wanted.tobytes()])
    if not levels:
        return []
    trained = ~templates.posed & ~detector.rigid[templates.label]
    plan, coarsest = make_plan(detector.hierarchy, np.flatnonzero(trained)), max(levels)
    side = max(config.tile[0], config.tile[1] * cell_size(min(levels))) / cell_size(coarsest)
    own = levels, every, detector.signed
    return [
        SteeredSearch(
            coarsest,
            plan,
            np.zeros(2, np.intp),
            *own,
            radius=_radius(templates.sides[trained]),
            share=side / TILE,
            fixed=True,
        )
    ]


def _is_copied(shape: ClassModel, config: DetectConfig) -> bool:
    """Whether its matches are all copies of its examples."""
    return bool(shape.ink and not shape.linear_head and shape.ink.freehand >= config.ink.printed)


def are_screened(classes: Sequence[ClassModel], ranges: Ranges, config: DetectConfig) -> bool:
    """Whether all are print, and few enough. Fine ones may yet need too many stencils."""
    few = _are_few(classes, wanted_templates(classes, ranges), config)
    return few and all(each.rigid and _is_copied(each, config) for each in classes)


def _are_few(classes: Sequence[ClassModel], wanted: Wanted, config: DetectConfig) -> bool:
    most, stencils = config.screening.most
    return sum(each.rigid for each in classes) <= most and len(wanted.key) <= stencils


def _rigid(detector: Detector, config: DetectConfig) -> list[Search]:
    """Print is screened where that costs less than its leaves would."""
    keys, levels = wanted = wanted_templates(detector.classes, detector.ranges)
    if config.exact or not _are_few(detector.classes, wanted, config):
        return _indexed(detector, wanted, config)
    copies = np.array([_is_copied(each, config) for each in detector.classes])[keys[:, 0]]
    styles = np.column_stack([keys[:, :2], levels])
    every = [
        sought_as(detector, keys[(styles == each).all(axis=1)], each[2])
        for each in np.unique(styles[copies], axis=0).tolist()
    ]
    if sum(len(each.keys) * each.splits**2 for each in every) > config.screening.most[1]:
        return _indexed(detector, wanted, config)
    others = Wanted(keys[~copies], levels[~copies])
    return _screened(detector, every, config.screening) + _indexed(detector, others, config)


def _screened(detector: Detector, every: list[Sought], config: ScreeningConfig) -> list[Search]:
    """A search for each way in which these need the image's directions."""
    groups = dict[Sight, list[Screen]]()
    for each in every:
        groups.setdefault(each.sight, []).append(screen_of(detector, each))
    searches: list[Search] = []
    for (octave, blur, faint), screens in groups.items():
        reach = max(int(np.abs(each.stencils.taps[..., ::2]).max()) for each in screens)
        margin = np.full(2, -(-reach // STEP) * STEP)
        share = max(config.tile[0] >> octave, config.tile[1]) / TILE
        radius = max(_radius(each.proposals.sides) for each in screens) / 2**octave
        own = 2 * octave, _NO_PARTS, margin, screens, blur, faint, detector.signed
        searches.append(ScreenedSearch(*own, radius=radius, share=share, fixed=True))
    return searches


def _indexed(detector: Detector, wanted: Wanted, config: DetectConfig) -> list[Search]:
    """A search for each pyramid level and each kind of class that these templates have."""
    keys, levels = wanted
    if not len(keys):
        return []
    templates, numbers = detector.templates, detector.templates.numbers_of(keys)
    kinds = np.array(
        [(_is_patch(c), gain_of_class(c), *_shortlisted(c, config)) for c in detector.classes]
    )[keys[:, 0]]
    groups, group = np.unique(np.column_stack([levels, kinds]), axis=0, return_inverse=True)
    searches: list[Search] = []
    for number, (level, patch, gain, *shortlisted) in enumerate(groups.tolist()):
        chosen = np.unique(numbers[group.ravel() == number])
        plan = make_plan(detector.hierarchy.confined, chosen)
        least = config.patch_least_direct if patch else config.least_direct
        search = IndexedSearch(
            level,
            plan,
            whole_margin(plan),
            radius=_radius(templates.sides[chosen]),
            share=INDEXED_TILE,
            index=make_index(plan, templates.threshold[chosen], templates.baseline[chosen]),
            weights=make_weights(templates.patterns.only(chosen), least),
            shortlisted=tuple(shortlisted),
            blank=on_blank_paper(prepare(detector.leaves)),
            gain=gain,
        )
        searches.append(search)
    return searches


def _is_patch(shape: ClassModel) -> bool:
    return shape.photographic and shape.ink is not None


def _shortlisted(shape: ClassModel, config: DetectConfig) -> tuple[int, int]:
    return config.patch_shortlisted if _is_patch(shape) else config.shortlisted
