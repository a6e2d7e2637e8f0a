"""Each step of the GPU path, from arrays to arrays, as functions that a worker can import.

The kernels are imported late: Triton may be missing, and a worker must first choose its mode.
"""

from contextlib import ExitStack
from unittest import mock

import numpy as np
import torch

from partwise._inference.searches import all_searches

# The interpreter's time goes by the number of programs. The kernels' own tests keep their blocks.
LARGE_BLOCKS = {
    "pyramid.BLOCK": 8192,
    "cells.GRADIENT_BLOCK": 8192,
    "cells.CELL_BLOCK": 2048,
    "patches.BLOCK": 1024,
}


def halve(device, image):
    from partwise._gpu.pyramid import halve

    return halve(torch.tensor(image, device=device)).cpu().numpy()


def samples(device, image, window):
    return _pyramid(device, image, window).samples(window).cpu().numpy()


def cells(device, image, window, signed):
    from partwise._gpu.cells import cells

    return cells(_pyramid(device, image, window), window, signed).cpu().numpy()


def match(device, leaves, grid):
    from partwise._gpu.cells import CELL_DEPTH
    from partwise._gpu.patches import match, prepare

    padded = np.pad(grid, ((0, 0), (0, 0), (0, CELL_DEPTH - grid.shape[2]))).astype(np.float16)
    return _arrays(match(prepare(leaves, device), torch.tensor(padded, device=device)))


def bottom_up(device, plan, leaves):
    from partwise._gpu.bottom_up import bottom_up
    from partwise._gpu.plan import stages_of

    return _arrays(bottom_up(stages_of(plan, device), torch.tensor(leaves, device=device)))


def select(device, evidence, objects, core, room):
    """The (object, y, x, evidence) of the roots that found room, and the count of all."""
    from partwise._gpu.proposals import select, sought

    chosen = sought(objects, np.arange(len(objects)), device)
    roots, count = _arrays(select(torch.tensor(evidence, device=device), chosen, core, room))
    return roots[: count[0], 0, :4], count[0]


def top_down(device, plan, evidence, roots):
    """The slots of each level, for roots that are (object, y, x)."""
    from partwise._gpu.plan import stages_of
    from partwise._gpu.top_down import top_down

    nodes = [[(*root, evidence[-1][root], 0, 0, 1, 0)] for root in roots]
    maps = [torch.tensor(each, device=device) for each in evidence]
    return _arrays(top_down(stages_of(plan, device), maps, _nodes(device, nodes)))


def parses(device, plan, evidence, roots):
    from partwise._gpu.parses import Levels

    return list(Levels(plan, top_down(device, plan, evidence, roots)))


def verify(device, verifiers, objects, leaves, image, step, margin, forest):
    from partwise._gpu.proposals import sought
    from partwise._gpu.verify import Sight, prepare, verify

    sight = Sight(torch.tensor(leaves, device=device), image, step, margin)
    chosen = sought(objects, np.arange(len(objects)), device)
    levels = [_nodes(device, level) for level in forest]
    return verify(prepare(verifiers, device), chosen, sight, levels).cpu().numpy()


def detect(device, detector, image, least_odds, limits=None):
    """Boxes, labels, log odds and parses. `limits` sets constants, as {"module.NAME": value}."""
    from partwise._gpu.detect import detect

    limits = (limits or {}) | (LARGE_BLOCKS if device.type == "cpu" else {})
    with ExitStack() as stack:
        for name, value in limits.items():
            stack.enter_context(mock.patch(f"partwise._gpu.{name}", value))
        found = detect(detector, device, all_searches(detector, None), image, least_odds)
    return *found[:3], [forest.tree(root, "root") for forest, root in found.roots]


def _pyramid(device, image, window):
    from partwise._gpu.pyramid import Pyramid

    return Pyramid(torch.tensor(image, device=device), window.rung)


def _nodes(device, values):
    return torch.tensor(np.array(values, np.int32), device=device)


def _arrays(tensors):
    return [each.cpu().numpy() for each in tensors]
