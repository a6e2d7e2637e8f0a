"""From pixels to the leaves' evidence: near the naive twins, and equal to the CPU to the bit."""

from dataclasses import replace

import numpy as np
import pytest

from partwise._evidence.cells import CELL_UNIT, NORMALISING_RADIUS, cells
from partwise._evidence.patches import leaf_evidence, prepare
from partwise._evidence.pyramid import Pyramid, Window
from partwise._model.leaves import ORIENTATIONS
from tests.gpu import launches
from tests.gpu.samples import scribble
from tests.naive import cells as naive_cells
from tests.naive import leaves as naive_leaves
from tests.naive import pyramid as naive_pyramid
from tests.naive.models import random_leaves

# Over all four borders, over a corner, inside and wholly outside a 37 x 53 image.
WINDOWS = [
    Window(4, -3, -2, 17, 19),
    Window(7, -1, -2, 7, 9),
    Window(-1, 45, 66, 11, 13),
    Window(3, 3, 5, 1, 7),
    Window(2, -30, 40, 3, 2),
]
IMAGE = scribble(np.random.default_rng(0), 37, 53)


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (5, 1), (67, 71), (8, 10)])
def test_halving_rounds_and_repeats_an_odd_side(run, shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    np.testing.assert_array_equal(run(launches.halve, image), naive_pyramid.halved(image))


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_samples_are_the_triangle_filter_and_the_cpus(run, window):
    rung, top, left, height, width = window
    rows, columns = 2 * top + np.arange(2 * height), 2 * left + np.arange(2 * width)
    samples = run(launches.samples, IMAGE, window)
    np.testing.assert_allclose(
        samples, naive_pyramid.samples(IMAGE, rung, rows, columns), atol=1e-3
    )
    np.testing.assert_array_equal(samples, Pyramid(IMAGE, rung).samples(window))


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_cells_are_pooled_gradients_and_the_cpus(run, window, signed):
    grid, padding = np.split(run(launches.cells, IMAGE, window, signed), [ORIENTATIONS], axis=2)
    assert not padding.any()
    # Squares, because the root magnifies the arctangent's error in a nearly empty orientation.
    squares = (grid.astype(float) / CELL_UNIT) ** 2
    expected = (naive_cells.cells(IMAGE, window, signed) / CELL_UNIT) ** 2
    assert (abs(squares - expected) <= 0.03 * expected.sum(axis=2, keepdims=True) + 2e-3).all()
    np.testing.assert_array_equal(grid, cells(Pyramid(IMAGE, window.rung), window, signed))


def test_float16_holds_every_cell():
    assert CELL_UNIT * (2 * NORMALISING_RADIUS + 1) <= 2**11


@pytest.mark.parametrize(("count", "depth"), [(64, 16), (128, 48), (192, 80)])
def test_leaf_evidence_is_the_whitened_cosine_and_the_cpus(run, count, depth):
    rng = np.random.default_rng(count)
    leaves = random_leaves(rng, count, depth)
    whitening = rng.integers(-(2**15), 2**15, leaves.whitening.shape, np.int16)
    whitening[:2, 0] = -(2**15), 2**15 - 1
    leaves = replace(leaves, whitening=whitening)
    pyramid, window = Pyramid(IMAGE, 4), Window(4, -3, 5, 7, 11)
    grid = cells(pyramid, window.grown(1), leaves.signed).copy()

    by_place, by_leaf = run(launches.match, leaves, grid)
    np.testing.assert_allclose(by_place, naive_leaves.leaf_evidence(leaves, grid), atol=0.501)
    np.testing.assert_array_equal(by_place, leaf_evidence(prepare(leaves), pyramid, window))
    np.testing.assert_array_equal(by_leaf, by_place.transpose(2, 0, 1))
