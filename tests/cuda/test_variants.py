"""The index, the shortlist, fits and mosaics, against their naive twins."""

import numpy as np
import pytest

from partwise._features.pyramid import Pyramid
from partwise._model.hierarchy import Hierarchy
from partwise._scoring.icp import Poses
from partwise._scoring.outlines import POINTS
from partwise._search import righting
from partwise._search.bottom_up import bottom_up
from partwise._search.index import NOBODY, bounds, lower_levels, make_index
from partwise._search.indexed import INERTIA, LEAST_WEIGHT
from partwise._search.plan import make_plan
from partwise._search.shortlist import make_weights, shortlist
from partwise._search.tiles import whole_margin
from tests.cuda import launches
from tests.cuda.samples import outlines, scribble, shortlisting
from tests.drawing import crop, posed
from tests.naive import icp as naive_fitting
from tests.naive import index as naive_index
from tests.naive import shortlist as naive_shortlist
from tests.naive.models import level


@pytest.mark.parametrize(("most", "exact"), [(1, False), (4, True), (5, False), (20, False)])
def test_top_k_are_the_strongest_and_ties_go_to_the_first(run, most, exact):
    rng = np.random.default_rng(most)
    middle, top = (rng.integers((0, -2, -2), (3, 3, 3), (count, 3, 3)) for count in (3, 11))
    levels = level(middle, (1, 2), 0, spare=1), level(top, (2, 1), 0, spare=1)
    plan = make_plan(Hierarchy(3, levels), range(11))
    step = plan.steps[-1]
    y, x = (whole_margin(plan) // step).tolist()
    roots, shape = (y, y + 3, x, x + 7), (2 * y + 3, 2 * x + 7) * step
    places = np.mgrid[y : y + 3, x : x + 7].reshape(2, -1).T
    stack = rng.choice(np.int8([-13, -13, -7, 0, 7]), (2, 3, *shape))
    threshold, baseline = rng.integers(-45, 0, 11), rng.choice([0, 7], 11)
    index, expected = make_index(plan, threshold, baseline), []
    for leaves in stack:
        evidence = bottom_up(plan, leaves)[-1].copy()
        if not exact:
            evidence[:, *places.T] = bounds(index, lower_levels(plan, leaves)[1], places).T
        expected.append(naive_index.top_k(evidence, threshold, baseline, roots, most)[y:-y, x:-x])

    maps, limits = np.concatenate(stack, axis=1), {"index.OBJECTS": 8}
    found = run(launches.top_k, plan, index, maps, roots, most, exact, 2, limits)

    np.testing.assert_array_equal(np.sort(found), np.sort(expected))
    assert (found != NOBODY).mean() > 0.2


@pytest.mark.parametrize(("most", "twins"), [((4, 1), False), ((3, 2), True)])
def test_the_shortlist_is_that_of_sorting_each_neighbourhood_and_the_cpus(run, most, twins):
    patterns, grids, found, label = shortlisting(np.random.default_rng(most), twins)
    weights, core = make_weights(patterns), (2, 5, 2, 5)
    lists = run(launches.shortlist, weights, grids, found[:, 1:6, 1:6].copy(), label, core, most)

    for listed, grid, top_k in zip(lists, grids, found, strict=True):
        np.testing.assert_equal([*listed], [*shortlist(weights, grid, top_k, label, core, most)])
        # The naive one settles ties by the order in which it meets them.
        expected = naive_shortlist.shortlist(patterns, grid, np.sort(top_k), label, core, most)
        keys = map(tuple, np.column_stack([listed.plane, listed.place]).tolist())
        values = zip(listed.direct.tolist(), map(tuple, listed.shift.tolist()), strict=True)
        assert dict(zip(keys, values, strict=True)) == expected != {}


def test_the_similarity_of_a_parse_is_that_of_weighted_least_squares(run):
    rng = np.random.default_rng(0)
    tips, blank = rng.integers(-9, 40, (5, 67, 8)), rng.integers(-20, 20, 40)
    tips[:, 0, 0], tips[:, :, 6] = 0, rng.random((5, 67)) < 0.8
    tips[0, :, 6] = 0

    for tree, found in zip(tips, run(launches.similarity, tips, blank), strict=True):
        leaf, y, x, evidence, v, u, visible, _ = tree[tree[:, 0] >= 0].T
        weight = (visible * (evidence - blank[leaf])).clip(LEAST_WEIGHT)
        scale = np.sqrt([*weight / weight.sum(), INERTIA])
        terms = np.column_stack([[*(u + 1j * v), 1], [*np.ones(len(u)), 0]]) * scale[:, None]
        assert found == pytest.approx(np.linalg.lstsq(terms, [*(x + 1j * y), 1] * scale)[0][0])


@pytest.mark.parametrize(("signed", "fits"), [(True, 1), (False, 4)])
def test_fits_are_the_naive_ones_inside_the_image_across_its_border_and_beyond(run, signed, fits):
    made, turn = outlines(), 1.1 * np.exp(-0.5j)
    assert made.used.min() < made.used.max() == POINTS
    clean = posed(crop("flag", 40, 3, 0.03), (61, 53), 33 + 27j, np.degrees(0.5), 1.1, not signed)
    image = np.uint8(0.8 * clean + np.random.default_rng(0).uniform(0, 9, clean.shape))
    cases = [(0, 34 + 26j, turn * np.exp(0.04 - 0.05j), 5.0), (1, 51.3 + 2j, 0.9j, 1.0)]
    cases += [(0, 30 + 29j, -turn, 9.0), (0, 32 + 28j, turn, 3.0), (0, -99 + 0j, 1, 5.0)][
        : fits - 1
    ]
    which, centres, turns, reach = map(np.array, zip(*cases, strict=True))
    poses = Poses(centres, turns, np.full(len(cases), not signed))

    limits = {"fitting.FITS": fits, "fitting.PLACES": 1024}
    found = run(launches.fit, image, made, which, poses, reach, signed, limits)

    rows = zip(which, *poses, reach, strict=True)
    expected = [naive_fitting.fit(image, made, *row, signed) for row in rows]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)
    assert found[0, 2].real > 0.8 and found[0, 4].real > 0 == found[1, 4].real


def test_an_outline_that_lies_nowhere_on_one_pixel_has_no_contrast(run):
    poses = Poses(np.array([-1e9, complex("nan")]), np.ones(2, complex), np.zeros(2, bool))
    arguments = outlines(), np.zeros(2, np.int64), poses, np.full(2, 5.0), True
    limits = {"fitting.FITS": 2, "fitting.PLACES": 4096}
    found = run(launches.fit, np.full((1, 1), 200, np.uint8), *arguments, limits)
    assert not (found[:, 5].real > 1.5).any()


def test_a_mosaic_is_bilinear_and_the_cpus(run):
    image, piece = scribble(np.random.default_rng(0), 37, 53), (13, 19)
    centres, turns = (
        np.array([20 + 9j, -2 + 36.5j, 52.2 + 1j]),
        np.array([0.7 - 0.3j, 1j, 2.5 + 1j]),
    )
    steps = Poses(centres, turns, np.array([False, True, False]))

    found = run(launches.mosaic, image, 5, steps, piece, 2)

    np.testing.assert_array_equal(found, righting.mosaic(Pyramid(image, 5), steps, piece, 2))
    y, x = np.mgrid[-6:7, -9:10]
    expected = [
        naive_fitting.levels(image, centres[n] + turns[n] * (x * (-1) ** n + 1j * y))
        for n in (0, 1)
    ]
    np.testing.assert_allclose(found[:13], np.hstack(expected), atol=0.501)
