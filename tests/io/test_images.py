import struct
import warnings
import zlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import ExifTags, Image

from partwise import PartwiseError
from partwise._io import levels
from partwise._io.images import read_image

GREY = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)
RGB = np.dstack([GREY] * 3)


def write_deep_png(path, rgb):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    kind = {3: 2, 4: 6}[rgb.shape[2]]
    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 16, kind, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in rgb))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def write_deep_tiff(path, rgb, deflate):
    data = rgb.astype("<u2").tobytes()
    data = zlib.compress(data) if deflate else data
    write_tiff(path, data, rgb.shape[:2], {258: 16, 259: 8 if deflate else 1, 262: 2, 277: 3})


def write_tiff(path, data, shape, tags):
    height, width = shape
    tags = {256: width, 257: height, 259: 1, 273: 128, 277: 1, 278: height, 279: len(data)} | tags
    tags = dict(sorted(tags.items()))
    entries = b"".join(struct.pack("<HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    path.write_bytes(
        (b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries).ljust(128, b"\0") + data
    )


@pytest.mark.parametrize(
    "mode", ["L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "HSV"]
)
def test_every_colour_mode_gives_the_same_grey(mode):
    picture = read_image(Image.fromarray(RGB).convert(mode))
    np.testing.assert_allclose(picture.grey, GREY, atol=1)
    assert picture.opacity is None


@pytest.mark.parametrize(("mode", "others"), [("LAB", [128, 128]), ("La", [255])])
def test_modes_that_pillow_cannot_make_grey_give_their_lightness(mode, others):
    bands = [Image.fromarray(GREY), *(Image.new("L", (3, 2), value) for value in others)]
    np.testing.assert_array_equal(read_image(Image.merge(mode, bands)).grey, GREY)


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "gif", "pgm", "webp"])
def test_lossless_files_are_read_exactly(tmp_path, suffix):
    path = tmp_path / f"Übersicht 1.{suffix}"
    Image.fromarray(GREY).save(path, lossless=True)
    np.testing.assert_array_equal(read_image(path).grey, GREY)


def test_a_one_bit_scan_is_black_and_white(tmp_path):
    Image.fromarray(GREY > 128).save(tmp_path / "fax.tif", compression="group4")
    assert read_image(tmp_path / "fax.tif").grey.tolist() == [[0, 0, 0], [255, 255, 255]]


def test_arrays_are_in_rgb_order():
    primaries = 255 * np.eye(3, dtype=np.uint8)[None]
    assert read_image(primaries).grey.tolist() == [[76, 150, 29]]  # ITU-R 601


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("name", ["scan.png", "scan.tif"])
def test_a_deep_grey_scan_equals_its_eight_bit_copy(tmp_path, name, bits):
    Image.fromarray(GREY.astype(np.uint16) << (bits - 8)).save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name).grey, GREY)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_deep_colour_scan_equals_its_eight_bit_copy(tmp_path, bits):
    deep = RGB.astype(np.uint16) << (bits - 8)
    write_deep_png(tmp_path / "scan.png", deep)
    write_deep_tiff(tmp_path / "plain.tif", deep, deflate=False)
    write_deep_tiff(tmp_path / "deflated.tif", deep, deflate=True)
    for name in ("scan.png", "plain.tif", "deflated.tif"):
        np.testing.assert_array_equal(read_image(tmp_path / name).grey, GREY, err_msg=name)


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=6)))
def test_every_array_type_and_layout_gives_the_same_grey(grey):
    grey[0, 0] = 255  # tells 16 bits from 12
    wide = grey.astype(np.uint16)
    forms = [grey / 255, (grey / 255).astype(np.float32), wide * 257, wide * 16, grey[:, :, None]]
    forms += [np.asfortranarray(grey), np.dstack([wide * 16] * 3), np.dstack([grey / 255] * 3)]
    for form in forms:
        np.testing.assert_array_equal(read_image(form).grey, grey)


@pytest.mark.parametrize(
    ("orientation", "upright"),
    [(1, GREY), (2, GREY[:, ::-1]), (3, GREY[::-1, ::-1]), (6, GREY.T[:, ::-1]), (8, GREY.T[::-1])],
)
@pytest.mark.parametrize("name", ["photo.png", "photo.tif", "photo.jpg"])
def test_exif_orientation_is_applied(tmp_path, name, orientation, upright):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    options = {"quality": 100} if name.endswith("jpg") else {}
    Image.fromarray(GREY).save(tmp_path / name, exif=exif, **options)
    np.testing.assert_allclose(read_image(tmp_path / name).grey, upright, atol=3)
    with (tmp_path / name).open("rb") as file, Image.open(file) as opened:
        np.testing.assert_allclose(read_image(opened).grey, upright, atol=3)


@pytest.mark.parametrize("hidden", [0, 90, 255])
def test_transparent_pixels_are_white_whatever_they_hide(hidden):
    rgba = np.array([[[hidden] * 3 + [0], [0, 0, 0, 255], [0, 0, 0, 51]]], np.uint8)
    picture = read_image(rgba)
    assert picture.grey.tolist() == [[255, 0, 204]]
    assert picture.opacity.tolist() == [[0, 255, 51]]


def test_a_transparent_palette_entry_counts_as_transparency(tmp_path):
    image = Image.frombytes("P", (2, 1), bytes([0, 1]))
    image.putpalette([0, 0, 0, 40, 40, 40])
    image.save(tmp_path / "icon.png", transparency=0)
    picture = read_image(tmp_path / "icon.png")
    assert (picture.grey.tolist(), picture.opacity.tolist()) == ([[255, 40]], [[0, 255]])


@pytest.mark.parametrize("name", ["sheet.png", "sheet.tif"])
def test_pillows_own_limit_is_neither_applied_nor_changed(tmp_path, monkeypatch, name):
    Image.fromarray(GREY).save(tmp_path / name, compression="tiff_lzw")
    for theirs in (4, 2):
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", theirs)
        with warnings.catch_warnings(action="error"):
            np.testing.assert_array_equal(read_image(tmp_path / name).grey, GREY)
        assert theirs == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("bits", [1, 2, 4])
@pytest.mark.parametrize("white_is_zero", [False, True])
def test_shallow_grey_files_span_black_to_white(tmp_path, bits, white_is_zero):
    levels = np.arange(16).reshape(2, 8) % 2**bits
    packed = np.packbits(levels[:, :, None] >> np.arange(bits)[::-1] & 1).tobytes()
    write_tiff(tmp_path / "a.tif", packed, (2, 8), {258: bits, 262: int(not white_is_zero)})
    expected = levels * 255 // (2**bits - 1)
    expected = 255 - expected if white_is_zero else expected
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").grey, expected)


def test_a_deep_tiff_whose_zero_is_white_is_not_a_negative(tmp_path):
    data = ((255 - GREY).astype("<u2") * 257).tobytes()
    write_tiff(tmp_path / "a.tif", data, GREY.shape, {258: 16, 262: 0})
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").grey, GREY)


def test_a_packed_12_bit_tiff_equals_its_eight_bit_copy(tmp_path):
    levels = GREY.reshape(3, 2).astype(int) << 4
    packed = np.packbits(levels[:, :, None] >> np.arange(12)[::-1] & 1).tobytes()
    write_tiff(tmp_path / "a.tif", packed, (3, 2), {258: 12, 262: 1})
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").grey, GREY.reshape(3, 2))


@pytest.mark.parametrize("bits", [12, 16])
def test_a_deep_scan_with_opacity_is_laid_on_white(tmp_path, bits):
    opacity = np.where(GREY == 51, 0, 65535)
    write_deep_png(tmp_path / "a.png", np.dstack([RGB.astype(int) << (bits - 8), opacity]))
    Image.fromarray(GREY.astype(np.uint16) << (bits - 8)).save(
        tmp_path / "b.png", transparency=51 << (bits - 8)
    )
    for name in ("a.png", "b.png"):
        assert read_image(tmp_path / name).grey.tolist() == [[0, 255, 102], [153, 204, 255]]


@pytest.mark.parametrize("name", ["print.JPG", "print.TIFF"])
def test_cmyk_files_are_not_negatives(tmp_path, name):
    none, black = Image.new("L", (3, 2)), Image.fromarray(255 - GREY)
    options = {"quality": 100} if name.endswith("JPG") else {}
    Image.merge("CMYK", [none, none, none, black]).save(tmp_path / name, **options)
    np.testing.assert_allclose(read_image(tmp_path / name).grey, GREY, atol=3)


def test_a_faulty_note_in_the_exif_does_not_stop_the_turn(tmp_path):
    # The orientation, and a resolution that is text.
    entries = struct.pack("<HHIHxx", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 4, b"n/a")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(GREY).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png").grey, GREY.T[:, ::-1])


@given(arrays(np.uint8, (5, 3, 4)), st.integers(1, 14))
def test_bands_of_any_height_give_the_same_picture(rgba, band):
    rgba[:2, :, 3] = 255
    forms = rgba, Image.fromarray(rgba), rgba.astype(np.uint16) * 16, rgba[:, :, 0] / 255
    whole = [read_image(form) for form in forms]
    with mock.patch.object(levels, "BAND_PIXELS", band):
        for form, expected in zip(forms, whole, strict=True):
            np.testing.assert_equal(vars(read_image(form)), vars(expected))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_unreadable_files_are_refused_by_name_and_cause(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8))
    noise.save(tmp_path / "pages.tif", save_all=True, append_images=[noise])
    noise.save(tmp_path / "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:2000])
    (tmp_path / "empty.png").touch()
    (tmp_path / "words.jpg").write_text("<html>Not found</html>")
    causes = {"pages.tif": "several pages", "cut.png": "truncated", "absent.png": "No such file"}
    noise.save(tmp_path / "cut.tif", compression="tiff_lzw")  # with its header at the end
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:2000])
    causes |= {"empty.png": "not an image", "words.jpg": "not an image", "cut.tif": "cut short"}
    causes |= {"\ud800.png": "locale"}
    for name, cause in causes.items():
        with pytest.raises(PartwiseError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.zeros((0, 4)), r"shape \(0, 4\)"),
        (np.zeros((3, 8, 8)), r"shape \(3, 8, 8\)"),
        (np.zeros(5), r"shape \(5,\)"),
        (np.full((2, 2), np.nan), "nan"),
        (np.zeros((2, 2), complex), "complex"),
        ([[0, 1]], "is a list"),
    ],
)
def test_values_that_are_not_images_are_refused(value, cause):
    with pytest.raises(PartwiseError, match=f"the crop .*{cause}"):
        read_image(value, "the crop")
