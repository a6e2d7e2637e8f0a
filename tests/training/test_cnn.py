from dataclasses import replace

import numpy as np
import pytest

import partwise
from partwise import PartwiseError, _threads
from partwise._model.editing import with_classes
from partwise._scoring.cnn import inspected
from partwise._search.candidates import unturned
from partwise._training.scorers import cnn as inspecting
from partwise._training.templates import trained
from tests.behaviour.expectations import assert_finds, assert_same, confidence_at
from tests.drawing import Sheet, crop, grid, write_coco
from tests.lamps import page
from tests.naive.suppression import iou

SHEET, OTHERS = page(99, columns=4, rows=2)
PIXELS = SHEET.pixels[:260]


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    sheets = [page(seed)[0] for seed in range(6)]
    return write_coco(tmp_path_factory.mktemp("lamps"), [(each, each.truth) for each in sheets])


@pytest.fixture(scope="module")
def model(boxes):
    return partwise.learn(boxes, complete=True)


def test_surroundings_that_the_linear_head_cannot_see_tell_shapes_apart(model):
    data = model._data
    plain = replace(data, classes=(replace(data.classes[0], head=None),), cnns=())
    without = partwise.Model(plain).detect(PIXELS, threshold=0)

    assert_finds(model.detect(PIXELS), SHEET.truth)
    lamps = [confidence_at(without, "lamp", box) for _, box in SHEET.truth]
    assert max(confidence_at(without, "lamp", box) for box in OTHERS) > min(lamps)


@pytest.mark.parametrize("threshold", [1e-6, 0.01, 0.5])
def test_a_threshold_only_cuts_the_list(model, threshold):
    every, some = model.detect(SHEET.pixels, 0), model.detect(SHEET.pixels, threshold)
    kept = every.confidence >= threshold
    assert np.array_equal(some.xyxy, every.xyxy[kept]) and len(some) >= len(SHEET.truth)
    assert np.array_equal(some.confidence, every.confidence[kept])


def test_results_outlast_a_file_and_ignore_the_thread_count(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    expected = model.detect(SHEET.pixels, 0)
    monkeypatch.setattr(_threads, "_count", 3)
    assert_same(partwise.load(tmp_path / "model").detect(SHEET.pixels, 0), expected)


def verdict_on(model, pixels, xyxy, mirrored=False, label=0):
    found = unturned(np.array([xyxy], float), np.int32([label]), np.ones(1), [None], mirrored)
    found = inspected(model._data, pixels, found)
    return found.xyxy[0], found.odds[0]


def test_a_mirrored_detection_is_inspected_as_its_mirror_image_would_be(model):
    pixels = Sheet(200, 200, 0).put("circle", 100, 100, 30).put("flag", 135, 100, 40).pixels
    box, odds = verdict_on(model, pixels, [89, 85, 119, 115])
    twin, twins_odds = verdict_on(model, pixels[:, ::-1], [81, 85, 111, 115], mirrored=True)

    assert box[0] < 88
    assert twin == pytest.approx([200 - box[2], box[1], 200 - box[0], box[3]], abs=0.1)
    assert twins_odds == pytest.approx(odds, abs=0.05)


def test_a_drawing_that_the_border_cuts_keeps_its_linear_heads_box_and_odds(model):
    pixels = Sheet(200, 200, 0).put("circle", 100, 100, 30).pixels
    assert verdict_on(model, pixels, [85, 85, 115, 115])[1] < 0

    box, odds = verdict_on(model, pixels[:, 90:], [-5, 85, 25, 115])
    assert (box.tolist(), odds) == ([-5, 85, 25, 115], 1)


def test_classes_added_to_a_model_of_either_polarity_are_inspected_in_both(boxes, monkeypatch):
    monkeypatch.setattr(trained, "trained_jointly", lambda _, start: start)
    monkeypatch.setattr(inspecting, "STEPS", (4, 4))
    base = partwise.learn({"valve": [crop("valve")]}, either_polarity=True)
    model = partwise.learn(boxes, complete=True, add_to=base)

    (_, box), *_ = SHEET.truth
    dark, light = (verdict_on(model, each, box, label=1)[1] for each in (PIXELS, 255 - PIXELS))
    assert not model._data.cnns[0].signed and dark == pytest.approx(light, abs=0.05)


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (40, 40)])
def test_a_blank_image_has_nothing(model, shape):
    assert len(model.detect(np.full(shape, 255, np.uint8), 0.01)) == 0


def test_an_added_class_leaves_the_cnn_and_a_lost_one_takes_it_along(model):
    both = partwise.learn({"valve": [crop("valve", seed=n) for n in range(2)]}, add_to=model)
    valves = grid(["valve", "E"])

    assert_finds(both.detect(PIXELS), SHEET.truth)
    assert_finds(both.detect(valves.pixels), valves.truth[:1])
    assert [len(with_classes(both._data, [n]).cnns) for n in (0, 1)] == [1, 0]


def test_marks_overrule_the_cnn_and_leave_the_first_model_alone(model, monkeypatch):
    before, (_, lamp) = model.detect(PIXELS, 0), SHEET.truth[0]
    wrong, right = (next(e for e in before if iou(e.xyxy, b) > 0.5) for b in (lamp, OTHERS[0]))
    marks = [(PIXELS, wrong, False), (PIXELS, right, True)]

    corrected = model.correct(marks)

    after = corrected.detect(PIXELS, 0)
    assert confidence_at(after, "lamp", lamp) < 0.5 < confidence_at(after, "lamp", OTHERS[0])
    assert len(corrected._data.cnns) == 1
    assert_same(model.detect(PIXELS, 0), before)
    monkeypatch.setattr(_threads, "_count", 1)
    assert_same(model.correct(marks).detect(PIXELS, 0), after)


def test_an_cnn_whose_pieces_do_not_fit_is_refused(model):
    data = model._data
    (cnn,), (shape,) = data.cnns, data.classes
    first, second, third = cnn.layers
    narrow = replace(shape, head=replace(shape.head, weights=shape.head.weights[:, 1:].copy()))
    for whole, changes, message in [
        (data, {"inspectors": ()}, "has no inspector"),
        (data, {"classes": (narrow,)}, "for another inspector"),
        (cnn, {"layers": (first, third)}, "other channels"),
        (cnn, {"layers": (first, second)}, "one place"),
        (cnn, {"layers": (first, second, replace(third, pool=2))}, "does not fit"),
        (first, {"pool": 3}, "pool 3"),
        (shape.head, {"examples": shape.head.examples[:0]}, "no examples"),
    ]:
        with pytest.raises(PartwiseError, match=message):
            replace(whole, **changes)
