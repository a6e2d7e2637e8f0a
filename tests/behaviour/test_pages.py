"""Boxes on a `Page`, as a viewer gives them."""

import gc
import weakref

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise import Crop, PartwiseError
from partwise._features import pyramid
from partwise._pipeline.detect import Pipeline
from partwise._training import corrections
from partwise._training.scorers import self_training
from tests.behaviour.expectations import assert_finds
from tests.drawing import Sheet, grid
from tests.io.model_files import SAVED


def page_of(pixels, file):
    Image.fromarray(pixels).save(file)
    return partwise.Document(file)[0]


def lettered():
    """Three squares that hold different signs, and a circle."""
    sheet = Sheet(400, 100)
    for x, inner in ((50, "E"), (150, "cross"), (250, "triangle")):
        sheet.put("square", x, 50, 60, wobble=0).put(inner, x, 50, 30, wobble=0)
    return sheet.put("circle", 350, 50, 60, wobble=0)


@pytest.mark.parametrize("side", [64, 16, 200])
def test_what_is_erased_does_not_count(side):
    sheet, box, erased = lettered(), (18, 18, 82, 82), np.zeros((side, side), bool)
    erased[side // 5 : -side // 5, side // 5 : -side // 5] = True

    whole = partwise.find(Crop(sheet.pixels, box), sheet.pixels)
    found = partwise.find({"square": Crop(sheet.pixels, box, erased)}, sheet.pixels)

    assert len(whole) == 1
    assert_finds(found, sheet.truth[:6:2])


def test_a_mask_stays_on_its_box_where_that_overhangs_the_page():
    sheet, erased = lettered(), np.zeros((102, 64), bool)
    erased[50:90, 12:52] = True
    found = partwise.find(Crop(sheet.pixels, (18, -20, 82, 82), erased), sheet.pixels)
    assert sorted(found.xyxy[:, 0]) == pytest.approx([18, 118, 218], abs=2)


def test_an_erased_box_still_loses_a_line_that_passes_through_it():
    sheet, erased = lettered(), np.zeros((80, 80), bool)
    sheet.stroke([(0, 27), (100, 27)], 1)
    erased[22:58, 22:58] = True
    [exemplar] = (
        partwise.learn({"a": Crop(sheet.pixels, (10, 10, 90, 90), erased)})
        ._data.classes[0]
        .exemplars
    )
    assert exemplar.crop()[14:20, 20:60].min() == 255


@pytest.mark.parametrize(
    ("erased", "message"),
    [
        (np.ones((8, 8), bool), "what is left of the box 18,18,82,82 of the example is blank"),
        (np.ones((8, 8)), r"H x W of bool, not float64 \(8, 8\)"),
        (np.ones((0, 8), bool), "H x W of bool"),
        ("all", "not str"),
    ],
)
def test_a_bad_mask_is_refused(erased, message):
    with pytest.raises(PartwiseError, match=message):
        partwise.learn({"a": Crop(lettered().pixels, (18, 18, 82, 82), erased)})


def test_a_page_stands_for_an_image_and_is_named_in_messages(tmp_path):
    sheet = grid(["valve", "circle", "valve"], wobble=0)
    page, box = page_of(sheet.pixels, tmp_path / "plan.png"), sheet.truth[0][1]
    small = page_of(sheet.pixels[:, :60], tmp_path / "small.png")
    model = partwise.learn({"valve": Crop(page, box)})
    found = model.detect(page)
    last = found[int(found.xyxy[:, 0].argmax())]

    assert_finds(found, sheet.truth[::2])
    assert len(partwise.find(page, page, box=box)) == 2
    assert model.explain(page, last).matched > 0.9
    assert model.classify(small).label == model.classify([small])[0].label == "valve"
    for call in (
        lambda: model.detect(small, region=(900, 0, 950, 50)),
        lambda: model.explain(small, last),
        lambda: model.correct([(small, last, True)]),
        lambda: partwise.learn({"valve": Crop(small, last.xyxy)}),
    ):
        with pytest.raises(PartwiseError, match=r"small\.png"):
            call()


def test_marks_far_apart_on_a_known_page_take_no_work_between_them(tmp_path, monkeypatch):
    pixels, valve = np.full((2000, 2000), 255, np.uint8), grid(["valve"], size=90, wobble=0)
    pixels[:207, :207] = pixels[-207:, -207:] = valve.pixels
    page = page_of(pixels, tmp_path / "plan.png")
    model = partwise.learn({"valve": Crop(page, valve.truth[0][1])})
    marks = [(page, each, True) for each in model.detect(page)]
    model.correct(marks)
    halved, searched = [], []
    halve, proposed = pyramid._halve, Pipeline.proposed
    monkeypatch.setattr(pyramid, "_halve", lambda a: halved.append(a.size) or halve(a))
    monkeypatch.setattr(Pipeline, "proposed", lambda *a: searched.append(a[2]) or proposed(*a))

    model.correct(marks)

    assert len(marks) == 2 and max(halved, default=0) < pixels.size / 16
    cores = (np.diff(t.core)[::2] * t.search.plan.steps[-1] for t in searched)
    areas = (e.prod() * 2**t.window.pyramid_level for e, t in zip(cores, searched, strict=True))
    assert sum(areas) < pixels.size / 2


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_a_trained_class_learns_from_a_piece_of_a_long_page(monkeypatch):
    monkeypatch.setattr(corrections, "MINED_SIDE", 500)
    model, sheet = partwise.load(SAVED / "learned-2.partwise"), grid(["valve", "valve with a nub"])
    page = np.pad(sheet.pixels, ((0, 0), (3000, 0)), constant_values=255)
    right, wrong = sorted(list(model.detect(page, 0))[:2], key=lambda each: each.xyxy)
    mined, mine = [], self_training.mine
    monkeypatch.setattr(self_training, "mine", lambda *a: mined.append(a[1].scenes[0]) or mine(*a))

    found = model.correct([(page, right, True), (page, wrong, False)]).detect(page)

    assert found.xyxy[:, 0] == pytest.approx([right.xyxy[0]], abs=4)
    np.testing.assert_array_equal(mined[0].read(), page[:, -500:])
    assert mined[0].boxes[0, 0] == pytest.approx(right.xyxy[0] - (page.shape[1] - 500), abs=0.1)


def test_what_is_kept_of_a_page_goes_with_it(tmp_path):
    sheet = grid(["valve"], size=90)
    page = page_of(sheet.pixels, tmp_path / "plan.png")
    partwise.find(page, page, box=sheet.truth[0][1])
    pixels = weakref.ref(page._picture(color=False).grey)
    del page
    gc.collect()
    assert pixels() is None
