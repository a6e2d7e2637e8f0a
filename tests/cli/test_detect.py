import csv
import json
import shutil
from unittest.mock import ANY

import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO

import partwise

pytestmark = pytest.mark.usefixtures("pages")


def summary(records):
    return [(r["image_id"], r["file_name"], r["category_id"], r["label"]) for r in records]


def test_results_go_to_standard_output_as_json_lines(run, model_file):
    ran = run("detect", model_file, "a.png", "b.png")
    assert (ran.status, ran.err) == (0, "partwise: 2 detections in 2 images\n")
    assert summary(ran.records()) == [(1, "a.png", 2, "lamp"), (2, "b.png", 1, "diode")]
    assert ran.records()[0]["bbox"][:2] == pytest.approx([30, 20], abs=5)


def test_the_suffix_picks_the_format(run, model_file, pages):
    printed = run("detect", model_file, ".")
    for name in ("out/r.json", "out/r.jsonl", "out/r.csv"):
        assert run("detect", model_file, ".", "-o", name)[:2] == (0, "")
    assert json.loads((pages / "out/r.json").read_text()) == printed.records()
    assert (pages / "out/r.jsonl").read_text() == printed.out
    table = csv.DictReader((pages / "out/r.csv").read_text().splitlines())
    assert [row["label"] for row in table] == ["lamp", "diode"]


def test_a_blank_image_gives_no_records_and_succeeds(run, model_file):
    Image.new("L", (90, 90), 255).save("blank.png")
    assert run("detect", model_file, "blank.png")[:2] == (0, "")


def test_threshold_zero_gives_a_longer_ranked_list(run, model_file, demo):
    usual, every = (
        [each["score"] for each in run("detect", model_file, demo / "sheet.png", *more).records()]
        for more in ([], ["--threshold", 0])
    )
    assert every == sorted(every, reverse=True)
    assert usual == [score for score in every if score >= 0.5] != every


def test_scales_and_mirror_widen_the_search(run, model_file):
    with Image.open("b.png") as page:
        ImageOps.mirror(ImageOps.scale(page, 2.5)).save("large.png")

    def labels(*more):
        found = run("detect", model_file, "large.png", *more).records()
        return [each["label"] for each in found if each["scale"] > 2]

    assert labels("--scales", "2:3", "--mirror") == ["diode"]
    assert "diode" not in labels("--scales", "2:3") + labels("--mirror")


def test_a_coco_file_lends_its_ids(run, model_file, coco_file):
    truth = coco_file({"cable": 20, "lamp": 11})
    assert run("detect", model_file, truth, "-o", "found.json").status == 0
    found = COCO(truth).loadRes("found.json").anns.values()
    assert summary(found) == [(40, "a.png", 11, "lamp"), (9, "b.png", 21, "diode")]


@pytest.mark.parametrize("other", ["second.json", "a.png", "."])
def test_a_coco_file_must_be_the_only_input(run, model_file, coco_file, other):
    first, _ = coco_file({}), coco_file({}, name="second.json")
    run("detect", model_file, other, first).assert_refused(first, other, "ambiguous")


def test_bad_images_are_named_and_skipped(run, model_file, pages):
    (pages / "bad.png").write_text("no pixels")
    ran = run("detect", model_file, "bad.png", "a.png", "absent.png", "-o", "found.json")
    assert ran.status == 3
    first, second, last = ran.err.splitlines()
    assert "bad.png" in first and "absent.png" in second and "2 images skipped" in last
    assert summary(json.loads((pages / "found.json").read_text())) == [(2, "a.png", 2, "lamp")]


@pytest.mark.parametrize("inputs", [["bad.png"], ["bad.png", "absent.png"], ["absent.png"]])
def test_an_earlier_output_stays_if_no_image_can_be_read(run, model_file, pages, inputs):
    (pages / "bad.png").write_text("no pixels")
    (pages / "found.csv").write_text("earlier")
    before = set(pages.iterdir())
    ran = run("detect", model_file, *inputs, "-o", "found.csv", "--overwrite")
    assert ran.status == 1 and inputs[0] in ran.err
    assert ((pages / "found.csv").read_text(), set(pages.iterdir())) == ("earlier", before)


def test_the_output_may_not_be_an_input(run, model_file, coco_file, pages):
    truth = coco_file({})
    run("detect", model_file, truth, "-o", pages / truth).assert_refused("overwrite", truth)
    shutil.copy(model_file, "model.json")
    run("detect", "model.json", "a.png", "-o", "model.json").assert_refused("overwrite")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--threshold", "50"], ["threshold", "50"]),
        (["--threshold", "nan"], ["threshold", "nan"]),
        (["--scales", "2"], ["--scales", "MIN:MAX", "'2'"]),
        (["--scales", "2:1"], ["2:1", "must rise"]),
        (["--threads", "0"], ["thread", "0"]),
        (["--device", "abacus"], ["abacus", "cuda"]),
        (["-o", "found.txt"], ["found.txt", ".jsonl"]),
        (["-o", "a.png/found.json"], ["a.png", "not a writable folder"]),
        (["--dpi", "0"], ["dpi", "0"]),
        (["--report", "b.png"], ["b.png", ".html"]),
        (["empty"], ["empty", "no images"]),
    ],
)
@pytest.mark.parametrize("command", ["detect", "find"])
def test_bad_options_are_refused_first(
    run, model_file, pages, learn_calls, command, arguments, words
):
    (pages / "empty").mkdir()
    first = model_file if command == "detect" else "b.png"
    run(command, first, "a.png", *arguments).assert_refused(*words)
    assert learn_calls == []


def test_swapped_arguments_are_refused(run, model_file):
    run("detect", "a.png", model_file).assert_refused("a.png", "not a partwise model")


def test_a_file_name_cannot_steer_the_terminal(run, model_file):
    ran = run("detect", model_file, "[red]a\x1b[2J\n\u202eé.png")
    ran.assert_refused(r"[red]a\x1b[2J\n\u202eé.png")


def test_ctrl_c_is_quiet_and_leaves_no_file(run, model_file, pages, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(partwise.Model, "_detect", interrupt)
    assert run("detect", model_file, "a.png", "-o", "found.json") == (130, "", "")
    assert sorted(path.name for path in pages.iterdir()) == ["a.png", "b.png"]


def test_rotate_finds_a_turned_shape_and_gives_both_boxes(run, model_file):
    with Image.open("b.png") as page:
        page.rotate(40, Image.Resampling.BILINEAR, True, fillcolor=250).save("turned.png")
    [record] = run("detect", model_file, "turned.png", "--rotate", 45, "--exact").records()
    assert (record["label"], record["angle"]) == ("diode", pytest.approx(40, abs=8))
    corners = record["corners"]
    assert record["bbox"][:2] == pytest.approx([min(corners[::2]), min(corners[1::2])], abs=0.02)
    run("detect", model_file, "turned.png", "--rotate", 360).assert_refused("rotate", "360")


@pytest.mark.parametrize("more", [[], ["--dpi", 200]])
def test_each_page_has_the_records_of_its_clean_copy(run, model_file, more):
    with Image.open("a.png") as first, Image.open("b.png") as second:
        # Pillow stores palette images in a PDF without loss.
        first, second = first.convert("P"), second.convert("P")
        for name in ("Pläne.PDF", "Pläne.TIF"):
            first.save(name, save_all=True, append_images=[second], resolution=200)
    clean = run("detect", model_file, "a.png", "b.png").records()
    assert [each["page"] for each in clean] == [1, 1]
    for name in ("Pläne.PDF", "Pläne.TIF"):
        own = {"file_name": name, "dpi": 200, "fingerprint": ANY}
        expected = [each | own | {"page": each["image_id"]} for each in clean]
        assert run("detect", model_file, name, *more).records() == expected


def test_dpi_sets_the_pixels_of_a_pdf(run, model_file):
    with Image.open("a.png") as page:
        ImageOps.scale(page, 3).save("a.pdf", resolution=600)
    [record] = run("detect", model_file, "a.pdf", "--dpi", 200).records()
    assert record["bbox"][:2] == pytest.approx([30, 20], abs=5)


def test_a_page_past_a_limit_is_skipped_by_its_number(run, model_file, monkeypatch):
    with Image.open("a.png") as page:
        page.save("c.tif", save_all=True, append_images=[ImageOps.scale(page, 1.1), page])
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", str(160 * 120))
    ran = run("detect", model_file, "c.tif")
    assert (ran.status, [each["page"] for each in ran.records()]) == (3, [1, 3])
    assert "skipped: page 2 of c.tif has" in ran.err


def test_a_mistyped_limit_is_one_message_for_the_whole_batch(run, model_file, pages, monkeypatch):
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "many")
    run("detect", model_file, "a.png", "b.png").assert_refused("PARTWISE_MAX_PIXELS", "'many'")


def test_a_yolo_file_as_input_is_refused_with_what_to_give(run, model_file, pages):
    run("detect", model_file, "data.yaml").assert_refused("data.yaml", "the folder of images")
