import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

import partwise
from partwise import PartwiseError, read_pages
from partwise._io.images import read_image, size_of
from tests.exports import write, write_coco, write_voc, write_yolo

BLANK = Image.new("L", (20, 10), 255)


def png_that_claims(path, width, height):
    BLANK.save(file := io.BytesIO(), "PNG")
    data = bytearray(file.getvalue())
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    return path


@pytest.fixture
def no_decoding(monkeypatch):
    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", lambda _: pytest.fail("decoded"))


def test_an_a0_sheet_at_600_dpi_is_within_the_limit(tmp_path):
    a0 = round(841 / 25.4 * 600), round(1189 / 25.4 * 600)
    (tmp_path / "a0.pgm").write_text("P5 {} {} 255\n".format(*a0))
    assert size_of(tmp_path / "a0.pgm") == a0


@pytest.mark.parametrize("side", [40_000, 2**31 - 1])
def test_a_small_file_that_claims_too_many_pixels_is_not_decoded(tmp_path, no_decoding, side):
    with pytest.raises(PartwiseError, match=r"a\.png has .*1,000,000,000; set PARTWISE_MAX_PIXELS"):
        read_image(png_that_claims(tmp_path / "a.png", side, side))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "gif", "webp", "pdf"])
def test_the_limit_on_pixels_is_exact_and_adjustable(tmp_path, monkeypatch, suffix):
    BLANK.save(path := tmp_path / f"a.{suffix}")
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "2e2")
    assert read_image(path).grey.shape == (10, 20)
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "199")
    with pytest.raises(PartwiseError, match=rf"a\.{suffix}.* has 200 pixels, more than .* 199"):
        read_image(path)


@pytest.mark.parametrize("suffix", ["tif", "pdf"])
def test_the_limits_hold_for_the_count_of_pages_and_for_each(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"a.{suffix}"
    BLANK.save(path, save_all=True, append_images=[BLANK.resize((30, 10))])
    monkeypatch.setenv("PARTWISE_MAX_PAGES", "2")
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "250")
    pages = read_pages(path)
    assert next(pages).shape == (10, 20)
    with pytest.raises(PartwiseError, match=r"page 2 of .* 300 pixels"):
        next(pages)
    monkeypatch.setenv("PARTWISE_MAX_PAGES", "1")
    with pytest.raises(PartwiseError, match=r"pages.* than the limit of 1; set PARTWISE_MAX_PAGES"):
        read_pages(path)


def test_a_pdf_is_held_to_the_limit_at_any_dpi(tmp_path, monkeypatch):
    BLANK.save(tmp_path / "a.pdf")
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "250")
    with pytest.raises(PartwiseError, match="at 144 dpi, has 800 pixels"):
        next(read_pages(tmp_path / "a.pdf", dpi=144))
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "150")
    with pytest.raises(PartwiseError, match=r"a picture in .* has 200 pixels"):
        next(read_pages(tmp_path / "a.pdf", dpi=36))


@pytest.mark.parametrize("writer", [write_coco, write_yolo, write_voc, None])
def test_too_many_classes_are_refused_before_learning(tmp_path, monkeypatch, writer):
    monkeypatch.setenv("PARTWISE_MAX_CLASSES", "1")
    data = writer(tmp_path) if writer else {"a": np.eye(9), "b": np.eye(9)}
    with pytest.raises(PartwiseError, match=r"has 2 classes, .* set PARTWISE_MAX_CLASSES"):
        partwise.learn(data)


def test_a_yolo_file_cannot_ask_for_endless_classes(tmp_path):
    with pytest.raises(PartwiseError, match="1,000,000,000,000 classes"):
        partwise.learn(write(tmp_path / "data.yaml", "train: .\nnc: 1e12"))


@pytest.mark.parametrize("value", ["many", "0", "inf", "nan"])
def test_a_limit_that_is_no_count_is_named(tmp_path, monkeypatch, value):
    BLANK.save(tmp_path / "a.png")
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", value)
    with pytest.raises(PartwiseError, match=f"PARTWISE_MAX_PIXELS must be .* not '{value}'"):
        read_image(tmp_path / "a.png")
