"""The leaves of a learned model, patches or edges, behind one set of functions."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from partwise._features import edges, patches
from partwise._features.cells import cells
from partwise._features.pyramid import Pyramid, Window
from partwise._model.edges import Edges
from partwise._model.leaves import Leaves

Filters = patches.Filters | NDArray[np.int8]

# Posed templates take a cell under this for blank paper. Higher makes more grain free, and loses
# fainter ink.
QUIET = 72

_prepared: WeakKeyDictionary[Leaves | Edges, Filters] = WeakKeyDictionary()


def prepare(leaves: Leaves | Edges) -> Filters:
    """The leaves laid out for the kernels, once."""
    if leaves not in _prepared:
        made = edges.edge_table(leaves) if isinstance(leaves, Edges) else patches.prepare(leaves)
        _prepared[leaves] = made
    return _prepared[leaves]


def leaf_evidence(filters: Filters, pyramid: Pyramid, window: Window) -> NDArray[np.int8]:
    """Each leaf's evidence at each cell, as (height, width, leaves). It may be scratch."""
    if isinstance(filters, patches.Filters):
        return patches.leaf_evidence(filters, pyramid, window)
    return edges.edge_evidence(filters, pyramid, window)


def cells_and_leaves(
    filters: Filters, pyramid: Pyramid, window: Window
) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
    """What posed templates are matched on. The cells are as (height, width, ORIENTATIONS)."""
    if isinstance(filters, patches.Filters):
        return patches.cells_and_leaves(filters, pyramid, window, QUIET)
    leaves = edges.edge_evidence(filters, pyramid, window)
    return cells(pyramid, window, signed=False), leaves


def on_blank_paper(filters: Filters) -> NDArray[np.int8]:
    paper = Pyramid(np.zeros((1, 1), np.uint8), 0)
    return leaf_evidence(filters, paper, Window(0, 0, 0, 1, 1))[0, 0].copy()
