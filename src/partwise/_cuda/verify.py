"""Verification, for all classes in one launch: a program places, corrects and scores one box."""

# mypy: disable-error-code="no-untyped-def, assignment"

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.proposals import Sought
from partwise._cuda.tensors import upload
from partwise._cuda.top_down import EVIDENCE, FIELDS, INDEX, REST_X, REST_Y, VISIBLE, X, Y
from partwise._model.detector import CORRECTIONS, MAX_BINS, SCORE, LinearHead
from partwise._scoring.linear import HALF, MAX_CORRECTION, STEPS
from partwise._search.dense import LEAST_VISIBLE

# A program pools this many bins at a time.
BINS, WARPS = 16, 2
_SCORE, _CORRECTIONS = tl.constexpr(SCORE.start), tl.constexpr(CORRECTIONS.start)
_OUTPUTS = tl.constexpr(CORRECTIONS.stop)
_SLOT_BLOCK, _MAX_BINS = tl.constexpr(128), tl.constexpr(MAX_BINS)
_HALF, _LEAST_VISIBLE = tl.constexpr(HALF), tl.constexpr(LEAST_VISIBLE)


class LinearHeads(NamedTuple):
    """Every class's `LinearHead`, with their bins one after another."""

    grid: Tensor  # (classes, 4) the first bin, rows, columns, and a strip's width
    context: Tensor  # (classes,)
    trust: Tensor  # (classes,)
    bias: Tensor  # (classes, 5)
    weights: Tensor  # (bins, 5, leaves)
    unseen: Tensor  # (bins, leaves)
    occlusion_compensation: Tensor  # (classes,)


class Sight(NamedTuple):
    """What the linear head may look at."""

    leaves: Tensor  # (images, height, width, leaves)
    image: tuple[float, float, float, float]  # each image's top, bottom, left and right, in cells
    step: tuple[int, int]  # of the roots' lattice
    margin: tuple[int, int]  # nothing further from a root's cell is read


def prepare(of_classes: Sequence[LinearHead | None], device: torch.device) -> LinearHeads:
    """At least one class is trained. The rows of the others are never read."""
    linear_heads = [each for each in of_classes if each is not None]
    row = np.cumsum([each is not None for each in of_classes]) - 1
    shapes = np.array([each.unseen.shape[:2] for each in linear_heads])
    bins, leaves = shapes.prod(axis=1), linear_heads[0].unseen.shape[2]
    weights = [
        each.weights.reshape(len(each.bias), -1, leaves).swapaxes(0, 1) for each in linear_heads
    ]
    unseen = [each.unseen.reshape(-1, leaves) for each in linear_heads]
    grid = np.column_stack([np.cumsum(bins) - bins, shapes, [each.strip for each in linear_heads]])

    def by_class(name: str, dtype: type) -> Tensor:
        return upload(np.array([getattr(each, name) for each in linear_heads])[row], dtype, device)

    return LinearHeads(
        upload(grid[row], np.int32, device),
        by_class("context", np.float64),
        by_class("trust", np.float32),
        by_class("bias", np.float32),
        upload(np.concatenate(weights), np.float32, device),
        upload(np.concatenate(unseen), np.int8, device),
        by_class("forgiveness", np.float32),
    )


def verify(
    linear_heads: LinearHeads, templates: Sought, sight: Sight, forest: list[Tensor]
) -> Tensor:
    """For each tree, its corrected box as centre (y, x) and sides in cells, and its log odds.

    Those are NaN if too few of its leaves are visible. The box is in its own image's window.
    """
    tips, roots = forest[0], forest[-1]
    _, height, width, leaves = sight.leaves.shape
    out = roots.new_empty((len(roots), 5), dtype=torch.float64)
    _verify[(len(roots),)](
        *(sight.leaves, _uploaded_bounds(sight.image, out.device), roots, tips),
        *(templates[1:], tuple(linear_heads), out, tips.shape[1], height, width, *sight.step),
        *sight.margin,
        *(STEPS, MAX_CORRECTION, leaves, triton.next_power_of_2(leaves), BINS),
        num_warps=WARPS,
    )
    return out


@lru_cache(maxsize=256)
def _uploaded_bounds(bounds: tuple[float, ...], device: torch.device) -> Tensor:
    """Triton would round them to float32 as arguments."""
    return upload(bounds, np.float64, device)


@triton.jit(do_not_specialize=["slots", "height", "width", "down", "across", "above", "beside"])
def _verify(
    leaves,
    image,
    roots,
    tips,
    templates,
    linear_heads,
    out,
    slots,
    height,
    width,
    down,
    across,
    above,
    beside,
    STEPS: tl.constexpr,
    MAX_CORRECTION: tl.constexpr,
    LEAVES: tl.constexpr,
    LEAVES_UP: tl.constexpr,
    BINS: tl.constexpr,
):
    """LEAVES_UP is LEAVES, rounded up to a power of two."""
    threshold, gain, labels, centre, sides = templates
    tree = tl.program_id(0)
    root = roots + tree * FIELDS
    o = tl.load(root + INDEX)
    label = tl.load(labels + o)
    top, left = tl.load(root + Y) * down, tl.load(root + X) * across
    earlier = top // height * height  # the rows of the images before its own
    top -= earlier
    limit = (top - above, top + down + above, left - beside, left + across + beside)
    sight = (leaves + earlier.to(tl.int64) * width * LEAVES, width, image, limit)

    y, x, share = _locate(tips + tree * slots * FIELDS, slots, earlier)
    y, x = y + tl.load(centre + 2 * o), x + tl.load(centre + 2 * o + 1)
    tall, wide = tl.load(sides + 2 * o).to(tl.float64), tl.load(sides + 2 * o + 1).to(tl.float64)
    for _ in range(STEPS):
        box = (y, x, tall, wide)
        change = _linear(sight, linear_heads, label, box, _CORRECTIONS, 4, LEAVES, LEAVES_UP, BINS)
        y += _clipped(change[0], MAX_CORRECTION) * tall
        x += _clipped(change[1], MAX_CORRECTION) * wide
        tall *= tl.exp(_clipped(change[2], MAX_CORRECTION))
        wide *= tl.exp(_clipped(change[3], MAX_CORRECTION))

    box = (y, x, tall, wide)
    score = _linear(sight, linear_heads, label, box, _SCORE, 1, LEAVES, LEAVES_UP, BINS)[0]
    strength = (tl.load(root + EVIDENCE).to(tl.float32) - tl.load(threshold + o)) * tl.load(
        gain + o
    )
    for k in tl.static_range(4):
        tl.store(out + tree * 5 + k, box[k])
    odds = score + tl.load(linear_heads[2] + label) * strength
    tl.store(out + tree * 5 + 4, tl.where(share >= _LEAST_VISIBLE, odds, float("nan")))


@triton.jit
def _locate(tips, slots, earlier):
    """Where its visible leaves put a root between the points of its lattice, and their share."""
    y, x, count, every = 0, 0, 0, 0
    for first in range(0, slots, _SLOT_BLOCK):
        slot = first + tl.arange(0, _SLOT_BLOCK)
        node = tips + slot * FIELDS
        live = tl.load(node + INDEX, slot < slots, -1) >= 0
        every += tl.sum(live.to(tl.int32))
        live &= tl.load(node + VISIBLE, live, 0) != 0
        y += tl.sum(tl.load(node + Y, live, 0) - tl.load(node + REST_Y, live, 0))
        x += tl.sum(tl.load(node + X, live, 0) - tl.load(node + REST_X, live, 0))
        count += tl.sum(live.to(tl.int32))
    leaves = tl.cast(count, tl.float64)
    return (y - count * earlier + leaves / 2) / leaves, (x + leaves / 2) / leaves, leaves / every


@triton.jit
def _clipped(change, MOST: tl.constexpr):
    return tl.minimum(tl.maximum(change, -MOST), MOST).to(tl.float64)


@triton.jit
def _linear(
    sight,
    linear_heads,
    label,
    box,
    FIRST: tl.constexpr,
    COUNT: tl.constexpr,
    LEAVES: tl.constexpr,
    LEAVES_UP: tl.constexpr,
    BINS: tl.constexpr,
):
    """COUNT of a linear head's linear functions of the evidence, pooled in its grid over a box."""
    leaves, width, image, limit = sight
    grid, context, _, bias, weights, unseen, occlusion_compensation = linear_heads
    rows, columns = tl.load(grid + 4 * label + 1), tl.load(grid + 4 * label + 2)
    strip, start = tl.load(grid + 4 * label + 3), tl.arange(0, _MAX_BINS)[None, :]
    shortfalls = tl.zeros((_MAX_BINS,), tl.float32)
    reach = 1 + 2 * tl.load(context + label)
    tall, wide = box[2] * reach / rows, box[3] * reach / columns
    leaf = tl.arange(0, LEAVES_UP)[None, :]

    totals = ()
    for _k in tl.static_range(COUNT):
        totals += (tl.zeros((BINS,), tl.float32),)
    for first in range(0, rows * columns, BINS):
        bin = first + tl.arange(0, BINS)[:, None]
        y = box[0] + tall * (2 * (bin // columns) - rows + 1) / 2
        x = box[1] + wide * (2 * (bin % columns) - columns + 1) / 2
        top, height = _cells_of_bin(y, tall, limit[0], limit[1])
        left, breadth = _cells_of_bin(x, wide, limit[2], limit[3])
        seen = (tl.load(image) <= y) & (y <= tl.load(image + 1))
        seen &= (tl.load(image + 2) <= x) & (x <= tl.load(image + 3))
        live = (bin < rows * columns) & (leaf < LEAVES)

        features = tl.zeros((BINS, LEAVES_UP), tl.int32)
        corner = leaves + (top * width + left).to(tl.int64) * LEAVES + leaf
        widest = tl.max(breadth)
        for dy in range(tl.max(height)):
            for dx in range(widest):
                inside = seen & (dy < height) & (dx < breadth)
                values = tl.load(corner + (dy * width + dx) * LEAVES, live & inside, 0)
                features = tl.maximum(features, values.to(tl.int32))
        number = tl.load(grid + 4 * label).to(tl.int64) + bin
        features += tl.load(unseen + number * LEAVES + leaf, live & ~seen, 0).to(tl.int32)

        added = ()
        for k in tl.static_range(COUNT):
            row = tl.load(weights + (number * _OUTPUTS + FIRST + k) * LEAVES + leaf, live, 0.0)
            added += (totals[k] + tl.sum(features.to(tl.float32) * row, axis=1),)
        totals = added
        if FIRST == _SCORE:
            lack = tl.load(unseen + number * LEAVES + leaf, live, 0).to(tl.int32) - features
            line = tl.where(rows > columns, bin // columns, bin % columns)
            within = (start <= line) & (line < start + strip)
            within &= start + strip <= tl.maximum(rows, columns)
            by_bin = tl.sum(lack.to(tl.float32) * row, axis=1)[:, None]
            shortfalls += tl.sum(tl.where(within, by_bin, 0.0), axis=0)

    sums, forgiven = (
        (),
        tl.load(occlusion_compensation + label) * tl.maximum(tl.max(shortfalls), 0.0),
    )
    for k in tl.static_range(COUNT):
        sums += (tl.sum(totals[k]) + tl.load(bias + label * _OUTPUTS + FIRST + k) + forgiven,)
    return sums


@triton.jit
def _cells_of_bin(centre, side, low, high):
    """The first cell whose centre lies in a bin, or else the nearest, and how many there are."""
    half = tl.maximum(side, 1.0) / 2
    first, last = tl.floor(centre - half + _HALF), tl.floor(centre + half + _HALF)
    some = (first < high) & (last > low)  # false for NaN, so that nothing is read
    first, last = tl.maximum(first, low).to(tl.int32), tl.minimum(last, high).to(tl.int32)
    return tl.where(some, first, low), tl.where(some, last - first, 0)
