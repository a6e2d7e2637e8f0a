"""Gradients through a CNN's layers, and Adam's steps along them."""

import numpy as np
from numpy.typing import NDArray

from partwise._model.cnn import Layer
from partwise._scoring.cnn_layers import Activity
from partwise._simd import summing_kernel

Floats = NDArray[np.float32]

# How much of its past Adam keeps at each step: of the gradient,
MOMENTUM = 0.9
# and of its square.
MEMORY = 0.99


def backward(
    layer: Layer, below: Activity, winners: NDArray[np.uint8], slopes: Activity, further: bool
) -> tuple[Floats, Floats, Activity]:
    """The gradients of the weights, of the bias and, if `further`, of `below`.

    `slopes` is the gradient of the layer's activity, and must be zero where that is.
    """
    of_weights = np.zeros_like(layer.weights)
    of_below = np.zeros_like(below if further else below[:0])
    _backward(layer.weights, layer.pool, below, winners, slopes, of_weights, of_below)
    return of_weights, slopes.sum(axis=(0, 1, 2)), of_below


@summing_kernel
def _backward(
    weights: Floats,
    pool: int,
    below: Activity,
    winners: NDArray[np.uint8],
    slopes: Activity,
    of_weights: Floats,
    of_below: Activity,
) -> None:
    """Only the winner of a pool has a slope, and only if it is active: about one place in ten."""
    (_, size, _, depth), wide = weights.shape, below.shape[1]
    source, target = below.reshape(-1), of_below.reshape(-1)
    filters, sums, run = weights.reshape(-1), of_weights.reshape(-1), np.uint64(size * depth)
    for n, y, x in np.ndindex(slopes.shape[:3]):
        for c in range(slopes.shape[3]):
            slope = slopes[n, y, x, c]
            if slope == 0:
                continue
            top, left = y * pool + (winners[n, y, x, c] >> 1), x * pool + (winners[n, y, x, c] & 1)
            for row in range(size):
                here = np.uint64(((n * wide + top + row) * wide + left) * depth)
                there = np.uint64(c * size + row) * run
                for i in range(run):
                    sums[there + i] += slope * source[here + i]
                if len(target):
                    for i in range(run):
                        target[here + i] += slope * filters[there + i]


class Adam:
    """It changes `values` in place. Each also shrinks, by `decay` times the rate."""

    def __init__(self, values: list[Floats], decay: float) -> None:
        self._values, self._decay, self._steps = values, decay, 0
        self._moments = [np.zeros((2, each.size), np.float32) for each in values]

    def step(self, gradients: list[Floats], rate: float) -> None:
        self._steps += 1
        bold = rate * (1 - MEMORY**self._steps) ** 0.5 / (1 - MOMENTUM**self._steps)
        for value, gradient, moments in zip(self._values, gradients, self._moments, strict=True):
            kept = 1 - rate * self._decay * (value.ndim > 1)
            _step(value.reshape(-1), gradient.ravel(), moments, np.float32(bold), np.float32(kept))


@summing_kernel
def _step(
    value: Floats, gradient: Floats, moments: Floats, rate: np.float32, kept: np.float32
) -> None:
    # The floor keeps the moments of a dead unit from becoming subnormal, and so slow.
    tiny = np.float32(1e-12)
    for i in range(len(value)):
        slope = gradient[i] + tiny
        moments[0, i] += np.float32(1 - MOMENTUM) * (slope - moments[0, i])
        moments[1, i] += np.float32(1 - MEMORY) * (slope * slope - moments[1, i])
        value[i] = kept * value[i] - rate * moments[0, i] / (
            np.sqrt(moments[1, i]) + np.float32(1e-7)
        )
