"""The mosaic's cells, ZCA-whitened against their neighbours, and the keypoints among them.

Long lines and even texture are predictable from their neighbours, so whitening weakens them.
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

# The whitening filter's radius, in cells. Larger removes longer correlations, and is slower.
RADIUS = 2
# Added to each variance, as a share of their mean: less whitens harder, and amplifies noise.
SHRINKAGE = 1.5
# A cell with no orientation above this is blanked. Higher removes more specks, and faint ink.
MIN_INK = 40
# Ruled lines are found by a running mean over this many cells. Shorter also erases long strokes.
RULE_LENGTH = 65
# The multiple of that mean that is subtracted. Higher erases broken lines, and ink along them.
RULE_GAIN = 1.5
# The patches that the covariance is estimated from. More are steadier, and slower.
COVARIANCE_PATCHES = 30_000
# The RMS norm of a whitened cell with ink. Higher rounds less, and clips more, in 8 bits.
CELL_NORM = 60
# The deviation of the window for cornerness, in cells. Larger gives fewer, coarser keypoints.
KEYPOINT_BLUR = 1.5
# A keypoint's cornerness, as a share of CELL_NORM squared. Lower finds fainter ones, and noise.
MIN_CORNERNESS = 0.1
# Keypoints are sampled by this power of their cornerness. Higher favours intricate, rarer shapes.
CORNERNESS_POWER = 4


def whitened(mosaic: Mosaic, rng: np.random.Generator) -> Whitened:
    strips, side = list(mosaic.strips()), 2 * RADIUS + 1
    some = in_parallel(
        lambda task: _patches(mosaic, task[0], COVARIANCE_PATCHES // len(strips), task[1]),
        zip(strips, rng.spawn(len(strips)), strict=True),
    )
    patches = np.concatenate(list(some))
    features = np.zeros((*mosaic.piece_map.shape, ORIENTATIONS), np.int8)
    if not len(patches):
        return features
    variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
    gains = 1 / np.sqrt(variances + SHRINKAGE * variances.mean())
    middle = (axes * gains) @ axes.reshape(side * side, ORIENTATIONS, -1)[side * side // 2].T
    middle *= CELL_NORM / np.sqrt(np.square(patches @ middle).sum(axis=1).mean())
    taps = middle.reshape(side, side * ORIENTATIONS, ORIENTATIONS)

    def whiten(strip: Window) -> None:
        grid, rows = (
            _cleaned_cells(mosaic, strip.grown(RADIUS)),
            slice(strip.top, strip.top + strip.height),
        )
        runs = sliding_window_view(grid.reshape(len(grid), -1), side * ORIENTATIONS, axis=1)
        runs = np.ascontiguousarray(runs[:, ::ORIENTATIONS])
        total = sum(runs[y : y + strip.height] @ taps[y] for y in range(side))
        features[rows] = np.rint(total).clip(-127, 127) * (mosaic.piece_map[rows, :, None] >= 0)

    list(in_parallel(whiten, strips))
    return features


def find_keypoints(
    mosaic: Mosaic, features: Whitened, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Moravec corners: cells (y, x) where a shift in any direction changes the features.

    They come in a random order, in which the stronger tend to be first.
    """
    margin = 12

    def search(strip: Window) -> NDArray[np.float64]:
        top = max(0, strip.top - margin)
        near = features[top : strip.top + strip.height + margin].astype(np.float32)
        cornerness = np.full(near.shape[:2], np.inf, np.float32)
        for shift in ((0, 2), (2, 0), (1, 1), (1, -1)):
            half = np.array(shift) // 2
            moved = np.roll(near, half, (0, 1)) - np.roll(near, half - shift, (0, 1))
            squares = np.einsum("yxo,yxo->yx", moved, moved)
            np.minimum(cornerness, ndimage.gaussian_filter(squares, KEYPOINT_BLUR), out=cornerness)
        peak = (cornerness == ndimage.maximum_filter(cornerness, 3)) & (
            cornerness > MIN_CORNERNESS * CELL_NORM**2
        )
        y, x = np.nonzero(peak[strip.top - top :][: strip.height])
        return np.column_stack([y + strip.top, x, cornerness[y + strip.top - top, x]])

    rows = np.concatenate(list(in_parallel(search, mosaic.strips())))
    order = np.argsort(rng.exponential(size=len(rows)) / rows[:, 2] ** CORNERNESS_POWER)
    places = rows[order, :2].astype(np.intp)
    return places[mosaic.piece_at(places) >= 0]


def _cleaned_cells(mosaic: Mosaic, window: Window) -> NDArray[np.float32]:
    """Cells without specks, and without rules: the lines of a table, a grid or a stave."""
    margin = RULE_LENGTH // 2
    tall = window._replace(top=window.top - margin, height=window.height + 2 * margin)
    grid = cells(mosaic.pyramid, tall, mosaic.signed)
    hush(grid, MIN_INK)
    inked = grid[margin:-margin].astype(np.float32)
    # Gradients across a horizontal rule, and across a vertical one.
    quarter = ORIENTATIONS // (4 if mosaic.signed else 2)
    for axis, first in ((1, quarter), (0, 0)):
        across = slice(first, None, 2 * quarter)
        running_mean = ndimage.uniform_filter1d(grid[..., across], RULE_LENGTH, axis, np.float32)[
            margin:-margin
        ]
        inked[..., across] = (inked[..., across] - RULE_GAIN * running_mean).clip(0)
    return inked


def _patches(
    mosaic: Mosaic, strip: Window, count: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    grid, side = _cleaned_cells(mosaic, strip.grown(RADIUS)), 2 * RADIUS + 1
    inked = grid[RADIUS:-RADIUS, RADIUS:-RADIUS].any(axis=2)
    places = np.argwhere(inked & (mosaic.piece_map[strip.top : strip.top + strip.height] >= 0))
    chosen = places[rng.permutation(len(places))[:count]]
    around = sliding_window_view(grid, (side, side), axis=(0, 1))[*chosen.T]
    return around.transpose(0, 2, 3, 1).reshape(len(chosen), side * side * ORIENTATIONS)
