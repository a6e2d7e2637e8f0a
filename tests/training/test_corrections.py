from dataclasses import replace

import numpy as np
import pytest

import partwise
from partwise import PartwiseError, _threads
from partwise._model.editing import with_classes
from tests.behaviour.expectations import assert_finds, assert_same, confidence_at, log_odds
from tests.drawing import grid, posed
from tests.naive.suppression import iou
from tests.training.rows import at, places, tiled

pytestmark = pytest.mark.slow

STEM = "valve with a stem"
SHEET, OTHER = (grid(["valve", STEM, "circle", STEM, "valve", STEM], seed=n) for n in (1, 2))
STEMS = [1, 3, 5]
VALVES = [each for each in OTHER.truth if each[0] == "valve"]


def mark(model, number, right, sheet=SHEET):
    pixels, box = sheet.pixels, sheet.truth[number][1]
    return pixels, next(e for e in model.detect(pixels, 0) if iou(e.xyxy, box) > 0.5), right


def confidence(model, number):
    return confidence_at(model.detect(SHEET.pixels, 0), "valve", SHEET.truth[number][1])


def stems_marked_wrong(model):
    return [mark(model, number, False) for number in STEMS]


@pytest.fixture(scope="module")
def strict(model):
    return model.correct(stems_marked_wrong(model))


def test_one_wrong_mark_sets_its_look_alikes_on_another_page_apart(model):
    """It leaves them near the threshold, where the side that they fall on is chance."""
    before, after = (
        log_odds([confidence_at(found, "valve", box) for _, box in OTHER.truth])
        for found in (
            m.detect(OTHER.pixels, 0) for m in (model, model.correct([mark(model, 1, False)]))
        )
    )
    assert (before - after)[STEMS].min() > 5
    assert after[[0, 4]].min() > max(0, after[STEMS].max()) + 3


def test_a_few_wrong_marks_remove_the_look_alikes_from_another_page(model, strict):
    assert len(model.detect(OTHER.pixels)) == 5
    assert_finds(strict.detect(OTHER.pixels), VALVES)


def test_a_later_mark_on_a_detection_replaces_the_earlier(model):
    strict = model.correct([mark(model, 1, False)])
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
    again = model.correct(stems_marked_wrong(model))
    assert_same(again.detect(OTHER.pixels, 0), strict.detect(OTHER.pixels, 0))


def test_merged_classes_all_learn_a_wrong_mark_and_one_learns_a_right_one(model):
    merged = partwise.Model(with_classes(model._data, [0, 0]))
    merged = merged.correct([*stems_marked_wrong(merged), mark(merged, 0, True)])
    assert_finds(merged.detect(SHEET.pixels), SHEET.truth[::4])
    assert sorted(len(each.marks) for each in merged._data.classes) == [3, 4]


def test_a_turned_detection_is_learned_upright(model):
    image = posed(grid([STEM]).pixels, (120, 120), 60 + 60j, 40)
    found = model.detect(image, rotate=60)[0]
    assert found.angle == pytest.approx(40, abs=10)
    corrected = model.correct([(image, found, False)])
    assert len(corrected.detect(image, rotate=60)) == 0
    (kept,) = corrected._data.classes[0].marks
    height, width = kept.exemplar.sides
    assert width / height == pytest.approx(1.4, rel=0.2) and len(kept.features)


@pytest.fixture(params=[0, 180], ids=["in one search", "by default"])
def turning(request, model):
    """It is searched at every angle, whether or not it was saved so."""
    ranges = replace(model._data.ranges, rotate=request.param)
    return partwise.Model(replace(model._data, ranges=ranges))


def turned_rows():
    """Two pages, each with valves at the even places and one stem upright."""
    angles = [40, -65, 100, 0, 0, 150], [150, 0, 20, 100, -65, 40]
    return [tiled(["valve", STEM] * 3, each, seed) for seed, each in enumerate(angles, 1)]


def test_marks_hold_on_a_class_that_is_searched_turned(turning, tmp_path):
    page, other = turned_rows()
    found = turning.detect(page, rotate=180)
    assert len(found) == 6

    turning.correct([(page, at(found, n), n == 0) for n in (0, *STEMS)]).save(tmp_path / "m")

    strict = partwise.load(tmp_path / "m")
    assert strict._data.ranges == turning._data.ranges
    assert places(strict, page, rotate=180) == [0, 2, 4]
    # On a page without marks, an upright stem pays nothing for its angle and stays in doubt.
    assert places(strict, other, rotate=180, threshold=0.7) == [0, 2, 4]


def test_a_symmetric_shape_does_not_come_back_half_a_turn_from_its_wrong_mark(turning):
    page = tiled(["valve", STEM], [40, 20], seed=1)
    stem = at(turning.detect(page, rotate=60), 1)
    assert stem.angle == pytest.approx(20, abs=10)

    assert places(turning.correct([(page, stem, False)]), page, rotate=180) == [0]


def test_a_second_correction_of_turned_detections_keeps_the_first(turning):
    page, other = turned_rows()
    found = turning.detect(page, rotate=180)
    strict = turning.correct([(page, at(found, 0), True), (page, at(found, 1), False)])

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
