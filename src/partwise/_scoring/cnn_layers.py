"""A CNN layer's forward pass: convolution, max pooling and ReLU, independent of the batch."""

import numpy as np
from numpy.typing import NDArray

from partwise._model.cnn import Layer
from partwise._simd import kernel
from partwise._simd.emitting import LANES
from partwise._simd.filtering import filter_block
from partwise._simd.products import BLOCK_ROWS

Activity = NDArray[np.float32]  # (batch, side, side, channels)
# Sums for about this many places are made at a time, and pooled while they are in the cache.
PLACES = 256


def forward(layer: Layer, below: Activity) -> tuple[Activity, NDArray[np.uint8]]:
    """The layer's activations, and the argmax within each pooling window, in reading order."""
    channels, size = layer.weights.shape[:2]
    side = (below.shape[1] - size + 1) // layer.pool
    out = np.empty((len(below), side, side, channels), np.float32)
    winners = np.empty(out.shape, np.uint8)
    columns = np.zeros((layer.weights[0].size, channels + -channels % LANES), np.float32)
    columns[:, :channels] = layer.weights.reshape(channels, -1).T
    _forward(below, columns, layer.bias, size, layer.pool, out, winners)
    return out, winners


@kernel
def _forward(
    below: Activity,
    columns: NDArray[np.float32],
    bias: NDArray[np.float32],
    size: int,
    pool: int,
    out: Activity,
    winners: NDArray[np.uint8],
) -> None:
    (count, wide, _, depth), side, area = below.shape, out.shape[1], pool * pool
    taps = np.arange(len(columns))
    taps += taps // (size * depth) * (wide - size) * depth
    # The places of one pool are adjacent.
    starts, n = np.zeros(count * side * side * area + BLOCK_ROWS, np.int64), 0
    for image, y, x, dy, dx in np.ndindex(count, side, side, pool, pool):
        starts[n] = ((image * wide + y * pool + dy) * wide + x * pool + dx) * depth
        n += 1
    source, sums = below.reshape(-1), np.empty((PLACES + BLOCK_ROWS, columns.shape[1]), np.float32)
    best, which = out.reshape(-1, len(bias)), winners.reshape(-1, len(bias))
    for first in range(0, n, PLACES):
        places, some = min(PLACES, n - first), starts[first:]
        for column in range(0, columns.shape[1], LANES):
            for row in range(0, places, BLOCK_ROWS):
                filter_block(source, some, taps, columns, sums, (row, column))
        for row in range(0, places, area):
            place = (first + row) // area
            for c in range(len(bias)):
                best[place, c], which[place, c] = -bias[c], 0
            for k in range(area):
                for c in range(len(bias)):
                    better = sums[row + k, c] > best[place, c]
                    which[place, c] = k if better else which[place, c]
                    best[place, c] = sums[row + k, c] if better else best[place, c]
            for c in range(len(bias)):
                best[place, c] += bias[c]
