"""`Document` and `Page`, and the files that stay open behind them."""

import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile, TiffImagePlugin

from partwise import Document, PartwiseError, read_pages
from partwise._io import origins, pdf, pdf_files
from partwise._io.images import pages_in, read_image, read_page
from tests.io.pdfs import Pdf, blocks, place, text

# At 300 dpi, 900 x 600 px with a red square from (300, 150) to (450, 300).
RED_SQUARE = "1 0 0 rg 72 72 36 36 re f "
BUSY = "".join(f"{n % 200} {n % 130} 9 9 re S " for n in range(3000))


def drawing(path, content=RED_SQUARE, size=(216, 144), entries=""):
    return Pdf().page(content, size, entries).save(path)


def book(path, levels):
    """A page of each grey."""
    first, *others = (Image.new("L", (30, 20), level) for level in levels)
    first.save(path, save_all=True, append_images=others, compression="tiff_lzw")
    return path


def levels_of(path):
    return [int(page[0, 0]) for page in read_pages(path)]


@pytest.fixture(params=["pdf", "png"])
def page(request, tmp_path):
    if request.param == "pdf":
        return Document(drawing(tmp_path / "a.pdf"))[0]
    image = Image.new("RGB", (900, 600), "white")
    image.paste("red", (300, 150, 450, 300))
    image.save(tmp_path / "a.png", dpi=(300, 300))
    return Document(tmp_path / "a.png")[0]


@pytest.fixture
def drawn(monkeypatch):
    """The size of each drawing of a PDF's page, and whether it was in colour."""
    calls, draw = [], pdf.drawn

    def noted(page, size, *window, color=False, **options):
        calls.append((size, color))
        return draw(page, size, *window, color=color, **options)

    monkeypatch.setattr(pdf, "drawn", noted)
    return calls


@pytest.fixture
def settled(monkeypatch):
    """Files count as old enough to be remembered."""
    monkeypatch.setattr(origins, "SETTLING_TIME", 0)


def test_size_and_resolution_come_without_reading_the_pixels(page, drawn, monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", lambda _: pytest.fail("decoded"))
    assert (page.size, page.dpi, drawn) == ((900, 600), 300, [])


@pytest.mark.parametrize(
    ("box", "size", "red"),
    [
        ((0, 0, 900, 600), (90, 60), (30, 15, 45, 30)),
        ((256, 128, 512, 384), (256, 256), (44, 22, 194, 172)),
        ((440.5, 290, 460.5, 310), (160, 160), (0, 0, 76, 80)),
        ((-300, -300, 1200, 900), (500, 200), (200, 75, 250, 100)),
    ],
)
def test_a_tile_is_in_register_and_in_colour_at_any_scale(page, box, size, red):
    tile = page.draw(box, size)
    assert (tile.mode, tile.size) == ("RGB", size)
    assert tile.getchannel("G").point(lambda level: level < 128).getbbox() == red
    middle = (red[0] + red[2]) // 2, (red[1] + red[3]) // 2
    assert tile.getpixel(middle) == pytest.approx((255, 0, 0), abs=3)
    assert tile.getpixel((size[0] - 1, size[1] - 1)) == (255, 255, 255)


def test_a_tile_outside_the_page_is_white_and_a_bad_one_is_refused(page):
    assert page.draw((1000, 0, 1100, 100), (8, 8)).getcolors() == [(64, (255, 255, 255))]
    with pytest.raises(PartwiseError, match="is empty"):
        page.draw((9, 9, 9, 9), (8, 8))
    with pytest.raises(PartwiseError, match="a width must be"):
        page.draw((0, 0, 9, 9), (0, 8))


@pytest.mark.parametrize("suffix", ["pdf", "tif"])
def test_a_scans_tile_at_full_size_has_the_searched_pixels(tmp_path, suffix):
    scan, path = blocks(400, 600), tmp_path / f"a.{suffix}"
    Image.fromarray(scan > 0).save(path, dpi=(200, 200))
    tile = Document(path)[0].draw((128, 64, 384, 320), (256, 256))
    np.testing.assert_array_equal(tile.convert("L"), scan[64:320, 128:384])


@pytest.mark.parametrize("coloured", [False, True])
def test_colour_after_grey_is_drawn_once_and_only_where_there_is_some(tmp_path, drawn, coloured):
    speck = f"{int(coloured)} 0 0 RG 0 w 400 300 m 400.5 300 l S"
    page = Document(drawing(tmp_path / "a.pdf", speck, (720, 360)))[0]
    grey, colour = read_image(page), read_image(page, color=True)
    page.load()
    assert [color for size, color in drawn if size == (3000, 1500)] == [False, True][: 1 + coloured]
    assert (colour.chroma is not None, colour is grey) == (coloured, not coloured)
    assert read_image(page) is grey and colour.grey is grey.grey


def test_a_document_is_a_sequence_of_pages_that_can_be_pickled(tmp_path):
    document = Document(book(tmp_path / "a.tif", [10, 20, 30]))
    assert [each.number for each in (*document, document[-1], *document[1:])] == [1, 2, 3, 3, 2, 3]
    assert read_image(pickle.loads(pickle.dumps(document[1]))).grey[0, 0] == 20


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pdf"])
def test_a_file_that_cannot_be_read_is_refused_on_opening(tmp_path, name):
    with pytest.raises(PartwiseError, match=f"{name}: No such file"):
        Document(tmp_path / name)
    (tmp_path / name).write_text("Sign in")
    with pytest.raises(PartwiseError, match=f"{name} is (not an image|damaged)"):
        Document(tmp_path / name)


def test_tags_are_found_in_the_pixels_of_a_page_with_a_user_unit(tmp_path, drawn):
    words = text("CD-3", 5, 5, 3) + text("CD-4", 40, 28, 3)
    page = Document(drawing(tmp_path / "a.pdf", words, (54, 36), "/UserUnit 4"))[0]
    assert page.tags([[650, 70, 820, 150], [60, 450, 230, 540]]) == ["CD-4", "CD-3"]
    assert drawn == []


def test_a_tile_gets_through_while_the_page_is_drawn_and_changes_nothing(tmp_path, monkeypatch):
    path = drawing(tmp_path / "a.pdf", BUSY)
    expected, page = read_page(path).grey, Document(path)[0]
    tiles, give_way = [], pdf.give_way
    asker = threading.Thread(target=lambda: tiles.append(page.draw((0, 0, 900, 600), (90, 60))))

    def until_the_tile_is_there():
        if asker.ident is None:
            asker.start()
        while asker.is_alive():
            give_way()

    monkeypatch.setattr(pdf, "give_way", until_the_tile_is_there)
    np.testing.assert_array_equal(read_image(page).grey, expected)
    assert len(tiles) == 1


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_a_signal_ends_a_drawing_and_the_next_is_whole(tmp_path, monkeypatch):
    path = drawing(tmp_path / "a.pdf", BUSY)
    expected, give_way, steps = read_page(path).grey, pdf.give_way, []
    interrupted = threading.Event()

    def signalling():
        steps.append(threading.get_ident())
        while not interrupted.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            interrupted.wait(1)
        give_way()

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(pdf, "give_way", signalling)
            read_page(path)
    finally:
        interrupted.set()
        signal.signal(signal.SIGUSR1, before)
    np.testing.assert_array_equal(read_page(path).grey, expected)
    assert len(steps) == 1 and steps != [threading.main_thread().ident]


@pytest.mark.parametrize("in_memory", [False, True])
def test_the_tags_of_a_long_tiff_are_read_a_few_times_each(
    tmp_path, monkeypatch, settled, in_memory
):
    path, loads = book(tmp_path / "a.tif", range(60)), []
    load, contents = TiffImagePlugin.ImageFileDirectory_v2.load, path.read_bytes()
    monkeypatch.setattr(
        TiffImagePlugin.ImageFileDirectory_v2, "load", lambda *both: loads.append(load(*both))
    )
    pages = [
        read_page(path, each, None, contents if in_memory else None) for each in pages_in(path)
    ]
    assert [each.grey[0, 0] for each in pages] == list(range(60))
    assert len(loads) <= 8 * 60


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_long_pdf_is_opened_once_for_all_its_pages(tmp_path, monkeypatch, settled, in_memory):
    file, openings, opened = Pdf(), [], pdf_files.document_at
    for level in range(20):
        file.page(place(file.picture(np.full((20, 30), level)), 9, 6), (9, 6))
    path = file.save(tmp_path / "a.pdf")
    monkeypatch.setattr(pdf_files, "document_at", lambda *a: openings.append(a) or opened(*a))
    contents = path.read_bytes() if in_memory else None
    assert [read_page(path, each, None, contents).grey[0, 0] for each in pages_in(path)] == [
        *range(20)
    ]
    assert len(openings) == 1


@pytest.mark.parametrize("suffix", ["tif", "pdf"])
def test_a_file_that_is_rewritten_is_read_anew(tmp_path, settled, suffix):
    path = book(tmp_path / f"a.{suffix}", [0, 128, 255])
    last = pages_in(path)[2]
    assert levels_of(path) == [0, 128, 255]
    assert levels_of(book(path, [255, 0])) == [255, 0]
    with pytest.raises(PartwiseError, match=r"no page 3 in .* any more"):
        read_page(path, last)


def test_a_file_that_is_rewritten_at_once_at_the_same_length_is_read_anew(tmp_path):
    for level in (0, 1, 0, 1):
        assert levels_of(drawing(tmp_path / "a.pdf", f"{level} g 0 0 9 9 re f", (9, 9))) == [
            255 * level
        ]


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
@pytest.mark.parametrize("suffix", ["tif", "pdf"])
def test_no_file_stays_open_between_pages(tmp_path, settled, suffix):
    next(read_pages(path := book(tmp_path / f"a.{suffix}", [0, 255])))
    assert str(path) not in [os.path.realpath(each) for each in os.scandir("/proc/self/fd")]


@pytest.mark.parametrize("held", [1, 1 << 20])
def test_threads_may_read_more_files_than_stay_open(tmp_path, monkeypatch, settled, held):
    monkeypatch.setattr(pdf_files, "HELD_BYTES", held)
    books = [[0, 128, 255, 32 * n] for n in range(7)]
    paths = [book(tmp_path / f"{n}.pdf", levels) for n, levels in enumerate(books)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(levels_of, paths * 2)) == books * 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_reads_a_pdf_that_its_parent_has_open(tmp_path, monkeypatch, settled):
    monkeypatch.setattr(pdf_files, "HELD_BYTES", 1000)
    assert levels_of(path := book(tmp_path / "a.pdf", [0, 255])) == [0, 255]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(levels_of, [path]).get(30) == [0, 255]
