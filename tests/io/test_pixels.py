"""Deep, faint and transparent pixels show what they hold, in files, arrays and Pillow images."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, PngImagePlugin

from partwise import PartwiseError, read_pages
from partwise._io.datasets import files_at
from partwise._io.images import read_image
from tests.io.test_images import write_deep_png


def lines(size=(150, 100), width=2):
    """Smooth black lines on white."""
    image = Image.new("L", (4 * size[0], 4 * size[1]), 255)
    pen = ImageDraw.Draw(image)
    pen.rectangle([80, 80, 280, 200], outline=0, width=4 * width)
    pen.line([320, 300, 560, 90], 0, 4 * width)
    return np.array(image.reduce(4))


PAGE = lines()
DEEP = PAGE.astype(np.uint16)
COLOURS = np.dstack([PAGE, np.maximum(PAGE, 90), np.roll(PAGE, 9)])


def greys_of(path):
    with Image.open(path) as image:
        return [read_image(path).grey, read_image(image).grey]


def write_lzw_tiff(path, samples, **options):
    """tifffile lays it out, and Pillow's libtiff packs its strips or tiles."""
    tifffile.imwrite(path, samples, compression="zlib", **options)
    with tifffile.TiffFile(path, mode="r+") as file:
        page, offsets, counts = file.pages[0], [], []
        for data, _ in list(file.filehandle.read_segments(page.dataoffsets, page.databytecounts)):
            row = np.frombuffer(tifffile.TIFF.DECOMPRESSORS[8](data), np.uint8)[None]
            Image.fromarray(row).save(packed := io.BytesIO(), "TIFF", compression="tiff_lzw")
            tags = Image.open(packed).tag_v2
            offsets.append(file.filehandle.seek(0, 2))
            counts.append(file.filehandle.write(packed.getvalue()[tags[273][0] :][: tags[279][0]]))
        kind = "Tile" if page.is_tiled else "Strip"
        for tag, value in [("Offsets", offsets), ("ByteCounts", counts)]:
            page.tags[kind + tag].overwrite(value, dtype="I")
        page.tags["Compression"].overwrite(5)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize(
    ("write", "options"),
    [
        (tifffile.imwrite, {"byteorder": ">"}),
        (tifffile.imwrite, {"compression": "zlib", "tile": (32, 64), "bigtiff": True}),
        (write_lzw_tiff, {"rowsperstrip": 30, "predictor": True}),
        (write_lzw_tiff, {"tile": (64, 64), "byteorder": ">"}),
    ],
)
def test_a_colour_tiff_in_any_layout_equals_its_plain_copy(tmp_path, planar, bits, write, options):
    samples = COLOURS if bits == 8 else COLOURS.astype(np.uint16) << (bits - 8)
    layout = {"photometric": "rgb", "planarconfig": "separate" if planar else "contig"}
    write(
        tmp_path / "a.tif", np.moveaxis(samples, 2, 0) if planar else samples, **layout, **options
    )
    read, expected = (read_image(each, color=True) for each in (tmp_path / "a.tif", COLOURS))
    np.testing.assert_equal(vars(read), vars(expected))
    np.testing.assert_equal(greys_of(tmp_path / "a.tif"), [expected.grey] * 2)


@pytest.mark.parametrize("samples", [PAGE, DEEP * 257])
def test_the_pages_of_a_big_endian_bigtiff_are_read(tmp_path, samples):
    options = {"byteorder": ">", "bigtiff": True, "resolution": (200, 200)}
    tifffile.imwrite(tmp_path / "a.tif", np.stack([samples, samples[::-1]]), **options)
    pages = list(read_pages(tmp_path / "a.tif"))
    np.testing.assert_equal([np.array(each) for each in pages], [PAGE, PAGE[::-1]])
    assert pages[1].dpi == 200


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("samples", "options"),
    [
        *((PAGE.astype(kind) / 255, {}) for kind in ("f2", "f4", "f8")),
        (PAGE.astype("f4"), {}),
        (PAGE.astype("f4") * 16, {"compression": "zlib"}),
        (np.dstack([PAGE / np.float32(255)] * 3), {"photometric": "rgb"}),
        (PAGE.astype("i4") * 257, {"compression": "zlib"}),
        (PAGE.astype("u4") * 0x1010101, {}),
        ((DEEP * 257 - 32768).astype("i2"), {}),
        (PAGE * np.float32(3) - 1000, {}),
        ((255 - DEEP) * 16, {"photometric": "miniswhite"}),
        (np.dstack([0 * DEEP] * 3 + [(255 - DEEP) * 257]), {"photometric": "separated"}),
        (np.dstack([0 * DEEP, (255 - DEEP) * 257]), {"extrasamples": ["unassalpha"]}),
        (np.dstack([PAGE] * 3 + [0 * PAGE] * 2), {"photometric": "rgb", "extrasamples": [0, 0]}),
    ],
)
def test_a_tiff_of_any_type_and_range_shows_its_lines(tmp_path, order, samples, options):
    tifffile.imwrite(tmp_path / "a.tif", samples, byteorder=order, **options)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif").grey, PAGE, atol=1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_a_shallow_one_is(tmp_path, orientation):
    for name, samples in (("deep.tif", DEEP * 257), ("shallow.tif", PAGE)):
        tifffile.imwrite(tmp_path / name, samples, extratags=[(274, "H", 1, orientation)])
    np.testing.assert_equal(*(read_image(tmp_path / f"{n}.tif").grey for n in ("deep", "shallow")))


@pytest.mark.parametrize("channels", [1, 3])
def test_colours_that_were_multiplied_by_their_alpha_are_restored(tmp_path, channels):
    samples = 257 * np.array([[[40] * channels + [51], [255] * channels + [255]]], np.uint16)
    kind = "rgb" if channels == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric=kind, extrasamples=["assocalpha"])
    assert read_image(tmp_path / "a.tif").grey.tolist() == [[255 - 51 + 40, 255]]


FAULTS = {
    "a hot pixel": np.s_[7, 11],
    "a hot corner": np.s_[-1, -1],
    "a speck": np.s_[80:83, 20:23],
    "scattered": np.s_[3::17, 5::13],
    "a hot column": np.s_[:, 4],
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("page", [PAGE, 255 - PAGE], ids=["dark lines", "light lines"])
def test_hot_pixels_are_white_and_change_nothing_else(tmp_path, fault, page):
    levels, expected = page.astype(np.uint16) * 16, page.copy()
    levels[FAULTS[fault]], expected[FAULTS[fault]] = 65535, 255
    Image.fromarray(levels).save(tmp_path / "grey.png")
    write_deep_png(tmp_path / "rgb.png", np.dstack([levels] * 3))
    greys = [*greys_of(tmp_path / "grey.png"), *greys_of(tmp_path / "rgb.png")]
    np.testing.assert_equal([*greys, read_image(levels).grey], [expected] * 5)


@pytest.mark.parametrize("where", [np.s_[:, 4], np.s_[90], np.s_[:, :12], np.s_[80:86, 20:26]])
@pytest.mark.parametrize(
    ("levels", "fault", "shown"),
    [
        (30000 + DEEP, 65535, 255),
        (30000 + DEEP, 0, 0),
        (DEEP, 65535, 255),
        (DEEP * 16, 60000, 255),
        (PAGE / np.float32(255), -9999, 0),
        (PAGE / np.float32(255), -3.4e38, 0),
    ],
)
def test_a_faulty_line_or_spot_or_a_border_changes_nothing_else(where, levels, fault, shown):
    levels, expected = levels.copy(), PAGE.copy()
    levels[where], expected[where] = fault, shown
    np.testing.assert_array_equal(read_image(levels).grey, expected)


def test_hard_black_lines_over_a_faint_grid_are_no_fault():
    page = np.where(PAGE < 128, 0, 255)
    page[::10] = np.minimum(page[::10], 245)
    np.testing.assert_array_equal(read_image(page / 255).grey, page)


def test_a_thin_bright_line_is_no_fault():
    levels = np.random.default_rng(0).integers(900, 1000, (400, 400), np.uint16)
    levels[200, 100:140] = 60000
    grey = read_image(levels).grey
    assert (grey[200, 120], grey[:200].max()) == (60000 >> 8, 1000 >> 8)


@pytest.mark.parametrize(
    "levels", [30000 + DEEP, 65000 + 2 * DEEP, 3000 + DEEP, 0.5 + PAGE / 9000, PAGE * 1e-9]
)
def test_a_narrow_band_of_levels_is_stretched_despite_faulty_pixels(tmp_path, levels):
    levels, expected = levels.copy(), PAGE.copy()
    levels[7, 11] = expected[7, 11] = 0
    levels[9, 90] = 65535
    np.testing.assert_allclose(read_image(levels).grey, expected, atol=1)
    if levels.dtype == np.uint16:
        write_deep_png(tmp_path / "a.png", np.dstack([levels] * 3))
        np.testing.assert_allclose(greys_of(tmp_path / "a.png"), [expected] * 2, atol=1)


def test_a_faint_image_that_was_widened_from_8_bits_equals_its_original():
    faint = 215 + DEEP // 8
    for levels in (faint, faint * 16, faint * 257, faint / 255, faint.astype(np.float32)):
        np.testing.assert_array_equal(read_image(levels).grey, faint)


def test_the_noise_of_blank_paper_is_not_stretched_into_ink():
    paper = np.random.default_rng(0).normal(50000, 40, (200, 200)).astype(np.uint16)
    assert read_image(paper).grey.std() < 10


def test_missing_values_are_paper():
    levels = PAGE / 255
    levels[:10], levels[95, 5] = np.nan, -np.inf
    np.testing.assert_array_equal(read_image(levels).grey, PAGE)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_an_alpha_channel_of_zeros_means_nothing(tmp_path, suffix):
    rgba, expected = np.dstack([COLOURS, 0 * PAGE]), read_image(COLOURS, color=True)
    Image.fromarray(rgba).save(path := tmp_path / f"a.{suffix}")
    for image in (path, rgba, rgba / 255, rgba.astype(np.uint16) * 257, Image.fromarray(rgba)):
        np.testing.assert_equal(vars(read_image(image, color=True)), vars(expected))


def on_transparent(level, page=PAGE):
    return np.dstack([np.full_like(page, level)] * 3 + [255 - page])


def test_white_lines_on_a_transparent_page_are_dark_on_white(tmp_path):
    Image.fromarray(on_transparent(255)).convert("LA").save(tmp_path / "a.png")
    greys = [*greys_of(tmp_path / "a.png"), read_image(on_transparent(255)).grey]
    np.testing.assert_equal(greys, [PAGE] * 3)


@pytest.mark.parametrize("page", [np.dstack([255 - PAGE] * 4), on_transparent(192)])
def test_silver_lines_and_white_ones_with_dark_fringes_show_too(page):
    grey = read_image(page).grey
    assert grey[PAGE < 20].max() < 80 and grey[PAGE == 255].min() == 255


def test_white_lines_show_beside_black_ones():
    grey = read_image(np.hstack([on_transparent(255), on_transparent(0)])).grey
    np.testing.assert_allclose(grey, np.hstack([PAGE, PAGE]), atol=32)


@pytest.mark.parametrize("kind", ["fill", "halo", "paper"])
def test_white_around_dark_lines_stays_white(kind):
    opacity = 255 - lines(width=6 if kind == "halo" else 2)
    if kind != "halo":
        opacity[np.s_[22:49, 22:69] if kind == "fill" else np.s_[5:70, 3:90]] = 255
    picture = read_image(np.dstack([PAGE] * 3 + [opacity]))
    assert (picture.grey >= PAGE).all()
    np.testing.assert_array_equal(picture.opacity, opacity)


@pytest.mark.parametrize("late", [False, True])
def test_a_png_with_a_document_in_its_text_is_read(tmp_path, late):
    notes, limit = PngImagePlugin.PngInfo(), PngImagePlugin.MAX_TEXT_CHUNK
    notes.add_text("mxfile", "<shape/>" * 400_000, zip=True)
    Image.fromarray(PAGE).save(path := tmp_path / "a.png", pnginfo=notes)
    if late:
        data = path.read_bytes()
        start, end = data.index(b"zTXt") - 4, data.index(b"IDAT") - 4
        path.write_bytes(data[:start] + data[end:-12] + data[start:end] + data[-12:])
    np.testing.assert_array_equal(read_image(path).grey, PAGE)
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


def test_avif_and_heic_are_read_upright_and_other_pictures_are_named(tmp_path):
    sideways, exif = Image.fromarray(np.rot90(PAGE)), Image.Exif()
    exif[274] = 6
    sideways.save(tmp_path / "1.avif", exif=exif, quality=95)
    # The same image and orientation. The decoder's package has no encoder.
    (tmp_path / "2.HEIC").write_bytes((Path(__file__).parent / "saved/lines.heic").read_bytes())
    sideways.save(tmp_path / "3.dng", "TIFF")
    avif, heic, raw = files_at(tmp_path)
    for path in (avif, heic):
        assert np.abs(read_image(path).grey - PAGE.astype(int)).mean() < 1
    with pytest.raises(PartwiseError, match=r"3\.dng is in a camera's raw format"):
        read_image(raw)


def test_a_raw_file_beside_its_jpeg_is_passed_over(tmp_path):
    for name in ("1.CR2", "1.JPG", "2.CR2"):
        (tmp_path / name).touch()
    assert [each.name for each in files_at(tmp_path)] == ["1.JPG", "2.CR2"]
