"""Which objects are sought at which pyramid level, and the tiles that each pyramid level is cut into."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._features.pyramid import Pyramid, Window
from partwise._model.detector import Detector, Templates
from partwise._model.hierarchy import Hierarchy
from partwise._model.resolution import (
    FINEST_PYRAMID_LEVEL,
    Resolution,
    cell_size,
    nearest_pyramid_level,
)
from partwise._search.plan import Plan, make_plan
from partwise._simd.emitting import LANES

# The longest side of a tile's core, in cells. Larger tiles repeat less work in their margins,
# and leave the cache.
TILE = 320
# The linear head may look this many of an object's sides from its root.
LINEAR_HEAD_REACH = 0.9
# An example has objects a quarter of an octave apart, so each answers for half of that.
SIZE_SLACK = 2 ** (1 / 8)


@dataclass(frozen=True, eq=False)
class Search:
    """The objects that are sought at one pyramid level."""

    pyramid_level: int
    plan: Plan
    margin: NDArray[np.intp]  # (2,) cells around a tile's core, in whole steps of the top lattice
    flipped: bool = field(default=False, kw_only=True)  # whether in the image's mirror image
    share: float = field(default=1.0, kw_only=True)  # of the usual tile's side


class Tile(NamedTuple):
    search: Search
    window: Window
    core: tuple[int, int, int, int]  # top, bottom, left, right on the window's top lattice


def searches_for(
    detector: Detector, scales: tuple[float, float] | None = None, among: ArrayLike = True
) -> list[Search]:
    """For trained objects, from `scales[0]` times a class's least size to `scales[1]` its most."""
    hierarchy, templates = detector.hierarchy, detector.templates
    if not (among := np.logical_and(among, ~templates.posed)).any():
        return []
    resolution = Resolution(
        *np.array([each.resolution for each in detector.classes]).T[:, templates.label, None]
    )
    sizes = np.array([(each.smallest, each.largest) for each in detector.classes])
    sizes *= scales or detector.ranges.scales
    cells = np.sqrt(templates.sides.prod(axis=1))[:, None]
    pyramid_levels = np.arange(
        FINEST_PYRAMID_LEVEL, nearest_pyramid_level(sizes.max() / cells[among].min()) + 2
    )
    size = cells * cell_size(pyramid_levels)
    least, most = sizes[templates.label].T[:, :, None]
    wanted = among[:, None] & (least / SIZE_SLACK <= size) & (size <= most * SIZE_SLACK)
    # A small instance does not need the detail of a large example, which would cost a finer pyramid level.
    # Detailed objects step in only for the sizes that no plainer one of their class covers.
    plain = wanted & (pyramid_levels >= resolution.pyramid_level(size))
    covered = np.full(len(sizes), np.inf)
    np.minimum.at(covered, templates.label, np.where(plain, size, np.inf).min(axis=1))
    gap = covered[templates.label, None] / SIZE_SLACK > least
    wanted = plain | (wanted & gap & (size * SIZE_SLACK < covered[templates.label, None]))
    return [
        make_search(hierarchy, templates, pyramid_level, np.flatnonzero(column))
        for pyramid_level, column in zip(pyramid_levels.tolist(), wanted.T, strict=True)
        if column.any()
    ]


def make_search(
    hierarchy: Hierarchy, templates: Templates, pyramid_level: int, chosen: NDArray[np.intp]
) -> Search:
    plan = make_plan(hierarchy, chosen)
    return Search(
        pyramid_level,
        plan,
        whole_margin(plan, LINEAR_HEAD_REACH * templates.sides[chosen].max(axis=0)),
    )


def tiles(pyramid: Pyramid, search: Search) -> Iterator[Tile]:
    """Tiles whose cores cover the image, each root once."""
    extent, step = pyramid.extent(search.pyramid_level), search.plan.steps[-1]
    cuts = windows(extent, search.pyramid_level, step, search.margin, search.share)
    return (Tile(search, *cut) for cut in cuts)


def windows(
    extent: tuple[int, int],
    pyramid_level: int,
    step: NDArray[np.intp],
    margin: NDArray[np.intp],
    share: float = 1,
) -> Iterator[tuple[Window, tuple[int, int, int, int]]]:
    """Framed windows whose cores cover `extent` cells."""
    for top, rows in _spans(extent[0], int(step[0]), int(margin[0]), share):
        for left, columns in _spans(extent[1], int(step[1]), int(margin[1]), share):
            yield framed(Window(pyramid_level, top, left, rows, columns), step, margin)


def whole_margin(plan: Plan, seen: ArrayLike = 0) -> NDArray[np.intp]:
    """A margin for the passes, and for whatever else reads `seen` cells from a root."""
    step = plan.steps[-1]
    # One more step, because selection compares each root with its neighbours.
    return (np.ceil(np.maximum(plan.margin, seen) / step).astype(np.intp) + 1) * step


def framed(
    inner: Window, step: NDArray[np.intp], margin: NDArray[np.intp]
) -> tuple[Window, tuple[int, int, int, int]]:
    """A window that the passes can take, with `margin` around `inner`; and the core's bounds."""
    (down, across), (above, beside) = step.tolist(), margin.tolist()
    rows, columns = math.ceil(inner.height / down), math.ceil(inner.width / across)
    height, width = rows * down + 2 * above, columns * across + 2 * beside
    width += -width % math.lcm(LANES, across)
    y, x = above // down, beside // across
    window = Window(inner.pyramid_level, inner.top - above, inner.left - beside, height, width)
    return window, (y, y + rows, x, x + columns)


def _spans(length: int, step: int, margin: int, share: float) -> Iterator[tuple[int, int]]:
    roots = math.ceil(length / step)
    count = min(roots, math.ceil(length / max(share * TILE, 4 * margin)))
    for i in range(count):
        first, last = roots * i // count, roots * (i + 1) // count
        yield first * step, (last - first) * step
