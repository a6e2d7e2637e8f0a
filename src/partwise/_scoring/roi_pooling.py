"""The linear head's arithmetic: leaf maps are max-pooled in a grid over a box, and projected."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.leaves import LEAF_BLOCK
from partwise._model.scorers import REGRESSION, SCORE, LinearHead
from partwise._simd import inlined_kernel, kernel, summing_kernel
from partwise._simd.arrays import empty, zeros
from partwise._simd.maps import maximum_block

# The most that one step of regression may do: in sides to the centre, and to the log of a side.
MAX_STEP = 0.3
# A box is regressed this many times. Each costs as much as scoring it.
STEPS = 2
# Rounds to the nearest. A bin's edge often falls on a cell's centre, where the rounding error of
# the tile's own coordinates must not decide.
HALF = 0.5 + 2**-20

Features = NDArray[np.int8]  # (boxes, rows * columns * leaves)
CellBoxes = NDArray[np.float64]  # (boxes, 4) centre (y, x) and sides, in a window's cells


class RoiMaps(NamedTuple):
    """What some boxes are pooled from. Bounds are top, bottom, left, right, in cells."""

    leaves: NDArray[np.int8]  # (height, width, leaves)
    image: tuple[float, float, float, float]  # the image's bounds
    limit: NDArray[np.int64]  # (boxes, 4) nothing beyond these bounds is read

    @classmethod
    def whole(cls, leaves: NDArray[np.int8], boxes: int) -> "RoiMaps":
        """Maps that are all image, and open to every box."""
        limit = np.tile([0, leaves.shape[0], 0, leaves.shape[1]], (boxes, 1))
        return cls(leaves, (-math.inf, math.inf, -math.inf, math.inf), limit)


def pooled(head: LinearHead, maps: RoiMaps, boxes: CellBoxes) -> Features:
    out = np.empty((len(boxes), head.typical.size), np.int8)
    _pool(maps, boxes, float(head.context), head.typical, out)
    return out


def regressed(head: LinearHead, maps: RoiMaps, boxes: CellBoxes) -> CellBoxes:
    for _ in range(STEPS):
        change = _linear(head, REGRESSION, pooled(head, maps, boxes)).clip(-MAX_STEP, MAX_STEP)
        centre, sides = boxes[:, :2], boxes[:, 2:]
        boxes = np.hstack([centre + change[:, :2] * sides, sides * np.exp(change[:, 2:])])
    return boxes


def score(head: LinearHead, features: Features) -> NDArray[np.float32]:
    linear = _linear(head, SCORE, features)[:, 0]
    if not head.occlusion_compensation:
        return linear
    shortfall = _worst_strip(features, head.weights[SCORE][0], head.typical, head.strip)
    return linear + np.float32(head.occlusion_compensation) * shortfall


def _linear(head: LinearHead, rows: slice, features: Features) -> NDArray[np.float32]:
    weights = head.weights[rows]
    return project(features, weights.reshape(len(weights), -1)) + head.bias[rows]


@summing_kernel
def project(features: Features, weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """features @ weights.T, each row on its own, so that no result depends on its batch."""
    out = empty((len(features), len(weights)), np.float32)
    for n in range(len(features)):
        for k in range(len(weights)):
            total = np.float32(0)
            for i in range(features.shape[1]):
                total += np.float32(features[n, i]) * weights[k, i]
            out[n, k] = total
    return out


@summing_kernel
def _worst_strip(
    features: Features, weights: NDArray[np.float32], typical: NDArray[np.int8], width: int
) -> NDArray[np.float32]:
    rows, columns, depth = typical.shape
    out, lines = zeros(len(features), np.float32), empty(max(rows, columns), np.float32)
    for n in range(len(features)):
        lines[:] = 0
        for row, column in np.ndindex(rows, columns):
            total, start = np.float32(0), np.uint64((row * columns + column) * depth)
            for i in range(np.uint64(depth)):
                lack = np.float32(typical[row, column, i]) - np.float32(features[n, start + i])
                total += weights[row, column, i] * lack
            lines[row if rows > columns else column] += total
        for first in range(len(lines) - width + 1):
            out[n] = max(out[n], lines[first : first + width].sum())
    return out


@kernel
def _pool(
    maps: RoiMaps, boxes: CellBoxes, context: float, typical: NDArray[np.int8], out: Features
) -> None:
    leaves, image, limit = maps
    rows, columns, depth = typical.shape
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
                        features[start + leaf] = typical[row, column, leaf]


@inlined_kernel
def _cells_of_bin(centre: float, side: float, low: int, high: int) -> tuple[int, int]:
    """The cells whose centres lie in a bin, or else the nearest. The test fails safe on NaN."""
    half = max(side, 1.0) / 2
    first, last = np.floor(centre - half + HALF), np.floor(centre + half + HALF)
    if not (first < high and last > low):
        return low, low
    return int(max(first, low)), int(min(last, high))
