"""The leaves of a learned model, patches or edges, behind one set of functions.

The maps of a stack's images lie one below another.
"""

import numpy as np
import torch
from torch import Tensor

from partwise._cuda import patches
from partwise._cuda.cells import cells
from partwise._cuda.edges import edge_evidence
from partwise._cuda.pyramid import Pyramid
from partwise._cuda.tensors import upload
from partwise._errors import PartwiseError
from partwise._features.edges import edge_table
from partwise._features.leaves import QUIET
from partwise._features.pyramid import Window
from partwise._model.edges import Edges
from partwise._model.leaves import PATCH_CELLS, Leaves

Filters = patches.Filters | Tensor

_RIM = PATCH_CELLS // 2


def prepare(leaves: Leaves | Edges, device: torch.device) -> Filters:
    if isinstance(leaves, Edges):
        return upload(edge_table(leaves), np.int8, device)
    if leaves.features is not None:
        raise PartwiseError("this model has leaves from a network, which run only on the CPU")
    return patches.prepare(leaves, device)


def leaf_evidence(filters: Filters, pyramid: Pyramid, window: Window) -> tuple[Tensor, Tensor]:
    """Each leaf's evidence at each cell, as (y, x, leaves) and as (leaves, y, x)."""
    if isinstance(filters, Tensor):
        return edge_evidence(filters, pyramid, window)
    return patches.match(filters, cells(pyramid, window.grown(_RIM), filters.signed))


def cells_and_leaves(filters: Filters, pyramid: Pyramid, window: Window) -> tuple[Tensor, Tensor]:
    """What variants are matched on: (images, y, x, CELL_DEPTH), and (leaves, y, x)."""
    if isinstance(filters, Tensor):
        return cells(pyramid, window, signed=False), edge_evidence(filters, pyramid, window)[1]
    grid = cells(pyramid, window.grown(_RIM), filters.signed, QUIET)
    return grid[:, _RIM:-_RIM, _RIM:-_RIM], patches.match(filters, grid)[1]
