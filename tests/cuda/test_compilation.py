"""Every kernel compiles for compute capability 9.0, which needs no GPU."""

import re

import numpy as np
import pytest
import torch

from partwise._features.pyramid import Pyramid, Window
from tests.cuda import launches
from tests.cuda.samples import random_pass
from tests.naive.models import random_leaves
from tests.triton_support import compiled_for_hopper, needs_triton

pytestmark = [pytest.mark.triton, needs_triton]

FUSED = re.compile(r"\bfma\.\w+\.f32")
# The shared memory that a program may have on the least of the GPUs that are supported.
MOST_SHARED = 99 * 1024


def compiled(*call):
    kernels = compiled_for_hopper(launches.stages, torch.device("cpu"), call)
    assert all(each.cubin and each.shared_bytes <= MOST_SHARED for each in kernels)
    return kernels


@pytest.mark.parametrize(("method", "depth"), [("leaf_evidence", 48), ("cells_and_leaves", 128)])
def test_leaves_use_the_matrix_units_and_fuse_nothing_that_the_cpu_rounds_twice(method, depth):
    leaves = random_leaves(np.random.default_rng(0), 128, depth)
    pyramid, window = Pyramid(np.zeros((9, 11), np.uint8), 0), Window(0, 0, 0, 1, 1)

    kernels = compiled(method, leaves, pyramid, window)

    names = [each.name for each in kernels]
    assert names == ["_resample", "_gradients", "_pool", "_normalise", "_match"]
    assert "mma" in kernels[-1].ptx
    assert not any(FUSED.search(each.ptx) for each in kernels)


@pytest.mark.parametrize(("misses", "mixed"), [(False, False), (True, False), (True, True)])
def test_a_level_takes_two_launches(misses, mixed):
    _, plan, leaves = random_pass([((2, 1), 1), ((1, 1), 4)], misses, mixed, wide=mixed)
    kernels = compiled("bottom_up", plan, leaves)
    assert [each.name for each in kernels] == ["_spread", "_compose"] * 2
