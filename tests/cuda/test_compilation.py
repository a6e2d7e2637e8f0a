"""Every kernel compiles for compute capability 9.0, which needs no GPU."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

from partwise import _gpu
from partwise._features.pyramid import Window
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import ORIENTATIONS
from partwise._model.pixel_templates import PixelTemplates
from partwise._scoring.icp import Poses
from partwise._search.index import make_index
from partwise._search.plan import make_plan
from partwise._search.shortlist import make_weights
from tests.cuda import launches
from tests.cuda.samples import outlines, shortlisting
from tests.naive.models import (
    level,
    random_hierarchy,
    random_leaves,
    random_linear_head,
    templates_of,
)
from tests.triton_support import compiled_for_hopper, needs_triton

pytestmark = [pytest.mark.triton, needs_triton]

FUSED = re.compile(r"\bfma\.\w+\.f32")
# The shared memory that a program may have on the least of the GPUs that are supported.
MOST_SHARED = 99 * 1024
IMAGES = np.zeros((1, 9, 11), np.uint8)


def compiled(launch, *arguments):
    kernels = compiled_for_hopper(launch, torch.device("cpu"), *arguments)
    assert all(each.cubin and each.shared_bytes <= MOST_SHARED for each in kernels)
    return kernels


def names(kernels):
    return [each.name for each in kernels]


def plan_of(parts):
    level_of_pairs = [[(i % 4, 0, 0), ((i + 1) % 4, i % 3, 1)] for i in range(parts)]
    levels = (
        level(level_of_pairs, (2, 1), spare=1),
        level([[(i, 0, 0)] for i in range(parts)], (1, 2)),
    )
    return make_plan(Hierarchy(4, levels), np.arange(parts))


def test_cells_compile_without_fusing_what_the_cpu_rounds_twice():
    kernels = compiled(launches.cells, IMAGES, Window(5, 0, 0, 3, 5), True, 72)
    assert names(kernels) == ["_halve", "_resample", "_gradients", "_pool", "_normalise"]
    assert not any(FUSED.search(each.ptx) for each in kernels)


def test_leaves_compile_onto_the_matrix_units():
    leaves = random_leaves(np.random.default_rng(0), 128, 48)
    (kernel,) = compiled(launches.match, leaves, np.zeros((1, 6, 18, ORIENTATIONS)))
    assert kernel.name == "_match"
    assert "mma" in kernel.ptx
    assert not FUSED.search(kernel.ptx)


@pytest.mark.parametrize("parts", [1, 3000])
def test_a_level_takes_the_same_launches_whatever_its_size(parts):
    plan, leaves = plan_of(parts), np.zeros((4, 12, 12), np.int8)
    upward = compiled(launches.bottom_up, plan, leaves)
    assert names(upward) == ["_spread", "_compose"] * 2
    maps = [leaves, np.zeros((parts, 6, 12), np.int16), np.zeros((parts, 6, 6), np.int16)]
    downward = compiled(launches.top_down, plan, maps, [(0, 3, 3)])
    assert names(downward) == ["_descend"] * 3


def test_selection_and_verification_take_one_launch_each_for_all_classes():
    rng, templates = np.random.default_rng(0), templates_of([0, 1], 0, 1)
    evidence = np.zeros((2, 5, 5), np.int16)
    assert names(compiled(launches.select, evidence, templates, (1, 4, 1, 4), 9)) == ["_select"]
    linear_heads = [random_linear_head(rng, rows, 4, 128) for rows in (3, 9)]
    sight = np.zeros((1, 5, 5, 128), np.int8), (0.0, 5.0, 0.0, 5.0), (1, 1), (2, 2)
    forest = [np.zeros((2, 1, 8))] * 2
    assert names(compiled(launches.verify, linear_heads, templates, *sight, forest)) == ["_verify"]


def test_alternatives_and_rigid_links_take_one_more_launch_downward():
    rng = np.random.default_rng(3)
    hierarchy = random_hierarchy(rng, [((2, 2), 1)], (3, 4), misses=True, mixed=True)
    plan = make_plan(hierarchy, range(hierarchy.sizes[-1]))
    maps = [np.zeros((4, 12, 12), np.int32), np.zeros((4, 6, 6), np.int32)]
    assert names(compiled(launches.bottom_up, plan, maps[0])) == ["_spread", "_compose"]
    downward = compiled(launches.top_down, plan, maps, [(0, 3, 3)])
    assert names(downward) == ["_choose", "_descend", "_descend"]


def test_edges_and_pixel_templates_compile():
    window, pixel_templates = (
        Window(0, 0, 0, 3, 5),
        PixelTemplates(np.ones((1, 1, 1), np.float32), 0.1, 0),
    )
    assert names(compiled(launches.gradient_bins, IMAGES, window)) == ["_resample", "_bin"]
    assert names(compiled(launches.built_maps, pixel_templates, IMAGES[0], window)) == ["_print"]


@pytest.mark.parametrize("objects", [1, 10_000])
def test_the_index_takes_the_same_launches_whatever_its_size(templates):
    plan = plan_of(templates)
    index, leaves = make_index(plan, *np.zeros((2, templates))), np.zeros((4, 12, 12), np.int8)
    kernels = compiled(launches.top_k, plan, index, leaves, (1, 2, 1, 2), 14, False)
    assert names(kernels) == ["_spread", "_compose", "_spread", "_compose", "_lead"]


def test_the_shortlist_and_the_fit_compile():
    patterns, grids, found, label = shortlisting(np.random.default_rng(0), False)
    lists = make_weights(patterns), grids, found, label, (1, 6, 1, 7), (5, 2)
    assert names(compiled(launches.shortlist, *lists)) == ["_direct", "_contend"]
    assert names(compiled(launches.similarity, np.zeros((1, 1, 8)), [0])) == ["_similarity"]
    poses = Poses(np.zeros(1, complex), np.ones(1, complex), np.zeros(1, bool))
    fits = compiled(launches.fit, IMAGES[0], outlines(), np.zeros(1, int), poses, np.ones(1), True)
    assert names(fits) == ["_design", *["_look", "_step"] * 3, "_look", "_read_bent", "_stray"]
    (warp,) = compiled(launches.mosaic, IMAGES[0], 0, poses, (5, 7), 1)
    assert warp.name == "_warp" and not FUSED.search(warp.ptx)


def test_no_kernel_is_left_out_of_this_file():
    source = "".join(each.read_text() for each in Path(_gpu.__file__).parent.glob("*.py"))
    launched = set(re.findall(r"^ +(_[a-z_]+)\[", source, re.MULTILINE))
    assert len(launched) > 20
    assert launched <= set(re.findall(r'"(_[a-z_]+)"', Path(__file__).read_text()))
