"""Cells, in floating point and with a true arctangent."""

import numpy as np
from scipy import ndimage

from partwise._features.cells import CELL_UNIT, FAINT, GRAIN, NORMALISING_RADIUS
from partwise._model.leaves import ORIENTATIONS
from tests.naive.pyramid import sample_step, samples

POOLING = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64


def cells(image, window, signed, features=None):
    """(height, width, ORIENTATIONS), not rounded."""
    radius = NORMALISING_RADIUS
    height, width = window.height + 2 * radius, window.width + 2 * radius
    # Cell c holds gradients 2c and 2c + 1, and also gathers one on each side.
    rows = 2 * (window.top - radius) + np.arange(-1, 2 * height + 1)
    columns = 2 * (window.left - radius) + np.arange(-1, 2 * width + 1)
    if features is None:
        votes = _votes(image, window.pyramid_level, rows, columns, signed)
    else:
        votes = _feature_votes(image, window.pyramid_level, rows, columns, signed, features)
    inside = [
        (numbers >= 0) & (numbers * sample_step(window.pyramid_level) < length)
        for numbers, length in zip((rows, columns), image.shape, strict=True)
    ]
    votes *= np.outer(*inside)[:, :, None]

    pooled = np.empty((height, width, ORIENTATIONS))
    for y, x in np.ndindex(height, width):
        pooled[y, x] = np.tensordot(POOLING, votes[2 * y : 2 * y + 4, 2 * x : 2 * x + 4])
    usual = ndimage.uniform_filter(pooled.sum(axis=2), 2 * radius + 1)
    normalised = pooled / (usual[:, :, None] + FAINT)
    return CELL_UNIT * np.sqrt(normalised[radius:-radius, radius:-radius])


def _votes(image, pyramid_level, rows, columns, signed):
    """Each gradient's strength, shared between its two nearest orientations."""
    (a, b), (c, d) = (
        [samples(image, pyramid_level, rows + y, columns + x) for x in (0, 1)] for y in (0, 1)
    )
    dy, dx = (c + d) - (a + b), (b + d) - (a + c)
    strength = np.maximum(np.hypot(dy, dx) - GRAIN, 0)
    position = np.arctan2(dy, dx) / (2 * np.pi if signed else np.pi) * ORIENTATIONS
    ahead = (position[:, :, None] - np.arange(ORIENTATIONS)) % ORIENTATIONS
    distance = np.minimum(ahead, ORIENTATIONS - ahead)
    return strength[:, :, None] * np.maximum(1 - distance, 0)


def _feature_votes(image, pyramid_level, rows, columns, signed, features):
    """The strongest response at each gradient's place, shared in proportion to all."""
    side = features.shape[1]
    responses = sum(
        samples(image, pyramid_level, rows + y + 1 - side // 2, columns + x + 1 - side // 2)[
            :, :, None
        ]
        * features[:, y, x]
        for y, x in np.ndindex(side, side)
    )
    responses = np.maximum(responses, 0) if signed else np.abs(responses)
    strength = np.maximum(responses.max(axis=2, keepdims=True) - GRAIN, 0)
    return strength * responses / np.maximum(responses.sum(axis=2, keepdims=True), 1e-9)
