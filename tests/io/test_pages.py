"""Files of several pages."""

import warnings

import numpy as np
import pypdfium2 as pdfium
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, TiffImagePlugin

from partwise import PartwiseError, read_pages
from partwise._io.batches import read_batch
from partwise._io.datasets import labelled_pages, pages_of


def speckle(height, width, seed=0):
    return np.random.default_rng(seed).random((height, width)) < 0.5


def write_pages(path, pages, **options):
    first, *others = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=others, **options)
    return path


def test_a_tiffs_pages_may_differ_in_size_depth_and_turn_and_thumbnails_are_no_pages(tmp_path):
    grey = np.arange(12, dtype=np.uint8).reshape(3, 4) * 23
    frames = [
        (Image.fromarray(grey), {254: 1}),
        (Image.fromarray(grey).convert("P"), {254: 2, 274: 6}),
        (Image.fromarray(grey[:2, :2]), {254: 1}),
        (Image.fromarray(grey > 99), {}),
        (Image.fromarray(grey.astype(np.uint16) * 16), {274: 3}),
    ]
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "book.TIF", new=True) as file:
        for image, tags in frames:
            image.save(file, "TIFF", tiffinfo=tags, compression="tiff_lzw")
            file.newFrame()
    expected = [np.rot90(grey, -1), 255 * (grey > 99), np.rot90(grey, 2)]
    np.testing.assert_equal(list(read_pages(tmp_path / "book.TIF")), expected)


@pytest.mark.parametrize("compression", ["raw", "group4"])
def test_a_tiff_that_is_cut_short_never_passes_for_a_shorter_one(tmp_path, compression):
    pages = [speckle(8, 8, seed) for seed in range(3)]
    whole = write_pages(tmp_path / "a.tif", pages, compression=compression).read_bytes()
    for length in range(0, len(whole), 3):
        (tmp_path / "a.tif").write_bytes(whole[:length])
        try:
            with warnings.catch_warnings(action="ignore"):
                read = list(read_pages(tmp_path / "a.tif"))
        except PartwiseError as error:
            assert "a.tif" in str(error)
        else:
            np.testing.assert_equal(read, [255 * page for page in pages], f"cut at {length}")


@given(st.integers(20, 700), st.integers(20, 700), st.sampled_from([72, 96, 150, 200, 300, 600]))
def test_a_scanned_pdf_gives_the_scans_own_pixels(tmp_path_factory, height, width, dpi):
    page = speckle(height, width)
    path = write_pages(tmp_path_factory.getbasetemp() / "scan.pdf", [page], resolution=dpi)
    for given_dpi in (None, dpi):
        np.testing.assert_array_equal(next(read_pages(path, given_dpi)), 255 * page)


def test_a_pdfs_pages_come_in_order_turned_as_a_viewer_turns_them(tmp_path):
    pages = [speckle(30, 40), speckle(50, 20, 1)]
    with pdfium.PdfDocument(write_pages(tmp_path / "a.pdf", pages, resolution=200)) as document:
        document[1].set_rotation(90)
        document.save(tmp_path / "Plän.PDF")
    expected = [255 * pages[0], 255 * np.rot90(pages[1], -1)]
    np.testing.assert_equal(list(read_pages(tmp_path / "Plän.PDF")), expected)


@pytest.mark.parametrize(("dpi", "side"), [(None, 300), (100, 100)])
def test_a_drawn_pdf_is_laid_on_white_at_the_dpi(tmp_path, dpi, side):
    # A page of 2 x 1 inches, whose bottom left corner has a black square of half an inch.
    (tmp_path / "a.pdf").write_text(
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n"
        "2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n"
        "3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 144 72]/Contents 4 0 R>> endobj\n"
        "4 0 obj <</Length 14>> stream\n0 0 36 36 re f\nendstream endobj\n"
        "trailer <</Root 1 0 R>>\n"
    )
    expected = np.full((side, 2 * side), 255)
    expected[side // 2 :, : side // 2] = 0
    np.testing.assert_array_equal(next(read_pages(tmp_path / "a.pdf", dpi)), expected)


def test_a_damaged_pdf_and_a_bad_dpi_are_named(tmp_path):
    (tmp_path / "a.pdf").write_text("<html>Sign in</html>")
    with pytest.raises(PartwiseError, match=r"a\.pdf is damaged"):
        read_pages(tmp_path / "a.pdf")
    with pytest.raises(PartwiseError, match="dpi must be from 1 to 10,000, not 0"):
        read_pages(tmp_path / "a.pdf", dpi=0)


def test_each_page_is_an_image_of_a_batch_and_of_a_background(tmp_path):
    pages = [speckle(9, 9, seed) for seed in range(5)]
    write_pages(tmp_path / "1.pdf", pages[:2])
    write_pages(tmp_path / "2.png", pages[2:3])
    write_pages(tmp_path / "3.tiff", pages[3:])
    images = read_batch([tmp_path]).images
    numbered = [(each.id, each.path.stem, each.page_number) for each in images]
    assert numbered == [(1, "1", 1), (2, "1", 2), (3, "2", 1), (4, "3", 1), (5, "3", 2)]
    np.testing.assert_equal([each.read().grey for each in images], [255 * page for page in pages])
    background = pages_of(tmp_path, "it")
    assert background[4].name == f"page 2 of {tmp_path / '3.tiff'}"
    np.testing.assert_equal([each.read().grey for each in background], [255 * p for p in pages])


def test_a_pdf_among_crops_is_a_stray(tmp_path):
    (tmp_path / "valve").mkdir()
    for name in ("1.png", "data sheet.pdf"):
        write_pages(tmp_path / "valve" / name, [speckle(9, 9)])
    assert [page.name for page in labelled_pages(tmp_path)] == [str(tmp_path / "valve" / "1.png")]
