"""The exported PDF is the user's own, with a mark on each symbol, in PDFium and in Poppler."""

import io
import shutil
import subprocess
from contextlib import closing

import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image
from pypdf import PdfReader, PdfWriter

import partwise
from partwise import Document, PartwiseError
from tests.export.drawings import GEOMETRIES, box_of, detection, protect, record, write_pdf

SYMBOL = "130 210 40 24 re f"
RED = {"valve": "#ff0000"}


def by_pdfium(path, number=1):
    with closing(pdfium.PdfDocument(path)) as document, closing(document[number - 1]) as page:
        return np.array(page.render(1).to_pil().convert("RGB"), int)


def by_poppler(path, number=1):
    if not shutil.which("pdftoppm"):
        pytest.skip("needs Poppler")
    command = ["pdftoppm", "-cropbox", "-r", "72", "-f", str(number), "-l", str(number), path]
    done = subprocess.run(command, capture_output=True, check=True)
    assert done.stderr == b""  # it says so if it has to repair a file
    return np.array(Image.open(io.BytesIO(done.stdout)), int)


viewers = pytest.mark.parametrize("shown", [by_pdfium, by_poppler])


def found_on(page):
    """The black of a page as its one match."""
    grey = np.array(page.draw((0, 0, *page.size), page.size).convert("L"))
    return {page: [detection(box_of(grey < 128))]}


def assert_marked(pixels):
    red, dark = pixels[:, :, 0] - pixels[:, :, 1] > 20, pixels.max(axis=2) < 100
    assert box_of(red) == pytest.approx(box_of(dark), abs=2)


def annotations(path, index=0):
    return [each.get_object() for each in PdfReader(path).pages[index].annotations or ()]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "marked.pdf"


@pytest.fixture
def plan(tmp_path):
    return write_pdf(tmp_path / "plan.pdf", SYMBOL)


@viewers
@pytest.mark.parametrize("rotation", [0, 90, 180, 270, -90])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_mark_is_on_its_symbol(tmp_path, out, shown, geometry, rotation):
    tree, page = GEOMETRIES[geometry]
    turn = f"/Rotate {rotation}"
    tree, page = (tree + turn, page) if tree else (tree, page + turn)
    source = write_pdf(tmp_path / "plan.pdf", SYMBOL, page, tree)
    partwise.export(found_on(Document(source, dpi=110)[0]), out, colors=RED)
    assert_marked(shown(out))


@viewers
def test_a_turned_match_is_a_polygon_on_its_corners(plan, out, shown):
    corners = [100, 50, 160, 110, 140, 130, 80, 70]
    turned = record(plan, bbox=(80, 50, 80, 80), angle=-45, corners=corners, dpi=72)
    partwise.export([turned], out, colors=RED)
    (mark,) = annotations(out)
    assert mark["/Subtype"] == "/Polygon"
    assert mark["/Vertices"] == [100, 270, 160, 210, 140, 190, 80, 250]
    green = shown(out)[:, :, 1]
    assert green[70, 100] < 240 and green[55, 150] == green[125, 85] == 255


def test_annotations_are_editable_and_say_what_they_are(plan, out):
    label, tag = "Ventil (größer) \\ 阀", "/JS (x)) >>"
    rows = [record(plan, label, tag=tag, correct=True), record(plan, "pump"), record(plan, "pump")]
    rows.append(record(plan, "pump", correct=False))
    partwise.export(rows, out, colors={label: "#0033ff"})
    marks = annotations(out)
    assert [each["/Subj"] for each in marks] == [label, "pump", "pump"]
    assert [each["/Contents"] for each in marks] == [tag, "", ""]
    assert marks[0]["/C"] == [0, 0.2, 1] != marks[1]["/C"] == marks[2]["/C"]
    assert len({each["/NM"] for each in marks}) == 3
    for each in marks:
        assert (each["/Subtype"], each["/F"]) == ("/Square", 4)
        assert each["/AP"]["/N"]["/BBox"] == each["/Rect"]


def test_the_users_file_is_kept_byte_for_byte_with_its_own_comments(tmp_path, out):
    notes = "[<</Subtype/Text/Rect[0 0 9 9]/Contents(mine)>>]"
    # Both pages share one list.
    page = "/MediaBox[0 0 400 320]/Annots 4 0 R"
    source = write_pdf(tmp_path / "plan.pdf", [SYMBOL, SYMBOL], page, more=[notes])
    partwise.export([record(source, page=2, tag="CD-3")], out)
    assert (data := out.read_bytes()).startswith(source.read_bytes())
    assert b"/Info 3 0 R" in data[data.rindex(b"trailer") :]
    assert [each["/Contents"] for each in annotations(out, 0)] == ["mine"]
    assert [each["/Contents"] for each in annotations(out, 1)] == ["mine", "CD-3"]


@viewers
def test_a_file_whose_table_is_a_stream_gets_a_stream(plan, out, shown):
    writer = PdfWriter(io.BytesIO(plan.read_bytes() + b"\n"), incremental=True)
    writer.add_outline_item(title="Level 2", page_number=0)
    writer.write(plan)
    partwise.export(found_on(Document(plan, 72)[0]), out, colors=RED)
    assert b"trailer" not in out.read_bytes().removeprefix(plan.read_bytes())
    assert PdfReader(out, strict=True).outline[0].title == "Level 2"
    assert_marked(shown(out))


@viewers
@pytest.mark.parametrize("algorithm", ["RC4-128", "AES-128", "AES-256"])
def test_a_protected_file_stays_protected(plan, out, shown, algorithm):
    protect(plan, algorithm)
    partwise.export(found_on(Document(plan, 72)[0]), out, colors=RED)
    assert_marked(shown(out))
    assert PdfReader(out).decrypt("the owner's").name == "OWNER_PASSWORD"
    assert annotations(out)[0]["/Subj"] == "valve"


@viewers
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"From: the architect\r\n\r\n" + data,
        lambda data: data.replace(b"1 0 obj", b"% a longer file\n1 0 obj"),
        lambda data: data[: data.rindex(b"startxref")] + b"startxref\n0\n%%EOF",
        lambda data: data[: data.rindex(b"startxref")],
    ],
    ids=["a prefix", "shifted", "no table", "no end"],
)
def test_a_file_that_viewers_repair_is_repaired(plan, out, shown, damage):
    plan.write_bytes(damage(plan.read_bytes()))
    partwise.export(found_on(Document(plan, 72)[0]), out, colors=RED)
    assert_marked(shown(out))


def test_exporting_again_replaces_a_class_and_keeps_the_others(plan, out, tmp_path):
    partwise.export([record(plan), record(plan), record(plan, "pump")], out)
    assert np.array_equal(*(next(partwise.read_pages(each, 72)) for each in (plan, out)))
    partwise.export([record(out, tag="new")], again := tmp_path / "again.pdf")
    said = [(each["/Subj"], each["/Contents"]) for each in annotations(again)]
    assert said == [("pump", ""), ("valve", "new")]
    partwise.export([], last := tmp_path / "last.pdf", pages=[again], labels=["valve", "pump"])
    assert annotations(last) == []


@viewers
def test_several_files_are_bound_with_all_their_pages(tmp_path, out, shown):
    layers = "/OCProperties<</OCGs[4 0 R]/D<</OFF[4 0 R]>>>>"
    hidden = f"/OC/L BDC 0 0 99 99 re f EMC {SYMBOL}"
    more, uses = ["<</Type/OCG/Name(Old)>>"], "/Properties<</L 4 0 R>>"
    first = write_pdf(tmp_path / "a.pdf", ["", hidden], root=layers, more=more, uses=uses)
    second = write_pdf(tmp_path / "b.pdf", SYMBOL, "/MediaBox[9 9 400 320]/Rotate 90")
    protect(second, "AES-128")
    scan = Image.new("L", (200, 100), 255)
    scan.paste(0, (20, 30, 80, 70))
    scan.save(third := tmp_path / "c.png")
    pages = Document(first, 72)[1], Document(second, 72)[0], Document(third)[0]
    partwise.export([pair for page in pages for pair in found_on(page).items()], out, colors=RED)
    reader = PdfReader(out)
    assert len(reader.pages) == 4
    assert [each.title for each in reader.outline] == ["a.pdf", "b.pdf", "c.png"]
    for number in (2, 3, 4):
        assert_marked(shown(out, number))


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "P"])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_an_image_goes_in_without_loss_at_its_own_resolution(tmp_path, out, mode, suffix):
    noise = np.random.default_rng(0).integers(0, 256, (2, 50, 75, 3), np.uint8)
    pages = [Image.fromarray(each).convert(mode) for each in noise[: 1 + (suffix == ".tif")]]
    source = tmp_path / f"scan{suffix}"
    pages[0].save(source, dpi=(150, 150), save_all=len(pages) > 1, append_images=pages[1:])
    partwise.export([record(source, bbox=(5, 5, 9, 9))], out)
    for page, given in zip(PdfReader(out).pages, pages, strict=True):
        assert list(page.mediabox) == pytest.approx([0, 0, 36, 24])
        assert np.array_equal(page.images[0].image.convert("RGB"), given.convert("RGB"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_keeps_its_bytes_and_stands_upright(tmp_path, out, orientation):
    photo, exif = Image.new("L", (200, 120), 255), Image.Exif()
    photo.paste(0, (16, 24, 80, 56))
    exif[0x0112] = orientation
    photo.save(source := tmp_path / "photo.jpg", exif=exif)
    partwise.export(found_on(Document(source)[0]), out, colors=RED)
    assert source.read_bytes() in out.read_bytes()
    assert_marked(by_pdfium(out))


def test_a_very_long_image_stays_within_acrobats_page_size(tmp_path, out):
    Image.new("1", (28_800, 30), 1).save(source := tmp_path / "strip.png", dpi=(100, 100))
    partwise.export([], out, pages=[source])
    page = PdfReader(out).pages[0]
    assert (page.mediabox.width, page.user_unit) == pytest.approx((14_400, 1.44))


def test_a_drawing_that_has_changed_is_refused_by_name(plan, out, tmp_path):
    partwise.export(found_on(Document(plan, 72)[0]), results := tmp_path / "found.json")
    write_pdf(plan, "10 10 40 24 re f")
    with pytest.raises(PartwiseError, match=r"plan\.pdf differs"):
        partwise.export(results, out)
    assert not out.exists()


def test_a_drawing_that_has_moved_is_found_in_the_folder_given(plan, out, tmp_path):
    partwise.export(found_on(Document(plan, 90)[0]), results := tmp_path / "found.csv")
    (folder := tmp_path / "moved").mkdir()
    plan.rename(folder / plan.name)
    with pytest.raises(PartwiseError, match=r"plan\.pdf.*--images"):
        partwise.export(results, out)
    partwise.export(results, out, images=folder, colors=RED)
    assert_marked(by_pdfium(out))


@pytest.mark.parametrize("dpi", [None, 144])
def test_records_without_a_size_are_in_the_pixels_of_the_dpi(plan, out, dpi):
    box = np.multiply((130, 86, 40, 24), (dpi or 300) / 72).tolist()
    partwise.export([record(plan, bbox=box)], out, colors=RED, dpi=dpi)
    assert_marked(by_pdfium(out))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"bbox": (3000, 9, 40, 40)}, r"outside .*plan\.pdf.*--dpi"),
        ({"image_width": 500, "image_height": 500}, "had 500 x 500"),
        ({"page": 2}, "page 2"),
    ],
)
def test_a_record_that_does_not_fit_its_page_is_refused(plan, out, fields, message):
    with pytest.raises(PartwiseError, match=message):
        partwise.export([record(plan, **fields)], out)


def test_the_drawing_itself_is_never_replaced(plan):
    with pytest.raises(PartwiseError, match="overwrite the input"):
        partwise.export([record(plan)], plan, overwrite=True)


def test_a_file_that_the_search_skipped_is_left_out(plan, out, tmp_path):
    (broken := tmp_path / "broken.pdf").write_bytes(b"no")
    partwise.export([record(plan)], out, unfinished=[{"file_name": str(broken)}])
    assert out.read_bytes().startswith(plan.read_bytes())


def test_two_names_of_one_file_are_one_drawing(plan, out, tmp_path):
    (link := tmp_path / "link.pdf").symlink_to(plan)
    partwise.export([record(plan), record(link)], out)
    assert len(PdfReader(out).pages) == 1 and len(annotations(out)) == 2


@viewers
def test_a_drawing_with_no_match_comes_out_as_it_went_in(plan, out, shown):
    partwise.export([], out, pages=plan)
    assert out.read_bytes().startswith(plan.read_bytes())
    assert np.array_equal(shown(out), shown(plan))


def test_a_pdf_needs_a_page(out):
    with pytest.raises(PartwiseError, match="name no page"):
        partwise.export([], out)
