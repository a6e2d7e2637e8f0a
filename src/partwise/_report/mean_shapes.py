"""A part's picture: the pictures of its leaves, each pasted at its undeformed position."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from partwise._features.leaves import leaf_evidence, on_blank_paper, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise._model.edges import DIRECTIONS, Edges
from partwise._model.examples import WHITE, Grey
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import FULL_EVIDENCE, Leaves
from partwise._model.pixel_templates import PixelTemplates
from partwise._model.resolution import cell_size
from partwise._training.data import clutter

# A learned leaf is a filter, so its picture is the mean of its best matches among random strokes.
# The matches that are taken from each sheet of strokes. More are smoother, and less typical.
MATCHES_A_SHEET = 6
# The sheets that are drawn. More are smoother, and take longer.
SHEETS = 8
# The side of a leaf's picture, in cells. More shows context that the leaf does not see.
CELLS = 5
# The leaves of a part that is longer than this, in pixels, are moved closer, to bound memory.
MAX_SIDE = 2048


class LeafImages(NamedTuple):
    ink: NDArray[np.float32]  # (leaves, height, width), from 0 to 1
    weight: NDArray[np.float32]  # (height, width), for blending leaves that overlap
    cell: tuple[float, float]  # a cell's height and width, in the pixels of `ink`


def learned_leaf_images(leaves: Leaves | Edges, on_dark: bool) -> LeafImages:
    filters, cell = prepare(leaves), round(cell_size(clutter.PYRAMID_LEVEL))
    side, rim, rng = CELLS * cell, CELLS // 2, np.random.default_rng(0)
    total = np.zeros((len(leaves), side, side), np.float32)
    for each in rng.spawn(SHEETS):
        sheet = clutter.as_seen(clutter.drawn_sheet(each), on_dark, rng)
        rows, columns = (length // cell - 2 * rim for length in sheet.shape)
        window = Window(clutter.PYRAMID_LEVEL, rim, rim, rows, columns)
        evidence = leaf_evidence(filters, Pyramid(sheet, clutter.PYRAMID_LEVEL), window)
        best = np.argpartition(evidence.reshape(rows * columns, -1), -MATCHES_A_SHEET, axis=0)[
            -MATCHES_A_SHEET:
        ]
        ink = np.abs(sheet - np.median(sheet)).astype(np.float32)
        patches = sliding_window_view(ink / ink.max(), (side, side))
        total += patches[cell * (best // columns), cell * (best % columns)].mean(axis=0) / SHEETS
    total[on_blank_paper(filters) > FULL_EVIDENCE // 5] = 0
    along = np.hanning(side + 2)[1:-1].astype(np.float32)
    return LeafImages((1.8 * total - 0.3).clip(0, 1), np.outer(along, along), (cell, cell))


def built_leaf_images(leaves: PixelTemplates | Edges) -> LeafImages:
    if isinstance(leaves, PixelTemplates):
        return LeafImages(leaves.ink, np.ones(leaves.cell, np.float32), leaves.cell)
    y, x = np.indices((7, 7)) - 3
    angle = np.pi * np.arange(DIRECTIONS)[:, None, None] / DIRECTIONS
    ink = (1.2 - np.abs(y * np.cos(angle) + x * np.sin(angle))).clip(0, 1)
    return LeafImages(ink.astype(np.float32), np.ones((7, 7), np.float32), (1, 1))


def leaf_positions(hierarchy: Hierarchy, height: int, part: int) -> NDArray[np.float64]:
    """A part's leaves, undeformed, as rows of (leaf, y, x) in cells.

    Of each mixture it takes the alternative with the highest prior.
    """
    rows = np.array([[part, 0.0, 0.0]])
    for level, step in list(zip(hierarchy.levels[:height], hierarchy.steps, strict=False))[::-1]:
        below = []
        for number, y, x in rows:
            first, last = level.mixture[int(number) :][:2]
            likeliest = first + level.prior[first:last].argmax()
            links = slice(*level.first[likeliest:][:2])
            rigid = (level.spread[links] == 0) * (np.array(level.stride) - 1) / 2
            places = (y, x) + (level.offset[links] - rigid) * step
            below.append(np.column_stack([level.child[links], places]))
        rows = np.unique(np.vstack(below), axis=0)
    return rows


def mean_shape(leaf_images: LeafImages, leaves: NDArray[np.float64], side: int) -> Grey:
    """The rows of `leaf_positions`, drawn dark on white in a square of `side` pixels."""
    places = (leaves[:, 1:] - leaves[:, 1:].min(axis=0)) * leaf_images.cell
    corners = np.rint(places * min(1, MAX_SIDE / (places.max() + 1))).astype(int)
    (height, width), extent = (
        leaf_images.weight.shape,
        corners.max(axis=0) + leaf_images.weight.shape,
    )
    corners += (extent.max() - extent) // 2
    ink, weight = np.zeros((2, extent.max(), extent.max()), np.float32)
    for leaf, (y, x) in zip(leaves[:, 0].astype(int), corners, strict=True):
        ink[y : y + height, x : x + width] += leaf_images.ink[leaf] * leaf_images.weight
        weight[y : y + height, x : x + width] += leaf_images.weight
    shape = ink / np.maximum(weight, 0.4)
    grey = np.rint(WHITE * (1 - shape / max(0.5, shape.max()))).astype(np.uint8)
    return np.asarray(Image.fromarray(grey).resize((side, side), Image.Resampling.BICUBIC))
