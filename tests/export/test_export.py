"""What `export` takes, and results files out of it."""

import csv
import json
import weakref

import numpy as np
import openpyxl
import pytest
from PIL import Image

import partwise
from partwise import Document, PartwiseError
from partwise._cli.main import main
from tests.export.drawings import detection, record, write_pdf

FOUND = detection((10, 20, 40, 60))
# As the first release wrote it, with a column of marks added.
OLD_CSV = """\
image_id,category_id,bbox,score,file_name,label,angle,scale,mirrored,corners,page,correct
4,2,"[10, 20, 30, 40]",0.9,plan.pdf,valve,0.0,1.0,False,"[10, 20, 40, 20, 40, 60, 10, 60]",1,
4,1,"[50, 20, 30, 40]",0.8,plan.pdf,pump,0.0,1.0,False,"[50, 20, 80, 20, 80, 60, 50, 60]",1,TRUE
4,1,"[90, 20, 10, 40]",0.6,plan.pdf,pump,0.0,1.0,False,"[90, 20, 100, 20, 100, 60, 90, 60]",1,no
"""


@pytest.fixture
def scan(tmp_path):
    Image.new("L", (100, 80), 255).save(path := tmp_path / "scan.png", dpi=(200, 200))
    return path


@pytest.fixture
def old(tmp_path):
    write_pdf(tmp_path / "plan.pdf", "")
    (path := tmp_path / "found.csv").write_text(OLD_CSV)
    return path


def status_of(*arguments):
    with pytest.raises(SystemExit) as end:
        main(["export", *map(str, arguments)])
    return end.value.code


@pytest.mark.parametrize(
    "results",
    [
        lambda path: {path: [FOUND]},
        lambda path: {str(path): FOUND},
        lambda path: iter([(Document(path)[0], [FOUND])]),
        lambda path: [(Document(path)[0], FOUND, None)],
    ],
)
def test_detections_become_whole_records(tmp_path, scan, results):
    out = tmp_path / "out.json"
    assert partwise.export(results(scan), out, labels=["pump"]) == {"pump": 0, "valve": 1}
    (row,) = json.loads(out.read_text())
    expected = {"image_id": 1, "category_id": 2, "bbox": [10, 20, 30, 40], "file_name": str(scan)}
    expected |= {"dpi": 200, "image_width": 100, "image_height": 80}
    assert {key: row[key] for key in expected} == expected and "correct" not in row


def test_the_pixels_of_pages_from_a_generator_do_not_pile_up(tmp_path):
    held, alive = weakref.WeakSet(), []

    def searched():
        for page in Document(write_pdf(tmp_path / "a.pdf", [""] * 5), dpi=20):
            page.load()
            held.add(page)
            alive.append(len(held))
            yield page, [FOUND]

    assert partwise.export(searched(), tmp_path / "out.csv") == {"valve": 5}
    assert max(alive) <= 2


def test_a_results_file_keeps_its_marks_and_ids(tmp_path, old):
    partwise.export(old, lines := tmp_path / "out.jsonl")
    rows = [json.loads(line) for line in lines.read_text().splitlines()]
    said = [(row["image_id"], row["category_id"], row.get("correct")) for row in rows]
    assert said == [(4, 2, None), (4, 1, True), (4, 1, False)]
    partwise.export([*rows, record("plan.pdf", "fan")], table := tmp_path / "out.csv")
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [row["correct"] for row in rows] == ["", "True", "False", ""]
    assert (rows[-1]["image_id"], rows[-1]["category_id"]) == ("4", "3")


def test_the_command_counts_an_old_file_in_its_models_order(tmp_path, old, capsys):
    assert status_of(old, "-o", out := tmp_path / "count.xlsx") == 0
    assert list(openpyxl.load_workbook(out)["Counts"].values) == [
        ("File", "Page", "pump", "valve"),
        ("plan.pdf", 1, 1, 1),
        ("Total", None, 1, 1),
    ]
    assert "2 matches, written to" in capsys.readouterr().err


def test_the_command_finds_the_drawing_beside_the_results(tmp_path, old):
    assert status_of(old, "-o", out := tmp_path / "marked.pdf") == 0
    assert out.read_bytes().count(b"/Square") == 2


def test_the_command_names_the_formats(tmp_path, old, capsys):
    assert status_of(old, "-o", tmp_path / "labels.zip") == 1
    assert ".coco.zip" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["out.xlsx", "out.pdf", "out.yolo.zip"])
def test_an_export_is_replaced_unasked_only_until_it_is_edited(tmp_path, scan, name):
    for _ in range(2):
        partwise.export({scan: FOUND}, out := tmp_path / name)
    out.write_bytes(edited := out.read_bytes() + b"the client's notes" * 9)
    with pytest.raises(PartwiseError, match="edited"):
        partwise.export({scan: FOUND}, out)
    assert out.read_bytes() == edited
    partwise.export({scan: FOUND}, out, overwrite=True)


def test_the_results_file_is_never_replaced(old):
    with pytest.raises(PartwiseError, match="overwrite the input"):
        partwise.export(old, old, overwrite=True)


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        (5, {}, "not a int"),
        ("missing.json", {}, "missing.json"),
        ([FOUND], {}, r"result 1 is not \(page"),
        ([(np.zeros((9, 9)), FOUND)], {}, "give a partwise.Page or a path"),
        ([("a.png", "valve")], {}, "not a Detection"),
        ([("a.png", FOUND, "yes")], {}, "True, False or None"),
        ([("a.png", detection((0, 0, np.nan, 1)))], {}, "finite"),
        ([{"file_name": "a.png", "label": "valve"}], {}, "record 1 has no 'bbox'"),
        ([], {"colors": {"valve": "red"}}, "#rrggbb"),
        ([], {"colors": ["#ff0000"]}, "dictionary"),
        ([], {"labels": [1]}, "not text"),
        ([], {"pages": [3]}, "pages takes"),
        ([], {"unfinished": [{"page": 1}]}, "'file_name'"),
        ([], {"images": "no such folder"}, "not a folder"),
        ([], {"dpi": -1}, "dpi"),
    ],
)
def test_bad_input_is_refused(tmp_path, results, options, message):
    with pytest.raises(PartwiseError, match=message):
        partwise.export(results, tmp_path / "out.xlsx", **options)
    assert list(tmp_path.iterdir()) == []


def test_a_path_stands_for_a_page_only_if_it_has_one(tmp_path):
    with pytest.raises(PartwiseError, match="several pages"):
        partwise.export({write_pdf(tmp_path / "a.pdf", ["", ""]): FOUND}, tmp_path / "out.csv")


@pytest.mark.parametrize("name", ["out.csv", "out.json"])
def test_marks_are_replaced_unasked_only_by_results_that_have_them(tmp_path, name):
    first, second = record("a.png", correct=True), record("b.png", correct=False)
    for rows in ([first], [first], [first, second]):
        partwise.export(rows, tmp_path / name)
    for rows in ([first], [first, second | {"correct": True}]):
        with pytest.raises(PartwiseError, match="has marks"):
            partwise.export(rows, tmp_path / name)


def test_rows_that_were_relabelled_or_joined_get_ids_of_their_own(tmp_path):
    stated = [("a.png", "pump", 1), ("a.png", "fan", 1), ("b.png", "pump", 2)]
    rows = [record(name, label, image_id=1, category_id=n) for name, label, n in stated]
    partwise.export(rows, path := tmp_path / "out.json")
    ids = [(each["image_id"], each["category_id"]) for each in json.loads(path.read_text())]
    assert ids == [(1, 2), (1, 1), (2, 2)]


def test_a_match_that_the_border_cuts_keeps_its_corners(tmp_path):
    corners = [-8, 5, 20, 5, 20, 25, -8, 25]
    cut = record("a.png") | {"bbox": [0, 5, 20, 20], "corners": corners}
    partwise.export([cut, cut | {"bbox": [0, 5, 30, 20]}], path := tmp_path / "out.json")
    moved = [0, 5, 30, 5, 30, 25, 0, 25]
    assert [each["corners"] for each in json.loads(path.read_text())] == [corners, moved]


def test_a_pdf_of_results_that_state_no_resolution_comes_with_a_warning(tmp_path):
    rows = [record(write_pdf(tmp_path / "plan.pdf", ""), image_id=1)]
    with pytest.warns(UserWarning, match=r"what resolution .*plan\.pdf was searched"):
        partwise.export(rows, tmp_path / "out.pdf")
    partwise.export(rows, tmp_path / "out.pdf", dpi=300)
