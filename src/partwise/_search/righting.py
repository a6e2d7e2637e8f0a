"""Verifying turned instances of a trained class: each is set upright, and searched as usual.

The pieces of the image are laid side by side in a mosaic, at the class's usual size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters
from partwise._features.pyramid import Grey, Pyramid, octave_of
from partwise._features.warps import as_grey, degrees_of, warped
from partwise._geometry.boxes import boxes_about, centres_of
from partwise._model.detector import Detector
from partwise._model.resolution import cell_size
from partwise._scoring.icp import Poses
from partwise._search.candidates import Found, joined
from partwise._search.tiles import Search, make_search, tiles
from partwise._search.upright import search_upright

# A piece has this many times the sides of the class's largest object, and this many cells more.
SURROUNDINGS, RIM = 1.5, 4
# The objects that are tried differ from the usual size by up to this factor, or else are nearest.
SIZES = 1.3
# A result counts if its centre is within this share of a piece's sides from the piece's.
CENTRAL = 0.2
PIECES = 256


@dataclass(frozen=True, eq=False)
class Righting:
    search: Search
    piece: tuple[int, int]  # in the mosaic's pixels
    size: float  # of a usual instance, likewise


def make_righting(detector: Detector, label: int) -> Righting:
    templates, shape = detector.templates, detector.classes[label]
    pyramid_level = int(shape.resolution.pyramid_level(shape.median))
    own = np.flatnonzero((templates.label == label) & ~templates.posed & ~templates.mirrored)
    cells = shape.median / cell_size(pyramid_level)
    off = np.abs(np.log(templates.sides[own].prod(axis=1) / cells**2)) / 2
    chosen = own[off <= max(math.log(SIZES), off.min())]
    # A mosaic is drawn already halved, as often as the pyramid level would halve it.
    pyramid_level -= 2 * octave_of(pyramid_level)
    sides = (SURROUNDINGS * templates.sides[chosen].max(axis=0) + RIM) * cell_size(pyramid_level)
    height, width = np.ceil(sides).astype(int).tolist()
    search = make_search(detector.hierarchy, templates, pyramid_level, chosen)
    return Righting(search, (height, width), cells * cell_size(pyramid_level))


# What the trained objects find in the mosaic of some steps, with so many pieces across.
MosaicSearch = Callable[[Righting, Poses, int], Found]


def righted(
    search: MosaicSearch,
    shape: tuple[int, ...],
    righting: Righting,
    poses: Poses,
    sizes: NDArray[np.float64],
) -> Found:
    """What the trained objects find at `poses` of examples whose sizes, in pixels, are `sizes`."""
    steps = poses._replace(turn=poses.turn * sizes / righting.size)
    lots = (
        Poses._make(each[first : first + PIECES] for each in steps)
        for first in range(0, len(sizes), PIECES)
    )
    return joined(_search(search, shape, righting, each) for each in lots)


def mosaic(pyramid: Pyramid, steps: Poses, piece: tuple[int, int], across: int) -> Grey:
    """A piece for each pose, in reading order. Spare places are black."""
    pieces = np.zeros((math.ceil(len(steps.turn) / across) * across, *piece), np.uint8)
    for n, (centre, step, mirrored) in enumerate(zip(*steps, strict=True)):
        pieces[n] = as_grey(warped(pyramid, centre, step, piece, mirrored))
    return pieces.reshape(-1, across, *piece).swapaxes(1, 2).reshape(-1, across * piece[1])


def search_mosaic(
    detector: Detector,
    filters: Filters,
    least_odds: float,
    pyramid: Pyramid,
    righting: Righting,
    steps: Poses,
    across: int,
) -> Found:
    pieces = Pyramid(mosaic(pyramid, steps, righting.piece, across), righting.search.pyramid_level)
    return joined(
        search_upright(detector, filters, least_odds, pieces, tile)
        for tile in tiles(pieces, righting.search)
    )


def _search(
    search: MosaicSearch, shape: tuple[int, ...], righting: Righting, steps: Poses
) -> Found:
    (height, width), count = righting.piece, len(steps.turn)
    across = math.ceil(math.sqrt(count * height / width))
    found = search(righting, steps, across)

    centre = centres_of(found.xyxy)
    row, column = (centre.imag // height).astype(int), (centre.real // width).astype(int)
    middle, piece = (column + 0.5) * width + 1j * (row + 0.5) * height, row * across + column
    moved = centre - middle
    kept = (abs(moved.real) <= CENTRAL * width) & (abs(moved.imag) <= CENTRAL * height)
    kept = np.flatnonzero(kept & (piece >= 0) & (piece < count))
    found, middle, moved = found.only(kept), middle[kept], moved[kept]
    origin, step, mirrored = (each[piece[kept]] for each in steps)
    right, down = np.where(mirrored, -step, step), 1j * step
    sides = (found.xyxy[:, :1:-1] - found.xyxy[:, 1::-1]) * abs(step)[:, None]
    xyxy = boxes_about(origin + moved.real * right + moved.imag * down, sides)

    roots = []
    for n, (forest, root) in enumerate(found.roots):
        xs, ys = forest.frame - np.outer((middle[n].real, middle[n].imag), (0, 0, 1))
        frame = xs * right[n] + ys * down[n] + (0, 0, origin[n])
        frame = np.array([frame.real, frame.imag])
        roots.append((replace(forest, frame=frame, image_shape=shape), root))
    return Found(xyxy, found.label, found.odds, degrees_of(step), mirrored, roots)
