"""A CNN layer's forward pass: convolution, max pooling and ReLU, independent of the batch."""

import numpy as np
from numpy.typing import NDArray

from partwise._model.cnn import Layer
from partwise._simd import bare_kernel
from partwise._simd.emitting import LANES
from partwise._simd.filtering import filter_block
from partwise._simd.products import BLOCK_ROWS

Activity = NDArray[np.float32]  # (batch, side, side, channels)
# Sums for about this many places are made at a time, and pooled while they are in the cache.
PLACES = 256


def forward(layer: Layer, below: Activity, winners: NDArray[np.uint8] | None = None) -> Activity:
    """The layer's activations.

    `winners`, of their shape, gets the argmax within each pooling window, in reading order.
    """
    (count, wide, _, depth), (channels, size), pool = (
        below.shape,
        layer.weights.shape[:2],
        layer.pool,
    )
    out = np.empty(shape_above(layer, below), np.float32)
    taps = np.arange(size * size * depth)
    taps += taps // (size * depth) * (wide - size) * depth
    # The places of one pool are adjacent.
    y, x, dy, dx = np.indices((*out.shape[1:3], pool, pool)).reshape(4, -1)
    starts = np.arange(count)[:, None] * wide * wide + (y * pool + dy) * wide + x * pool + dx
    starts = np.append(starts * depth, [0] * BLOCK_ROWS)
    columns = np.zeros((len(taps), channels + -channels % LANES), np.float32)
    columns[:, :channels] = layer.weights.reshape(channels, -1).T
    sums = np.empty((PLACES + BLOCK_ROWS, columns.shape[1]), np.float32)
    which = np.empty(0, np.uint8) if winners is None else winners
    room = sums, out.reshape(-1, channels), which.reshape(-1, channels)
    _forward(below.reshape(-1), starts, taps, columns, layer.bias, pool * pool, room)
    return out


def shape_above(layer: Layer, below: Activity) -> tuple[int, int, int, int]:
    side = (below.shape[1] - layer.weights.shape[1] + 1) // layer.pool
    return len(below), side, side, len(layer.bias)


@bare_kernel
def _forward(
    source: Activity,
    starts: NDArray[np.int64],
    taps: NDArray[np.int64],
    columns: NDArray[np.float32],
    bias: NDArray[np.float32],
    area: int,
    room: tuple[Activity, Activity, NDArray[np.uint8]],
) -> None:
    sums, out, winners = room
    for first in range(0, len(out) * area, PLACES):
        places, some = min(PLACES, len(out) * area - first), starts[first:]
        for column in range(0, columns.shape[1], LANES):
            for row in range(0, places, BLOCK_ROWS):
                filter_block(source, some, taps, columns, sums, (row, column))
        for row in range(0, places, area):
            place = (first + row) // area
            # A pool has one place or four.
            a, b, c, d = (
                sums[row],
                sums[row + area // 4],
                sums[row + area // 2],
                sums[row + area - 1],
            )
            best = out[place]
            for i in range(len(bias)):
                best[i] = max(max(a[i], b[i]), max(c[i], d[i]), -bias[i]) + bias[i]
            if len(winners):
                which = winners[place]
                for i in range(len(bias)):
                    upper, lower = max(a[i], b[i], -bias[i]), max(c[i], d[i])
                    right = b[i] > max(a[i], -bias[i])
                    which[i] = 2 + (d[i] > c[i]) if lower > upper else np.int64(right)
