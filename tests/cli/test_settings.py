"""What `learn` and `show` say of how each class is found."""

import json
import re
from pathlib import Path

import pytest
from PIL import Image

from partwise._cli.settings import described
from tests.drawing import crop, grid
from tests.io.model_files import SAVED

BY_INK = "scored by pose prior 1, ink 1"


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_crops(folder, **classes):
    for label, shapes in classes.items():
        Path(folder, label).mkdir(parents=True)
        for number, shape in enumerate(shapes):
            Image.fromarray(crop(shape, seed=number)).save(f"{folder}/{label}/{number}.png")


def classes_of(run, model):
    return {
        each.pop("label"): each for each in json.loads(run("show", model, "--json").out)["classes"]
    }


@pytest.mark.slow
def test_learn_and_show_give_the_ranges_and_each_classs_shape_and_scorers(run):
    write_crops("crops", flag=["flag"], cross=["cross"], valve=["valve"] * 2)
    lines = [
        "searched with --scales 0.9:1.1 --rotate 30 --mirror --either-polarity",
        f"'cross', 'flag': rigid, from 1 drawing; {BY_INK}",
        f"'valve': rigid, from 2 drawings; {BY_INK}",
    ]

    ran = run("learn", "crops", "-o", "model", *lines[0].split()[2:])

    assert ran.err.splitlines()[:-1] == [f"partwise: {line}" for line in lines]
    assert run("show", "model").out.splitlines()[1:4] == lines
    facts = json.loads(run("show", "model", "--json").out)
    flags = {"quarter_turns": False, "mirror": True, "either_polarity": True}
    assert facts["search"] == {"scales": [0.9, 1.1], "rotate": 30, **flags}
    assert facts["classes"][2] == {
        "label": "valve",
        "examples": 2,
        "marks": 0,
        "kind": "drawing",
        "shape": "rigid",
        "scorers": {"ink": 1, "pose_prior": 1},
    }


def test_show_names_the_learned_scorers_the_marks_and_the_photographs(run):
    line = run("show", SAVED / "cnn-1.partwise").out.splitlines()[2]
    scorers = r"proposal [\d.]+, linear [\d.]+, box prior [\d.]+, pose prior 1, cnn [\d.]+"
    assert re.fullmatch(
        rf"'lamp': deformable, from \d+ drawings and 2 marks; scored by {scorers}", line
    )
    jug = classes_of(run, SAVED / "photographs-1.partwise")["jug"]
    assert (jug["kind"], jug["shape"]) == ("photograph", "deformable")
    assert {"linear", "cnn"} <= jug["scorers"].keys() and "outline" not in jug["scorers"]


@pytest.mark.parametrize("kind", ["built", "classless"])
def test_a_model_without_learned_classes_has_no_settings(run, kind):
    file = SAVED / f"{kind}-2.partwise"
    ran = run("show", file)
    assert ran.status == 0 and "searched with" not in ran.out
    assert not {"search", "classes"} & json.loads(run("show", file, "--json").out).keys()


def test_a_long_list_of_unlike_classes_is_cut_short():
    search = {"scales": [1, 1], "rotate": 0, "mirror": False, "either_polarity": False}
    search["quarter_turns"] = False
    common = {"marks": 0, "kind": "drawing", "shape": "rigid", "scorers": {"outline": 1}}
    classes = [common | {"label": str(n), "examples": n} for n in range(1, 26)]

    lines = list(described({"search": search, "classes": classes}))

    assert lines[0] == "searched with --scales 1:1 --rotate 0"
    assert lines[20:] == [
        "'20': rigid, from 20 drawings; scored by outline 1",
        "and 5 more, which 'partwise show --json' lists",
    ]


@pytest.mark.slow
def test_the_shape_option_overrides_the_choice(run):
    write_crops("one", flag=["flag"])
    write_crops("unlike", mark=["E", "circle"])

    trained = run("learn", "one", "--shape", "deformable", "-o", "first")
    inked = run("learn", "unlike", "--shape", "rigid", "-o", "second")

    assert "'flag': deformable, from 1 drawing; scored by proposal" in trained.err
    assert f"'mark': rigid, from 2 drawings; {BY_INK}" in inked.err
    assert "linear" in classes_of(run, "first")["flag"]["scorers"]


def test_an_unknown_shape_is_refused(run):
    write_crops("crops", flag=["flag"])
    ran = run("learn", "crops", "--shape", "soft", "-o", "model")
    ran.assert_refused("rigid", "deformable", "'soft'")


@pytest.mark.slow
def test_add_to_takes_more_examples_of_a_class_that_the_model_has(run):
    write_crops("first", valve=["valve"], flag=["flag"])
    write_crops("more", valve=["valve with a stem"] * 2, cross=["cross"])
    Image.fromarray(grid(["valve", "valve with a stem", "cross", "flag"]).pixels).save("sheet.png")
    run("learn", "first", "-o", "model")

    ran = run("learn", "more", "--add-to", "model", "-o", "model")

    assert ran.status == 0 and "3 classes in all" in ran.err
    examples = {label: each["examples"] for label, each in classes_of(run, "model").items()}
    assert examples == {"flag": 1, "valve": 3, "cross": 1}
    found = sorted(run("detect", "model", "sheet.png").records(), key=lambda each: each["bbox"])
    assert [each["label"] for each in found] == ["valve", "valve", "cross", "flag"]
