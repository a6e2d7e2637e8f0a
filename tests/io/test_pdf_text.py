"""The words of a PDF are read whole, and lie on the ink that spells them."""

from contextlib import closing

import numpy as np
import pypdfium2 as pdfium
import pytest

from partwise import Document
from partwise._io.pdf_text import words_of
from tests.export.drawings import GEOMETRIES, HELVETICA, box_of, stream, write_pdf


def read(path):
    """The words and the dark pixels, at two pixels a unit."""
    with closing(pdfium.PdfDocument(path)) as document, closing(document[0]) as page:
        picture = page.render(2, grayscale=True).to_pil()
        return words_of(page, picture.size), np.array(picture) < 128


def text(string, matrix="1 0 0 1 150 200", more=""):
    return f"BT /F 12 Tf {more} {matrix} Tm ({string}) Tj ET "


def assert_on(box, ink):
    # A character's cell has room for ascenders and descenders.
    slack = np.subtract(box_of(ink), box) * (1, 1, -1, -1)
    assert (slack >= -1).all() and (slack <= 9).all()


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_word_is_on_its_ink_whatever_the_page(tmp_path, geometry, rotation):
    tree, page = GEOMETRIES[geometry]
    path = write_pdf(tmp_path / "a.pdf", text("CD-3"), f"{page}/Rotate {rotation}", tree)
    words, ink = read(path)
    assert words.texts == ["CD-3"]
    assert_on(words.boxes[0], ink)
    assert words.directions[0] == pytest.approx({0: 1, 90: 1j, 180: -1, 270: -1j}[rotation])


@pytest.mark.parametrize("turn", ["0 1 -1 0", "-1 0 0 -1", "0 -1 1 0", ".8 .6 -.6 .8"])
@pytest.mark.parametrize("in_pieces", [False, True])
def test_turned_text_is_read_whole(tmp_path, turn, in_pieces):
    drawn = "(R) Tj 8.66 0 Td (1) Tj 6.67 0 Td (2) Tj" if in_pieces else "(R12) Tj"
    words, ink = read(write_pdf(tmp_path / "a.pdf", f"BT /F 12 Tf {turn} 150 200 Tm {drawn} ET"))
    assert words.texts == ["R12"]
    assert_on(words.boxes[0], ink)


def test_text_in_a_form_is_placed_by_the_form(tmp_path):
    form = f"/Subtype/Form/BBox[0 0 99 99]/Matrix[0 1 -1 0 0 0]/Resources<<{HELVETICA}>>"
    more, uses = [stream(text("EF-1", "1 0 0 1 20 30"), form)], "/XObject<</X 4 0 R>>"
    words, ink = read(
        write_pdf(tmp_path / "a.pdf", "1 0 0 1 200 90 cm /X Do", more=more, uses=uses)
    )
    assert words.texts == ["EF-1"]
    assert_on(words.boxes[0], ink)


def test_the_invisible_text_of_ocr_is_read(tmp_path):
    words, ink = read(write_pdf(tmp_path / "a.pdf", text("CD-3", more="3 Tr")))
    assert words.texts == ["CD-3"] and not ink.any()


def test_a_space_parts_words_and_distance_parts_phrases(tmp_path):
    drawn = "BT /F 12 Tf 100 200 Td [(AHU 2) -3000 (200) -300 (CFM)] TJ 0 -14 Td (next) Tj ET"
    words, _ = read(write_pdf(tmp_path / "a.pdf", drawn))
    assert words.texts == ["AHU", "2", "200", "CFM", "next"]
    assert np.diff(words.phrases).tolist() == [0, 1, 0, 1]


def test_a_word_written_in_pieces_far_apart_in_the_file_is_one(tmp_path):
    drawn = text("PT") + text("other", "1 0 0 1 110 120") + text("-1", "1 0 0 1 165.3 200")
    assert sorted(read(write_pdf(tmp_path / "a.pdf", drawn))[0].texts) == ["PT-1", "other"]


@pytest.mark.parametrize("state", ["/OFF[4 0 R]", "/BaseState/OFF/ON[5 0 R]"])
@pytest.mark.parametrize("name", ["(Demolition)", r"(R\374ckbau)", "<FEFF0421043D043E0441>"])
def test_text_on_a_hidden_layer_is_no_tag(tmp_path, state, name):
    drawn = f"/OC/A BDC {text('CD-1')} EMC /OC/B BDC {text('CD-2', '1 0 0 1 150 185')} EMC"
    root = f"/OCProperties<</OCGs[4 0 R 5 0 R]/D<<{state}>>>>"
    more = f"<</Type/OCG/Name{name}>>", "<</Type/OCG/Name(New)>>"
    uses = "/Properties<</A 4 0 R/B 5 0 R>>"
    page = Document(write_pdf(tmp_path / "a.pdf", drawn, root=root, more=more, uses=uses), 72)[0]
    assert page.tags([(140, 100, 190, 145)]) == ["CD-2"]


def test_autocad_s_comments_are_text_and_other_comments_are_not(tmp_path):
    note = "<</Subtype/Square/Rect[100 200 130 210]/Border[0 0 0]/T({})/Contents({})>>"
    notes = note.format("AutoCAD SHX Text", "CD-3") + note.format("Ann", "Check this")
    words, _ = read(write_pdf(tmp_path / "a.pdf", "", f"/MediaBox[0 0 400 320]/Annots[{notes}]"))
    assert words.texts == ["CD-3"]
    assert words.boxes[0] == pytest.approx([200, 220, 260, 240], abs=0.01)


@pytest.mark.parametrize("drawn", ["", text(" "), text("off the page", "1 0 0 1 500 200")])
def test_a_page_may_have_no_words(tmp_path, drawn):
    words, _ = read(write_pdf(tmp_path / "a.pdf", drawn))
    assert words.texts == [] and words.boxes.shape == (0, 4)
