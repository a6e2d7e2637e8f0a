"""Marks files as people type them and as spreadsheets save them."""

import json
from pathlib import Path

import pytest
from PIL import Image

from partwise import PartwiseError
from partwise._io.marks import marked_images
from partwise._io.matches import read_results
from partwise._io.results import box_digest

RECORD = {"file_name": "scans/é.png", "label": "=tap", "bbox": [1.5, 2, 30, 40], "correct": True}
HEADER = "file_name,label,bbox,angle,correct\n"
ROW = 'scans/é.png,=tap,"[1.5, 2, 30, 40]",0,yes\n'
SEMICOLONS = HEADER.title().replace(",", ";") + "scans\\é.png;=tap;[1.5, 2, 30, 40];0,0;WAHR\r\n"
# A row as partwise writes it, of a box from (1200.5, 12.5) to (1230, 52.75).
WRITTEN = {
    "file_name": "a.png",
    "label": "tap",
    "bbox": "[1200.5, 12.5, 29.5, 40.25]",
    "corners": "[1200.5, 12.5, 1230, 12.5, 1230, 52.75, 1200.5, 52.75]",
    "image_width": "2000",
    "image_height": "1000",
    **{"left": "1200.5", "top": "12.5", "right": "1230.0", "bottom": "52.75", "correct": "y"},
    "box_digest": box_digest((1200.5, 12.5, 1230, 52.75)),
}


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    Image.new("L", (60, 50)).save("scans/é.png")


def read(name, text, encoding="utf-8", labels=()):
    Path(name).write_text(text, encoding, newline="")
    return marked_images(name, None, None, labels)


def edited(**cells):
    row = WRITTEN | cells
    Path("a.csv").write_text(f"{';'.join(row)}\n{';'.join(row.values())}\n", "utf-8")
    return read_results(Path("a.csv"))[0]


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.json", json.dumps([{"bbox": 0}, RECORD, RECORD | {"correct": None}]), "utf-8"),
        ("a.json", json.dumps([RECORD], ensure_ascii=False), "utf-16"),
        ("a.json", f"{json.dumps(RECORD)}\n{{}}\n", "utf-8"),
        ("a.jsonl", json.dumps([RECORD], indent=1), "utf-8"),
        ("a.jsonl", f"{json.dumps(RECORD)}\r\n\r\n{{}}\r\n", "utf-8"),
        ("a.csv", HEADER + 'scans/é.png,\'=tap,"[1.5, 2, 30, 40]",0.0,TRUE\nx,y\n,,,,\n', "utf-8"),
        ("a.CSV", HEADER + ROW, "utf-8-sig"),
        ("a.csv", "sep=:\n" + SEMICOLONS.replace(";", ":"), "utf-8"),
        ("a.csv", SEMICOLONS, "cp1252"),
        ("a.csv", f"sep=;\r\nChecked by Jo, on Monday;;\r\n\r\n{SEMICOLONS}", "utf-8-sig"),
        ("a.csv", f'A title with a " in it\n{HEADER}{HEADER}{ROW}Total,1\n', "utf-8"),
        ("a.csv", (HEADER + ROW).replace(",", ", ").replace("\n", " \r"), "utf-8"),
        ("a.csv", HEADER.replace("file_name", '"File Name"') + ROW, "utf-8"),
        ("a.csv", SEMICOLONS.replace(";", "\t"), "utf-16"),
        (
            "a.csv",
            "label,file_name,left,top,right,bottom,correct\n=tap,scans/é.png,1.5,2,31.5,42,1",
            "utf-32",
        ),
    ],
)
def test_each_way_of_saving_gives_the_one_marked_record(name, text, encoding):
    (image,) = read(name, text, encoding)
    assert [each[1:] for each in image.marks] == [("=tap", True, (1.5, 2, 31.5, 42), 0, False)]
    assert image.read().grey.shape == (50, 60)


@pytest.mark.parametrize(
    ("label", "encoding"),
    [
        *(("клапан", each) for each in ("cp1251", "utf-8")),
        *((each, "cp1252") for each in ("señal", "Größe", "Ø50", "45°")),
        ("zawór łączący", "cp1250"),
        ("βαλβίδα", "cp1253"),
        ("バルブ", "cp932"),
        ("二极管", "gb18030"),
        ("閥門", "utf-8"),
    ],
)
def test_one_word_among_many_numbers_is_read_in_its_code_page(label, encoding):
    rows = [WRITTEN.keys(), *[WRITTEN.values()] * 40, (WRITTEN | {"label": label}).values()]
    Path("a.csv").write_text("\n".join(map(";".join, rows)), encoding)
    assert read_results(Path("a.csv"), marked_only=True)[-1].detection.label == label


@pytest.mark.parametrize(
    ("saved", "label"),
    [
        ("שסתום".encode("cp1255"), "שסתום"),
        ("клапан".encode().decode("cp1252").encode(), "клапан"),
        (b"7", "007"),
        (b"TRUE", "true"),
        (b"Tap", "Tap"),
        (b"TAP", "TAP"),  # which is neither of two, and so is refused as no class
    ],
)
def test_a_label_that_a_spreadsheet_respelled_is_the_models(saved, label):
    Image.new("L", (60, 50)).save("a.png")
    Path("a.csv").write_bytes(HEADER.encode() + b"a.png,%b,1 2 3 4,,1" % saved)
    labels = "שסתום", "клапан", "007", "true", "Tap", "tap"
    assert marked_images("a.csv", None, None, labels)[0].marks[0].label == label


@pytest.mark.parametrize(
    ("cells", "xyxy"),
    [
        ({"left": "1200,5", "top": "12,5", "right": "1.230"}, (1200.5, 12.5, 1230, 52.75)),
        ({"left": "1,200.50", "right": "1 230", "bottom": "53"}, (1200.5, 12.5, 1230, 52.75)),
        ({"top": "12. Mai", "bottom": ""}, (1200.5, 12.5, 1230, 52.75)),
        ({"left": "1190"}, (1190, 12.5, 1230, 52.75)),
        ({"left": "1190", "bbox": ""}, (1190, 12.5, 1230, 52.75)),
        ({"bbox": "[10, 20, 30, 40]"}, (10, 20, 40, 60)),
        ({"bbox": "[1190, 12.5, 40, 40.25]", "left": "1190"}, (1190, 12.5, 1230, 52.75)),
        ({"bbox": "[1, 2, 3, 4]", "corners": "[1, 2, 4, 2, 4, 6, 1, 6]"}, (1, 2, 4, 6)),
        (
            {"bbox": "[1, 2, 3, 4]", "corners": "[1, 6, 1, 2, 4, 2, 4, 6]", "angle": "90"},
            (1, 2, 4, 6),
        ),
        ({"bbox": "[1, 2, 3, 4]", "corners": ""}, (1, 2, 4, 6)),
    ],
)
def test_of_the_two_forms_of_a_box_the_edited_one_counts(cells, xyxy):
    assert edited(**cells).detection.xyxy == xyxy


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"bbox": "[10, 20, 30, 40]", "left": "1190"}, "one box in 'bbox' and another"),
        ({"box_digest": "", "left": "1190"}, "one box in 'bbox' and another"),
        ({"left": "1,190"}, r"'1,190' for 'left'.* 1\.19 or 1190"),
        ({"left": "12005"}, "negative width"),
        ({"left": "1190", "angle": "30"}, "its box is its 'corners'"),
        ({"fingerprint": "1.2E+11"}, "for 'fingerprint'"),
        ({"page": "1.5"}, "whole number"),
        ({"Correct": "no"}, "two columns 'correct'"),
        ({"correct": "y;extra"}, "13 cells, and the header has 12"),
        ({"label": '"tap'}, "quote"),
    ],
)
def test_a_row_that_could_mean_two_things_is_refused(cells, words):
    with pytest.raises(PartwiseError, match=f"row 2 of a.csv .*{words}"):
        edited(**cells)


def test_sizes_and_resolutions_may_have_their_thousands_grouped():
    origin = edited(image_width="2,000", image_height="1.000", dpi="1,200").origin
    assert (origin.image_width, origin.image_height, origin.dpi) == (2000, 1000, 1200)


def test_a_file_without_a_header_is_told_so():
    with pytest.raises(PartwiseError, match=r"no header.* 'file_name' and 'label'"):
        read("a.csv", ROW)


@pytest.mark.parametrize("indent", [None, 1])
def test_other_json_is_not_taken_for_empty_results(indent):
    with pytest.raises(PartwiseError, match="not a results file"):
        read("a.json", json.dumps({"images": [], "annotations": [RECORD]}, indent=indent))


def test_a_turned_box_comes_from_its_corners():
    turned = RECORD | {"angle": 90, "corners": [10, 50, 10, 10, 30, 10, 30, 50]}
    assert read("a.jsonl", json.dumps(turned))[0].marks[0].xyxy == (0, 20, 40, 40)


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
