import shutil
from pathlib import Path

import pytest
from PIL import Image

pytestmark = pytest.mark.usefixtures("pages")


@pytest.mark.slow
def test_a_model_learned_from_a_box_finds_that_shape(run, coco_file):
    truth = coco_file({"Lämpchen": 3}, [(40, "Lämpchen", [30, 20, 58, 58])])
    ran = run("learn", truth, "--complete", "-o", "models/lamp.partwise")
    assert ran[:2] == (0, "")
    assert ran.err.splitlines()[-1] == "partwise: 1 class learned, written to models/lamp.partwise"
    [record] = run("detect", "models/lamp.partwise", "a.png", "b.png").records()
    assert (record["file_name"], record["label"]) == ("a.png", "Lämpchen")
    assert record["bbox"] == pytest.approx([30, 20, 58, 58], abs=5)


@pytest.mark.slow
def test_find_learns_from_one_crop_and_takes_its_name(run, demo):
    shutil.copy(demo / "examples" / "lamp" / "2.png", "my lamp.png")
    ran = run("find", "my lamp.png", "b.png", "a.png")
    [record] = ran.records()
    assert (ran.status, record["file_name"], record["label"]) == (0, "a.png", "my lamp")
    assert record["bbox"][:2] == pytest.approx([30, 20], abs=6)


SHARED = [
    *("--seed", 5, "--shape", "deformable", "--scales", "0.5:2", "--rotate", 30),
    *("--mirror", "--either-polarity", "--color"),
]
SHARED_KEYWORDS = {
    "seed": 5,
    "shape": "deformable",
    "scales": (0.5, 2),
    "rotate": 30,
    "quarter_turns": False,
    "mirror": True,
    "color": True,
    "either_polarity": True,
}


def test_learn_passes_on_every_option(run, learn_calls):
    run(
        "learn",
        "crops",
        "-o",
        "m",
        "--background",
        "empty",
        "--complete",
        "--shots",
        2,
        "--add-to",
        "old",
        "--parts",
        "pile",
        "--backbone",
        "timm/resnet18.a1_in1k",
        *SHARED,
    )
    own = {
        "background": Path("empty"),
        "complete": True,
        "shots": 2,
        "edges": None,
        "leaves": None,
        "parts": Path("pile"),
        "add_to": Path("old"),
        "backbone": "timm/resnet18.a1_in1k",
    }
    assert learn_calls == [(Path("crops"), own | SHARED_KEYWORDS)]


def test_find_passes_on_every_option_and_takes_a_folder(run, learn_calls, demo):
    folder = demo / "examples" / "pump"
    run("find", folder, "a.png", *SHARED)
    assert learn_calls == [({"pump": sorted(folder.iterdir())}, SHARED_KEYWORDS)]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("pages.json", "overwrite"),
        ("b.png", "overwrite"),
        ("empty/1.png", "overwrite"),
        ("empty", "it is a folder"),
    ],
)
def test_learn_checks_its_output_before_learning(run, learn_calls, coco_file, pages, output, cause):
    truth = coco_file({"lamp": 1}, [(40, "lamp", [30, 20, 58, 58])])
    (pages / "empty").mkdir()
    shutil.copy("b.png", "empty/1.png")
    run("learn", truth, "--background", "empty", "-o", output).assert_refused(output, cause)
    assert learn_calls == []


def test_find_checks_its_images_before_learning(run, learn_calls):
    run("find", "a.png", "absent.png").assert_refused("absent.png", "no such file")
    assert learn_calls == []


def test_bad_examples_are_named_and_no_model_is_written(run, coco_file, pages):
    (pages / "crops" / "valve").mkdir(parents=True)
    run("learn", "crops", "-o", "m").assert_refused("valve", "no images")
    (pages / "crops" / "valve" / "1.png").write_text("no pixels")
    run("learn", "crops", "-o", "m").assert_refused("1.png", "not an image")
    Image.new("L", (30, 30), 200).save("crops/valve/1.png")
    run("learn", "crops", "-o", "m").assert_refused("1.png", "blank")
    run("find", "crops/valve/1.png", "a.png").assert_refused("1.png", "blank")
    outside = coco_file({"lamp": 1}, [(40, "lamp", [500, 20, 58, 58])])
    run("learn", outside, "-o", "m").assert_refused("a.png", "500", "outside")
    run("learn", coco_file({"lamp": 1}), "-o", "m").assert_refused("pages.json", "no boxes")
    run("learn", "absent", "-o", "m").assert_refused("absent", "No such file")
    assert not (pages / "m").exists()
