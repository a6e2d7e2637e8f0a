"""A sealed file is still what its format's readers expect, and any edit breaks the seal."""

import io
import zipfile

import pypdf
import pypdf.annotations
import pytest
from PIL import Image

from partwise._io.seals import is_sealed, sealing


def picture(kind):
    Image.new("L", (30, 20), 99).save(contents := io.BytesIO(), kind)
    return contents.getvalue()


def archive():
    with zipfile.ZipFile(contents := io.BytesIO(), "w") as file:
        file.writestr("a", "text")
    return contents.getvalue()


PLAIN = {".png": picture("PNG"), ".pdf": picture("PDF"), ".xlsx": archive(), ".html": b"<p>text"}


def sealed(path, contents):
    with sealing(path) as file:
        file.write(contents)
    return path


@pytest.mark.parametrize("suffix", PLAIN)
def test_only_the_untouched_file_has_its_seal(tmp_path, suffix):
    path = sealed(tmp_path / f"a{suffix}", PLAIN[suffix])
    assert is_sealed(path)
    whole = path.read_bytes()
    for other in (PLAIN[suffix], b"X" + whole[1:], whole + b"an update " * 5, whole[1:], b""):
        path.write_bytes(other)
        assert not is_sealed(path)


def test_readers_take_sealed_files(tmp_path):
    png, pdf, xlsx, _ = (sealed(tmp_path / f"a{each}", PLAIN[each]) for each in PLAIN)
    with Image.open(png) as image:
        image.verify()  # the checksums of its chunks
    assert len(pypdf.PdfReader(pdf, strict=True).pages) == 1
    with zipfile.ZipFile(xlsx) as file:
        assert file.read("a") == b"text" and file.comment.startswith(b"partwise")


def test_a_comment_that_a_viewer_adds_breaks_the_seal(tmp_path):
    path = sealed(tmp_path / "a.pdf", PLAIN[".pdf"])
    writer = pypdf.PdfWriter(path, incremental=True)
    writer.add_annotation(0, pypdf.annotations.Text(rect=(1, 1, 9, 9), text="check"))
    writer.write(path)
    assert not is_sealed(path)
