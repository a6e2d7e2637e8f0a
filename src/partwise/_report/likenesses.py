"""Pictures of parts as their mean shapes: each leaf's picture, laid where it is at rest."""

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

# A learned leaf has no greys of its own. Its picture is the mean of this many places that it
# matches best, on each of this many sheets of random strokes, and is this many cells wide.
AVERAGED, SHEETS, CELLS = 6, 8, 5
# The longest side that is drawn at full size, in pixels.
LONGEST = 2048


class Palette(NamedTuple):
    ink: NDArray[np.float32]  # (leaves, height, width), from 0 to 1
    weight: NDArray[np.float32]  # (height, width), where leaves overlap
    cell: tuple[float, float]  # in its pixels


def learned_palette(leaves: Leaves | Edges, on_dark: bool) -> Palette:
    filters, cell = prepare(leaves), round(cell_size(clutter.PYRAMID_LEVEL))
    side, rim, rng = CELLS * cell, CELLS // 2, np.random.default_rng(0)
    total = np.zeros((len(leaves), side, side), np.float32)
    for each in rng.spawn(SHEETS):
        sheet = clutter.as_seen(clutter.drawn_sheet(each), on_dark, rng)
        rows, columns = (length // cell - 2 * rim for length in sheet.shape)
        window = Window(clutter.PYRAMID_LEVEL, rim, rim, rows, columns)
        evidence = leaf_evidence(filters, Pyramid(sheet, clutter.PYRAMID_LEVEL), window)
        best = np.argpartition(evidence.reshape(rows * columns, -1), -AVERAGED, axis=0)[-AVERAGED:]
        ink = np.abs(sheet - np.median(sheet)).astype(np.float32)
        patches = sliding_window_view(ink / ink.max(), (side, side))
        total += patches[cell * (best // columns), cell * (best % columns)].mean(axis=0) / SHEETS
    total[on_blank_paper(filters) > FULL_EVIDENCE // 5] = 0
    along = np.hanning(side + 2)[1:-1].astype(np.float32)
    return Palette((1.8 * total - 0.3).clip(0, 1), np.outer(along, along), (cell, cell))


def built_palette(leaves: PixelTemplates | Edges) -> Palette:
    if isinstance(leaves, PixelTemplates):
        return Palette(leaves.ink, np.ones(leaves.cell, np.float32), leaves.cell)
    y, x = np.indices((7, 7)) - 3
    angle = np.pi * np.arange(DIRECTIONS)[:, None, None] / DIRECTIONS
    ink = (1.2 - np.abs(y * np.cos(angle) + x * np.sin(angle))).clip(0, 1)
    return Palette(ink.astype(np.float32), np.ones((7, 7), np.float32), (1, 1))


def at_rest(hierarchy: Hierarchy, height: int, part: int) -> NDArray[np.float64]:
    """A part's leaves, as rows of leaf, y and x in cells. It takes its likeliest alternatives."""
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


def mean_shape(palette: Palette, leaves: NDArray[np.float64], side: int) -> Grey:
    """Dark on white, in a square."""
    places = (leaves[:, 1:] - leaves[:, 1:].min(axis=0)) * palette.cell
    corners = np.rint(places * min(1, LONGEST / (places.max() + 1))).astype(int)
    (height, width), extent = palette.weight.shape, corners.max(axis=0) + palette.weight.shape
    corners += (extent.max() - extent) // 2
    ink, weight = np.zeros((2, extent.max(), extent.max()), np.float32)
    for leaf, (y, x) in zip(leaves[:, 0].astype(int), corners, strict=True):
        ink[y : y + height, x : x + width] += palette.ink[leaf] * palette.weight
        weight[y : y + height, x : x + width] += palette.weight
    shape = ink / np.maximum(weight, 0.4)
    grey = np.rint(WHITE * (1 - shape / max(0.5, shape.max()))).astype(np.uint8)
    return np.asarray(Image.fromarray(grey).resize((side, side), Image.Resampling.BICUBIC))
