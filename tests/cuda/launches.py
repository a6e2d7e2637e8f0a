"""Each step of the GPU path, from arrays to arrays, as functions that a worker can import.

The kernels are imported late: Triton may be missing, and a worker must first choose its mode.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import torch

from partwise import Model

# The interpreter's time goes by the number of programs. The kernels' own tests keep their blocks.
LARGE_BLOCKS = {
    "pyramid.BLOCK": 32768,
    "cells.GRADIENT_BLOCK": 32768,
    "cells.CELL_BLOCK": 8192,
    "patches.BLOCK": 4096,
    "edges.BLOCK": 32768,
    "stamps.BLOCK": 4096,
    "bottom_up.SPREAD_BLOCK": 8192,
    "bottom_up.COMPOSE_BLOCK": 8192,
    "top_down.BLOCK": 8192,
    "verify.BINS": 64,
    "index.ROOTS": 256,
    "index.OBJECTS": 32,
    "shortlist.LEADERS": 2048,
    "shortlist.ROOTS": 128,
    "poses.TREES": 64,
    "poses.SLOTS": 256,
    "fitting.FITS": 16,
    "fitting.PLACES": 32768,
    "warps.BLOCK": 32768,
}


@contextmanager
def constants(values):
    """Set some, as {"module.NAME": value}."""
    with ExitStack() as stack:
        for name, value in values.items():
            stack.enter_context(mock.patch(f"partwise._cuda.{name}", value))
        yield


def as_cuda(device, limits=None):
    """A context in which "cuda" means `device`."""
    from partwise._cuda.machine import Gpu

    blocks = LARGE_BLOCKS if device.type == "cpu" else {}
    return constants(blocks | {"devices._current_gpu": lambda: Gpu(device)} | (limits or {}))


def halve(device, images):
    from partwise._cuda.pyramid import halve

    return halve(torch.tensor(images, device=device)).cpu().numpy()


def samples(device, images, window):
    return _pyramid(device, images, window).samples(window).cpu().numpy()


def cells(device, images, window, signed, quiet=0):
    from partwise._cuda.cells import cells

    return cells(_pyramid(device, images, window), window, signed, quiet).cpu().numpy()


def match(device, leaves, grids):
    from partwise._cuda.patches import match, prepare

    return _arrays(match(prepare(leaves, device), torch.tensor(_padded(grids), device=device)))


def bottom_up(device, plan, leaves):
    from partwise._cuda.bottom_up import bottom_up
    from partwise._cuda.plan import stages_of

    return _arrays(bottom_up(stages_of(plan, device), torch.tensor(leaves, device=device)))


def select(device, evidence, templates, core, room, images=1):
    """The (object, y, x, evidence) of the roots that found room, and the count of all."""
    from partwise._cuda.proposals import select, sought

    chosen = sought(templates, np.arange(len(templates)), device)
    roots, count = _arrays(
        select(torch.tensor(evidence, device=device), chosen, core, room, images)
    )
    return roots[: count[0], 0, :4], count[0]


def top_down(device, plan, evidence, roots):
    """The slots of each level, for roots that are (object, y, x)."""
    from partwise._cuda.top_down import top_down

    from partwise._cuda.plan import stages_of

    nodes = [[(*root, evidence[-1][root], 0, 0, 1, 0)] for root in roots]
    maps = [torch.tensor(each, device=device) for each in evidence]
    return _arrays(top_down(stages_of(plan, device), maps, _nodes(device, nodes)))


def parses(device, plan, evidence, roots):
    from partwise._cuda.parses import Levels

    return list(Levels(plan, top_down(device, plan, evidence, roots)))


def verify(device, linear_heads, templates, leaves, image, step, margin, forest):
    from partwise._cuda.proposals import sought
    from partwise._cuda.verify import Sight, prepare, verify

    sight = Sight(torch.tensor(leaves, device=device), image, step, margin)
    chosen = sought(templates, np.arange(len(templates)), device)
    levels = [_nodes(device, level) for level in forest]
    return verify(prepare(linear_heads, device), chosen, sight, levels).cpu().numpy()


def gradient_bins(device, images, window):
    from partwise._cuda.edges import gradient_bins

    return gradient_bins(_pyramid(device, images, window), window).cpu().numpy()


def edge_evidence(device, edges, images, window):
    from partwise._cuda.leaves import leaf_evidence, prepare

    return _arrays(leaf_evidence(prepare(edges, device), _pyramid(device, images, window), window))


def built_maps(device, leaves, image, window):
    from partwise._cuda.fields import built_field

    return built_field(leaves, image, device).maps(window).cpu().numpy()


def top_k(device, plan, index, leaves, roots, most, exact, images=1, limits=None):
    from partwise._cuda.index import prepare, ranking, top_k

    from partwise._cuda.plan import stages_of

    tables, maps = prepare(index, device), torch.tensor(leaves, device=device)
    with constants(limits or {}):
        _, evidence = ranking(stages_of(plan, device), tables, maps, exact)
        return top_k(tables, evidence, roots, most, images).cpu().numpy()


def shortlist(device, weights, grids, found, label, core, most):
    """For each image."""
    from partwise._cuda.shortlist import listed, prepare, shortlist

    tensors = (torch.tensor(each, device=device) for each in (_padded(grids), found, label))
    return [
        listed(each, core) for each in shortlist(prepare(weights, device), *tensors, core, most)
    ]


def similarity(device, tips, blank):
    from partwise._cuda.poses import similarity

    return similarity(_nodes(device, tips), _nodes(device, blank)).cpu().numpy() @ (1, 1j)


def fit(device, image, outlines, which, poses, reach, signed, limits=None):
    """A row for each fit: its centre, its turn, and its agreement."""
    from partwise._cuda.fitting import fit, prepare

    tables, pixels = prepare(outlines, device), torch.tensor(image, device=device)
    poses = poses._make(each.copy() for each in poses)
    with constants(limits or {}):
        agreement = fit(tables, pixels, which, poses, reach, signed)
    return np.column_stack([*poses[:2], *agreement])


def mosaic(device, image, coarsest, steps, piece, across):
    from partwise._cuda.pyramid import Pyramid
    from partwise._cuda.warps import mosaic

    pyramid = Pyramid(torch.tensor(image[None], device=device), coarsest)
    return mosaic(pyramid, steps, piece, across).cpu().numpy()


def unlikeness(device, rig, glyphs, others):
    from partwise._cuda.alignment import prepare, sketches, unlikeness

    rig = prepare(rig, device)
    glyphs, others = (torch.tensor(np.float64(each), device=device) for each in (glyphs, others))
    return unlikeness(rig, glyphs, sketches(rig, glyphs), sketches(rig, others)).cpu().numpy()


def selection(device, leaves, selector, glyphs):
    from partwise._cuda.leaves import prepare
    from partwise._cuda.recogniser import selection

    with as_cuda(device, {"tiles.BATCH_BYTES": 2**19}):
        return selection(selector, prepare(leaves, device), glyphs, device)


def detect(device, data, images, limits=None, **options):
    """`described` detections, for each image."""
    with as_cuda(device, limits):
        return list(map(described, Model(data)._detect_all(images, device="cuda", **options)))


def described(found):
    """What must be equal, and the numbers that must be near."""
    numbers = np.column_stack([found.xyxy, found.angle, 100 * found.confidence])
    return [(each.label, each.mirrored) for each in found], numbers, [each.parse for each in found]


def classify(device, data, images, limits=None):
    with as_cuda(device, limits):
        results = Model(data).classify(images, device="cuda")
    return [(each.label, each.confidence, each.parse) for each in results]


def command(device, *arguments):
    """The exit status of `partwise`."""
    from partwise._cli.main import main

    with as_cuda(device):
        try:
            main(list(map(str, arguments)))
        except SystemExit as end:
            return end.code


def benchmark(device, data, image, limits=None):
    """The results of one case, and the lines of the report."""
    from benchmarks.gpu_detection import Case, run

    lines = []
    with as_cuda(device, limits):
        return run([Case("tiny", Model(data), [image])], lines.append, seconds=0), lines


def _pyramid(device, images, window):
    from partwise._cuda.pyramid import Pyramid

    return Pyramid(torch.tensor(images, device=device), window.pyramid_level)


def _padded(grids):
    from partwise._cuda.cells import CELL_DEPTH

    return np.pad(grids, [(0, 0)] * 3 + [(0, CELL_DEPTH - grids.shape[3])]).astype(np.float16)


def _nodes(device, values):
    return torch.tensor(np.array(values, np.int32), device=device)


def _arrays(tensors):
    return [each.cpu().numpy() for each in tensors]
