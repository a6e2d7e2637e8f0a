"""Every kernel compiles for compute capability 9.0, which needs no GPU."""

import re

import numpy as np
import pytest
import torch

from partwise._evidence.pyramid import Window
from partwise._inference.plan import make_plan
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import ORIENTATIONS
from tests.gpu import launches
from tests.naive.models import level, objects_of, random_leaves, random_verifier
from tests.triton_support import compiled_for_hopper, needs_triton

pytestmark = [pytest.mark.triton, needs_triton]

FUSED = re.compile(r"\bfma\.\w+\.f32")


def compiled(launch, *arguments):
    kernels = compiled_for_hopper(launch, torch.device("cpu"), *arguments)
    assert all(each.cubin for each in kernels)
    return kernels


def plan_of(parts):
    level_of_pairs = [[(i % 4, 0, 0), ((i + 1) % 4, i % 3, 1)] for i in range(parts)]
    levels = (
        level(level_of_pairs, (2, 1), spare=1),
        level([[(i, 0, 0)] for i in range(parts)], (1, 2)),
    )
    return make_plan(Hierarchy(4, levels), np.arange(parts))


def test_cells_compile_without_fusing_what_the_cpu_rounds_twice():
    kernels = compiled(launches.cells, np.zeros((9, 11), np.uint8), Window(5, 0, 0, 3, 5), True)
    names = [each.name for each in kernels]
    assert names == ["_halve", "_resample", "_gradients", "_pool", "_normalise"]
    assert not any(FUSED.search(each.ptx) for each in kernels)


def test_leaves_compile_onto_the_matrix_units():
    leaves = random_leaves(np.random.default_rng(0), 128, 48)
    (kernel,) = compiled(launches.match, leaves, np.zeros((6, 18, ORIENTATIONS)))
    assert "mma" in kernel.ptx
    assert not FUSED.search(kernel.ptx)


@pytest.mark.parametrize("parts", [1, 3000])
def test_a_level_takes_the_same_launches_whatever_its_size(parts):
    plan, leaves = plan_of(parts), np.zeros((4, 12, 12), np.int8)
    upward = compiled(launches.bottom_up, plan, leaves)
    assert [each.name for each in upward] == ["_spread", "_compose"] * 2
    maps = [leaves, np.zeros((parts, 6, 12), np.int16), np.zeros((parts, 6, 6), np.int16)]
    downward = compiled(launches.top_down, plan, maps, [(0, 3, 3)])
    assert [each.name for each in downward] == ["_descend"] * 3


def test_selection_and_verification_take_one_launch_each_for_all_classes():
    rng, objects = np.random.default_rng(0), objects_of([0, 1], 0, 1)
    evidence = np.zeros((2, 5, 5), np.int16)
    assert len(compiled(launches.select, evidence, objects, (1, 4, 1, 4), 9)) == 1
    verifiers = [random_verifier(rng, rows, 4, 128) for rows in (3, 9)]
    sight = np.zeros((5, 5, 128), np.int8), (0.0, 5.0, 0.0, 5.0), (1, 1), (2, 2)
    forest = [np.zeros((2, 1, 8))] * 2
    assert len(compiled(launches.verify, verifiers, objects, *sight, forest)) == 1
