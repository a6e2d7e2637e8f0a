"""Matched filters, which say where a deformable class is parsed when it may turn."""

import numpy as np
import pytest
from hypothesis import given, settings

from partwise._features.cells import cells
from partwise._features.pyramid import Pyramid, Window
from partwise._model.examples import Picture
from partwise._model.leaves import ORIENTATIONS
from partwise._model.poses import TURNS, Ranges
from partwise._search.matched_filters import ZOOMS, MatchedFilters, forms_of, matched_filters
from partwise._search.steered import bank_of, best_filters
from partwise._training.data.examples import exemplar_of, from_crop
from tests.drawing import crop, posed
from tests.naive import steered as naive
from tests.naive.models import generators

ANY_POSE = Ranges((1, 1), 180, mirror=True)


def exemplars(*labels, size=48):
    crops = (crop(label, size, seed) for seed, label in enumerate(labels))
    return [exemplar_of(from_crop(0, Picture(each))) for each in crops]


@settings(max_examples=15)
@given(generators)
def test_the_kernel_gives_the_best_of_the_filters_tried_one_by_one(rng):
    count, side = rng.integers(1, 40), 2 * rng.integers(1, 4) + 1
    weights = rng.normal(size=(count, side, side, ORIENTATIONS)) * (rng.random((side, 1, 1)) < 0.8)
    turn, ones = np.exp(1j * rng.uniform(0, 6, count)), np.ones(count)
    filters = MatchedFilters(
        np.float32(weights / 100), rng.normal(size=count), turn, ones < 0, *[ones] * 4
    )
    bank, grid = bank_of(0, filters), rng.integers(128, size=(20, 17, ORIENTATIONS), dtype=np.int16)
    y, x = rng.integers(3, 14, (2, rng.integers(1, 130)))

    score, which = best_filters(bank, grid, y, x)

    every = np.array([naive.scores(bank.filters, grid, *each) for each in zip(y, x, strict=True)])
    # The weights are rounded to 12 bits.
    assert score == pytest.approx(every.max(axis=1), abs=0.05)
    assert every[np.arange(len(y)), which] == pytest.approx(score, abs=0.05)


@pytest.mark.parametrize(
    ("label", "most"), [("circle", 2), ("square", TURNS // 4), ("valve", TURNS // 2)]
)
def test_poses_that_symmetry_makes_equal_share_a_filter(label, most):
    assert len(matched_filters(exemplars(label), ANY_POSE, True, False)) <= most * len(ZOOMS)


@pytest.mark.parametrize(("angle", "mirrored"), [(0, False), (75, False), (-120, True)])
def test_the_best_filter_has_the_pose_of_a_shape_without_symmetry(angle, mirrored):
    bank = bank_of(0, matched_filters(exemplars("F", "F"), ANY_POSE, True, False))
    page = posed(crop("F", 48, seed=9), (200, 200), 100 + 100j, angle, mirrored=mirrored)
    grid = cells(Pyramid(page, 6), Window(6, 0, 0, 25, 25), True)  # of 8 px
    y, x = np.mgrid[8:17, 8:17].reshape(2, -1)

    score, which = best_filters(bank, grid, y, x)

    best = bank.filters[which[[score.argmax()]]]
    assert (y[score.argmax()], x[score.argmax()], best.mirrored[0]) == (12, 12, mirrored)
    assert -np.angle(best.turn[0], deg=True) == pytest.approx(angle, abs=1)


def test_a_class_is_split_into_its_drawn_forms_and_one_form_stays_whole():
    mixed = exemplars("cross", "circle", "cross", "cross", "circle", "cross", "circle")
    assert forms_of(mixed, True, False) == [[0, 2, 3, 5], [1, 4, 6]]
    assert forms_of(exemplars(*["flag"] * 7), True, False) == [list(range(7))]
