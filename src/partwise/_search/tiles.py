"""Searches, and the tiles that each cuts an image into."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.boxes import Boxes, corners_of
from partwise._geometry.pose import turn_of
from partwise._model.poses import TURNS
from partwise._model.resolution import cell_size
from partwise._search.plan import Plan
from partwise._simd.emitting import LANES

# The longest side of a tile's core, in cells. Larger tiles repeat less work in their margins,
# and leave the cache.
TILE = 512

Core = tuple[int, int, int, int]  # top, bottom, left, right on a window's top lattice


@dataclass(frozen=True, eq=False)
class Search:
    """Some templates, sought at one pyramid level of the image as one *frame* shows it.

    The frame stands a shape upright that is turned by `turn` steps, and mirrored if it is.
    """

    pyramid_level: int
    plan: Plan
    margin: NDArray[np.intp]  # (2,) cells around a tile's core, in whole steps of the top lattice
    radius: float = field(default=0.0, kw_only=True)  # of its largest proposal, in cells
    turn: int = field(default=0, kw_only=True)
    mirrored: bool = field(default=False, kw_only=True)
    share: float = field(default=1.0, kw_only=True)  # of the usual tile's side
    # Whether its proposals compete within a tile, so that a region may not change the tiles.
    fixed: bool = field(default=False, kw_only=True)

    @property
    def coarsest(self) -> int:
        """The pyramid level whose halving of the image it reads."""
        return self.pyramid_level

    @property
    def local(self) -> "Search":
        """For a small region whose results need not be those of the whole image."""
        return self

    def view(self, image: Pyramid) -> Pyramid:
        return image.in_frame(turn_of(self.turn * 360 / TURNS), self.mirrored)


class Tile(NamedTuple):
    search: Search
    window: Window  # in the search's frame
    core: Core


def tiles(image: Pyramid, search: Search, region: Boxes | None = None) -> Iterator[Tile]:
    """Tiles whose cores hold each root once: of all the image, or near `region`, as xyxy."""
    level, step, view = search.pyramid_level, search.plan.steps[-1], search.view(image)
    region = np.array([0, 0, *image.shape[::-1]]) if region is None else region
    corners = corners_of(np.reshape(region, (1, 4)), np.zeros(1))[0] @ (1, 1j)
    corners = view.frame.to_own(corners) / cell_size(level)
    (height, width), (down, across) = view.extent(level), step.tolist()
    rows = _near(corners.imag, height, down)
    if search.fixed:
        columns = _near(corners.real, width, across)
        for window, core in windows((height, width), level, step, search.margin, search.share):
            below, beside = window.top + core[1] * down, window.left + core[3] * across
            if (
                window.top < rows[1]
                and rows[0] < below
                and window.left < columns[1]
                and columns[0] < beside
            ):
                yield Tile(search, window, core)
        return
    for top, tall in _spans(*rows, down, int(search.margin[0]), search.share):
        columns = _near(_crossings(corners, top - down, top + tall + down), width, across)
        for left, wide in _spans(*columns, across, int(search.margin[1]), search.share):
            yield Tile(search, *framed(Window(level, top, left, tall, wide), step, search.margin))


def windows(
    extent: tuple[int, int],
    pyramid_level: int,
    step: NDArray[np.intp],
    margin: NDArray[np.intp],
    share: float = 1,
) -> Iterator[tuple[Window, Core]]:
    """Framed windows whose cores cover `extent` cells."""
    for top, rows in _spans(0, extent[0], int(step[0]), int(margin[0]), share):
        for left, columns in _spans(0, extent[1], int(step[1]), int(margin[1]), share):
            yield framed(Window(pyramid_level, top, left, rows, columns), step, margin)


def whole_margin(plan: Plan, seen: ArrayLike = 0) -> NDArray[np.intp]:
    """A margin for the passes, and for whatever else reads `seen` cells from a root."""
    step = plan.steps[-1]
    # One more step, because selection compares each root with its neighbours.
    return (np.ceil(np.maximum(plan.margin, seen) / step).astype(np.intp) + 1) * step


def framed(inner: Window, step: NDArray[np.intp], margin: NDArray[np.intp]) -> tuple[Window, Core]:
    """A window that the passes can take, with `margin` around `inner`; and the core's bounds."""
    (down, across), (above, beside) = step.tolist(), margin.tolist()
    rows, columns = math.ceil(inner.height / down), math.ceil(inner.width / across)
    height, width = rows * down + 2 * above, columns * across + 2 * beside
    width += -width % math.lcm(LANES, across)
    y, x = above // down, beside // across
    window = Window(inner.pyramid_level, inner.top - above, inner.left - beside, height, width)
    return window, (y, y + rows, x, x + columns)


def _near(places: NDArray[np.float64], length: int, step: int) -> tuple[int, int]:
    """The cells from a step before some places to a step after, within `length`."""
    if not len(places):
        return 0, 0
    first = max(0, math.floor(places.min() / step) - 1) * step
    return first, min(length, math.ceil(places.max()) + step)


def _crossings(corners: NDArray[np.complex128], top: float, bottom: float) -> NDArray[np.float64]:
    """The x of each corner of what a convex polygon has between two rows."""
    starts, sides = corners, np.roll(corners, 1) - corners
    with np.errstate(divide="ignore", invalid="ignore"):
        along = (np.array([[top], [bottom]]) - starts.imag) / sides.imag
        cuts = (starts.real + along * sides.real)[(along >= 0) & (along <= 1)]
    return np.append(cuts, corners.real[(corners.imag >= top) & (corners.imag <= bottom)])


def _spans(start: int, end: int, step: int, margin: int, share: float) -> Iterator[tuple[int, int]]:
    """The first cell and the length of each of about equal pieces, in whole steps."""
    roots = math.ceil((end - start) / step)
    count = min(roots, math.ceil((end - start) / max(share * TILE, 4 * margin)))
    for i in range(count):
        first, last = roots * i // count, roots * (i + 1) // count
        yield start + first * step, (last - first) * step
