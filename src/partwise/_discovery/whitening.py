"""The mosaic's cells, less what their neighbours foretell; and the places where they are busiest.

Long lines and even texture are easy to foretell, so they count for little here.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from partwise._discovery.mosaic import Mosaic
from partwise._features.cells import cells, hush
from partwise._features.pyramid import Window
from partwise._model.leaves import ORIENTATIONS
from partwise._threads import in_parallel

Whitened = NDArray[np.int8]  # (rows, columns, ORIENTATIONS); zero on paper and in the gaps

# A cell is foretold from those within this many cells.
RADIUS = 2
# Added to each variance, as a share of their mean: less whitens harder, and amplifies noise.
SHRINKAGE = 1.5
# A cell with no orientation above this is paper.
QUIET = 40
# What a row or column has on average over this many cells is taken off, this many times.
RULE, RULE_GAIN = 65, 1.5
# The patches that the covariance comes from, and the length that an inked cell has on average.
PATCHES, LENGTH = 30_000, 60
# A landmark is a peak of change over this many cells, of at least this share of an inked cell's.
LANDMARK_BLUR, FAINTEST = 1.5, 0.1
# A landmark's odds of coming first are this power of its change. Busy shapes are the rarer.
BUSY = 4


def whitened(mosaic: Mosaic, rng: np.random.Generator) -> Whitened:
    strips, side = list(mosaic.strips()), 2 * RADIUS + 1
    some = in_parallel(
        lambda task: _patches(mosaic, task[0], PATCHES // len(strips), task[1]),
        zip(strips, rng.spawn(len(strips)), strict=True),
    )
    patches = np.concatenate(list(some))
    field = np.zeros((*mosaic.owner.shape, ORIENTATIONS), np.int8)
    if not len(patches):
        return field
    variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
    gains = 1 / np.sqrt(variances + SHRINKAGE * variances.mean())
    middle = (axes * gains) @ axes.reshape(side * side, ORIENTATIONS, -1)[side * side // 2].T
    middle *= LENGTH / np.sqrt(np.square(patches @ middle).sum(axis=1).mean())
    taps = middle.reshape(side, side * ORIENTATIONS, ORIENTATIONS)

    def whiten(strip: Window) -> None:
        grid, rows = _inked(mosaic, strip.grown(RADIUS)), slice(strip.top, strip.top + strip.height)
        runs = sliding_window_view(grid.reshape(len(grid), -1), side * ORIENTATIONS, axis=1)
        runs = np.ascontiguousarray(runs[:, ::ORIENTATIONS])
        total = sum(runs[y : y + strip.height] @ taps[y] for y in range(side))
        field[rows] = np.rint(total).clip(-127, 127) * (mosaic.owner[rows, :, None] >= 0)

    list(in_parallel(whiten, strips))
    return field


def landmarks(mosaic: Mosaic, field: Whitened, rng: np.random.Generator) -> NDArray[np.intp]:
    """Cells (y, x) around which the field changes whichever way one moves: not lines, nor paper.

    They come in a random order, in which those with more change tend to be first.
    """
    rim = 12

    def search(strip: Window) -> NDArray[np.float64]:
        top = max(0, strip.top - rim)
        near = field[top : strip.top + strip.height + rim].astype(np.float32)
        change = np.full(near.shape[:2], np.inf, np.float32)
        for shift in ((0, 2), (2, 0), (1, 1), (1, -1)):
            half = np.array(shift) // 2
            moved = np.roll(near, half, (0, 1)) - np.roll(near, half - shift, (0, 1))
            squares = np.einsum("yxo,yxo->yx", moved, moved)
            np.minimum(change, ndimage.gaussian_filter(squares, LANDMARK_BLUR), out=change)
        peak = (change == ndimage.maximum_filter(change, 3)) & (change > FAINTEST * LENGTH**2)
        y, x = np.nonzero(peak[strip.top - top :][: strip.height])
        return np.column_stack([y + strip.top, x, change[y + strip.top - top, x]])

    rows = np.concatenate(list(in_parallel(search, mosaic.strips())))
    places = rows[np.argsort(rng.exponential(size=len(rows)) / rows[:, 2] ** BUSY), :2].astype(
        np.intp
    )
    return places[mosaic.owner_at(places) >= 0]


def _inked(mosaic: Mosaic, window: Window) -> NDArray[np.float32]:
    """Cells without specks, and without rules: the lines of a table, a grid or a stave."""
    rim = RULE // 2
    tall = window._replace(top=window.top - rim, height=window.height + 2 * rim)
    grid = cells(mosaic.pyramid, tall, mosaic.signed)
    hush(grid, QUIET)
    inked = grid[rim:-rim].astype(np.float32)
    # Gradients across a horizontal rule, and across a vertical one.
    quarter = ORIENTATIONS // (4 if mosaic.signed else 2)
    for axis, first in ((1, quarter), (0, 0)):
        across = slice(first, None, 2 * quarter)
        usual = ndimage.uniform_filter1d(grid[..., across], RULE, axis, np.float32)[rim:-rim]
        inked[..., across] = (inked[..., across] - RULE_GAIN * usual).clip(0)
    return inked


def _patches(
    mosaic: Mosaic, strip: Window, count: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    grid, side = _inked(mosaic, strip.grown(RADIUS)), 2 * RADIUS + 1
    inked = grid[RADIUS:-RADIUS, RADIUS:-RADIUS].any(axis=2)
    places = np.argwhere(inked & (mosaic.owner[strip.top : strip.top + strip.height] >= 0))
    chosen = places[rng.permutation(len(places))[:count]]
    around = sliding_window_view(grid, (side, side), axis=(0, 1))[*chosen.T]
    return around.transpose(0, 2, 3, 1).reshape(len(chosen), side * side * ORIENTATIONS)
