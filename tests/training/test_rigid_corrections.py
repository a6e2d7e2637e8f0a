"""Marks on a class of one crop, which takes them as examples and counter-examples."""

import numpy as np
import pytest

import partwise
from tests.behaviour.expectations import assert_same
from tests.drawing import crop
from tests.training.rows import PITCH, at, places, tiled

pytestmark = pytest.mark.slow

NUB = "valve with a nub"
LABELS = ["valve", NUB, "valve", NUB, "valve", NUB, "valve", "circle"]
VALVES, NUBS = [0, 2, 4, 6], [1, 3, 5]
ANGLES = {0: [0] * 8, 180: [40, -65, 100, 20, 0, 150, -28, 0]}


@pytest.fixture(scope="module", params=ANGLES, ids=["upright", "turned"])
def rotate(request):
    return request.param


@pytest.fixture(scope="module")
def model(rotate):
    return partwise.learn({"valve": [crop("valve")]}, rotate=rotate)


@pytest.fixture(scope="module")
def page(rotate):
    return tiled(LABELS, ANGLES[rotate], seed=1)


@pytest.fixture(scope="module")
def other(rotate):
    return tiled(LABELS, ANGLES[rotate][::-1], seed=2)


def marks(model, page, verdicts):
    found = model.detect(page, 0)
    return [(page, at(found, place), right) for place, right in verdicts.items()]


@pytest.fixture(scope="module")
def strict(model, page):
    return model.correct(marks(model, page, {0: True, 1: False}))


def test_marks_hold_and_spread_to_other_pages(model, strict, page, other):
    assert places(model, page) == places(model, other) == sorted(VALVES + NUBS)
    assert places(strict, page) == places(strict, other) == VALVES
    assert strict._data.classes[0].rigid


def test_a_wrong_mark_alone_leaves_the_true_instances(model, page, other):
    corrected = model.correct(marks(model, page, {1: False}))
    assert places(corrected, page) == places(corrected, other) == VALVES


def test_marks_leave_the_poses_as_they_were(model, strict, page):
    for place in VALVES:
        before, after = (at(each.detect(page), place) for each in (model, strict))
        np.testing.assert_allclose(after.xyxy, before.xyxy, atol=1)


def test_marks_outlast_a_file_and_a_second_correction(strict, rotate, page, other, tmp_path):
    strict.save(tmp_path / "model")
    opened = partwise.load(tmp_path / "model")
    assert_same(opened.detect(other, 0), strict.detect(other, 0))

    stems = tiled(["valve", "valve with a stem"], ANGLES[rotate][:2], seed=3)
    assert places(opened, stems) == [0]

    again = opened.correct(marks(opened, stems, {0: True, 1: True}))

    assert places(again, page) == places(again, other) == VALVES
    assert places(again, stems) == [0, 1]
    again.save(tmp_path / "model")
    kept = partwise.load(tmp_path / "model")._data.classes[0].marks
    assert [each.right for each in kept] == [True, False, True, True]


@pytest.mark.parametrize("wobble", [0.13, 0.16, 0.2])
def test_a_right_mark_holds_however_badly_the_example_fits(model, rotate, page, wobble):
    shaky = tiled(["valve"] * 6, ANGLES[rotate][:6], seed=3, wobble=wobble)
    found = model.detect(shaky, 0)
    worst = min((e for n in range(6) if (e := at(found, n))), key=lambda e: e.confidence)
    place = int(np.mean(worst.xyxy[::2]) // PITCH)
    assert worst.confidence < 0.5

    corrected = model.correct([(shaky, worst, True)])

    assert place in places(corrected, shaky)
    assert set(VALVES) <= set(places(corrected, page)) <= set(VALVES + NUBS)
