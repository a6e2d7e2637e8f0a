"""Exported labels are a whole data set, which other programs and `learn` read back."""

import json
import zipfile

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise import Document, PartwiseError
from partwise._io.datasets import labelled_pages
from tests.export.drawings import box_of, detection, record, write_pdf

BOX = 260, 172, 340, 220  # of the symbol below, at 144 dpi


@pytest.fixture
def plans(tmp_path):
    return Document(write_pdf(tmp_path / "plans.pdf", ["130 210 40 24 re f", ""]), dpi=144)


@pytest.fixture
def marks(plans):
    return [(plans[0], detection(BOX, "no"), True), (plans[0], detection((1, 1, 9, 9)), False)]


@pytest.mark.parametrize("name", ["set.coco", "set.yolo", "set.coco.zip", "SET.YOLO.ZIP"])
def test_learn_reads_the_boxes_on_their_symbols(tmp_path, plans, marks, name):
    partwise.export(marks, folder := tmp_path / name, pages=[plans], labels=["fan"])
    if folder.is_file():
        with zipfile.ZipFile(folder) as archive:
            archive.extractall(folder := tmp_path / "unpacked")
    first, second = labelled_pages(folder)
    assert (first.labels, second.labels) == (("no",), ())
    assert first.boxes[0] == pytest.approx(BOX, abs=0.01)
    assert box_of(first.read().grey < 128) == BOX


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["coco", "yolo"])
def test_supervision_reads_them(tmp_path, plans, marks, kind):
    sets = pytest.importorskip("supervision").DetectionDataset
    partwise.export(marks, folder := tmp_path / f"set.{kind}", pages=[plans], labels=["fan"])
    if kind == "coco":
        data = sets.from_coco(str(folder), str(folder / "_annotations.coco.json"))
    else:
        data = sets.from_yolo(*(str(folder / each) for each in ("images", "labels", "data.yaml")))
    first, second = (data.annotations[each] for each in sorted(data.image_paths))
    assert [data.classes[each] for each in first.class_id] == ["no"] and len(second) == 0
    assert first.xyxy[0] == pytest.approx(BOX, abs=0.01)


def test_a_turned_match_has_its_outline_and_the_image_its_resolution(tmp_path, plans):
    corners = [100, 50, 160, 110, 140, 130, 80, 70]
    turned = record(plans.path, bbox=(80, 50, 80, 80), angle=-45, corners=corners, dpi=150)
    partwise.export([turned], folder := tmp_path / "set.coco")
    (only,) = json.loads((folder / "_annotations.coco.json").read_text())["annotations"]
    assert (only["bbox"], only["segmentation"]) == ([80, 50, 80, 80], [corners])
    with Image.open(folder / "images/plans-1.png") as image:
        assert image.info["dpi"] == pytest.approx((150, 150), abs=0.02)


def test_images_of_one_name_stay_apart_and_a_jpeg_is_copied(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (70, 50, 3), np.uint8))
    for name in ("a.jpg", "A.png"):
        noise.save(tmp_path / name)
    rows = [record(tmp_path / name) for name in ("a.jpg", "A.png")]
    partwise.export(rows, folder := tmp_path / "set.yolo")
    assert (folder / "images/a.jpg").read_bytes() == (tmp_path / "a.jpg").read_bytes()
    with Image.open(folder / "images/A_2.png") as image:
        assert np.array_equal(image, noise)
    assert sorted(each.name for each in (folder / "labels").iterdir()) == ["A_2.txt", "a.txt"]


def test_an_unfinished_page_is_not_passed_off_as_background(tmp_path, plans, marks):
    with pytest.warns(UserWarning, match="unfinished: 1"):
        partwise.export(marks, tmp_path / "set.yolo", unfinished=[plans[1]])
    assert len(labelled_pages(tmp_path / "set.yolo")) == 1
    with pytest.raises(PartwiseError, match="no page's search is finished"):
        partwise.export(marks, tmp_path / "none.yolo", unfinished=[plans])


def test_a_folder_of_other_files_is_never_replaced(tmp_path, marks):
    (folder := tmp_path / "set.coco").mkdir()
    (file := folder / "notes.yolo").touch()
    for path in (folder, file):
        with pytest.raises(PartwiseError, match="needs a new folder"):
            partwise.export(marks, path, overwrite=True)


def test_a_data_set_is_replaced_unasked_only_until_it_is_edited(tmp_path, plans, marks):
    (folder := tmp_path / "set.yolo").mkdir()
    partwise.export(marks, folder, pages=[plans])
    partwise.export([record(plans.path, dpi=72)], folder)
    (labels,) = (folder / "labels").iterdir()
    labels.write_text("")
    with pytest.raises(PartwiseError, match="--overwrite"):
        partwise.export(marks, folder)
    with pytest.raises(PartwiseError, match="overwrite the input"):
        partwise.export([record(folder / "images/plans-1.png")], folder, overwrite=True)
    partwise.export(marks, folder, overwrite=True)
    assert labels.read_text()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["plans.pdf", "set.yolo"]


def test_a_failure_leaves_no_half_of_a_folder(tmp_path, plans):
    Image.effect_noise((90, 90), 50).save(cut := tmp_path / "cut.png")
    cut.write_bytes(cut.read_bytes()[:2000])
    with pytest.raises(PartwiseError, match=r"cut\.png"):
        partwise.export([record(plans.path, dpi=72), record(cut)], tmp_path / "set.coco")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["cut.png", "plans.pdf"]
