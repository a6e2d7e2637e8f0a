import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partwise import PartwiseError
from partwise._io.batches import read_batch
from partwise._io.coco import read_coco, write_coco


def sample():
    return {
        "images": [{"id": 7, "file_name": "pages/a.png"}, {"id": 3, "file_name": "b.png"}],
        "categories": [{"id": 5, "name": "Rückschlag"}, {"id": 2, "name": "pump"}],
        "annotations": [
            {"image_id": 7, "category_id": 5, "bbox": [10, 20.5, 30, 40]},
            {"image_id": 7, "category_id": 2, "bbox": [1, 2, 3, 4], "iscrowd": 1},
        ],
    }


def written(folder, data, encoding="utf-8"):
    (folder / "boxes.json").write_text(json.dumps(data, ensure_ascii=False), encoding)
    return folder / "boxes.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_images_keep_their_ids_and_lie_beside_the_file(tmp_path, encoding):
    coco = read_coco(written(tmp_path, sample(), encoding))
    assert [(each.id, each.path) for each in coco.images] == [
        (7, tmp_path / "pages" / "a.png"),
        (3, tmp_path / "b.png"),
    ]
    assert coco.category_ids == {"Rückschlag": 5, "pump": 2}


def test_a_page_has_corner_boxes_and_a_crowd_is_no_example(tmp_path):
    first, second = (image.page() for image in read_coco(written(tmp_path, sample())).images)
    assert (first.labels, first.crowded) == (("Rückschlag",), True)
    assert first.boxes.tolist() == [[10, 20.5, 40, 60.5]]
    assert (second.boxes.shape, second.crowded) == ((0, 4), False)


@pytest.mark.parametrize(
    ("section", "index", "key", "value"),
    [
        ("images", 0, "id", 7.0),
        ("images", 0, "file_name", "pages\\a.png"),
        ("categories", 1, "name", " pump "),
        ("annotations", 0, "bbox", ["10", "20.5", "30", "40"]),
        ("annotations", 1, "iscrowd", "1"),
        ("annotations", 1, "iscrowd", True),
    ],
)
def test_the_spellings_of_other_tools_read_the_same(tmp_path, section, index, key, value):
    data = sample()
    data[section][index][key] = value
    first = read_coco(written(tmp_path, data)).images[0]
    assert (repr(first.id), first.path) == ("7", tmp_path / "pages" / "a.png")
    assert first.annotations == [
        ("Rückschlag", (10, 20.5, 30, 40), False, False, None),
        ("pump", (1, 2, 3, 4), True, False, None),
    ]


@pytest.mark.parametrize(
    ("section", "key", "value", "cause"),
    [
        ("images", "id", 3, "two images have the id 3"),
        ("images", "id", 1.5, r"got `float` - at `..images\[0\].id`"),
        ("images", "file_name", None, r"got `null` - at `..images\[0\].file_name`"),
        ("categories", "id", 2, "two categories have the id 2"),
        ("categories", "name", " ", "empty 'name'"),
        ("annotations", "image_id", 99, "image 99, which is not listed"),
        ("annotations", "category_id", 99, "category 99, which is not listed"),
        ("annotations", "bbox", [1, 2, 3], r"annotations\[0\] has the bbox \[1, 2, 3\]"),
        ("annotations", "bbox", [1, 2, -3, 4], "has the bbox"),
        ("annotations", "bbox", [1, 2, float("nan"), 4], "has the bbox"),
        ("annotations", "bbox", [1, 2, 10**400, 4], r"annotations\[0\].bbox\[2\]"),
        ("annotations", "bbox", [1, 2, "n/a", 4], r"annotations\[0\].bbox\[2\]"),
    ],
)
def test_a_faulty_entry_is_named(tmp_path, section, key, value, cause):
    data = sample()
    data[section][0][key] = value
    with pytest.raises(PartwiseError, match=f"boxes.json: .*{cause}"):
        read_coco(written(tmp_path, data))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ('{"images": [', "not JSON"),
        ('[{"image_id": 1}]', "no list of 'images'"),
        ('{"images": []}', "lists no images"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, text, cause):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(PartwiseError, match=f"other.json.*{cause}"):
        read_coco(tmp_path / "other.json")


SCALARS = st.none() | st.booleans() | st.integers(-1, 8) | st.floats() | st.text("1a ", max_size=2)
FIELDS = [(section, key) for section, entries in sample().items() for key in entries[0]]


@settings(max_examples=150)
@given(st.sampled_from(FIELDS), SCALARS | st.lists(SCALARS, max_size=4))
def test_any_value_in_any_field_gives_sound_boxes_or_a_message(tmp_path_factory, field, value):
    data = sample()
    data[field[0]][0][field[1]] = value
    path = written(tmp_path_factory.getbasetemp(), data)
    try:
        pages = [image.page() for image in read_coco(path).images]
    except PartwiseError as error:
        assert str(path) in str(error)
    else:
        assert all((page.boxes[:, 2:] >= page.boxes[:, :2]).all() for page in pages)


def test_a_written_file_reads_back_the_same(tmp_path):
    coco = read_coco(written(tmp_path, sample()))
    write_coco(coco, tmp_path / "copy.json")
    assert read_coco(tmp_path / "copy.json") == coco


@pytest.mark.parametrize("largest", [5, "5"])
def test_labels_that_a_file_lacks_get_ids_after_its_largest(tmp_path, largest):
    data = sample() | {"annotations": []}
    data["categories"][0]["id"] = largest
    ids = read_batch([written(tmp_path, data)]).category_ids(["diode", "pump", "valve"])
    assert (ids["diode"], ids["pump"], ids["valve"]) == (6, 2, 7)
