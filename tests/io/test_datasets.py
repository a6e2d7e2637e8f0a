import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise import PartwiseError
from partwise._io.batches import read_batch
from partwise._io.datasets import labelled_pages

CROSS = np.full((20, 20), 255, np.uint8)
CROSS[9:11] = CROSS[:, 9:11] = 0


def put(folder, *names, grey=CROSS):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(grey).save(folder / name, "PNG")


def test_class_folders_give_crops_in_natural_order_without_litter(tmp_path):
    put(tmp_path, "valve/10.png", "valve/2.PNG", "valve/more/1.png", "pump/1.png")
    put(tmp_path, "valve/._2.png", "valve/Thumbs.db", ".cache/1.png", "__MACOSX/valve/1.png")
    pages = labelled_pages(tmp_path)
    assert [(Path(page.name).relative_to(tmp_path).as_posix(), *page.labels) for page in pages] == [
        ("pump/1.png", "pump"),
        ("valve/2.PNG", "valve"),
        ("valve/10.png", "valve"),
        ("valve/more/1.png", "valve"),
    ]


def test_a_dictionary_takes_one_image_or_many_of_any_kind(tmp_path):
    put(tmp_path, "a.png")
    many = [tmp_path / "a.png", Image.fromarray(CROSS), CROSS]
    pages = labelled_pages({"one": np.dstack([CROSS] * 3), "many": many})
    assert [page.labels for page in pages] == [("one",)] + 3 * [("many",)]
    assert all(np.array_equal(page.read().grey, CROSS) for page in pages)


def test_a_batch_numbers_its_images_from_one_and_takes_each_once(tmp_path):
    put(tmp_path, "z.png", "scans/10.png", "scans/9.png")
    batch = read_batch([tmp_path / "z.png", tmp_path / "scans", tmp_path / "scans" / "9.png"])
    numbered = [(image.id, image.path.name) for image in batch.images]
    assert numbered == [(1, "z.png"), (2, "9.png"), (3, "10.png")]
    assert batch.category_ids(["pump", "valve"]) == {"pump": 1, "valve": 2}


def test_an_empty_folder_is_named(tmp_path):
    (tmp_path / "symbols").mkdir()
    with pytest.raises(PartwiseError, match="symbols has no class folders, IDX or CIFAR"):
        partwise.learn(tmp_path / "symbols")
    (tmp_path / "symbols" / "valve").mkdir()
    with pytest.raises(PartwiseError, match="valve has no images"):
        partwise.learn(tmp_path / "symbols")
    with pytest.raises(PartwiseError, match="valve has no images"):
        partwise.learn({"cross": CROSS}, background=tmp_path / "symbols" / "valve")


def test_crops_outside_class_folders_get_advice(tmp_path):
    put(tmp_path, "1.png")
    with pytest.raises(PartwiseError, match="has images but no class folders"):
        partwise.learn(tmp_path)
    with pytest.raises(PartwiseError, match=r"1\.png is one image"):
        partwise.learn(tmp_path / "1.png")


def test_an_unreadable_example_is_named(tmp_path):
    put(tmp_path, "valve/1.png")
    (tmp_path / "valve" / "2.png").write_text("not pixels")
    with pytest.raises(PartwiseError, match=r"2\.png is not an image"):
        partwise.learn(tmp_path)


@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_example_is_named(tmp_path, level):
    put(tmp_path, "valve/1.png")
    put(tmp_path, "valve/2.png", grey=np.full((20, 20), level, np.uint8))
    with pytest.raises(PartwiseError, match=r"2\.png is blank"):
        partwise.learn(tmp_path)


def test_a_box_outside_its_image_is_named(tmp_path):
    put(tmp_path, "page.png")
    data = {
        "images": [{"id": 1, "file_name": "page.png"}],
        "categories": [{"id": 1, "name": "valve"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [50, 5, 10, 10]}],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(data))
    with pytest.raises(PartwiseError, match=r"\[50, 5, 10, 10\] of .*page\.png lies outside"):
        partwise.learn(tmp_path / "boxes.json")


def test_linked_folders_are_followed_once(tmp_path):
    put(tmp_path, "scans/1.png", "elsewhere/2.png", "scans/@eaDir/1.png")
    (tmp_path / "scans" / "more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "scans")
    images = read_batch([tmp_path / "scans"]).images
    assert [image.path.name for image in images] == ["1.png", "2.png"]
