"""What further data does to a class: background pages, and more examples."""

import numpy as np
import pytest

import partwise
from tests.behaviour.expectations import assert_finds, assert_same
from tests.drawing import crop, grid
from tests.naive.suppression import iou
from tests.training.rows import at, places, tiled

pytestmark = pytest.mark.slow

# A deformable class takes both for valves, and a rigid one only the first.
NUB, STEM = "valve with a nub", "valve with a stem"
LABELS = ["valve", NUB, "flag", "valve", NUB, "circle", "flag", "E"]
PAGE = tiled(LABELS, [0] * 8)


def reopened(model, tmp_path):
    model.save(tmp_path / "model")
    return partwise.load(tmp_path / "model")


@pytest.fixture(scope="module")
def rigid():
    return partwise.learn({"valve": [crop("valve")], "E": [crop("E")]})


@pytest.mark.parametrize("rotate", [0, 180])
def test_background_pages_teach_a_rigid_class_its_look_alikes(rigid, rotate, tmp_path):
    background = [grid([NUB, "cross", "triangle"] * 4, seed=n).pixels for n in range(2)]
    page = tiled(LABELS, np.linspace(-rotate, rotate, 8) * 0.9)

    model = partwise.learn({"valve": [crop("valve")]}, background=background, rotate=rotate)

    assert places(rigid.drop("E"), page, rotate=rotate) == [0, 1, 3, 4]
    assert places(model, page) == [0, 3]
    assert model._data.classes[0].rigid
    assert_same(reopened(model, tmp_path).detect(page, 0), model.detect(page, 0))


def test_another_print_leaves_a_class_rigid_and_adds_its_size(rigid, tmp_path):
    more = partwise.learn({"valve": [crop("valve", 80)]}, add_to=rigid)

    large = grid(["valve", "circle"], size=80).pixels
    assert (len(rigid.detect(large)), more.detect(large).labels) == (0, ["valve"])
    assert places(more, PAGE) == places(rigid, PAGE)
    assert more.labels == rigid.labels and all(each.rigid for each in more._data.classes)
    assert_same(reopened(more, tmp_path).detect(PAGE, 0), more.detect(PAGE, 0))


@pytest.mark.parametrize("shape", ["rigid", None])
def test_a_rigid_class_learns_a_second_way_of_drawing_it(rigid, shape, tmp_path):
    more = partwise.learn({"valve": [crop("flag")]}, add_to=rigid, shape=shape)

    assert {0, 2, 3, 6, 7} <= set(places(more, PAGE)) <= {0, 1, 2, 3, 4, 6, 7}
    assert [each.rigid for each in more._data.classes] == [True, shape == "rigid"]
    assert_same(reopened(more, tmp_path).detect(PAGE, 0), more.detect(PAGE, 0))


def test_a_deformable_class_learns_a_second_way_of_drawing_it(model, tmp_path):
    more = partwise.learn({"valve": [crop("flag", seed=n) for n in range(2)]}, add_to=model)

    assert not {2, 6} & set(places(model, PAGE))
    assert {0, 2, 3, 6} <= set(places(more, PAGE)) <= {0, 1, 2, 3, 4, 6}
    [shape] = more._data.classes
    assert not shape.rigid and len(shape.exemplars) == 3
    assert_same(reopened(more, tmp_path).detect(PAGE, 0), more.detect(PAGE, 0))


def marked_and_extended(start, page, shape):
    """With a wrong mark at the second place, and then another example; and without that mark."""
    marked = start.correct([(page, at(start.detect(page, 0), 1), False)])
    more = {"valve": [crop("valve", 42)]}
    return (partwise.learn(more, add_to=each, shape=shape) for each in (marked, start))


@pytest.mark.parametrize(
    ("start", "shape", "look_alike"),
    [
        ("rigid", None, NUB),
        ("rigid", "deformable", STEM),
        ("model", None, STEM),
        ("model", "rigid", NUB),
    ],
)
def test_marks_outlast_further_examples(request, start, shape, look_alike):
    page = tiled(["valve", look_alike, "flag", "valve", look_alike, "circle"], [0] * 6)

    marked, unmarked = marked_and_extended(request.getfixturevalue(start), page, shape)

    assert places(unmarked, page) == [0, 1, 3, 4]
    assert places(marked, page) == [0, 3]


@pytest.mark.parametrize("size", [40, 300])
def test_a_subtle_mark_on_a_rigid_class_holds_once_the_class_is_deformable(size):
    sheet = grid(["valve", NUB], size)
    rigid = partwise.learn({"valve": [crop("valve", size)]})
    nub = max(rigid.detect(sheet.pixels), key=lambda each: each.xyxy[0])
    assert iou(nub.xyxy, sheet.truth[1][1]) > 0.8
    marked = rigid.correct([(sheet.pixels, nub, False)])

    more = partwise.learn({"valve": [crop("valve", size, 1)]}, add_to=marked, shape="deformable")

    assert_finds(more.detect(sheet.pixels), sheet.truth[:1])
