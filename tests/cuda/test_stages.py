"""Each stage of the GPU's backend gives the CPU's bits."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest

from partwise._features.cells import CELL_UNIT, NORMALISING_RADIUS
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import turn_of
from partwise._model.hierarchy import Hierarchy
from partwise._search.backend import CPU
from partwise._search.plan import make_plan
from partwise._search.top_down import top_down
from tests.cuda import launches
from tests.cuda.samples import random_edges, random_pass, scribble
from tests.naive import dynamic_program as naive
from tests.naive.models import level, random_features, random_leaves

IMAGE = scribble(np.random.default_rng(0), 37, 53)
UPRIGHT = Pyramid(IMAGE, 7)
WINDOWS = {
    "over all four borders": (UPRIGHT, Window(4, -3, -2, 17, 19)),
    "halved twice": (UPRIGHT, Window(7, -1, -2, 7, 9)),
    "enlarged, over a corner": (UPRIGHT, Window(-1, 45, 66, 11, 13)),
    "one cell": (UPRIGHT, Window(3, 3, 5, 1, 1)),
    "outside": (UPRIGHT, Window(2, -30, 40, 3, 2)),
    "mirrored": (UPRIGHT.in_frame(1, True), Window(3, -1, 9, 9, 13)),
    "turned": (UPRIGHT.in_frame(turn_of(30), False), Window(5, -1, 2, 11, 9)),
    "turned and mirrored": (UPRIGHT.in_frame(turn_of(-105), True), Window(2, 5, 3, 7, 11)),
    "one flipped row": (Pyramid(IMAGE[9:10][::-1], 0), Window(0, -2, 3, 5, 9)),
}


@pytest.mark.parametrize(("case", "signed"), [*zip(WINDOWS, cycle([True, False]))])
def test_samples_cells_and_leaves(run, case, signed):
    pyramid, window = WINDOWS[case]
    leaves = random_leaves(np.random.default_rng(0), signed=signed)
    given = leaves, pyramid, window

    plain, quiet = run(launches.stages, ("leaf_evidence", *given), ("cells_and_leaves", *given))

    samples = run(launches.samples, pyramid.taps(window))
    np.testing.assert_array_equal(samples, pyramid.samples(window), strict=True)
    np.testing.assert_array_equal(plain, CPU.leaf_evidence(*given), strict=True)
    for found, expected in zip(quiet, CPU.cells_and_leaves(*given), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(("count", "depth"), [(64, 16), (128, 48), (192, 128)])
def test_leaves_of_any_depth_whose_whitening_fills_16_bits(run, count, depth):
    rng = np.random.default_rng(count)
    leaves = random_leaves(rng, count, depth)
    whitening = rng.integers(-(2**15), 2**15, leaves.whitening.shape, np.int16)
    whitening[:2, 0] = -(2**15), 2**15 - 1
    given = replace(leaves, whitening=whitening), UPRIGHT, Window(4, -3, 5, 7, 9)

    (found,) = run(launches.stages, ("leaf_evidence", *given))

    np.testing.assert_array_equal(found, CPU.leaf_evidence(*given))


def test_leaves_that_have_no_kernel_are_made_on_the_host(run):
    rng = np.random.default_rng(0)
    network = replace(random_leaves(rng), features=random_features(rng))
    for leaves in (random_edges(), network, random_leaves(rng, depth=512)):
        given = leaves, *WINDOWS["over all four borders"]
        plain, quiet = run(launches.stages, ("leaf_evidence", *given), ("cells_and_leaves", *given))
        np.testing.assert_array_equal(plain, CPU.leaf_evidence(*given))
        np.testing.assert_equal(quiet, CPU.cells_and_leaves(*given))


def test_float16_holds_every_cell():
    assert CELL_UNIT * (2 * NORMALISING_RADIUS + 1) <= 2**11


DEEP = [((2, 1), 1), ((1, 2), 1), ((2, 2), 1)]
PASSES = {
    "rigid": ([((1, 1), 0)], {}),
    "uneven strides": ([((3, 1), 2), ((2, 3), 0)], {}),
    "misses": (DEEP, {"misses": True}),
    "mixtures": (DEEP, {"mixed": True}),
    "both": (DEEP[:2], {"misses": True, "mixed": True}),
    "both, in 32 bits": (DEEP[:2], {"misses": True, "mixed": True, "wide": True}),
    "a window too large to unroll": ([((1, 1), 4)], {"misses": True}),
    "several blocks": ([((1, 2), 1)], {"roots": (39, 47)}),
}


@pytest.mark.parametrize("name", PASSES)
def test_bottom_up_equals_the_cpus_and_the_naive_one_up_to_the_margin(run, name):
    hierarchy, plan, leaves = random_pass(PASSES[name][0], **PASSES[name][1])

    (found,) = run(launches.stages, ("bottom_up", plan, leaves))

    y, x = np.transpose(naive.places_within(plan.margin, plan.steps[-1], leaves.shape[1:]))
    expected = CPU.bottom_up(plan, leaves)
    assert [(m.shape, m.dtype) for m in (*found.spreads, found.roots)] == [
        (m.shape, m.dtype) for m in (*expected.spreads, expected.roots)
    ]
    np.testing.assert_array_equal(found.roots[:, y, x], expected.roots[:, y, x])
    roots = np.zeros(len(y), np.int64), np.column_stack([y, x])
    np.testing.assert_equal(top_down(plan, found, *roots), top_down(plan, expected, *roots))
    expected = naive.bottom_up(hierarchy, leaves)
    np.testing.assert_array_equal(found.roots[:, y, x], expected[-1][:, y, x])


def test_one_plan_serves_with_or_without_roots_and_for_any_layout(run):
    _, plan, leaves = random_pass(DEEP)
    calls = [("bottom_up", plan, np.asfortranarray(leaves), roots) for roots in (False, True)]

    (whole,) = run(launches.stages, ("bottom_up", plan, leaves))
    lower, again = run(launches.stages, *calls)

    np.testing.assert_equal((lower.spreads, again), (whole.spreads[:-1], whole))
    assert not len(lower.roots)


def test_interleaved_leaves_give_the_same_maps(run):
    rng = np.random.default_rng(0)
    hierarchy = Hierarchy(16, (level([[(3, 0, 0), (15, 1, 1)]]),))
    plan, leaves = make_plan(hierarchy, [0]), rng.integers(-99, 99, (6, 32, 16), np.int8)

    (found,) = run(launches.stages, ("bottom_up", plan, planes(leaves)))

    expected = CPU.bottom_up(plan, planes(leaves).copy())
    np.testing.assert_array_equal(found.roots[:, 2:-2, 2:-2], expected.roots[:, 2:-2, 2:-2])
