"""COCO, YOLO and Pascal VOC data, as tools lay it out."""

import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from partwise import PartwiseError
from partwise._io.datasets import labelled_crops, labelled_pages
from partwise._io.layouts import labelled_boxes
from tests import exports
from tests.exports import BOXES, coco_text, voc_text, write, write_images, write_voc, write_yolo

WRITERS = [exports.write_coco, write_yolo, write_voc]


def boxes_of(data):
    """By image. Each must be there to read."""
    return {
        unicodedata.normalize("NFC", Path(page.name).stem): list(
            zip(page.labels, page.boxes.tolist(), strict=True)
        )
        for page in labelled_pages(data)
        if page.read()
    }


def names_in(data, split):
    return [image.path.stem for image in labelled_boxes(data, split).images]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_each_format_gives_the_same_boxes(tmp_path, writer, encoding, newline):
    assert boxes_of(writer(tmp_path, encoding=encoding, newline=newline)) == BOXES


@pytest.mark.parametrize(
    "writer", [exports.write_darknet, exports.write_cvat, exports.write_label_studio]
)
def test_a_tools_own_format_gives_them_by_its_file_or_its_folder(tmp_path, writer):
    assert boxes_of(writer(tmp_path)) == boxes_of(tmp_path) == BOXES


def test_what_another_library_exports_gives_the_boxes_that_it_was_given(tmp_path):
    write_images(tmp_path)
    image, (labels, boxes) = str(tmp_path / "empty.png"), zip(*BOXES["Plan ä"], strict=True)
    drawn = supervision.Detections(np.array(boxes, float), class_id=np.arange(2))
    theirs = supervision.DetectionDataset(list(labels), [image], {image: drawn})

    def places(*names):
        return [str(tmp_path / name) for name in names]

    theirs.as_coco(*places("coco/images", "coco/boxes.json"))
    theirs.as_yolo(*places("yolo/images", "yolo/labels", "yolo/data.yaml"))
    theirs.as_pascal_voc(*places("voc/images", "voc/annotations"))

    # Its VOC boxes do not hold their far corner.
    for data, slack in (("coco/boxes.json", 0), ("yolo", 0), ("voc", 1)):
        [page] = labelled_pages(tmp_path / data)
        assert page.labels == labels and page.read()
        np.testing.assert_allclose(page.boxes, boxes, atol=slack)


@pytest.mark.parametrize(
    ("file", "prefix", "images"),
    [
        ("boxes.json", "C:\\Users\\Zoë\\job\\pages\\", "pages"),
        ("result.json", "../../media/upload/1/", "images"),
        ("annotations/instances_default.json", "", "images/default"),
        ("annotations/instances_val2017.json", "", "val2017"),
    ],
)
def test_a_coco_files_images_are_found_where_tools_put_them(tmp_path, file, prefix, images):
    write_images(tmp_path / images)
    assert boxes_of(write(tmp_path / file, coco_text(prefix))) == BOXES


def test_a_name_matches_in_another_case_and_another_unicode_form(tmp_path):
    data = exports.write_coco(tmp_path)
    (tmp_path / "Plan ä.png").rename(tmp_path / "Plan a\u0308.PNG")
    assert boxes_of(data) == BOXES


def test_a_missing_image_is_not_taken_for_a_namesake(tmp_path):
    write_images(tmp_path)
    write_images(tmp_path / "pages")
    (tmp_path / "pages" / "empty.png").unlink()
    with pytest.raises(PartwiseError, match=r"pages.empty\.png: No such file"):
        boxes_of(write(tmp_path / "boxes.json", coco_text("pages/")))


@pytest.mark.parametrize("writer", [exports.write_coco, write_voc])
@pytest.mark.parametrize(("size", "cause"), [((100, 200), "EXIF"), ((400, 200), "resized")])
def test_boxes_for_an_image_of_another_size_are_refused(tmp_path, writer, size, cause):
    data = writer(tmp_path)
    Image.new("L", size).save(next(tmp_path.rglob("Plan ä.png")))
    with pytest.raises(PartwiseError, match=f"Plan ä.png is .* labels are for 200 x 100.*{cause}"):
        boxes_of(data)


@pytest.mark.parametrize(
    ("places", "images"),
    [
        ("train: ../train/images\nval: ../valid/images\nnc: 2\n", "train/images"),
        ("path: D:\\sets\\plans\ntrain: images\\train\ntest:  # none\n", "images/train"),
        ("path: ../datasets/plans\ntrain: [images/train]\n", "images/train"),
        ("path: inner\ntrain: images\n", "inner/images"),
        ("train: /content/drive/plans/images/train\n", "images/train"),
        ("path: ./\ntrain: train.txt\n", "images/train"),
        ("train: both\n", "both"),
    ],
)
def test_yolo_images_are_found_where_tools_put_them(tmp_path, places, images):
    write(tmp_path / "train.txt", "".join(f"data/images/train/{stem}.png\n" for stem in BOXES))
    assert boxes_of(write_yolo(tmp_path, places, images)) == boxes_of(tmp_path) == BOXES


@pytest.mark.parametrize(
    ("settings", "row"),
    [
        ("names: {7: '010'}", "7\t.15  .325 2e-1 .25 \n\n7 .15 .325 .2 .25"),
        ("names: [010]", "0.0 0.15 0.325 0.2 0.25 0.93"),
        ("names: [010]", "0 0.05 0.2 0.25 0.3 0.1 0.45"),
        ("names: [010]\nkpt_shape: [2, 3]", "0 0.15 0.325 0.2 0.25 0.1 0.3 2 0.2 0.4 2"),
    ],
)
def test_yolo_rows_of_every_task_give_their_box(tmp_path, settings, row):
    write_yolo(tmp_path)
    write(tmp_path / "labels/train/Plan ä.txt", row)
    data = write(tmp_path / "data.yaml", "train: images/train\n" + settings)
    assert boxes_of(data)["Plan ä"] == [("010", [10, 20, 50, 45])]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_yolo_fractions_are_of_the_upright_image(tmp_path, suffix):
    data, exif = write_yolo(tmp_path), Image.Exif()
    exif[ExifTags.Base.Orientation] = 8
    (tmp_path / "images/train/Plan ä.png").unlink()
    Image.new("L", (100, 200)).save(tmp_path / f"images/train/Plan ä.{suffix}", exif=exif)
    assert boxes_of(data) == BOXES


@given(st.lists(st.integers(0, 49), min_size=4, max_size=4))
def test_any_box_survives_yolo_and_voc(tmp_path_factory, numbers):
    x, y, width, height = np.add(numbers, (0, 0, 1, 1)).tolist()
    root, box = tmp_path_factory.mktemp("any"), [("no", [x, y, x + width, y + height])]
    yolo, voc = write_yolo(root / "yolo"), write_voc(root / "voc")
    fractions = (x + width / 2) / 200, (y + height / 2) / 100, width / 200, height / 100
    write(root / "yolo/labels/train/Plan ä.txt", "1 {:f} {:f} {:f} {:f}".format(*fractions))
    write(voc / "Annotations/Plan ä.xml", voc_text("Plan ä.png", box))
    assert boxes_of(yolo)["Plan ä"] == boxes_of(voc)["Plan ä"] == box


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("Plan ä.txt", "\n0 30 32 40 25", "line 2 of .*not in fractions"),
        ("Plan ä.txt", "0 0,15 0,325 0,2 0,25", "line 1 of .*not 'class x y width height'"),
        ("Plan ä.txt", "2 .5 .5 .1 .1", "class '2', which has no name"),
        ("Plan ä.txt", "0 .5 .5 -.1 .1", "negative"),
        ("data.yaml", "train: images/train\nnc: 3\nnames: [a, b]", "2 'names', but its 'nc' is 3"),
        ("data.yaml", "train: images/train", "no list of class 'names'"),
        ("data.yaml", "train: absent\nnames: [a]", "absent as its 'train'"),
        ("data.yaml", "train: /\nnames: [a]", "the whole disk"),
        ("Plan ä.txt", "0 .5 .5 .1 .1 -32.5", "no confidence or track id"),
        ("data.yaml", "names: [a", "not YAML"),
    ],
)
def test_a_fault_in_yolo_data_is_named(tmp_path, file, text, cause):
    write_yolo(tmp_path)
    write(next(tmp_path.rglob(file)), text)
    with pytest.raises(PartwiseError, match=cause) as raised:
        labelled_pages(tmp_path)
    assert file in str(raised.value)


@pytest.mark.parametrize(
    ("classes", "images"),
    [
        ("classes.txt", "images"),
        ("classes.txt", "images/train"),
        ("classes.txt", ""),
        ("labels/classes.txt", "images"),
        ("obj.names", "obj_train_data"),
    ],
)
def test_a_plain_list_of_classes_stands_for_a_yaml_file(tmp_path, classes, images):
    write_yolo(tmp_path, images=images).unlink()
    write(tmp_path / classes, "Rückschlag\nno\n\n", "utf-8-sig", "\r\n")
    assert boxes_of(tmp_path) == BOXES


def test_a_plain_yolo_export_keeps_its_splits_apart(tmp_path):
    write_yolo(tmp_path, images="obj_train_data").unlink()
    write(tmp_path / "obj.names", "Rückschlag\nno")
    write(tmp_path / "obj_valid_data/other.txt", "")
    Image.new("L", (4, 4)).save(tmp_path / "obj_valid_data/other.png")
    assert (names_in(tmp_path, "train"), names_in(tmp_path, "test")) == (list(BOXES), ["other"])


def test_yolo_is_scored_on_its_test_split_or_else_on_the_next(tmp_path):
    for split in ("train", "val", "test"):
        (tmp_path / split).mkdir()
        Image.new("L", (4, 4)).save(tmp_path / split / f"{split}.png")
        given_so_far = "".join(f"{each.name}: {each.name}\n" for each in tmp_path.glob("*/"))
        data = write(tmp_path / "data.yaml", given_so_far + "names: [a]")
        assert (names_in(data, "train"), names_in(data, "test")) == (["train"], [split])


@pytest.mark.parametrize(
    ("images", "annotations"),
    [("", ""), ("images", "annotations"), ("train", "train"), ("JPEGImages/a", "Annotations/a")],
)
def test_voc_files_are_found_where_tools_put_them(tmp_path, images, annotations):
    write(tmp_path / annotations / "notes.xml", "<notes/>")
    assert boxes_of(write_voc(tmp_path, images, annotations)) == BOXES


def test_voc_takes_the_splits_from_its_lists(tmp_path):
    write_voc(tmp_path)
    (tmp_path / "Annotations/empty.xml").unlink()
    write(tmp_path / "ImageSets/Main/train.txt", "Plan ä\n", "utf-8-sig", "\r\n")
    write(tmp_path / "ImageSets/Main/val.txt", "empty\n")
    assert (names_in(tmp_path, "train"), names_in(tmp_path, "test")) == (["Plan ä"], ["empty"])


@pytest.mark.parametrize(
    ("stem", "named"), [("Plan ä", "before renaming.jpg"), ("0001", "C:\\scans\\Plan ä.png")]
)
def test_a_voc_file_finds_its_image_by_either_name(tmp_path, stem, named):
    (write_voc(tmp_path) / "Annotations/Plan ä.xml").unlink()
    write(tmp_path / f"Annotations/{stem}.xml", voc_text(named, BOXES["Plan ä"], (0, 0)))
    assert boxes_of(tmp_path) == BOXES


def test_a_difficult_voc_object_is_marked_so_and_its_parts_are_no_objects(tmp_path):
    part = "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part>"
    text = voc_text("", [("a", [9.5, 0, 20.25, 9])], more=part + "<difficult>1</difficult>")
    write(write_voc(tmp_path) / "Annotations/empty.xml", text)
    assert labelled_boxes(tmp_path, "test").images[1].annotations == [
        ("a", (9.5, 0, 10.75, 9), False, True, None)
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<xmax>50", "<xmax>5", "object 1 of .*<bndbox>"),
        ("<xmax>50", "<xmax>50,5", "object 1 of .*'50,5'"),
        (">no<", "><", "object 2 of .*no <name>"),
        (">no<", ">R&D<", "not XML.*line 5"),
    ],
)
def test_a_fault_in_a_voc_file_is_named(tmp_path, old, new, cause):
    file = write_voc(tmp_path) / "Annotations/Plan ä.xml"
    write(file, file.read_text("utf-8").replace(old, new))
    with pytest.raises(PartwiseError, match=cause) as raised:
        labelled_pages(tmp_path)
    assert str(file) in str(raised.value)


def test_an_export_is_never_taken_for_class_folders(tmp_path):
    write_yolo(tmp_path / "yolo").unlink()
    with pytest.raises(PartwiseError, match=r"holds images/ and no class folders.*data\.yaml"):
        labelled_pages(tmp_path / "yolo")
    split = exports.write_coco(tmp_path / "coco" / "train")
    split.rename(split.with_name("_annotations.coco.json"))
    shutil.copytree(split.parent, tmp_path / "coco" / "valid")
    assert boxes_of(tmp_path / "coco") == BOXES


def test_stray_files_and_a_class_called_train_leave_class_folders_as_they_are(tmp_path):
    write_images(tmp_path / "train")
    write_images(tmp_path / "tram")
    write(tmp_path / "scanner.xml", "<settings/>")
    write(tmp_path / "classes.txt", "train\ntram\n")
    assert {page.labels for page in labelled_pages(tmp_path)} == {("train",), ("tram",)}


def test_class_folders_may_stand_in_a_folder_for_each_split(tmp_path):
    write_images(tmp_path / "train" / "valve")
    write_images(tmp_path / "test" / "pump")
    assert {page.labels for page in labelled_pages(tmp_path)} == {("valve",)}
    assert {page.labels for page in labelled_crops(tmp_path, "test")} == {("pump",)}


@pytest.mark.parametrize("name", ["", "a\\u0000.png"])
def test_a_coco_image_whose_name_no_file_can_have_is_refused_by_its_place(tmp_path, name):
    data = write(tmp_path / "boxes.json", coco_text().replace("empty.png", name))
    with pytest.raises(PartwiseError, match=r"boxes.json: images\[1\] .* 'file_name'"):
        labelled_pages(data)
