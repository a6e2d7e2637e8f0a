"""Which images `learn` and `evaluate` read, as tools name and lay out their splits."""

import json

import pytest
from PIL import Image

from partwise import PartwiseError
from partwise._io.datasets import class_folders, labelled_crops, labelled_pages
from partwise._io.layouts import labelled_boxes
from partwise._io.splits import role_in, role_of
from tests.exports import voc_text, write

ROW = "0 .5 .5 .5 .5\n"


def image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (40, 20)).save(path)


def coco(path, name):
    data = {
        "images": [{"id": 1, "file_name": name}],
        "categories": [{"id": 1, "name": "valve"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [10, 5, 20, 10]}],
    }
    write(path, json.dumps(data))


def yolo(root, splits, images, labels):
    for name in splits:
        image(root / images.format(name) / f"of {name}.png")
        write(root / labels.format(name) / f"of {name}.txt", ROW)


def cvat_ultralytics(root, splits):
    yolo(root, splits, "images/{}", "labels/{}")
    for name in splits:
        write(root / f"{name}.txt", f"data/images/{name}/of {name}.png\n")
    lists = "".join(f"{name}: {name}.txt\n" for name in splits)
    write(root / "data.yaml", lists + "names:\n  0: valve\npath: .\n")


def cvat_yolo(root, splits):
    yolo(root, splits, "obj_{}_data", "obj_{}_data")
    for name in splits:
        write(root / f"{name}.txt", f"data/obj_{name}_data/of {name}.png\n")
    lists = "".join(f"{name} = data/{name}.txt\n" for name in splits)
    write(root / "obj.data", f"classes = 1\n{lists}names = data/obj.names\nbackup = backup/\n")
    write(root / "obj.names", "valve\n")


def cvat_coco(root, splits):
    for name in splits:
        image(root / "images" / name / f"of {name}.png")
        coco(root / "annotations" / f"instances_{name}.json", f"of {name}.png")
        write(root / "annotations" / f"captions_{name}.json", '{"annotations": []}')


def cvat_voc(root, splits):
    for name in splits:
        image(root / "JPEGImages" / f"of {name}.png")
        write(
            root / "Annotations" / f"of {name}.xml",
            voc_text("", [("valve", (10, 5, 30, 15))], (40, 20)),
        )
        write(root / "ImageSets/Main" / f"{name}.txt", f"of {name}\n")
        write(root / "ImageSets/Main" / f"valve_{name}.txt", f"of {name}  1\n")


def cvat_xml(root, splits):
    box, listed = '<box label="valve" xtl="10" ytl="5" xbr="30" ybr="15"/>', ""
    for name in splits:
        image(root / "images" / name / f"of {name}.png")
        listed += f'<image name="of {name}.png" subset="{name}">{box}</image>'
    write(root / "annotations.xml", f"<annotations>{listed}</annotations>")


def darknet(root, splits):
    yolo(root, splits, "data/obj", "data/obj")
    for name in splits:
        write(root / f"data/{name}.list", f"data/obj/of {name}.png\n")
    lists = "".join(f"{name}  = data/{name}.list\n" for name in splits)
    write(root / "data/obj.data", f"# mine\nclasses= 1\n{lists}names = data/my.names\neval=coco\n")
    write(root / "data/my.names", "valve\n")


def darknet_lists_alone(root, splits):
    yolo(root, splits, "JPEGImages", "labels")
    for name in splits:
        write(root / f"{name}.txt", f"/home/zoe/set/JPEGImages/of {name}.png\n")
    write(root / "voc.names", "valve\n")


def roboflow_darknet(root, splits):
    yolo(root, splits, "{}", "{}")
    for name in splits:
        write(root / name / "_darknet.labels", "valve\n")


def label_img(root, splits):
    yolo(root, splits, "images/{}", "labels/{}")
    for name in splits:
        write(root / "labels" / name / "classes.txt", "valve\n")


def ultralytics_in_an_archives_folder(root, splits):
    yolo(root / "set", splits, "{}/images", "{}/labels")
    lists = "".join(f"{name}: {name}/images\n" for name in splits)
    write(root / "set/plans.yaml", f"path: /content/set\n{lists}names: [valve]")


def coco_in_each_folder(root, splits):
    for name in splits:
        image(root / name / f"of {name}.png")
        coco(root / name / "annotations.json", f"of {name}.png")
    write(root / "README/about.txt", "")


def coco_beside_the_folders(root, splits):
    for name in splits:
        image(root / name / f"of {name}.png")
        coco(root / f"{name.lower()}_annotations.json", f"of {name}.png")


def voc_in_folders(root, splits):
    for name in splits:
        image(root / "images" / name / f"of {name}.png")
        text = voc_text("", [("valve", (10, 5, 30, 15))], (40, 20))
        write(root / "annotations" / name / f"of {name}.xml", text)


LAYOUTS = [
    *(cvat_ultralytics, cvat_yolo, cvat_coco, cvat_voc, cvat_xml, darknet, darknet_lists_alone),
    *(roboflow_darknet, label_img, ultralytics_in_an_archives_folder, coco_in_each_folder),
    *(coco_beside_the_folders, voc_in_folders),
]


def read(data, split):
    """The splits that the images were written for. Each must be there, with its one box."""
    images = labelled_boxes(data, split).images
    assert all(
        e.read() and e.annotations == [("valve", (10, 5, 20, 10), 0, 0, None)] for e in images
    )
    return [each.path.stem.removeprefix("of ") for each in images]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("splits", "scored"),
    [
        (["Train", "Validation"], "Validation"),
        (["train", "valid", "TEST"], "TEST"),
        (["train2017", "val2017"], "val2017"),
        (["training"], "training"),
    ],
)
def test_each_layout_learns_from_training_and_scores_the_best_split(
    tmp_path, layout, splits, scored
):
    layout(tmp_path, splits)
    assert (read(tmp_path, "train"), read(tmp_path, "test")) == (splits[:1], [scored])


@pytest.mark.parametrize("layout", [cvat_ultralytics, cvat_yolo, cvat_coco, cvat_voc, cvat_xml])
def test_a_subset_of_any_other_name_serves_for_both(tmp_path, layout):
    layout(tmp_path, ["batch_one"])
    assert read(tmp_path, "train") == read(tmp_path, "test") == ["batch_one"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_learning_from_a_held_out_split_is_told(tmp_path, layout):
    layout(tmp_path, ["val", "test"])
    with pytest.warns(UserWarning, match="no training split, so 'val.*' is learned"):
        assert [page.name[-10:] for page in labelled_pages(tmp_path)] == ["of val.png"]


def test_only_whole_words_name_a_split():
    assert {role_of(name) for name in ("valve", "invalid", "val1", "test tube", "trains")} == {None}
    assert [role_in(e) for e in ("valves", "contest_Train", "test-dev2017")] == [
        None,
        "train",
        "val",
    ]


@pytest.mark.parametrize("prefix", ["../", "", "/content/set/"])
@pytest.mark.parametrize("decoy", ["images", "../test/images", "test/images"])
def test_a_missing_or_unlabelled_test_split_falls_to_validation(tmp_path, prefix, decoy):
    yolo(root := tmp_path / "set", ["train", "valid"], "{}/images", "{}/labels")
    image(root / decoy / "other.png")
    if decoy != "test/images":
        write(root / decoy.replace("images", "labels") / "other.txt", ROW)
    places = {"train": "train", "val": "valid", "test": "test"}
    lines = "".join(f"{key}: {prefix}{name}/images\n" for key, name in places.items())
    assert read(write(root / "data.yaml", lines + "names: [valve]"), "test") == ["valid"]


@pytest.mark.parametrize("place", ["valid/images", "/old/valid/images", "holdout/images"])
def test_a_missing_validation_split_is_replaced_by_no_other_images(tmp_path, place):
    yolo(tmp_path, ["train"], "images", "labels")
    data = write(tmp_path / "data.yaml", f"train: images\nval: {place}\nnames: [valve]")
    with pytest.raises(PartwiseError, match=f"{place} as its 'val', and there is no"):
        labelled_boxes(data, "test")


def test_class_folders_are_scored_on_the_split_that_has_them(tmp_path):
    for name in ("Train/valve", "Validation/pump", "Test", "runs/1"):
        image(tmp_path / name / "a.png")
    assert [page.labels for page in labelled_pages(tmp_path)] == [("valve",)]
    assert [page.labels for page in labelled_crops(tmp_path, "test")] == [("pump",)]


@pytest.mark.parametrize("names", [["train", "val"], ["Train", "Test", "unlabelled"], ["train"]])
def test_splits_without_labels_are_no_classes(tmp_path, names):
    for name in names:
        image(tmp_path / name / "a.png")
        write(tmp_path / name / "a.json", '{"shapes": []}')
    with pytest.raises(PartwiseError, match="rain has images but no class folders"):
        labelled_pages(tmp_path)


def test_a_damaged_file_of_labels_is_reported_and_not_passed_over(tmp_path):
    coco_in_each_folder(tmp_path, ["train", "val"])
    write(tmp_path / "train/annotations.json", '{"annotations": [')
    with pytest.raises(PartwiseError, match=r"annotations\.json is not JSON"):
        labelled_pages(tmp_path)


def test_exports_in_subfolders_are_read_together_and_are_no_classes(tmp_path):
    coco_in_each_folder(tmp_path, ["monday", "tuesday"])
    assert read(tmp_path, "train") == ["monday", "tuesday"]
    image(tmp_path / "friday/a.png")
    with pytest.raises(PartwiseError, match=r"monday holds labelled boxes, and .*friday"):
        labelled_pages(tmp_path)


def test_two_files_for_one_purpose_are_refused(tmp_path):
    coco(tmp_path / "boxes.json", "a.png")
    coco(tmp_path / "boxes (1).json", "a.png")
    with pytest.raises(PartwiseError, match=r"both .*boxes \(1\)\.json and .*boxes\.json"):
        labelled_pages(tmp_path)


@pytest.mark.parametrize("name", ["{}_1", "{}-crops", "valves {}"])
def test_folders_that_differ_only_in_a_splits_word_are_splits(tmp_path, name):
    for split in ("train", "val"):
        (tmp_path / name.format(split) / "valve").mkdir(parents=True)
    assert class_folders(tmp_path, "test") == {"valve": [tmp_path / name.format("val") / "valve"]}
