"""Shapes are found at any angle in whatever contrast can be told from the grain of paper."""

import numpy as np
import pytest

import partwise
from tests.drawing import SHAPES, Sheet, crop, posed

pytestmark = pytest.mark.slow

PAPER = 230
ANGLES = [0, 50, -115]


def valve(size, pen):
    sheet = Sheet(size, size)
    for stroke in SHAPES["valve with a stem"][1]:
        sheet.stroke(np.array(stroke) * (size - pen) + pen / 2, pen)
    return sheet.pixels


def faded(pixels, contrast, grain=0):
    noise = np.random.default_rng(0).normal(0, grain, pixels.shape)
    return np.rint(PAPER - contrast * (1 - pixels / 255) + noise).astype(np.uint8)


def page_of(shape):
    side = 2 * max(shape.shape)
    return np.hstack([posed(shape, (side, side), side / 2 * (1 + 1j), each) for each in ANGLES])


def assert_one_at_each_angle(found, tolerance=2):
    assert found.angle[found.xyxy[:, 0].argsort()] == pytest.approx(ANGLES, abs=tolerance)


@pytest.mark.parametrize(("size", "pen", "contrast"), [(40, 1.25, 12), (120, 1.5, 18)])
def test_a_faint_example_finds_its_copies_on_a_page_with_black_ink(size, pen, contrast):
    shape = valve(size, pen)
    page = faded(np.pad(page_of(shape), size, constant_values=255), contrast, grain=1)
    page[:3] = 0
    assert_one_at_each_angle(partwise.find(faded(shape, contrast), page, rotate=180))


@pytest.mark.parametrize(("size", "pen", "contrast"), [(40, 2, 12), (120, 1.5, 18)])
def test_a_black_example_finds_its_copies_on_a_page_that_has_faded(size, pen, contrast):
    shape = valve(size, pen)
    page = faded(page_of(shape), contrast, grain=1)
    assert_one_at_each_angle(partwise.find(shape, page, rotate=180))


def test_a_deformable_class_is_found_turned_on_a_page_that_has_faded():
    hands = [crop("flag", seed=seed, wobble=0.04) for seed in range(3)]
    model = partwise.learn({"flag": hands}, shape="deformable")
    assert_one_at_each_angle(model.detect(faded(page_of(crop("flag")), 10), rotate=180), 8)


def test_a_large_shape_of_hairlines_is_found():
    shape = valve(700, 1)
    assert_one_at_each_angle(partwise.find(shape, page_of(shape), rotate=180))


def test_a_wrong_mark_is_obeyed_on_a_page_that_has_faded():
    shape, other = crop("valve", wobble=0), crop("valve with a nub", wobble=0)
    page = faded(np.hstack([np.pad(each, 30, constant_values=255) for each in (shape, other)]), 20)
    model = partwise.learn({"valve": [shape]})
    right, wrong = sorted(model.detect(page), key=lambda each: each.xyxy[0])

    (kept,) = model.correct([(page, wrong, False)]).detect(page)

    assert kept.xyxy == pytest.approx(right.xyxy, abs=1)
