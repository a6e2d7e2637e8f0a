import csv
import gzip
import json
import struct

import numpy as np
import pytest
from PIL import Image

from partwise.compose import build
from tests.letters import ELL, LEAVES, TEE


@pytest.fixture
def letters(tmp_path):
    build(LEAVES, [TEE, ELL], stride=3).save(tmp_path / "letters")
    return tmp_path / "letters"


def test_classify_names_each_image_and_skips_a_bad_one(run, model_file, pages):
    (pages / "c.png").write_text("no image")

    ran = run("classify", model_file, ".", "-o", "named.csv")

    with (pages / "named.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (ran.status, "c.png" in ran.err) == (3, True)
    assert [(row["file_name"], row["label"]) for row in rows] == [
        ("a.png", "lamp"),
        ("b.png", "diode"),
    ]
    assert ",".join(rows[0]) == (
        "image_id,category_id,score,file_name,label,page,dpi,image_width,image_height"
    )


def test_classify_reads_an_idx_file_or_the_test_images_of_its_folder(run, model_file, pages):
    images = np.array([Image.open(name) for name in ("b.png", "a.png", "b.png")])
    file = pages / "t10k-images-idx3-ubyte.gz"
    file.write_bytes(gzip.compress(struct.pack(">4I", 0x803, *images.shape) + images.tobytes()))
    for given in (file, pages):
        records = run("classify", model_file, given).records()
        assert [each["label"] for each in records] == ["diode", "lamp", "diode"]
        assert records[2]["file_name"] == f"{file}#3"


def test_evaluate_gives_the_accuracy_on_class_folders(run, model_file, pages):
    for name, label in (("a.png", "lamp"), ("b.png", "lamp"), ("b.png", "diode"), ("a.png", "odd")):
        (pages / "test" / label).mkdir(parents=True, exist_ok=True)
        (pages / "test" / label / name).write_bytes((pages / name).read_bytes())
    ran = run("evaluate", model_file, "test", "--json")
    assert json.loads(ran.out) == {"accuracy": 2 / 3, "per_class": {"diode": 1, "lamp": 0.5}}
    assert "'odd'" in ran.err


@pytest.mark.parametrize("model", ["model_file", "letters"])
def test_a_model_scores_well_on_its_samples(run, model, request, tmp_path):
    model = request.getfixturevalue(model)
    assert run("sample", model, "-o", tmp_path / "drawn", "--count", 4).status == 0
    assert len(list((tmp_path / "drawn").glob("*.png"))) == 4
    ran = run("evaluate", model, tmp_path / "drawn" / "truth.json", "--json")
    assert json.loads(ran.out)["ap50"] >= 0.9


def test_show_gives_the_dictionaries_and_the_cost_for_a_size(run, letters):
    facts = json.loads(run("show", letters, "--json", "--size", "90x27").out)
    assert (facts["labels"], facts["levels"]) == (["T", "L"], [3, 2])
    # 30 places for each of two parts, with 9 configurations of 4 children.
    cost = {key: facts["cost"][key] for key in ("shared", "one_object", "selection", "connections")}
    assert cost == {"shared": 540, "one_object": 270, "selection": 90, "connections": 240}
    assert "540" in run("show", letters, "--size", "90x27").out


def test_sharing_saves_a_learned_model_work(run, model_file):
    cost = json.loads(run("show", model_file, "--json").out)["cost"]
    assert 0 < cost["shared"] < cost["unshared"] / 2


def test_detect_reports_the_parts_of_a_level(run, model_file, pages):
    records = run("detect", model_file, "a.png", "--level", 2).records()
    assert records and all(each["label"].startswith("2:") for each in records)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("show", "--size", "big"), "WxH"),
        (("show", "--size", "0x9"), "width"),
        (("sample", "-o", "drawn", "--count", 0), "--count"),
        (("sample", "-o", "drawn", "--size", "9x9"), "do not fit"),
        (("detect", "a.png", "--level", 7), "no level 7"),
    ],
)
def test_an_option_out_of_range_is_refused(run, model_file, pages, arguments, cause):
    run(arguments[0], model_file, *arguments[1:]).assert_refused(cause)
