"""Mosaics, the batches of joint training: tiles of augmented samples and of background.

A tile is stored as *codes*, from which any filters give their evidence by one matrix product:

    evidence = codes @ filters - chance

For patch leaves the codes are the whitened patches, scaled to units of evidence. For edge leaves
they are the evidence itself, and the filters are the identity.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, leaf_evidence, on_blank_paper, prepare
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._model.edges import Edges
from partwise._model.leaves import UNIT_LENGTH, Leaves
from partwise._model.resolution import cell_size
from partwise._scratch import scratch
from partwise._search.bottom_up import Maps
from partwise._search.tiles import framed
from partwise._simd import kernel
from partwise._simd.arrays import empty, zeros
from partwise._simd.products import BLOCK_ROWS, multiply_block, pack_pairs
from partwise._training.data import clutter
from partwise._training.data.scenes import Kind, Scene
from partwise._training.data.training_set import TrainingSet

MARGIN = 0.25  # around a sample's box, as a share of its sides; more context makes steps slower
MARGIN_CELLS = 3  # added to that, so that the parts of small templates can move too
BACKGROUND_SIDE = 80  # of a background tile, in cells; more gives more negatives, and slower steps
TILES_PER_SCENE = 8  # more saves reading scenes, and gives less variety
PLACES_TRIED = 3  # for a background tile, which takes the busiest; more avoids blank paper
SINGULAR_CUTOFF = 0.01  # of the filters' pseudo-inverse; less amplifies rounding errors
_SHIFT = 12  # bits of a filter's fraction


class Encoder(NamedTuple):
    """Turns the evidence of `leaves` into codes."""

    leaves: Filters
    filters: NDArray[np.float32]  # (depth, leaves), each of length one
    inverse: NDArray[np.float32]  # (leaves, depth)
    chance: int

    def codes(self, evidence: NDArray[np.int8]) -> NDArray[np.int8]:
        flat = evidence.reshape(-1, evidence.shape[-1]) + np.float32(self.chance)
        codes = np.rint(flat @ self.inverse).clip(-128, 127).astype(np.int8)
        return codes.reshape(*evidence.shape[:-1], -1)

    @property
    def blank(self) -> NDArray[np.int8]:
        return self.codes(on_blank_paper(self.leaves))


def decoded(codes: NDArray[np.int8], filters: NDArray[np.float32], chance: int) -> Maps:
    """The leaves' evidence on a mosaic, as (leaves, height, width). It is scratch."""
    packed = pack_pairs(np.rint(filters * 2**_SHIFT).astype(np.int16))
    out = scratch("leaves", (*codes.shape[:2], filters.shape[1]), np.int8)
    _decode(codes, packed, chance, out)
    return planes(out)


@kernel
def _decode(
    codes: NDArray[np.int8], packed: NDArray[np.int16], chance: int, out: NDArray[np.int8]
) -> None:
    height, width, depth = codes.shape
    room = -(-width // BLOCK_ROWS) * BLOCK_ROWS
    wide, products = zeros((room, depth), np.int16), empty((room, out.shape[2]), np.int32)
    into, sums = wide.reshape(-1), products.reshape(-1)
    bias = np.int32((1 << _SHIFT - 1) - (chance << _SHIFT))
    for y in range(height):
        line, evidence = codes[y].reshape(-1), out[y].reshape(-1)
        for i in range(len(line)):
            into[i] = line[i]
        for row in range(0, width, BLOCK_ROWS):
            for block in range(len(packed)):
                multiply_block(wide, row, packed, block, products)
        for i in range(len(evidence)):
            evidence[i] = np.int32(sums[i] + bias) >> _SHIFT


def encoder_for(leaves: Leaves | Edges) -> Encoder:
    if isinstance(leaves, Edges):
        same = np.eye(len(leaves), dtype=np.float32)
        return Encoder(prepare(leaves), same, same, 0)
    filters = (leaves.filters / UNIT_LENGTH).astype(np.float32)
    return Encoder(
        prepare(leaves), filters, np.linalg.pinv(filters, SINGULAR_CUTOFF), leaves.chance
    )


class Tile(NamedTuple):
    codes: NDArray[np.int8]  # (height, width, depth)
    boxes: NDArray[np.float64]  # (n, 4) centre (y, x) and sides, in cells
    labels: NDArray[np.intp]
    is_sample: bool  # whether its one box is a positive; boxes in background are only not negative
    complete: bool  # whether all else in it is background


class Mosaic(NamedTuple):
    """Tiles on blank paper. `boxes`, `labels` and `is_sample` have a row for each box."""

    codes: NDArray[np.int8]
    core: tuple[int, int, int, int]  # on the top lattice
    boxes: NDArray[np.float64]
    labels: NDArray[np.intp]
    is_sample: NDArray[np.bool_]
    complete: NDArray[np.bool_]  # (height, width)


def sample_tiles(
    training_set: TrainingSet, encoder: Encoder, label: int, count: int, rng: np.random.Generator
) -> list[Tile]:
    examples, resolution, tiles = training_set.classes[label], training_set.resolution(label), []
    for i in np.resize(rng.permutation(len(examples)), count):
        sample = training_set.augmenter.sample(examples[i], resolution, rng)
        centre, sides = sample.box[:2], sample.box[2:]
        corner = np.floor(centre - (0.5 + MARGIN) * sides - MARGIN_CELLS).clip(0).astype(int)
        extent = np.rint(2 * (centre - corner)).astype(int)
        window = Window(sample.window.pyramid_level, *corner.tolist(), *extent.tolist())
        codes = encoder.codes(leaf_evidence(encoder.leaves, sample.pyramid(), window))
        box = np.append(centre - corner, sides)
        tiles.append(Tile(codes, box[None], np.array([label]), is_sample=True, complete=False))
    return tiles


def background_tiles(
    training_set: TrainingSet, encoder: Encoder, scene: Scene, rng: np.random.Generator
) -> list[Tile]:
    """Tiles of a scene, at the pyramid levels where random examples would be found."""
    pyramid_levels = [clutter.PYRAMID_LEVEL] * (TILES_PER_SCENE // 2)
    if scene.kind != Kind.CLUTTER:
        pyramid_levels = []
        for label in rng.integers(len(training_set.classes), size=TILES_PER_SCENE).tolist():
            examples = training_set.classes[label]
            size = examples[rng.integers(len(examples))].size
            pyramid_levels.append(int(training_set.resolution(label).pyramid_level(size)))
    grey = scene.read()
    pyramid, tiles = Pyramid(grey, max(pyramid_levels)), []
    low, high = scene.boxes[:, 1::-1], scene.boxes[:, :1:-1]
    for pyramid_level in pyramid_levels:
        cell, whole = cell_size(pyramid_level), np.array(pyramid.extent(pyramid_level))
        extent = np.minimum(whole, BACKGROUND_SIDE)
        corners = rng.integers(whole - extent + 1, size=(PLACES_TRIED, 2))
        spans = (np.hstack([corners, corners + extent]) * cell).astype(int)
        stride = math.ceil(cell)
        variety = [grey[y:below:stride, x:right:stride].std() for y, x, below, right in spans]
        corner = corners[np.argmax(variety)]
        window = Window(pyramid_level, *corner.tolist(), *extent.tolist())
        codes = encoder.codes(leaf_evidence(encoder.leaves, pyramid, window))
        boxes = np.hstack([(low + high) / 2 / cell - corner, (high - low) / cell])
        near = (np.abs(boxes[:, :2] - extent / 2) < (boxes[:, 2:] + extent) / 2).all(axis=1)
        complete = scene.kind == Kind.COMPLETE
        tiles.append(Tile(codes, boxes[near], scene.labels[near], False, complete))
    return tiles


def mosaic_of(
    tiles: Sequence[Tile],
    blank: NDArray[np.int8],
    step: NDArray[np.intp],
    margin: NDArray[np.intp],
) -> Mosaic:
    """Shelf packing: in rows, tallest first, with the margin that the passes need."""
    tiles = sorted(tiles, key=lambda tile: -len(tile.codes))
    sides = np.array([tile.codes.shape[:2] for tile in tiles])
    width = max(math.isqrt(sides.prod(axis=1).sum()) * 5 // 4, sides[:, 1].max())
    corners, top, left, bottom = np.empty_like(sides), 0, 0, 0
    for n, (rows, columns) in enumerate(sides.tolist()):
        if left + columns > width:
            top, left = bottom, 0
        corners[n] = top, left
        left, bottom = left + columns, max(bottom, top + rows)
    window, core = framed(Window(0, 0, 0, *(corners + sides).max(axis=0).tolist()), step, margin)
    corners += margin

    codes = np.tile(blank, (window.height, window.width, 1))
    complete = np.zeros(codes.shape[:2], bool)
    for tile, (top, left), (rows, columns) in zip(tiles, corners, sides, strict=True):
        codes[top : top + rows, left : left + columns] = tile.codes
        complete[top : top + rows, left : left + columns] = tile.complete
    counts = [len(tile.labels) for tile in tiles]
    boxes = np.concatenate([tile.boxes for tile in tiles])
    boxes[:, :2] += corners.repeat(counts, axis=0)
    labels = np.concatenate([tile.labels for tile in tiles])
    is_sample = np.repeat([tile.is_sample for tile in tiles], counts)
    return Mosaic(codes, core, boxes, labels, is_sample, complete)
