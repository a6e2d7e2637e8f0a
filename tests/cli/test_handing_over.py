"""`detect` and `find` with a workbook or a PDF as their output."""

import json
from pathlib import Path

import openpyxl
import pypdf
import pytest
from PIL import Image


@pytest.fixture
def inputs(pages):
    """A PDF of a lamp, a blank page and a diode; and a file that cannot be read."""
    with Image.open("a.png") as lamp, Image.open("b.png") as diode:
        rest = [Image.new("P", lamp.size, "white"), diode.convert("P")]
        lamp.convert("P").save("plan.pdf", save_all=True, append_images=rest, resolution=200)
    Path("bad.png").write_text("no pixels")
    return "plan.pdf", "bad.png"


def test_the_workbook_has_a_row_for_a_page_with_no_match(run, model_file, inputs):
    ran = run("detect", model_file, *inputs, "-o", "count.xlsx")
    assert ran.status == 3 and "2 detections in 3 images" in ran.err
    header, *rows = openpyxl.load_workbook("count.xlsx", data_only=True)["Counts"].values
    counts = [dict(zip(header, row, strict=True)) for row in rows]
    seen = [(each["File"], each["Page"], each["lamp"], each["diode"]) for each in counts]
    assert seen[:3] == [("plan.pdf", 1, 1, 0), ("plan.pdf", 2, 0, 0), ("plan.pdf", 3, 0, 1)]
    assert seen[3][0] == "bad.png" and seen[-1][2:] == (1, 1)


def test_the_pdf_has_every_page_in_spite_of_a_file_that_was_skipped(run, model_file, inputs):
    assert run("detect", model_file, *inputs, "-o", "marked.pdf").status == 3
    notes = [page.annotations or [] for page in pypdf.PdfReader("marked.pdf").pages]
    assert [[each["/Subj"] for each in page] for page in notes] == [["lamp"], [], ["diode"]]


def test_find_marks_up_the_file_of_its_box(run, inputs):
    assert run("find", "plan.pdf", "--box", "30,20,89,79", "-o", "marked.pdf").status == 0
    assert len(pypdf.PdfReader("marked.pdf").pages[0].annotations) == 1


def test_the_images_of_a_coco_file_are_bound(run, model_file, coco_file, monkeypatch):
    listing = Path(coco_file({})).absolute()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert run("detect", model_file, listing, "-o", "marked.pdf").status == 0
    assert len(pypdf.PdfReader("marked.pdf").pages) == 2


def test_a_workbook_from_results_has_the_other_pages_of_a_drawing(run, model_file, inputs):
    def counts():
        assert run("export", "found.csv", "-o", "count.xlsx").status == 0
        return openpyxl.load_workbook("count.xlsx")["Counts"]

    run("detect", model_file, "plan.pdf", "-o", "found.csv")
    sheet = counts()
    assert [row[1:] for row in sheet.values][1:] == [(1, 0, 1), (2, 0, 0), (3, 1, 0), (None, 1, 1)]
    assert "whether those were searched" in sheet["B3"].comment.text
    Path("plan.pdf").unlink()
    assert [row[1] for row in counts().values] == ["Page", 1, 3, None]


@pytest.mark.parametrize("name", ["marked.pdf", "set.coco"])
def test_an_export_among_the_drawings_is_not_counted_again(run, model_file, pages, name):
    for _ in range(2):
        ran = run("detect", model_file, ".", "-o", name)
        assert ran.status == 0 and ran.err.startswith("partwise: 2 detections in 2 images")
    ran = run("detect", model_file, ".")
    assert len(ran.records()) == 2 and f"{name} is left out" in ran.err
    assert len(run("detect", model_file, name).records()) == 2


def test_a_drawing_under_two_names_is_counted_once(run, model_file, pages):
    assert len(run("detect", model_file, "a.png", pages / "a.png").records()) == 1


def test_a_listed_image_with_no_match_is_found_under_another_machines_name(run, model_file, inputs):
    Image.new("L", (90, 90), 255).save("Blank.png")
    names = ["C:\\scans\\a.png", "C:\\scans\\blank.png"]
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    Path("set.json").write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    assert run("detect", model_file, "set.json", "-o", "marked.pdf").status == 0
    assert len(pypdf.PdfReader("marked.pdf").pages) == 2


def test_classify_writes_only_results(run, model_file, pages):
    run("classify", model_file, "a.png", "-o", "a.xlsx").assert_refused(".json, .jsonl or .csv")
