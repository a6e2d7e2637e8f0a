"""A backbone's tokens: of boxes, and of whole images, where they are leaves that propose boxes."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import Boxes, boxes_about, centres_of, sides_of
from partwise._geometry.pose import points_of
from partwise._geometry.warp import octave_for, warp_one
from partwise._model.backbone import BOXED, RINGS, SIDE, BackboneHead
from partwise._model.examples import NEUTRAL
from partwise._scoring.swatches import Planes
from partwise._threads import in_parallel

if TYPE_CHECKING:
    from partwise._backbone.network import Network

Floats = NDArray[np.float32]

# Red, green and blue from Cb and Cr, as in JPEG.
FROM_CHROMA = np.array([[0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
# Boxes that the network takes at a time. A last batch is not filled up.
BATCH = 8
# The most that one step of regression may do: in sides to the centre, and to the log of a side.
MAX_STEP = 0.5
# An image's tokens are at least this many pixels apart. Fewer propose smaller objects, and the time
# grows with the square.
FINEST_TOKEN = 34.0
# Its tiles have up to this many tokens each way, and so many more around them.
TILE = 32
OVERLAP = 2
# The windows that propose, as the tokens in the box: (rows, columns).
WINDOWS = (5, 5), (3, 7), (7, 3), (3, 3)

_ring = np.abs(np.mgrid[:SIDE, :SIDE] - SIDE // 2).max(axis=0).clip(1).ravel() - 1
_RINGS = (np.eye(_ring.max() + 1)[_ring] / np.bincount(_ring)).T.astype(np.float32)


class Pooled(NamedTuple):
    """The means of boxes' tokens."""

    rings: Floats  # (n, RINGS, depth)
    lines: Floats  # (n, 2, SIDE, depth) of each row, and of each column, across the box


def pictures(image: Planes, frames: NDArray[np.complex128], shape: tuple[int, int]) -> Floats:
    """In red, green and blue. A frame is a centre, and the steps to the right and down."""
    planes = np.full((3, len(frames), *shape), NEUTRAL, np.float32)
    for pyramid, out in zip((image.grey, *image.chroma), planes, strict=False):
        octaves = np.minimum(
            octave_for(np.abs(frames[:, 1:]).max(axis=1)), len(pyramid.octaves) - 1
        )
        for n, octave in enumerate(octaves.tolist()):
            warp_one(pyramid.octaves[octave], *(frames[n] / 2**octave).tolist(), out[n])
    return planes[0, ..., None] + np.moveaxis(planes[1:] - NEUTRAL, 0, -1) @ FROM_CHROMA


def box_pictures(image: Planes, boxes: Boxes, stride: int) -> Floats:
    down, right = sides_of(boxes).T / (BOXED * stride)
    return pictures(
        image, np.column_stack([centres_of(boxes), right, 1j * down]), (SIDE * stride,) * 2
    )


def pooled(network: "Network", shown: Floats) -> Pooled:
    tokens = network.tokens(shown)
    lines = np.stack([tokens[:, :, 1:-1].mean(axis=2), tokens[:, 1:-1].mean(axis=1)], axis=1)
    return Pooled(_RINGS @ tokens.reshape(len(tokens), SIDE * SIDE, -1), lines)


def pooled_boxes(network: "Network", image: Planes, boxes: Boxes) -> Pooled:
    if not len(boxes):
        return Pooled(*(np.empty((0, *n, network.depth), np.float32) for n in ([RINGS], [2, SIDE])))

    def batch(first: int) -> Pooled:
        return pooled(network, box_pictures(image, boxes[first : first + BATCH], network.stride))

    return joined(list(in_parallel(batch, range(0, len(boxes), BATCH))))


def joined(every: Sequence[Pooled]) -> Pooled:
    return Pooled(*map(np.concatenate, zip(*every, strict=True)))


def log_odds(heads: Sequence[BackboneHead], rings: Floats) -> NDArray[np.float64]:
    """As (boxes, heads)."""
    weights = np.array([each.weights for each in heads])
    return np.einsum("nrd,hrd->nh", rings, weights, dtype=float) + [each.bias for each in heads]


def regressed(heads: Sequence[BackboneHead], boxes: Boxes, lines: Floats) -> Boxes:
    """Each box by its own head."""
    weights = np.array([each.regression for each in heads])
    moves = np.einsum("nasd,nksd->kna", lines, weights, dtype=float)
    moves += np.array([each.regression_bias for each in heads]).T[..., None]
    (shift, stretch), sides = moves.clip(-MAX_STEP, MAX_STEP), sides_of(boxes)
    return boxes_about(centres_of(boxes) + points_of(shift * sides), sides * np.exp(stretch))


def proposed(
    network: "Network", image: Planes, heads: Sequence[BackboneHead], sizes: NDArray[np.float64]
) -> tuple[Boxes, NDArray[np.intp], NDArray[np.float64]]:
    """The boxes where a head's log odds peak, that head, and those odds.

    `sizes` are each head's least and greatest. A box is 3 to 5 tokens across, so none is proposed
    that is under 3 times FINEST_TOKEN.
    """
    from scipy import ndimage

    weights, shape = np.array([each.weights for each in heads]), np.array(image.grey.shape)
    found = [(np.empty((0, 4)), np.empty(0, np.intp), np.empty(0))]
    first, last = max(FINEST_TOKEN, sizes.min() / BOXED), min(sizes.max(), shape.max()) / 3
    for step in first * 2 ** (np.arange(math.floor(2 * math.log2(last / first)) + 1) / 2):
        if not ((sizes[:, 0] <= BOXED * step * 1.2) & (sizes[:, 1] >= 3 * step)).any():
            continue
        votes = np.einsum("yxd,hrd->rhyx", _token_grid(network, image, step), weights)
        for rows, columns in WINDOWS:
            nested = [(max(1, rows + n), max(1, columns + n)) for n in (-2, 0, 2)]
            odds, inner = np.array([each.bias for each in heads])[:, None, None], (0, 0)
            for own, outer in zip(votes, nested, strict=True):
                sums = [
                    math.prod(each)
                    and math.prod(each) * ndimage.uniform_filter(own, (1, *each), mode="nearest")
                    for each in (outer, inner)
                ]
                odds = odds + (sums[0] - sums[1]) / (math.prod(outer) - math.prod(inner))
                inner = outer
            size = step * math.sqrt(rows * columns)
            fitting = (sizes[:, 0] <= 1.3 * size) & (size <= 1.3 * sizes[:, 1])
            peaks = odds == ndimage.maximum_filter(odds, (1, 3, 3))
            head, y, x = np.nonzero(peaks & fitting[:, None, None])
            sides = np.tile(step * np.array([rows, columns]), (len(y), 1))
            found.append(
                (boxes_about(step * (x + 0.5 + 1j * (y + 0.5)), sides), head, odds[head, y, x])
            )
    boxes, head, odds = map(np.concatenate, zip(*found, strict=True))
    return boxes, head, odds


def _token_grid(network: "Network", image: Planes, step: float) -> Floats:
    """The image's tokens, `step` pixels apart, as (rows, columns, depth)."""
    rows, columns = (math.ceil(each / step) for each in image.grey.shape)
    grid, pixel = np.empty((rows, columns, network.depth), np.float32), step / network.stride

    def fill(spans: tuple[tuple[int, ...], ...]) -> None:
        (top, bottom, above, below), (left, right, before, after) = spans
        frame = np.array([[step * complex(before + after, above + below) / 2, pixel, 1j * pixel]])
        shape = (below - above) * network.stride, (after - before) * network.stride
        tokens = network.tokens(pictures(image, frame, shape))[0]
        grid[top:bottom, left:right] = tokens[
            top - above : bottom - above, left - before : right - before
        ]

    list(in_parallel(fill, product(_spans(rows), _spans(columns))))
    return grid


def _spans(length: int) -> Iterator[tuple[int, ...]]:
    """Each tile's own tokens, and those that it sees."""
    count = math.ceil(length / TILE)
    for n in range(count):
        first, last = length * n // count, length * (n + 1) // count
        yield first, last, max(0, first - OVERLAP), min(length, last + OVERLAP)
