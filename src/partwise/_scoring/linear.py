"""Verification: learned weights on the leaves' evidence, at the proposed boxes only."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid, Window
from partwise._model.detector import CORRECTIONS, SCORE, LinearHead
from partwise._model.leaves import LEAF_BLOCK
from partwise._model.resolution import cell_size
from partwise._simd import inlined_kernel, kernel, summing_kernel
from partwise._simd.maps import maximum_block

# The most that one correction may do: in sides for the centre, and in logarithms for the sides.
MAX_CORRECTION = 0.3
# A box is corrected this many times. Each costs as much as scoring it.
STEPS = 2
# Rounds to the nearest. A bin's edge often falls on a cell's centre, where the rounding error of
# the tile's own coordinates must not decide.
HALF = 0.5 + 2**-20

Features = NDArray[np.int8]  # (boxes, rows * columns * leaves)
CellBoxes = NDArray[np.float64]  # (boxes, 4) centre (y, x) and sides, in a window's cells


class Sight(NamedTuple):
    """What the linear head may look at, for some boxes. Bounds are top, bottom, left, right."""

    leaves: NDArray[np.int8]  # (height, width, leaves)
    image: tuple[float, float, float, float]  # the image's bounds, in the same cells
    limit: NDArray[np.int64]  # (boxes, 4) nothing beyond these bounds is read


def image_bounds(pyramid: Pyramid, window: Window) -> tuple[float, float, float, float]:
    height, width = (length / cell_size(window.pyramid_level) for length in pyramid.shape)
    return -float(window.top), height - window.top, -float(window.left), width - window.left


def pooled(linear_head: LinearHead, sight: Sight, boxes: CellBoxes) -> Features:
    out = np.empty((len(boxes), linear_head.unseen.size), np.int8)
    _pool(sight, boxes, float(linear_head.context), linear_head.unseen, out)
    return out


def corrected(linear_head: LinearHead, sight: Sight, boxes: CellBoxes) -> CellBoxes:
    for _ in range(STEPS):
        change = _linear(linear_head, CORRECTIONS, pooled(linear_head, sight, boxes))
        change = change.clip(-MAX_CORRECTION, MAX_CORRECTION)
        centre, sides = boxes[:, :2], boxes[:, 2:]
        boxes = np.hstack([centre + change[:, :2] * sides, sides * np.exp(change[:, 2:])])
    return boxes


def log_odds(
    linear_head: LinearHead, features: Features, strength: NDArray[np.float32]
) -> NDArray[np.float32]:
    return score(linear_head, features) + np.float32(linear_head.trust) * strength


def score(linear_head: LinearHead, features: Features) -> NDArray[np.float32]:
    linear = _linear(linear_head, SCORE, features)[:, 0]
    if not linear_head.occlusion_compensation:
        return linear
    weights, unseen = linear_head.weights[SCORE][0], linear_head.unseen
    shortfall = _worst_strip(features, weights, unseen, linear_head.strip)
    return linear + np.float32(linear_head.occlusion_compensation) * shortfall


def _linear(linear_head: LinearHead, rows: slice, features: Features) -> NDArray[np.float32]:
    weights = linear_head.weights[rows]
    return project(features, weights.reshape(len(weights), -1)) + linear_head.bias[rows]


@summing_kernel
def project(features: Features, weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """features @ weights.T, each row on its own, so that no result depends on its batch."""
    out = np.empty((len(features), len(weights)), np.float32)
    for n in range(len(features)):
        for k in range(len(weights)):
            total = np.float32(0)
            for i in range(features.shape[1]):
                total += np.float32(features[n, i]) * weights[k, i]
            out[n, k] = total
    return out


@summing_kernel
def _worst_strip(
    features: Features, weights: NDArray[np.float32], unseen: NDArray[np.int8], width: int
) -> NDArray[np.float32]:
    rows, columns, depth = unseen.shape
    out, lines = np.zeros(len(features), np.float32), np.empty(max(rows, columns), np.float32)
    for n in range(len(features)):
        lines[:] = 0
        for row, column in np.ndindex(rows, columns):
            total, start = np.float32(0), np.uint64((row * columns + column) * depth)
            for i in range(np.uint64(depth)):
                lack = np.float32(unseen[row, column, i]) - np.float32(features[n, start + i])
                total += weights[row, column, i] * lack
            lines[row if rows > columns else column] += total
        for first in range(len(lines) - width + 1):
            out[n] = max(out[n], lines[first : first + width].sum())
    return out


@kernel
def _pool(
    sight: Sight, boxes: CellBoxes, context: float, unseen: NDArray[np.int8], out: Features
) -> None:
    leaves, image, limit = sight
    rows, columns, depth = unseen.shape
    for n in range(len(boxes)):
        features = out[n]
        tall = boxes[n, 2] * (1 + 2 * context) / rows
        wide = boxes[n, 3] * (1 + 2 * context) / columns
        for row in range(rows):
            y = boxes[n, 0] + tall * (row - (rows - 1) / 2)
            top, bottom = _cells_of_bin(y, tall, limit[n, 0], limit[n, 1])
            for column in range(columns):
                x = boxes[n, 1] + wide * (column - (columns - 1) / 2)
                left, right = _cells_of_bin(x, wide, limit[n, 2], limit[n, 3])
                start = (row * columns + column) * depth
                if image[0] <= y <= image[1] and image[2] <= x <= image[3]:
                    for leaf in range(0, depth, LEAF_BLOCK):
                        window = top, bottom, left, right
                        maximum_block(leaves, window, leaf, features, start + leaf)
                else:
                    for leaf in range(depth):
                        features[start + leaf] = unseen[row, column, leaf]


@inlined_kernel
def _cells_of_bin(centre: float, side: float, low: int, high: int) -> tuple[int, int]:
    """The cells whose centres lie in a bin, or else the nearest. The test fails safe on NaN."""
    half = max(side, 1.0) / 2
    first, last = np.floor(centre - half + HALF), np.floor(centre + half + HALF)
    if not (first < high and last > low):
        return low, low
    return int(max(first, low)), int(min(last, high))
