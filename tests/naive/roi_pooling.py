"""The linear head's pooling and its box regression, a box at a time."""

import math
from itertools import pairwise

import numpy as np

from partwise._scoring.roi_pooling import MAX_STEP, STEPS


def pooled(linear_head, leaves, image, limit, box):
    """(rows, columns, leaves) for one box. `image` and `limit` are top, bottom, left, right."""
    rows, columns, _ = linear_head.typical.shape
    down = _bins(box[0], box[2] * (1 + 2 * linear_head.context), rows, *limit[:2])
    across = _bins(box[1], box[3] * (1 + 2 * linear_head.context), columns, *limit[2:])
    features = linear_head.typical.copy()
    for row, (y, ys) in enumerate(down):
        for column, (x, xs) in enumerate(across):
            if image[0] <= y <= image[1] and image[2] <= x <= image[3]:
                features[row, column] = leaves[ys][:, xs].max(axis=(0, 1), initial=0)
    return features


def _bins(centre, length, count, low, high):
    """Each bin's middle, and the cells with their centres in it, or else the nearest one."""
    edges = np.linspace(centre - length / 2, centre + length / 2, count + 1)
    cells, bins = np.arange(-200, 200), []
    for start, end in pairwise(edges):
        middle = (start + end) / 2
        held = cells[(start < cells + 0.5) & (cells + 0.5 <= end)]
        if not len(held):
            held = cells[[np.abs(cells + 0.5 - middle).argmin()]]
        bins.append((middle, held[(low <= held) & (held < high)]))
    return bins


def outputs(linear_head, features):
    """The score, and then the four outputs of the box regression."""
    rows, columns, _ = features.shape
    line, length = np.indices((rows, columns, 1))[int(rows <= columns)], max(rows, columns)
    width, scores = math.ceil(length / 3), []
    for start in range(length - width + 1):
        share = linear_head.occlusion_compensation * ((start <= line) & (line < start + width))
        scores.append(
            (linear_head.weights[0] * ((1 - share) * features + share * linear_head.typical)).sum()
        )
    linear = (linear_head.weights.astype(float) * features).sum(axis=(1, 2, 3))
    return np.array([max(linear[0], *scores), *linear[1:]]) + linear_head.bias


def regressed(linear_head, leaves, image, limit, box):
    for _ in range(STEPS):
        changes = outputs(linear_head, pooled(linear_head, leaves, image, limit, box))[1:]
        down, across, taller, wider = changes.clip(-MAX_STEP, MAX_STEP)
        y, x, height, width = box
        box = y + down * height, x + across * width, height * np.exp(taller), width * np.exp(wider)
    return box
