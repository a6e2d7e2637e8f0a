"""A page of a PDF is drawn at the size that what it holds calls for."""

import io

import numpy as np
import pytest
from PIL import Image

from partwise import PartwiseError, read_pages
from tests.io.pdfs import Pdf, blocks, place, text

SIZE = 216, 144  # 3 x 2 inches
SCAN = blocks(400, 600)  # of 200 dpi
SYMBOLS = "".join(f"{30 + 35 * n} {25 + 20 * n} 12 9 re S " for n in range(5))
PARAGRAPH = [("Lorem ipsum dolor sit amet, consectetur elit", 25, y) for y in range(20, 130, 10)]


@pytest.fixture
def pdf():
    return Pdf()


@pytest.fixture
def read(pdf, tmp_path):
    def first_page(content, size=SIZE, entries="", catalogue="", dpi=None):
        path = pdf.page(content, size, entries).save(tmp_path / "a.pdf", catalogue)
        return next(read_pages(path, dpi))

    return first_page


def in_pieces(pdf, rows, columns, left=0, top=144):
    return "".join(
        place(pdf.picture(piece), 0.36 * w, 0.36 * h, left + 0.36 * x, top - 0.36 * (y + h))
        for y in range(0, 400, rows)
        for x in range(0, 600, columns)
        for piece in [SCAN[y : y + rows, x : x + columns]]
        for h, w in [piece.shape]
    )


def whole(pdf):
    return place(pdf.picture(SCAN), *SIZE)


def in_forms(pdf):
    inner = pdf.form(place(pdf.picture(SCAN), 1, 1), (1, 1), "/Matrix[54 0 0 36 0 0]")
    return place(pdf.form(place(inner, 2, 2), (108, 72)), 2, 2)


def under_a_mask(pdf, key, mask):
    ground = place(pdf.picture(np.full((200, 300), 255)), *SIZE)
    ink = pdf.picture(np.zeros((100, 150)), f"/{key} {pdf.picture(mask)} 0 R")
    return ground + place(ink, *SIZE)


SCANS = {
    "whole": whole,
    "in forms": in_forms,
    "in strips": lambda pdf: in_pieces(pdf, 7, 600),
    "in tiles": lambda pdf: in_pieces(pdf, 128, 128),
    "stored sideways": lambda pdf: f"0 144 -216 0 216 0 cm /X{pdf.picture(np.rot90(SCAN, -1))} Do",
    "stored upside down": lambda pdf: place(pdf.picture(SCAN[::-1]), 216, -144, 0, 144),
    "on a white box": lambda pdf: "1 g 0 0 216 144 re f " + whole(pdf),
    "with invisible text": lambda pdf: whole(pdf) + "".join(text(*e, mode=3) for e in PARAGRAPH),
    "over its text": lambda pdf: "".join(text(*each) for each in PARAGRAPH) + whole(pdf),
    "as a stencil": lambda pdf: place(pdf.picture(SCAN == 0), *SIZE),
    "in a mask": lambda pdf: under_a_mask(pdf, "Mask", SCAN == 0),
    "in a soft mask": lambda pdf: under_a_mask(pdf, "SMask", 255 - SCAN),
    "in a mask in a form": lambda pdf: place(
        pdf.form(under_a_mask(pdf, "Mask", SCAN == 0), SIZE), 1, 1
    ),
}


@pytest.mark.parametrize("kind", SCANS)
def test_a_scan_keeps_its_own_pixels_however_it_is_wrapped(pdf, read, kind):
    page = read(SCANS[kind](pdf))
    assert page.dpi == 200
    np.testing.assert_array_equal(page, SCAN)


@pytest.mark.parametrize("turn", [0, 90, 180, 270])
@pytest.mark.parametrize("rows", [400, 9])
def test_a_scan_with_margins_keeps_its_pixels_on_a_turned_and_cropped_page(pdf, read, turn, rows):
    entries = f"/Rotate {turn}/CropBox[10.3 20.1 400.2 390.7]"
    page = read(in_pieces(pdf, rows, 600, 61.37, 300.21), (420, 400), entries)
    upright = np.rot90(page, turn // 90)
    assert (page.dpi, upright.shape) == (200, (1029, 1083))
    (top, left), (bottom, right) = (
        each(np.argwhere(upright < 255), 0) for each in (np.min, np.max)
    )
    assert (left, top) == pytest.approx((141.9, 251.4), abs=1)
    np.testing.assert_array_equal(upright[top : bottom + 1, left : right + 1], SCAN)


def test_a_scan_keeps_its_pixels_on_a_page_whose_size_was_rounded(pdf, read):
    scan = blocks(1754, 1240)
    page = read(place(pdf.picture(scan), 595, 842), (595, 842))
    assert page.dpi == 150
    np.testing.assert_array_equal(page, scan)


def test_small_stencils_of_ink_give_a_compact_scan_its_resolution(pdf, read):
    ground, ink = pdf.picture(np.full((200, 300), 255)), SCAN[:60, :90]
    page = read(place(ground, *SIZE) + place(pdf.picture(ink == 0), 21.6, 14.4, 24, 105.6))
    assert (page.dpi, page.shape) == (300, (600, 900))
    np.testing.assert_array_equal(page[100:160, 100:190], ink)


OVERLAYS = {
    "stamp": lambda pdf: "1 0 0 RG 120 90 60 20 re S " + text("RECEIVED", 125, 96),
    "header and footer": lambda pdf: text("Exhibit 4", 5, 135, 6) + text("000123", 180, 4, 6),
    "logo": lambda pdf: place(pdf.picture(blocks(200, 200)), 24, 24, 150, 100),
    "line across": lambda pdf: "20 20 m 200 130 l S",
}


@pytest.mark.parametrize("kind", OVERLAYS)
def test_a_scan_with_a_little_on_it_is_still_a_scan(pdf, read, kind):
    page = read(whole(pdf) + OVERLAYS[kind](pdf))
    assert (page.dpi, page.shape) == (200, SCAN.shape)
    assert 0 < np.mean(page != SCAN) < 0.05


SPARSE = np.full((400, 600), 255)
SPARSE[150:190, 250:350], SPARSE[152:188, 252:348] = 0, 255
ADDITIONS = {
    "watermark": lambda pdf: ".7 g .8 .6 -.6 .8 50 20 cm " + text("CONFIDENTIAL", 0, 0, 20),
    "two stamps": lambda pdf: text("RECEIVED", 140, 115) + text("Page 1 of 9", 30, 20),
    "redactions": lambda pdf: "160 115 12 4 re f 30 20 12 4 re f",
    "a finer picture": lambda pdf: place(pdf.picture(blocks(500, 600)), 72, 60, 140, 80),
}


@pytest.mark.parametrize("kind", ADDITIONS)
def test_a_sparse_scan_is_still_a_scan_under_what_offices_add(pdf, read, kind):
    page = read(place(pdf.picture(SPARSE), *SIZE) + ADDITIONS[kind](pdf))
    assert (page.dpi, page.shape) == (200, SPARSE.shape)


def test_strips_that_overlap_a_little_keep_the_pages_proportions(pdf, read):
    strips = ((pdf.picture(SCAN[y : y + 20]), 136.8 - 0.36 * y) for y in range(0, 400, 20))
    page = read("".join(place(each, 216, 7.4, 0, bottom) for each, bottom in strips))
    assert (page.dpi, page.shape) == (200, SCAN.shape)


def test_one_symbol_over_a_tint_with_a_letterhead_makes_a_drawing(pdf, read):
    tint = np.full((192, 288), 245)
    tint[:10] = 100
    assert read(place(pdf.picture(tint), *SIZE) + "100 60 12 9 re S").dpi == 300


BACKGROUNDS = {
    "tint": np.full((192, 288), 245),
    "fine tint": np.full((1200, 1800), 245),
    "gradient": np.tile(np.linspace(200, 255, 450), (300, 1)),
    "grain": np.random.default_rng(0).normal(240, 2, (300, 450)),
    "coarse picture": blocks(192, 288) // 4 + 190,
    "one pixel": np.full((1, 1), 245),
}


@pytest.mark.parametrize("kind", BACKGROUNDS)
def test_a_drawing_over_a_background_gets_the_resolution_of_a_drawing(pdf, read, kind):
    page = read(place(pdf.picture(BACKGROUNDS[kind]), *SIZE) + SYMBOLS)
    assert (page.dpi, page.shape) == (300, (600, 900))


def test_a_drawing_under_a_watermark_or_beside_a_logo_is_no_scan(pdf, read):
    shape = pdf.picture((255 - blocks(192, 288, side=40)) // 5)
    mark = pdf.picture(np.zeros((192, 288)), f"/SMask {shape} 0 R")
    logo = place(pdf.picture(blocks(200, 200)), 24, 24, 150, 100)
    assert read(SYMBOLS + place(mark, *SIZE) + logo).shape == (600, 900)


def test_a_symbol_beside_an_illustration_makes_a_drawing(pdf, read):
    assert read(place(pdf.picture(SCAN[:, :200]), 72, 144) + "130 60 12 9 re S").dpi == 300


def test_a_scan_in_jpeg_2000_is_drawn_in_full_after_its_preview(pdf, read):
    scan = blocks(1200, 1800, side=31)
    Image.fromarray(scan).save(file := io.BytesIO(), "JPEG2000")
    picture = pdf.stream(file.getvalue(), "/Subtype/Image/Width 1800/Height 1200/Filter/JPXDecode")
    np.testing.assert_array_equal(read(place(picture, *SIZE) + text("a", 9, 9, mode=3)), scan)


@pytest.mark.parametrize("turn", [0, 90])
def test_a_fax_in_a_pdf_gets_square_pixels(pdf, read, turn):
    page = read(place(pdf.picture(blocks(196, 612)), *SIZE), entries=f"/Rotate {turn}")
    assert (page.dpi, np.rot90(page, turn // 90).shape) == (204, (408, 612))


@pytest.mark.parametrize("dpi", [72, 96])
@pytest.mark.parametrize("given", [False, True])
def test_a_scan_at_a_placeholder_size_states_no_resolution(pdf, read, dpi, given):
    size = 600 * 72 / dpi, 400 * 72 / dpi
    page = read(place(pdf.picture(SCAN), *size), size, dpi=dpi if given else None)
    assert page.dpi is None
    np.testing.assert_array_equal(page, SCAN)


@pytest.mark.parametrize("dpi", [72, 100])
def test_a_page_states_the_resolution_that_was_asked_for(pdf, read, dpi):
    page = read(whole(pdf), dpi=dpi)
    assert (page.dpi, page.shape) == (dpi, (2 * dpi, 3 * dpi))


def test_a_user_unit_scales_the_page(pdf, read):
    page = read("0 0 9 9 re f", (54, 36), "/UserUnit 4")
    assert (page.dpi, page.shape, np.count_nonzero(page == 0)) == (300, (600, 900), 150**2)


@pytest.mark.parametrize("algorithm", [None, "RC4-128", "AES-256"])
def test_a_user_unit_scales_a_scan_even_in_a_file_that_restricts_editing(pdf, tmp_path, algorithm):
    pdf.page(place(pdf.picture(SCAN), 21.6, 14.4), (21.6, 14.4), "/UserUnit 10")
    if algorithm:
        pdf.writer.encrypt("", "the owner's", algorithm=algorithm)
    [page] = read_pages(pdf.save(tmp_path / "a.pdf"))
    assert page.dpi == 200
    np.testing.assert_array_equal(page, SCAN)


def test_a_locked_pdf_says_that_it_needs_a_password(pdf, tmp_path):
    pdf.page("", SIZE).writer.encrypt("secret", algorithm="RC4-128")
    with pytest.raises(PartwiseError, match=r"a\.pdf needs a password"):
        read_pages(pdf.save(tmp_path / "a.pdf"))


def annotation(pdf, entries):
    return f"{pdf.writer._add_object(pdf.value(f'<</Type/Annot{entries}>>')).idnum} 0 R"


@pytest.mark.parametrize("in_a_form", [True, False])
def test_form_fields_show_the_face_of_their_state_unless_they_are_hidden(pdf, read, in_a_form):
    faces = f"/AP<</N<</On {pdf.form('0 0 1 1 re f', (1, 1))} 0 R>>>>"
    fields = " ".join(
        annotation(
            pdf,
            f"/Subtype/Widget/FT/Btn/T(f{left})/V/{state}/AS/{state}/F {flags}{faces}"
            f"/Rect[{left} 0 {left + 36} 36]",
        )
        for left, state, flags in [(0, "On", 4), (72, "Off", 4), (144, "On", 2)]
    )
    form = f"/AcroForm<</Fields[{fields}]>>" if in_a_form else ""
    expected = np.full((600, 900), 255)
    expected[450:, :150] = 0
    np.testing.assert_array_equal(read("", entries=f"/Annots[{fields}]", catalogue=form), expected)


def test_a_filled_field_without_a_face_shows_its_text(pdf, read):
    field = annotation(
        pdf, "/Subtype/Widget/FT/Tx/T(a)/V(HHH)/DA(/F 20 Tf 0 g)/Rect[72 72 144 108]"
    )
    form = f"/AcroForm<</Fields[{field}]/DR {pdf.resources} 0 R/NeedAppearances true>>"
    page = read("", entries=f"/Annots[{field}]", catalogue=form)
    assert np.count_nonzero(page < 255) == np.count_nonzero(page[150:300, 300:600] < 255) > 2000


@pytest.mark.parametrize(("name", "shown"), [("partwise-1", False), ("a reader's", True)])
def test_only_exported_matches_are_hidden_among_annotations(pdf, read, name, shown):
    face = pdf.form("0 0 1 1 re f", (1, 1))
    square = annotation(pdf, f"/Subtype/Square/NM({name})/AP<</N {face} 0 R>>/Rect[0 0 99 99]")
    page = read(whole(pdf), entries=f"/Annots[{square}]")
    assert (page.shape, (page != SCAN).any()) == (SCAN.shape, shown)
