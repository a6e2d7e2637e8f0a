from dataclasses import replace

import numpy as np
import pytest

import partwise
from partwise import PartwiseError, _threads
from partwise._model.editing import with_classes
from tests.behaviour.expectations import assert_finds, assert_same, confidence_at
from tests.drawing import grid, posed
from tests.naive.suppression import iou
from tests.training.rows import at, places, tiled

STEM = "valve with a stem"
SHEET, OTHER = (grid(["valve", STEM, "circle", STEM, "valve", STEM], seed=n) for n in (1, 2))
VALVES = [each for each in OTHER.truth if each[0] == "valve"]


def mark(model, number, right, sheet=SHEET):
    pixels, box = sheet.pixels, sheet.truth[number][1]
    return pixels, next(e for e in model.detect(pixels, 0) if iou(e.xyxy, box) > 0.5), right


def confidence(model, number):
    return confidence_at(model.detect(SHEET.pixels, 0), "valve", SHEET.truth[number][1])


@pytest.fixture(scope="module")
def strict(model):
    return model.correct([mark(model, 1, False)])


def test_one_wrong_mark_removes_a_look_alike_from_another_page(model, strict):
    assert len(model.detect(OTHER.pixels)) == 5
    assert_finds(strict.detect(OTHER.pixels), VALVES)


def test_a_later_mark_on_a_detection_replaces_the_earlier(strict):
    again = strict.correct([mark(strict, 1, True)])
    assert confidence(strict, 1) < 0.5 < confidence(again, 1)
    assert len(again.detect(OTHER.pixels)) > len(VALVES)
    assert [each.right for each in again._data.classes[0].marks] == [True]


def test_marks_outlast_a_file_and_later_corrections(strict, tmp_path):
    strict.save(tmp_path / "model")
    later = partwise.load(tmp_path / "model")
    assert_same(later.detect(OTHER.pixels), strict.detect(OTHER.pixels))
    for seed in range(3):
        sheet = grid(["valve", "E", "valve"], seed=seed + 10, wobble=0.04)
        later = later.correct([mark(later, 0, True, sheet)])
    assert confidence(later, 1) < 0.5
    assert_finds(later.detect(OTHER.pixels), VALVES)


def test_marks_hold_even_where_they_disagree_about_one_shape(model):
    torn = model.correct([mark(model, 1, False), mark(model, 3, True)])
    assert confidence(torn, 1) < 0.5 < confidence(torn, 3)
    assert min(confidence(torn, 0), confidence(torn, 4)) > 0.5


def test_the_thread_count_changes_nothing(model, strict, monkeypatch):
    monkeypatch.setattr(_threads, "_count", 1 + _threads._count)
    again = model.correct([mark(model, 1, False)])
    assert_same(again.detect(OTHER.pixels, 0), strict.detect(OTHER.pixels, 0))


def test_merged_classes_all_learn_a_wrong_mark_and_one_learns_a_right_one(model):
    merged = partwise.Model(with_classes(model._data, [0, 0]))
    merged = merged.correct([mark(merged, 1, False), mark(merged, 0, True)])
    assert_finds(merged.detect(OTHER.pixels), VALVES)
    assert sorted(len(each.marks) for each in merged._data.classes) == [1, 2]


def test_a_turned_detection_is_learned_upright(model):
    image = posed(grid([STEM]).pixels, (120, 120), 60 + 60j, 40)
    found = model.detect(image, rotate=60)[0]
    assert found.angle == pytest.approx(40, abs=10)
    corrected = model.correct([(image, found, False)])
    assert len(corrected.detect(image, rotate=60)) == 0
    (kept,) = corrected._data.classes[0].marks
    height, width = kept.exemplar.sides
    assert width / height == pytest.approx(1.4, rel=0.2) and len(kept.features)


@pytest.mark.parametrize("saved_rotate", [0, 180], ids=["in one search", "by default"])
def test_marks_hold_on_a_class_that_is_searched_turned(model, saved_rotate, tmp_path):
    ranges = replace(model._data.ranges, rotate=saved_rotate)
    model = partwise.Model(replace(model._data, ranges=ranges))
    labels, angles = ["valve", STEM] * 3, [40, -65, 100, 20, 0, 150]
    page, other = tiled(labels, angles, seed=1), tiled(labels, angles[::-1], seed=2)
    found = model.detect(page, rotate=180)
    assert len(found) == 6

    model.correct([(page, at(found, 0), True), (page, at(found, 1), False)]).save(tmp_path / "m")

    strict = partwise.load(tmp_path / "m")
    assert strict._data.ranges == ranges
    assert places(strict, page, rotate=180) == places(strict, other, rotate=180) == [0, 2, 4]
    again = strict.correct([(other, at(strict.detect(other, 0, rotate=180), 3), True)])
    assert {0, 2, 3, 4} <= set(places(again, other, rotate=180))
    assert 1 not in places(again, page, rotate=180)


def test_a_hand_built_model_is_refused(saved, model):
    with pytest.raises(PartwiseError, match="only learned and discovered"):
        partwise.load(saved / "built-1.partwise").correct([mark(model, 0, True)])


def test_bad_marks_are_named(model):
    image, found, _ = mark(model, 4, True)
    for marks, words in [
        ([], "no marks"),
        (7, "not 7"),
        ([(image, found)], "mark 1 is not"),
        ([(image, found, True), (image, found, "no")], "mark 2 is not"),
        ([(image[:50, :50], found, True)], "mark 1 lies outside"),
        ([(np.full_like(image, 255), found, True)], "mark 1 is blank"),
    ]:
        with pytest.raises(PartwiseError, match=words):
            model.correct(marks)
    with pytest.raises(PartwiseError, match="no such class"):
        model.rename({"valve": "tap"}).correct([(image, found, True)])
