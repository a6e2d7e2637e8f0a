"""Classes that are learned from whole pages, and so have a CNN."""

from dataclasses import replace

import numpy as np
import pytest

import partwise
from partwise import _threads
from partwise._io.datasets import labelled_pages
from partwise._model.editing import with_classes
from partwise._training.config import TrainConfig
from partwise._training.data.config import DataConfig
from partwise._training.data.training_set import Options
from partwise._training.fit import learn_detector
from partwise._training.scorers.config import CnnConfig, HeadConfig, ScorerConfig
from partwise._training.templates.config import JointConfig, TemplateConfig
from tests.behaviour.expectations import assert_finds, assert_same, confidence_at, log_odds
from tests.drawing import crop, grid, posed, write_coco
from tests.lamps import page
from tests.naive.suppression import iou
from tests.scoring.test_cnn import rescored

pytestmark = pytest.mark.slow

# Flags have an angle of their own, which the CNN needs to see a turned lamp upright.
SHEET, OTHERS = page(99, columns=4, rows=2, shape="flag")
PIXELS = SHEET.pixels[:260]


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    """With 120 flags that have no bars, and so over the mistakes that a CNN needs."""
    sheets = [page(seed, shape="flag")[0] for seed in range(10)]
    return write_coco(tmp_path_factory.mktemp("lamps"), [(each, each.truth) for each in sheets])


@pytest.fixture(scope="module", params=["deformable", "rigid"])
def model(boxes, request):
    return partwise.learn(boxes, complete=True, shape=request.param)


def without_cnn(model):
    classes = tuple(replace(each, cnn_head=None) for each in model._data.classes)
    return partwise.Model(replace(model._data, classes=classes, cnns=()))


def separation(model):
    """The log odds by which the mean lamp beats the mean shape without bars."""
    found, lamps = model.detect(PIXELS, 0), [box for _, box in SHEET.truth]
    right, wrong = (
        log_odds([confidence_at(found, "lamp", box) for box in boxes]) for boxes in (lamps, OTHERS)
    )
    return right.mean() - wrong.mean()


def test_surroundings_that_the_linear_head_cannot_see_tell_shapes_apart(model):
    assert_finds(model.detect(PIXELS), SHEET.truth)
    assert separation(without_cnn(model)) < 3 and separation(model) > 6


@pytest.mark.parametrize("angle", [45, 90, -60, 170])
def test_the_cnn_tells_turned_shapes_apart_in_their_own_frame(model, angle):
    def found_when_turned(box):
        x, y = np.rint(np.reshape(box, (2, 2)).mean(axis=0)).astype(int)
        piece = PIXELS[y - 55 : y + 55, x - 55 : x + 55]
        return model.detect(posed(piece, (160, 160), 80 + 80j, angle), rotate=180)

    assert found_when_turned(SHEET.truth[0][1]).angle == pytest.approx([angle], abs=8)
    assert len(found_when_turned(OTHERS[0])) == 0


def test_an_added_class_leaves_the_cnn_and_a_lost_one_takes_it_along(model):
    both = partwise.learn({"valve": [crop("valve", seed=n) for n in range(2)]}, add_to=model)
    valves = grid(["valve", "E"])

    assert_finds(both.detect(PIXELS), SHEET.truth)
    assert_finds(both.detect(valves.pixels), valves.truth[:1])
    assert [len(with_classes(both._data, [n]).cnns) for n in (0, 1)] == [1, 0]


def test_marks_overrule_the_cnn_and_leave_the_first_model_alone(model, monkeypatch):
    pixels, (_, lamp) = PIXELS.copy(), SHEET.truth[0]
    if model._data.rigid.all():  # an exact copy in the same surroundings cannot be told apart
        x, y = round(lamp[0]), round(0.2 * lamp[1] + 0.8 * lamp[3])
        pixels[y - 1 : y + 1, x + 1 : x + 9] = 0
    before = model.detect(pixels, 0)
    assert confidence_at(before, "lamp", lamp) > 0.5 > confidence_at(before, "lamp", OTHERS[0])
    wrong, right = (next(e for e in before if iou(e.xyxy, b) > 0.5) for b in (lamp, OTHERS[0]))
    marks = [(pixels, wrong, False), (pixels, right, True)]

    corrected = model.correct(marks)

    after = corrected.detect(pixels, 0)
    assert confidence_at(after, "lamp", lamp) < 0.5 < confidence_at(after, "lamp", OTHERS[0])
    assert len(corrected._data.cnns) == 1
    assert_same(model.detect(pixels, 0), before)
    monkeypatch.setattr(_threads, "_count", 1 if _threads._count > 1 else 2)
    assert_same(model.correct(marks).detect(pixels, 0), after)


def test_classes_added_to_a_model_of_either_polarity_are_rescored_alike_in_both(boxes):
    base = partwise.learn({"valve": [crop("valve")]}, either_polarity=True)._data
    brief = TrainConfig(
        data=DataConfig(drawn_sheets=4, scrambled_sheets=0, validation_per_class=8),
        templates=TemplateConfig(per_class=2, joint=JointConfig(steps_per_example=0)),
        scorers=ScorerConfig(head=HeadConfig(samples=20), cnn=CnnConfig(steps=(4, 4))),
    )
    inherited = {"leaves": base.leaves, "parts": base.hierarchy.levels[:2], "base": base}
    options = Options(0, base.ranges, complete=True, rigid=False, config=brief, **inherited)
    lamps = with_classes(learn_detector(labelled_pages(boxes), [], options), [1])

    centre = np.reshape(SHEET.truth[0][1], (2, 2)).mean(axis=0) @ (1, 1j)
    dark, light = (rescored(lamps, each, centre).odds for each in (PIXELS, 255 - PIXELS))
    assert not lamps.cnns[0].signed and dark == pytest.approx(light, abs=0.05)
