"""Saved models find what they found in the version that saved them."""

import json

import numpy as np
import pytest

import partwise
from partwise._io.model_file import read_model
from tests.io.model_files import contents
from tests.io.recordings import RECORDED, SAVED, SCENES, SHARED, rows_of

RECORDINGS = json.loads(RECORDED.read_text())
# The default threshold. Fainter detections serve only as the twins of those that reach it.
SURE = 0.5
# Deformable classes of format 1 that are searched turned. Their results depend on how poses are
# searched, which that file does not fix, so only the objects and their angles must stay.
TURNED = {"turned-1", "corrected-1"}


def scenes(turned):
    absent = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
    return [
        pytest.param(
            scene, id=scene.name, marks=[absent, pytest.mark.slow] if scene.is_real else []
        )
        for scene in SCENES
        if (scene.model in TURNED) == turned
    ]


@pytest.fixture(params=["as saved", "saved again"])
def found(request, scene, tmp_path):
    model = partwise.load(scene.model_file)
    if request.param == "saved again":
        model.save(tmp_path / "again.partwise")
        model = partwise.load(tmp_path / "again.partwise")
    return rows_of(model, scene)


def sure(rows):
    return [row for row in rows if row["confidence"] >= SURE]


def without_twin(rows, others, are_twins):
    """The rows that are left when each takes one of `others` for itself."""
    left, free = [], list(others)
    for row in rows:
        if twins := [other for other in free if are_twins(row, other)]:
            free.remove(twins[0])
        else:
            left.append(row)
    return left


def iou(first, second):
    boxes = np.reshape([first, second], (2, 2, 2))
    shared = (boxes[:, 1].min(axis=0) - boxes[:, 0].max(axis=0)).clip(0).prod()
    return shared / ((boxes[:, 1] - boxes[:, 0]).prod(axis=1).sum() - shared)


def degrees_between(row, other):
    return abs((row["angle"] - other["angle"] + 180) % 360 - 180)


def same_detection(row, other):
    return (
        all(row[field] == other[field] for field in ("label", "mirrored", "parts"))
        and row["xyxy"] == pytest.approx(other["xyxy"], abs=0.5)
        and row["confidence"] == pytest.approx(other["confidence"], abs=0.02)
        and degrees_between(row, other) <= 1
    )


def same_object(row, other):
    return (
        row["label"] == other["label"]
        and iou(row["xyxy"], other["xyxy"]) >= 0.5
        and degrees_between(row, other) <= 8
    )


def assert_none(lost, added):
    lines = [*(f"lost: {row}" for row in lost), *(f"added: {row}" for row in added)]
    assert not lines, "\n".join(lines)


def test_every_saved_model_has_a_scene_and_every_scene_a_recording():
    drawn = {scene.model_file for scene in SCENES if not scene.is_real}
    assert drawn == set(SAVED.glob("*.partwise"))
    assert sorted(RECORDINGS) == sorted(scene.name for scene in SCENES)


@pytest.mark.parametrize("scene", scenes(turned=False))
def test_a_saved_model_gives_its_recorded_detections(scene, found):
    recorded = RECORDINGS[scene.name]

    lost = without_twin(sure(recorded), found, same_detection)
    added = without_twin(sure(found), recorded, same_detection)

    assert_none(lost, added)


@pytest.mark.parametrize("scene", scenes(turned=True))
def test_a_deformable_model_of_format_1_that_is_searched_turned_finds_its_recorded_objects(
    scene, found
):
    recorded = sure(RECORDINGS[scene.name])

    lost = without_twin(recorded, sure(found), same_object)
    # A real sheet may hold instances that the recording missed.
    added = [] if scene.is_real else without_twin(sure(found), recorded, same_object)

    assert_none(lost, added)


@pytest.mark.parametrize(
    "file",
    [*sorted(SAVED.glob("*-1.partwise")), *sorted(SHARED.glob("saved/*-1.partwise"))],
    ids=lambda file: file.stem,
)
def test_a_model_of_format_1_keeps_every_class_example_and_mark_when_it_is_saved(file, tmp_path):
    stored = contents(file)[0]["model"].get("classes", [])
    expected = [
        (each["label"], len(each["portraits"]), [mark["right"] for mark in each.get("marks", [])])
        for each in stored
    ]

    partwise.load(file).save(tmp_path / "again")

    classes = getattr(read_model(tmp_path / "again"), "classes", ())
    assert [(c.label, len(c.exemplars), [m.right for m in c.marks]) for c in classes] == expected
