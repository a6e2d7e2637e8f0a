"""Searching a region: the tiles that it takes to get exactly the whole search's results there.

A candidate may be suppressed by one outside the region, whose own fate depends on a third. So
tiles are searched until no chain of overlapping candidates leads from the region to an unsearched
one. They are the whole search's tiles, and so give the same candidates.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes
from partwise._model.resolution import cell_size
from partwise._options import Box
from partwise._search.candidates import Candidates
from partwise._search.tiles import Tile

# Overlap is judged on squares of this side, in pixels. Smaller break more chains, in more memory.
SQUARE = 8
# Later stages move and turn a box by less than this share of its longer side.
DRIFT = 0.25


def searched_near(
    region: Box,
    image: Pyramid,
    tiles: list[Tile],
    search: Callable[[list[Tile]], Iterable[Candidates]],
) -> list[Candidates]:
    """What `search` gives for each of the tiles that bear on `region`, in the tiles' order."""
    reaches = np.array([_reach(image, tile) for tile in tiles]).reshape(-1, 4)
    squares, found = _squares(reaches, image.shape).tolist(), dict[int, Candidates]()
    while True:
        linked = _linked(region, found.values(), image.shape)
        wanted = [
            n
            for n, (left, top, right, bottom) in enumerate(squares)
            if n not in found and linked[top:bottom, left:right].any()
        ]
        if not wanted:
            return [found[n] for n in sorted(found)]
        found.update(zip(wanted, search([tiles[n] for n in wanted]), strict=True))


def _reach(image: Pyramid, tile: Tile) -> list[float]:
    """A box in the image that holds those of all the tile's candidates."""
    search, window, core = tile
    step, cell = search.plan.steps[-1], cell_size(window.pyramid_level)
    margin = search.margin + search.radius
    low = (window.top, window.left) + step * core[::2] - margin
    high = (window.top, window.left) + step * core[1::2] + margin
    corners = [complex(x, y) for y in (low[0], high[0]) for x in (low[1], high[1])]
    points = search.view(image).frame.to_image(cell * np.array(corners))
    return [points.real.min(), points.imag.min(), points.real.max(), points.imag.max()]


def _linked(region: Box, found: Iterable[Candidates], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The squares of the region, and of the candidates that a chain joins to it."""
    from scipy import ndimage

    drifted = (
        each.enclosing + DRIFT * each.sides.max(axis=1)[:, None] * (-1, -1, 1, 1) for each in found
    )
    squares = _squares(np.vstack([region, *drifted]), shape)
    # Only the rectangle around them is looked at, since the page may be far larger.
    (x, y), (width, height) = squares[:, :2].min(axis=0), squares[:, 2:].max(axis=0)
    left, top, right, bottom = (squares - (x, y, x, y)).T
    # The running sums of marks at their corners count the boxes over each square.
    corners = np.zeros((height - y + 1, width - x + 1), np.int32)
    for place, sign in ((top, left), 1), ((top, right), -1), ((bottom, left), -1):
        np.add.at(corners, place, sign)
    np.add.at(corners, (bottom, right), 1)
    chains = ndimage.label(corners.cumsum(axis=0).cumsum(axis=1) > 0)[0]
    linked = np.zeros((shape[0] // SQUARE + 2, shape[1] // SQUARE + 2), bool)
    linked[y : height + 1, x : width + 1] = chains == chains[top[0], left[0]]
    return linked


def _squares(boxes: Boxes, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """The squares of the image that each box touches, as the ends of slices."""
    inside = boxes.clip(0, (shape[1], shape[0]) * 2)
    return (inside // SQUARE).astype(np.intp) + np.array([0, 0, 1, 1])
