"""Leaves and parts for models that are built by hand."""

import numpy as np

from partwise._model.pixel_templates import INK, PAPER
from partwise.compose import Part

BAR = np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0]])
LEAVES = {"H": BAR, "V": BAR.T, "D": np.eye(3)}
CELL = 3
TEE = Part(
    "T", [("H", (0, 0)), ("H", (1, 0)), ("H", (2, 0)), ("V", (1, 1))], spread=0.2, joint=True
)
ELL = Part(
    "L", [("V", (0, 0)), ("V", (0, 1)), ("H", (1, 2)), ("H", (2, 2))], spread=0.2, joint=True
)


def page(columns, rows, *placed):
    """A clean image with each (leaf, x, y) in its cell."""
    ink = np.zeros((rows * CELL, columns * CELL))
    for name, x, y in placed:
        ink[y * CELL : (y + 1) * CELL, x * CELL : (x + 1) * CELL] = LEAVES[name]
    return np.rint(PAPER + (INK - PAPER) * ink).astype(np.uint8)


def written(part, x, y):
    """The leaves of a part of level 1, for `page`."""
    return [(name, x + dx, y + dy) for name, (dx, dy) in part.children]


def cell_of(node, step=1):
    return tuple(int(each // (CELL * step)) for each in node.xy)
