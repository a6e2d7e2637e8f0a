"""A mark leads back to the very pixels that were searched, or to a refusal."""

import csv
import json
import os
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pypdf
import pytest
from PIL import Image

from partwise import PartwiseError
from partwise._io.marks import marked_images


@pytest.fixture
def lamp(pages):
    with Image.open("a.png") as image:
        return image.copy()


@pytest.fixture
def marked(run, model_file, pages):
    """Detects into a CSV file, and marks every row right, with those cells changed."""

    def marked(*arguments, to="found.csv", **cells):
        ran = run("detect", model_file, *arguments, "--threshold", 0, "--max-count", 1, "-o", to)
        assert ran.status == 0, ran.err
        with Path(to).open(encoding="utf-8-sig", newline="") as file:
            rows = [row | {"correct": "yes"} | cells for row in csv.DictReader(file)]
        with Path(to).open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            table.writerows(rows)
        return Path(to).absolute()

    return marked


def pixels(results, folder=None, dpi=None):
    (image,) = marked_images(results, folder, dpi)
    return image.read(color=True).grey


def scan(image, name, dpi):
    """Pillow stores palette images in a PDF without loss."""
    image.convert("P").save(name, resolution=dpi)


def test_a_record_has_the_resolution_and_the_size(run, model_file, lamp):
    lamp.save("a.png", dpi=(254, 254))
    for command in ("detect", "classify"):
        records = run(command, model_file, "a.png", "b.png").records()
        facts = [(each["dpi"], each["image_width"], each["image_height"]) for each in records]
        assert facts == [(254, 160, 120), (None, 160, 120)]


@pytest.mark.parametrize("given", [None, 300])
def test_a_pdf_is_drawn_as_its_records_say(marked, lamp, given):
    scan(lamp.resize((320, 240)), "a.pdf", 300)
    assert pixels(marked("a.pdf", "--dpi", 150), dpi=given).shape == (120, 160)


def test_a_row_that_is_typed_in_takes_the_resolution_of_the_others(marked, lamp):
    scan(lamp.resize((320, 240)), "a.pdf", 300)
    with (results := marked("a.pdf", "--dpi", 150, correct="")).open("a") as file:
        file.write(",,1 2 30 40,,a.pdf,lamp" + "," * 17 + "yes\n")
    assert pixels(results).shape == (120, 160)


def test_a_namesake_in_the_working_folder_is_passed_over(marked, lamp, monkeypatch):
    results = marked("a.png", to="out/deep/found.csv")
    for namesake in ("other/a.png", "out/deep/a.png"):
        Path(namesake).parent.mkdir(exist_ok=True)
        shutil.copy("b.png", namesake)
    monkeypatch.chdir("other")
    assert np.array_equal(pixels(results), lamp)


def test_a_project_that_has_moved_still_reads_back(marked, lamp, pages, monkeypatch):
    Path("old/scans").mkdir(parents=True)
    shutil.move("a.png", "old/scans")
    monkeypatch.chdir("old")
    marked("scans/a.png", to="out/found.csv")
    monkeypatch.chdir(pages)
    shutil.move("old", "new")
    assert np.array_equal(pixels("new/out/found.csv"), lamp)
    shutil.move("new/scans", "archive")
    with pytest.raises(PartwiseError, match=r"row 2 of .* scans/a\.png.* --images"):
        pixels("new/out/found.csv")
    assert np.array_equal(pixels("new/out/found.csv", "archive"), lamp)


def test_results_do_not_say_where_their_job_is(run, model_file, pages, coco_file):
    for inputs in (["a.png"], [coco_file({})]):
        printed = run("detect", model_file, *inputs).out
        run("detect", model_file, *inputs, "-o", "out/found.jsonl", "--report", "report.html")
        assert Path("out/found.jsonl").read_text() == printed
        assert pages.name not in printed + Path("report.html").read_text()


@pytest.mark.parametrize(("home", "folder"), [("", "../jo/scans"), ("jo", "~/scans")])
def test_results_that_are_written_elsewhere_lead_back(
    run, marked, lamp, pages, monkeypatch, home, folder
):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(pages / home))
    Path("jo/scans").mkdir(parents=True)
    shutil.move("a.png", "jo/scans")
    monkeypatch.chdir("jo/scans")
    results = marked("a.png", to="../../out/found.csv")
    assert f",{folder}," in results.read_text()
    monkeypatch.chdir(pages)
    assert np.array_equal(pixels(results), lamp)
    assert run("export", results, "-o", "far/away/found.json").status == 0
    assert np.array_equal(pixels("far/away/found.json"), lamp)


def test_one_changed_pixel_is_refused_and_a_lossless_copy_is_not(marked, lamp):
    results, before = marked("a.png"), Path("a.png").read_bytes()
    lamp.save("a.png", compress_level=0)
    assert Path("a.png").read_bytes() != before and np.array_equal(pixels(results), lamp)
    lamp.putpixel((150, 110), 0)
    lamp.save("a.png")
    with pytest.raises(PartwiseError, match=r"a\.png differs from the image that was searched"):
        pixels(results)


@pytest.mark.parametrize("name", ["b.png", "gone.png", "плам.png"])
def test_a_row_that_is_given_another_name_does_not_lead_to_the_first(marked, name):
    shutil.move("a.png", "план.png")
    with pytest.raises(PartwiseError, match=name):
        pixels(marked("план.png", file_name=name))


def test_a_row_may_be_given_another_page_of_its_file(marked, lamp):
    lamp.save("c.tif", save_all=True, append_images=[lamp.rotate(180)])
    assert np.array_equal(pixels(marked("c.tif", "--pages", 2)), lamp.rotate(180))
    assert np.array_equal(pixels(marked("c.tif", "--pages", 2, page=1, to="1.csv")), lamp)
    with pytest.raises(PartwiseError, match=r"page 3 of .*c\.tif, which has 2"):
        pixels(marked("c.tif", "--pages", 2, page=3, to="3.csv"))


def test_a_typed_row_does_not_take_the_resolution_of_another_scan(marked, lamp):
    document = pypdf.PdfWriter()
    for dpi in (150, 200):
        scan(lamp, f"{dpi}.pdf", dpi)
        document.append(f"{dpi}.pdf")
    document.write("a.pdf")
    row = ",,1 2 30 40,,a.pdf,lamp,,,,,2,,{}" + "," * 10 + "yes\n"
    text = (results := marked("a.pdf", "--pages", 1, correct="")).read_text()
    results.write_text(text + row.format(""))
    with pytest.raises(PartwiseError, match=r"resolution page 2 of .* fill in 'dpi'"):
        pixels(results)
    results.write_text(text + row.format(200))
    assert np.array_equal(pixels(results), lamp)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid some of the names")
@pytest.mark.parametrize(
    "name",
    [
        *("=a.png", "'a.png", "'=a.png", "''-a.png", " a b .png", 'a,;"\n.png', "план.png"),
        *("a\\b.png", "a.png#2", os.fsdecode(b"caf\xe9.png"), "caf\\udce9.png", "007"),
    ],
)
def test_every_name_reads_back(marked, lamp, name):
    shutil.move("a.png", name)
    shutil.move("b.png", "a b .png")
    assert np.array_equal(pixels(marked(f"./{name}")), lamp)


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("007", "7"),
        ("1-2", "02-Jan"),
        ("1.10", "1.1"),
        ("план.png", "????.png"),
        ("план.png", "ïëàí.png"),
        ("план.png", "план.png".encode("cp866").decode("cp874")),
    ],
)
def test_a_name_that_a_spreadsheet_has_spoiled_reads_back(marked, lamp, name, saved):
    shutil.move("a.png", name)
    assert np.array_equal(pixels(marked(name, file_name=saved)), lamp)


def test_an_image_of_an_idx_file_reads_back(marked, lamp):
    header = struct.pack(">4I", 0x803, 2, 120, 160)
    Path("t10k-images-idx3-ubyte").write_bytes(header + lamp.rotate(180).tobytes() + lamp.tobytes())
    _, second = marked_images(marked("t10k-images-idx3-ubyte"), None, None)
    assert np.array_equal(second.read().grey, lamp)


def test_the_images_of_a_coco_file_read_back(marked, lamp, coco_file):
    Path("data/images").mkdir(parents=True)
    for name in ("a.png", "b.png"):
        shutil.move(name, "data/images")
    results = marked(coco_file({"lamp": 1}, name="data/pages.json"))
    assert np.array_equal(marked_images(results, None, None)[0].read().grey, lamp)


def unsized(name, to="marks.json"):
    """As the release wrote it whose records had neither size nor fingerprint."""
    record = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40], "score": 0.9, "page": 1}
    Path(to).write_text(json.dumps([record | {"file_name": name, "label": "a", "correct": True}]))
    return to


def test_unsized_marks_take_the_dpi_that_is_given(lamp):
    scan(lamp, "a.pdf", 200)
    assert np.array_equal(pixels(unsized("a.pdf")), lamp)
    assert pixels(unsized("a.pdf"), dpi=100).shape == (60, 80)


@pytest.mark.parametrize(
    ("entry", "dpi", "shape"), [("margins", None, (450, 600)), ("unit", 100, (60, 80))]
)
def test_unsized_marks_are_in_the_pixels_of_their_release(lamp, entry, dpi, shape):
    """It drew a scan with wide margins at 300 dpi, and took a page's unit for a point."""
    scan(lamp, "a.pdf", 200)
    page = (document := pypdf.PdfWriter("a.pdf")).pages[0]
    if entry == "margins":
        page.mediabox = pypdf.generic.RectangleObject([0, 0, 144, 108])
    else:
        page[pypdf.generic.NameObject("/UserUnit")] = pypdf.generic.NumberObject(2)
    document.write("a.pdf")
    assert pixels(unsized("a.pdf"), dpi=dpi).shape == shape


def test_unsized_marks_on_oblong_pixels_are_refused(lamp):
    lamp.save("fax.tif", dpi=(204, 98))
    with pytest.raises(PartwiseError, match="oblong"):
        pixels(unsized("fax.tif"))


def test_unsized_marks_with_two_namesakes_are_refused(lamp):
    Path("out").mkdir()
    shutil.copy("b.png", "out/a.png")
    with pytest.raises(PartwiseError, match=r"may be a\.png or out.a\.png"):
        pixels(unsized("a.png", "out/marks.json"))
    assert np.array_equal(pixels("out/marks.json", "."), lamp)
