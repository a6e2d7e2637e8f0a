import json
from collections import Counter

from PIL import Image
from pycocotools.coco import COCO


def test_the_demo_finds_what_it_drew_and_says_so(demo_run):
    folder, ran = demo_run
    rows = [line.split() for line in ran.out.splitlines()[:6]]
    assert rows[0] == ["symbol", "drawn", "found", "missed", "false"]
    drawn, found, missed, false = map(int, rows[-1][1:])
    assert drawn == found + missed == len(COCO(folder / "truth.json").anns)
    assert found + false == len(json.loads((folder / "results.json").read_text()))
    assert missed + false <= 2
    assert str(folder / "picture.png") in ran.out


def test_the_demo_leaves_examples_and_a_picture_in_colour(demo):
    examples = Counter(path.parent.name for path in demo.glob("examples/*/*.png"))
    assert examples == {"diode": 3, "lamp": 3, "pump": 3, "valve": 3}
    with Image.open(demo / "picture.png") as picture:
        assert picture.convert("HSV").getchannel("S").getextrema()[1] > 200


def test_detect_repeats_the_demos_results_from_its_files(run, demo, model_file):
    ran = run("detect", model_file, demo / "truth.json", "--threads", 1)
    assert ran.records() == json.loads((demo / "results.json").read_text())


def test_the_demo_refuses_a_file_as_its_folder(run, tmp_path):
    (tmp_path / "notes").touch()
    run("demo", "-o", tmp_path / "notes").assert_refused("notes", "not a writable folder")
