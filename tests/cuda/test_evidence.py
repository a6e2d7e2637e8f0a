"""From pixels to the leaves' evidence: near the naive twins, and equal to the CPU to the bit."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from partwise._features.fields import built_field

from partwise._features.cells import CELL_UNIT, NORMALISING_RADIUS, cells
from partwise._features.edges import edge_evidence, edge_table, gradient_bins
from partwise._features.patches import leaf_evidence, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise._model.leaves import ORIENTATIONS
from partwise._model.pixel_templates import PixelTemplates
from tests.cuda import launches
from tests.cuda.samples import random_edges, scribble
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
IMAGES = np.array([scribble(np.random.default_rng(seed), 37, 53) for seed in range(2)])


@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (5, 1), (67, 71), (8, 10)])
def test_halving_rounds_and_repeats_an_odd_side(run, shape):
    images = np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)
    expected = list(map(naive_pyramid.halved, images))
    np.testing.assert_array_equal(run(launches.halve, images), expected)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_samples_are_the_triangle_filter_and_the_cpus(run, window):
    pyramid_level, top, left, height, width = window
    rows, columns = 2 * top + np.arange(2 * height), 2 * left + np.arange(2 * width)
    for image, samples in zip(IMAGES, run(launches.samples, IMAGES, window), strict=True):
        expected = naive_pyramid.samples(image, pyramid_level, rows, columns)
        np.testing.assert_allclose(samples, expected, atol=1e-3)
        np.testing.assert_array_equal(samples, Pyramid(image, pyramid_level).samples(window))


@pytest.mark.parametrize(("window", "signed"), [*zip(WINDOWS, cycle([True, False]))], ids=str)
def test_cells_are_pooled_gradients_and_the_cpus(run, window, signed):
    grids, padding = np.split(run(launches.cells, IMAGES, window, signed), [ORIENTATIONS], axis=3)
    assert not padding.any()
    # Squares, because the root magnifies the arctangent's error in a nearly empty orientation.
    squares = (grids[0].astype(float) / CELL_UNIT) ** 2
    expected = (naive_cells.cells(IMAGES[0], window, signed) / CELL_UNIT) ** 2
    assert (abs(squares - expected) <= 0.03 * expected.sum(axis=2, keepdims=True) + 2e-3).all()
    for image, grid in zip(IMAGES, grids, strict=True):
        np.testing.assert_array_equal(
            grid, cells(Pyramid(image, window.pyramid_level), window, signed)
        )


def test_quiet_cells_are_blank(run):
    window = Window(4, 0, 1, 9, 11)
    grid = cells(Pyramid(IMAGES[0], 4), window, True).copy()
    least = int(np.sort(grid.max(axis=2), axis=None)[60])
    found = run(launches.cells, IMAGES[:1], window, True, least)[0, :, :, :ORIENTATIONS]
    np.testing.assert_array_equal(found, grid * (grid.max(axis=2, keepdims=True) >= least))


def test_float16_holds_every_cell():
    assert CELL_UNIT * (2 * NORMALISING_RADIUS + 1) <= 2**11


@pytest.mark.parametrize(("count", "depth"), [(64, 16), (128, 48), (192, 80)])
def test_leaf_evidence_is_the_whitened_cosine_and_the_cpus(run, count, depth):
    rng = np.random.default_rng(count)
    leaves = random_leaves(rng, count, depth)
    whitening = rng.integers(-(2**15), 2**15, leaves.whitening.shape, np.int16)
    whitening[:2, 0] = -(2**15), 2**15 - 1
    leaves = replace(leaves, whitening=whitening)
    pyramids, window = [Pyramid(image, 4) for image in IMAGES], Window(4, -3, 5, 7, 9)
    grids = np.array([cells(each, window.grown(1), leaves.signed).copy() for each in pyramids])

    by_place, by_leaf = run(launches.match, leaves, grids)
    for pyramid, grid, found in zip(pyramids, grids, np.split(by_place, 2), strict=True):
        np.testing.assert_allclose(found, naive_leaves.leaf_evidence(leaves, grid), atol=0.501)
        np.testing.assert_array_equal(found, leaf_evidence(prepare(leaves), pyramid, window))
    np.testing.assert_array_equal(by_leaf, by_place.transpose(2, 0, 1))


@pytest.mark.parametrize("window", [*WINDOWS, Window(2, -1, -1, 21, 29)], ids=str)
def test_gradients_fall_in_the_bins_that_numpys_logarithm_and_arctangent_give(run, window):
    # Few grey levels put many gradients on the very edge of a bin.
    images = np.array([IMAGES[0], IMAGES[1] % 3 * 8])
    expected = [gradient_bins(Pyramid(image, window.pyramid_level), window) for image in images]
    np.testing.assert_array_equal(run(launches.gradient_bins, images, window), expected)


def test_the_edge_leaves_of_a_learned_model_are_the_cpus(run):
    edges, window = random_edges(), WINDOWS[0]
    by_place, by_leaf = run(launches.edge_evidence, edges, IMAGES, window)
    expected = [edge_evidence(edge_table(edges), Pyramid(image, 4), window) for image in IMAGES]
    np.testing.assert_array_equal(by_place, np.concatenate(expected))
    np.testing.assert_array_equal(by_leaf, by_place.transpose(2, 0, 1))


@pytest.mark.parametrize("window", [Window(0, -3, -1, 43, 57), Window(0, 5, 3, 1, 3), WINDOWS[4]])
@pytest.mark.parametrize("clutter", [None, 0, 0.1])
def test_the_leaves_of_a_hand_built_model_are_the_cpus(run, clutter, window):
    ink = np.random.default_rng(0).random((3, 2, 3), np.float32)
    leaves = random_edges() if clutter is None else PixelTemplates(ink, 0.02, clutter)
    expected = built_field(leaves, IMAGES[0]).maps(window)
    np.testing.assert_array_equal(run(launches.built_maps, leaves, IMAGES[0], window), expected)
