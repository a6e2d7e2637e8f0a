"""`detect` and `find` with a workbook or a PDF as their output."""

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


def test_classify_writes_only_results(run, model_file, pages):
    run("classify", model_file, "a.png", "-o", "a.xlsx").assert_refused(".json, .jsonl or .csv")
