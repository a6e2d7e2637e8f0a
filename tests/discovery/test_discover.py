"""Discovery as users meet it."""

import json

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise import PartwiseError, _threads
from tests.behaviour.expectations import assert_finds, by_level
from tests.drawing import crop, grid


def test_each_repeated_shape_is_one_class_with_its_count(discovery, model):
    assert model.counts == {"shape 1": 30, "shape 2": 20, "shape 3": 10}
    assert discovery[1].status == 0
    assert discovery[1].out.split()[2:5] == ["shape", "1", "30"]


def test_the_classes_are_found_and_parsed_on_a_new_sheet(named, sheet):
    found = named.detect(sheet.pixels)
    assert_finds(found, sheet.truth)
    assert {each.part for each in by_level(found[0].parse)[2]} <= set(named.parts[2])


def test_the_classes_can_be_sampled_and_recognised(named):
    image, truth = named.sample(["flag", "valve"], seed=1)
    assert_finds(named.detect(image), list(zip(truth.labels, truth.xyxy, strict=True)))
    assert named.classify(crop("flag")).label == "flag"


def test_the_parts_of_a_deeper_level_lie_on_the_shapes(model, sheet):
    assert len(model.parts) > 4
    found = model.detect(sheet.pixels, level=3)
    boxes = np.array([box for _, box in sheet.truth])
    centres = found.xyxy.reshape(-1, 2, 2).mean(axis=1)[:, None]
    on = ((centres > boxes[:, :2] - 4) & (centres < boxes[:, 2:] + 4)).all(axis=2)
    assert on.any(axis=0).all() and on.any(axis=1).all()
    evidence = model.evidence(sheet.pixels, found.labels[0])
    assert evidence.max() == pytest.approx(found[0].parse.evidence, rel=0.1)


def test_the_model_is_the_same_on_any_number_of_threads(pile, discovery, tmp_path, monkeypatch):
    monkeypatch.setattr(_threads, "_count", 3)
    partwise.discover(pile).save(tmp_path / "again.partwise")
    assert (tmp_path / "again.partwise").read_bytes() == discovery[0].read_bytes()


@pytest.mark.parametrize(
    "levels",
    [
        np.full((3, 200, 200), 255),
        np.random.default_rng(0).integers(256, size=(3, 200, 200)),
        np.random.default_rng(0).normal(180, 12, (3, 200, 200)),
        np.zeros((1, 1, 1)),
    ],
    ids=["blank", "uniform noise", "grain", "one pixel"],
)
def test_a_pile_without_shapes_gives_no_objects_and_says_so(run, levels, tmp_path):
    for n, each in enumerate(levels):
        Image.fromarray(each.astype(np.uint8)).save(tmp_path / f"{n}.png")
    path = tmp_path / "none.partwise"

    ran = run("discover", tmp_path, "-o", path)

    assert (ran.status, ran.out) == (0, "") and "no objects" in ran.err
    assert partwise.load(path).labels == []
    assert run("detect", path, tmp_path / "0.png")[:2] == (0, "")
    assert json.loads(run("show", path, "--json", "-o", tmp_path / "a.html").out)["labels"] == []
    run("sample", path, "-o", tmp_path / "samples").assert_refused("no classes")
    run("classify", path, tmp_path / "0.png").assert_refused("no classes")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"classes": 0}, "not 0"),
        ({"classes": 101}, "not 101"),
        ({"size": float("nan")}, "not nan"),
        ({"seed": -1}, "not -1"),
        ({"edges": "bsds"}, "'bsds'"),
    ],
)
def test_a_bad_option_is_quoted(pile, options, words):
    with pytest.raises(PartwiseError, match=words):
        partwise.discover(pile, **options)


@pytest.mark.parametrize("rotate", [None, 20], ids=["trained", "outlined"])
def test_new_classes_are_built_on_the_discovered_dictionaries(model, rotate):
    learned = partwise.learn({"triangle": [crop("triangle")]}, parts=model, rotate=rotate)
    sheet = grid(["triangle", "circle"])

    assert_finds(learned.detect(sheet.pixels), sheet.truth[:1])
    assert learned.labels == ["triangle"]
    np.testing.assert_array_equal(learned._data.leaves.filters, model._data.leaves.filters)
    for new, old in zip(
        learned._data.hierarchy.levels[:2], model._data.hierarchy.levels, strict=False
    ):
        np.testing.assert_array_equal(new.child[: len(old.child)], old.child)


def test_parts_that_cannot_be_used_are_refused(model):
    examples, empty = {"L": [crop("L")]}, partwise.discover([np.zeros((9, 9), np.uint8)])
    for options, words in (
        ({"parts": empty}, "no parts"),
        ({"parts": model, "add_to": model}, "added to"),
        ({"parts": model, "either_polarity": True}, "either polarity"),
    ):
        with pytest.raises(PartwiseError, match=words):
            partwise.learn(examples, **options)
