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

from partwise._evidence.leaves import Filters, leaf_evidence, on_blank_paper, prepare
from partwise._evidence.patches import planes
from partwise._evidence.pyramid import Pyramid, Window
from partwise._inference.bottom_up import Maps
from partwise._inference.tiles import framed
from partwise._learning import clutter
from partwise._learning.lesson import Lesson
from partwise._learning.scenes import Kind, Scene
from partwise._model.edges import Edges
from partwise._model.leaves import UNIT_LENGTH, Leaves
from partwise._model.rungs import cell_size
from partwise._scratch import scratch
from partwise._vectors import kernel
from partwise._vectors.products import BLOCK_ROWS, multiply_block, pack_pairs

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
    lesson: Lesson, coder: Coder, label: int, count: int, rng: np.random.Generator
) -> list[Piece]:
    examples, gauge, pieces = lesson.classes[label], lesson.gauge(label), []
    for i in np.resize(rng.permutation(len(examples)), count):
        view = lesson.studio.view(examples[i], gauge, rng)
        centre, sides = view.box[:2], view.box[2:]
        corner = np.floor(centre - (0.5 + RIM) * sides - RIM_CELLS).clip(0).astype(int)
        extent = np.rint(2 * (centre - corner)).astype(int)
        window = Window(view.window.rung, *corner.tolist(), *extent.tolist())
        codes = coder.codes(leaf_evidence(coder.leaves, view.pyramid(), window))
        box = np.append(centre - corner, sides)
        pieces.append(Piece(codes, box[None], np.array([label]), view=True, complete=False))
    return pieces


def cut_from(lesson: Lesson, coder: Coder, scene: Scene, rng: np.random.Generator) -> list[Piece]:
    """Pieces of a scene, at rungs where the classes are sought."""
    rungs = [clutter.RUNG] * (CUTS // 2)
    if scene.kind != Kind.CLUTTER:
        labels = rng.integers(len(lesson.classes), size=CUTS).tolist()
        sizes = [lesson.classes[n][rng.integers(len(lesson.classes[n]))].size for n in labels]
        rungs = [int(lesson.gauge(n).rung(size)) for n, size in zip(labels, sizes, strict=True)]
    grey = scene.read()
    pyramid, pieces = Pyramid(grey, max(rungs)), []
    low, high = scene.boxes[:, 1::-1], scene.boxes[:, :1:-1]
    for rung in rungs:
        cell, whole = cell_size(rung), np.array(pyramid.extent(rung))
        extent = np.minimum(whole, SIDE)
        corners = rng.integers(whole - extent + 1, size=(TRIES, 2))
        spans = (np.hstack([corners, corners + extent]) * cell).astype(int)
        stride = math.ceil(cell)
        variety = [grey[y:below:stride, x:right:stride].std() for y, x, below, right in spans]
        corner = corners[np.argmax(variety)]
        window = Window(rung, *corner.tolist(), *extent.tolist())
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
