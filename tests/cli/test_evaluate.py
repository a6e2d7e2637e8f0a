import json
import re
import shutil

import pytest
from PIL import Image

import partwise
from tests.exports import voc_text, write

LAMP, NOTHING = [30, 20, 58, 58], [100, 80, 10, 10]


@pytest.fixture
def truth(coco_file):
    """One lamp that is there and one that is not. The diode has no box; the cable is unknown."""
    boxes = [(40, "lamp", LAMP), (9, "lamp", NOTHING), (9, "cable", NOTHING)]
    return coco_file({"lamp": 1, "diode": 2, "cable": 3}, boxes)


def test_json_has_the_figures_of_the_classes_in_common(run, model_file, truth):
    ran = run("evaluate", model_file, truth, "--json")
    half = pytest.approx(51 / 101)  # of COCO's 101 levels of recall
    figures = {"ap50": half, "per_class": {"lamp": half}, "precision": 0.5, "recall": 0.5}
    assert (ran.status, json.loads(ran.out)) == (0, figures)
    assert "'cable'" in ran.err


def test_a_class_that_the_file_does_not_list_costs_nothing(run, model_file, coco_file):
    ran = run("evaluate", model_file, coco_file({"lamp": 1}, [(40, "lamp", LAMP)]), "--json")
    assert json.loads(ran.out)["precision"] == 1


def test_the_table_has_the_same_figures(run, model_file, truth):
    lines = run("evaluate", model_file, truth).out.splitlines()
    assert [line.split() for line in lines[:2]] == [["class", "AP50"], ["lamp", "0.505"]]
    assert "precision 0.500 and recall 0.500" in lines[-1]


def test_data_without_boxes_is_refused(run, model_file, coco_file):
    for data in (coco_file({"lamp": 1}), "a.png"):
        run("evaluate", model_file, data).assert_refused(data, "no boxes")


def test_no_class_in_common_names_both_sides(run, model_file, coco_file):
    truth = coco_file({"Lamp": 1}, [(40, "Lamp", LAMP)])
    run("evaluate", model_file, truth).assert_refused(truth, "in common", "'Lamp'", "'lamp'")


def test_a_missing_image_stops_it_rather_than_bend_the_figures(run, model_file, coco_file, pages):
    truth = coco_file({"lamp": 1}, [(40, "lamp", LAMP)])
    (pages / "b.png").unlink()
    run("evaluate", model_file, truth, "--json").assert_refused("b.png", "No such file")


def test_yolo_and_voc_data_score_as_their_coco_copy(run, model_file, truth, pages):
    expected = run("evaluate", model_file, truth, "--json").out
    boxes = {"a": [("lamp", LAMP)], "b": [("lamp", NOTHING), ("cable", NOTHING)]}
    names = ["lamp", "diode", "cable"]
    for stem, listed in boxes.items():
        rows = [
            f"{names.index(label)} {(x + w / 2) / 160} {(y + h / 2) / 120} {w / 160} {h / 120}"
            for label, (x, y, w, h) in listed
        ]
        write(pages / f"{stem}.txt", "\n".join(rows))
        corners = [(label, (x, y, x + w, y + h)) for label, (x, y, w, h) in listed]
        write(pages / f"{stem}.xml", voc_text(f"{stem}.png", corners, (160, 120)))
    write(pages / "plans.yaml", f"val: .\nnames: {names}")
    assert run("evaluate", model_file, "plans.yaml", "--json").out == expected
    voc = json.loads(run("evaluate", model_file, ".", "--json").out)
    assert voc["per_class"] == json.loads(expected)["per_class"]


def test_classes_that_either_side_lacks_are_named(run, model_file, truth, pages):
    notes = run("evaluate", model_file, truth, "--report", "a.html").err
    for text in (
        notes,
        re.sub("</?b(di)?>", "'", (pages / "a.html").read_text()).replace("''", "'"),
    ):
        assert "model lacks them: 'cable'" in text
        assert "does not list them: 'pump', 'valve'" in text
        assert "count as false: 'diode'" in text


@pytest.mark.parametrize(
    ("key", "words"), [("Validation", "split 'Validation'"), ("train", "training split 'train'")]
)
def test_the_split_that_is_scored_is_named(run, model_file, pages, key, words):
    write(pages / "a.txt", "0 .4 .4 .4 .4")
    write(pages / "data.yaml", f"{key}: a.png\nnames: [lamp]")
    assert f"1 image of the {words}" in run("evaluate", model_file, ".").out
    assert f"1 image of the {words}" in run("evaluate", model_file, ".", "--json").err


def test_the_split_of_crops_is_named(run, model_file, demo, pages):
    shutil.copytree(demo / "examples/lamp", "crops/val/lamp")
    notes = run("evaluate", model_file, "crops", "--json").err
    assert "3 images of the split 'val'" in notes and "no images of them: 'diode'" in notes


def test_an_images_resolution_reaches_the_search(run, model_file, truth, monkeypatch):
    Image.open("a.png").copy().save("a.png", dpi=(254, 254))
    seen, detect = [], partwise.Model._detect

    def watched(model, picture, query):
        seen.append(picture.dpi)
        return detect(model, picture, query)

    monkeypatch.setattr(partwise.Model, "_detect", watched)
    run("evaluate", model_file, truth)
    assert seen == [pytest.approx(254), None]
