"""What files state about their resolution, and what they only seem to."""

import copy
import pickle
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import AppendingTiffWriter

from partwise import Document, read_pages
from partwise._io.images import read_image, size_of, stored_as

Tag = ExifTags.Base
BLANK = Image.new("L", (40, 20), 255)


def exif_of(tags, of_the_shot=None):
    exif = Image.Exif()
    exif.update(tags)
    if of_the_shot:
        exif[ExifTags.IFD.Exif] = of_the_shot
    return exif.tobytes()


def dpi_of(path):
    """By every way in, which must agree."""
    with Image.open(path) as image, Image.open(path) as loaded:
        loaded.load()
        ways = [read_image(each).dpi for each in (path, image, loaded, next(read_pages(path)))]
    [dpi] = {*ways, Document(path)[0].dpi}
    return dpi


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp"])
@pytest.mark.parametrize("dpi", [100, 150, 300, 1200])
def test_a_scans_resolution_is_read(tmp_path, suffix, dpi):
    BLANK.save(path := tmp_path / f"a.{suffix}", dpi=(dpi, dpi))
    assert dpi_of(path) == dpi


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp"])
@pytest.mark.parametrize("dpi", [None, (0, 0), (1, 1), (72, 72), (96, 96), (144, 144), (300, 1)])
def test_a_placeholder_states_nothing(tmp_path, suffix, dpi):
    BLANK.save(path := tmp_path / f"a.{suffix}", **({"dpi": dpi} if dpi else {}))
    assert (dpi_of(path), size_of(path)) == (None, (40, 20))


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp", "avif", "png"])
@pytest.mark.parametrize(
    ("density", "unit", "dpi"), [(200, 2, 200), (118.11, 3, 300), (28.35, 3, None)]
)
def test_a_resolution_in_tags_is_read_in_its_unit(tmp_path, suffix, density, unit, dpi):
    tags = {Tag.XResolution: density, Tag.YResolution: density, Tag.ResolutionUnit: unit}
    BLANK.save(path := tmp_path / f"a.{suffix}", exif=exif_of(tags))
    assert dpi_of(path) == dpi


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp"])
def test_a_density_without_a_unit_is_no_resolution(tmp_path, suffix):
    tags = {Tag.XResolution: 300, Tag.YResolution: 300, Tag.ResolutionUnit: 1}
    BLANK.save(path := tmp_path / f"a.{suffix}", exif=exif_of(tags))
    assert dpi_of(path) is None


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png"])
@pytest.mark.parametrize(("shot", "dpi"), [({Tag.ExposureTime: 0.01}, None), (None, 300)])
def test_a_cameras_resolution_states_nothing_and_a_scanners_does(tmp_path, suffix, shot, dpi):
    exif = exif_of({Tag.Make: "Canon"}, shot)
    BLANK.save(path := tmp_path / f"a.{suffix}", dpi=(300, 300), exif=exif)
    assert dpi_of(path) == dpi


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("dpi", "size"), [((204, 98), (204, 204)), ((204, 196), (204, 204)), ((204, 391), (391, 391))]
)
def test_an_inch_of_a_fax_becomes_a_square(tmp_path, suffix, orientation, dpi, size):
    inch = Image.new("L", dpi, 255)
    inch.paste(0, (0, 0, dpi[0] // 2, dpi[1] // 2))
    inch.save(path := tmp_path / f"a.{suffix}", dpi=dpi, exif=exif_of({274: orientation}))
    assert (dpi_of(path), size_of(path), stored_as(path)) == (size[0], size, (*dpi, orientation))
    with Image.open(path) as image:
        assert read_image(image).grey.shape == size
    black = np.rot90(read_image(path).grey, orientation == 6) < 128
    assert np.argwhere(black).max(axis=0) + 1 == pytest.approx(np.divide(size, 2), abs=1)


def test_a_fax_that_was_squared_by_hand_is_not_stretched_again(tmp_path):
    BLANK.save(tmp_path / "a.tif", dpi=(200, 100))
    with Image.open(tmp_path / "a.tif") as fax:
        assert read_image(fax.resize((40, 40))).grey.shape == (40, 40)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_pillow_image_that_may_have_been_resized_states_nothing(tmp_path, suffix):
    BLANK.save(path := tmp_path / f"a.{suffix}", dpi=(600, 600))
    with Image.open(path) as image, Image.open(path) as shrunk:
        shrunk.thumbnail((20, 20))
        made = [image.resize((20, 10)), image.reduce(2).convert("RGB"), shrunk]
        assert [(read_image(e).dpi, read_image(e).grey.shape) for e in made] == [
            (None, (10, 20))
        ] * 3
        assert read_image(image).dpi == 600
        assert read_image(pickle.loads(pickle.dumps(image))).dpi == 600


def test_each_page_of_a_tiff_has_its_own_resolution(tmp_path):
    with AppendingTiffWriter(tmp_path / "a.tif", new=True) as file:
        for options in ({"dpi": (200, 200)}, {}, {"dpi": (200, 100)}):
            BLANK.save(file, "TIFF", **options)
            file.newFrame()
    pages = [(each.dpi, each.size) for each in Document(tmp_path / "a.tif")]
    assert pages == [(200, (40, 20)), (None, (40, 20)), (200, (40, 40))]


def test_an_orientation_after_a_pngs_pixels_turns_its_size_too(tmp_path):
    BLANK.save(path := tmp_path / "a.png")
    data, note = path.read_bytes(), b"eXIf" + exif_of({Tag.Orientation: 6})[6:]
    chunk = struct.pack(">I", len(note) - 4) + note + struct.pack(">I", zlib.crc32(note))
    path.write_bytes(data[:-12] + chunk + data[-12:])
    assert size_of(path) == read_image(path).grey.shape[::-1] == (20, 40)


@pytest.mark.parametrize("color", [False, True])
def test_a_page_array_keeps_its_resolution_only_while_it_keeps_its_scale(tmp_path, color):
    BLANK.save(tmp_path / "a.png", dpi=(200, 200))
    [page] = read_pages(tmp_path / "a.png", color=color)
    same = [page, page[2:9, 5:], page.copy(), copy.deepcopy(page), pickle.loads(pickle.dumps(page))]
    assert [read_image(each).dpi for each in same] == [200] * 5
    others = [page[::2, ::2], page.repeat(2, 0), page[[0, 2, 4]], 255 - page, np.array(page)]
    assert [read_image(each).dpi for each in others] == [None] * 5
    assert (type(page.max()), type(page.mean()), type(page > 0)) == (
        np.uint8,
        np.float64,
        np.ndarray,
    )
    assert page.flags.writeable and Image.fromarray(page).size == (40, 20)
