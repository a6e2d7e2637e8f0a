import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from partwise import PartwiseError
from partwise._io.marks import marked_images

RECORD = {"file_name": "scans/é.png", "label": "=tap", "bbox": [1.5, 2, 30, 40], "correct": True}
HEADER = "file_name,label,bbox,angle,correct\n"


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    Image.new("L", (60, 50)).save("scans/é.png")


def read(name, text, encoding="utf-8", folder=None):
    Path(name).write_text(text, encoding)
    return marked_images(name, folder, None)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.json", json.dumps([{"bbox": 0}, RECORD, RECORD | {"correct": None}]), "utf-8"),
        ("a.jsonl", f"{json.dumps(RECORD)}\n\n{{}}\n", "utf-8"),
        ("a.csv", HEADER + 'scans/é.png,\'=tap,"[1.5, 2, 30, 40]",0.0,TRUE\nx,y\n,,,,\n', "utf-8"),
        ("a.CSV", HEADER + 'scans/é.png,=tap,"[1.5, 2, 30, 40]",0,1\n', "utf-8-sig"),
        (
            "a.csv",
            HEADER.title().replace(",", ";") + "scans\\é.png;=tap;[1.5, 2, 30, 40];0,0;WAHR\r\n",
            "cp1252",
        ),
        (
            "a.csv",
            HEADER.replace(",", "\t") + "scans/é.png\t=tap\t[1.5, 2, 30, 40]\t\t yes\n",
            "utf-16",
        ),
    ],
)
def test_each_way_of_saving_gives_the_one_marked_record(name, text, encoding):
    (image,) = read(name, text, encoding)
    assert [each[1:] for each in image.marks] == [("=tap", True, (1.5, 2, 31.5, 42), 0, False)]
    assert image.read().grey.shape == (50, 60)


def test_a_turned_box_comes_from_its_corners():
    turned = RECORD | {"angle": 90, "corners": [10, 50, 10, 10, 30, 10, 30, 50]}
    assert read("a.jsonl", json.dumps(turned))[0].marks[0].xyxy == (0, 20, 40, 40)


def test_a_page_of_a_file_is_read():
    first, second = Image.new("L", (9, 9)), Image.new("L", (70, 80))
    first.save("b.tif", save_all=True, append_images=[second])
    second, third = ([RECORD | {"file_name": "b.tif", "page": page}] for page in (2, 3))
    (there,) = read("a.json", json.dumps(second))
    assert there.read().grey.shape == (80, 70)
    with pytest.raises(PartwiseError, match=r"page 3 of b\.tif, which has 2"):
        read("a.json", json.dumps(third))


def test_images_that_moved_are_found_in_the_folder_given():
    shutil.move("scans", "moved")
    with pytest.raises(PartwiseError, match=r"record 1 of a\.json names .* --images"):
        read("a.json", json.dumps([RECORD]))
    assert read("a.json", json.dumps([RECORD]), folder="moved")[0].file == Path("moved/é.png")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"correct": ""}, "has no marks"),
        ({"correct": "maybe"}, "line 1 .* 'maybe'"),
        ({"bbox": [1, 2, 3]}, "4 numbers"),
        ({"bbox": [1, 2, 3, float("nan")]}, "4 numbers"),
        ({"label": None}, "no 'label'"),
        ({"angle": 30}, "no 'corners'"),
    ],
)
def test_a_bad_record_is_named(change, words):
    with pytest.raises(PartwiseError, match=words):
        read("a.jsonl", json.dumps(RECORD | change))
