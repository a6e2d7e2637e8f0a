"""What joint training looks at: views of the examples and pieces of background, side by side.

A piece is kept as *codes*, from which any filters give their evidence by one matrix product:

    evidence = codes @ filters - chance

For patches the codes are the whitened patches, at the length of their evidence. For edges they are
the evidence itself, and the filters are the identity.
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
from partwise._simd.products import BLOCK_ROWS, multiply_block, pack_pairs
from partwise._training.data import clutter
from partwise._training.data.scenes import Kind, Scene
from partwise._training.data.training_set import TrainingSet

# A view keeps this share of its box's sides around it, and this many cells.
RIM, RIM_CELLS = 0.25, 3
# The side of a piece of background, in cells, and how many are cut from a scene at a time.
SIDE, CUTS = 80, 8
# Of this many places in a scene, the piece is cut where the grey varies most.
TRIES = 3
# Directions in which the filters reach less than this share of their furthest are left out of the
# codes, since rounding would drown them.
FAINTEST = 0.01
_SHIFT = 12  # bits of a filter's fraction


class Coder(NamedTuple):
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
    """The leaves' evidence on a board, as (leaves, height, width). It is scratch."""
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
    wide, products = np.zeros((room, depth), np.int16), np.empty((room, out.shape[2]), np.int32)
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


def coder_for(leaves: Leaves | Edges) -> Coder:
    if isinstance(leaves, Edges):
        same = np.eye(len(leaves), dtype=np.float32)
        return Coder(prepare(leaves), same, same, 0)
    filters = (leaves.filters / UNIT_LENGTH).astype(np.float32)
    return Coder(prepare(leaves), filters, np.linalg.pinv(filters, FAINTEST), leaves.chance)


class Piece(NamedTuple):
    codes: NDArray[np.int8]  # (height, width, depth)
    boxes: NDArray[np.float64]  # (n, 4) centre (y, x) and sides, in cells
    labels: NDArray[np.intp]
    view: bool  # whether its one box is to be found; other boxes are only known
    complete: bool  # whether all else in it is background


class Board(NamedTuple):
    """Pieces on blank paper, with the fields of all their boxes."""

    codes: NDArray[np.int8]
    core: tuple[int, int, int, int]  # on the top lattice
    boxes: NDArray[np.float64]
    labels: NDArray[np.intp]
    view: NDArray[np.bool_]
    complete: NDArray[np.bool_]  # (height, width)


def views_of(
    training_set: TrainingSet, coder: Coder, label: int, count: int, rng: np.random.Generator
) -> list[Piece]:
    examples, resolution, pieces = training_set.classes[label], training_set.resolution(label), []
    for i in np.resize(rng.permutation(len(examples)), count):
        view = training_set.augmenter.view(examples[i], resolution, rng)
        centre, sides = view.box[:2], view.box[2:]
        corner = np.floor(centre - (0.5 + RIM) * sides - RIM_CELLS).clip(0).astype(int)
        extent = np.rint(2 * (centre - corner)).astype(int)
        window = Window(view.window.pyramid_level, *corner.tolist(), *extent.tolist())
        codes = coder.codes(leaf_evidence(coder.leaves, view.pyramid(), window))
        box = np.append(centre - corner, sides)
        pieces.append(Piece(codes, box[None], np.array([label]), view=True, complete=False))
    return pieces


def cut_from(
    training_set: TrainingSet, coder: Coder, scene: Scene, rng: np.random.Generator
) -> list[Piece]:
    """Pieces of a scene, at pyramid levels where the classes are sought."""
    pyramid_levels = [clutter.PYRAMID_LEVEL] * (CUTS // 2)
    if scene.kind != Kind.CLUTTER:
        labels = rng.integers(len(training_set.classes), size=CUTS).tolist()
        sizes = [
            training_set.classes[n][rng.integers(len(training_set.classes[n]))].size for n in labels
        ]
        pyramid_levels = [
            int(training_set.resolution(n).pyramid_level(size))
            for n, size in zip(labels, sizes, strict=True)
        ]
    grey = scene.read()
    pyramid, pieces = Pyramid(grey, max(pyramid_levels)), []
    low, high = scene.boxes[:, 1::-1], scene.boxes[:, :1:-1]
    for pyramid_level in pyramid_levels:
        cell, whole = cell_size(pyramid_level), np.array(pyramid.extent(pyramid_level))
        extent = np.minimum(whole, SIDE)
        corners = rng.integers(whole - extent + 1, size=(TRIES, 2))
        spans = (np.hstack([corners, corners + extent]) * cell).astype(int)
        stride = math.ceil(cell)
        variety = [grey[y:below:stride, x:right:stride].std() for y, x, below, right in spans]
        corner = corners[np.argmax(variety)]
        window = Window(pyramid_level, *corner.tolist(), *extent.tolist())
        codes = coder.codes(leaf_evidence(coder.leaves, pyramid, window))
        boxes = np.hstack([(low + high) / 2 / cell - corner, (high - low) / cell])
        near = (np.abs(boxes[:, :2] - extent / 2) < (boxes[:, 2:] + extent) / 2).all(axis=1)
        complete = scene.kind == Kind.COMPLETE
        pieces.append(Piece(codes, boxes[near], scene.labels[near], False, complete))
    return pieces


def laid_out(
    pieces: Sequence[Piece],
    blank: NDArray[np.int8],
    step: NDArray[np.intp],
    margin: NDArray[np.intp],
) -> Board:
    """In rows, tallest first, with the margin that the passes need."""
    pieces = sorted(pieces, key=lambda piece: -len(piece.codes))
    sides = np.array([piece.codes.shape[:2] for piece in pieces])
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
    for piece, (top, left), (rows, columns) in zip(pieces, corners, sides, strict=True):
        codes[top : top + rows, left : left + columns] = piece.codes
        complete[top : top + rows, left : left + columns] = piece.complete
    counts = [len(piece.labels) for piece in pieces]
    boxes = np.concatenate([piece.boxes for piece in pieces])
    boxes[:, :2] += corners.repeat(counts, axis=0)
    labels = np.concatenate([piece.labels for piece in pieces])
    view = np.repeat([piece.view for piece in pieces], counts)
    return Board(codes, core, boxes, labels, view, complete)
