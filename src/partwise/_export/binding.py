"""The one PDF that gets the annotations: the user's own, or their files bound together."""

import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from PIL import Image
from pypdf import PdfReader, PdfWriter
from pypdf.errors import PdfReadError
from pypdf.generic import DictionaryObject, StreamObject

from partwise._errors import PartwiseError
from partwise._export.count import printable
from partwise._export.pdf_update import pdf_object, pdf_stream
from partwise._export.pictures import picture_of, stored_jpeg
from partwise._export.placing import Placed
from partwise._io.documents import Document, Page
from partwise._io.files import read_bytes
from partwise._io.images import is_pdf
from partwise._io.pdf import POINTS_AN_INCH
from partwise._io.pdf_layers import layers_off, listed

# For an image that states no resolution.
SCREEN_DPI = 96
# Acrobat's limit on a page's side, in its units.
MAX_SIDE = 14_400
# By EXIF orientation, the matrix that sets a stored picture upright in the unit square.
_UPRIGHT = {
    2: "-1 0 0 1 1 0",
    3: "-1 0 0 -1 1 1",
    4: "1 0 0 -1 0 1",
    5: "0 -1 -1 0 1 1",
    6: "0 -1 1 0 0 1",
    7: "0 1 1 0 0 0",
    8: "0 1 -1 0 1 0",
}


@contextmanager
def pdf_errors(name: object) -> Iterator[None]:
    """Whatever pypdf makes of a damaged file becomes a `PartwiseError` that names it."""
    try:
        yield
    except (PartwiseError, OSError, MemoryError):
        raise
    except Exception as error:
        raise PartwiseError(f"cannot annotate {name}: it is damaged ({error})") from error


def bound(sheets: Sequence[Placed]) -> tuple[PdfReader, list[int]]:
    """A sound PDF with all the pages of the sheets' files, and each sheet's index in it."""
    documents = {sheet.document.path: sheet.document for sheet in sheets}
    first, *others = documents
    if not others and is_pdf(first):
        return _sound(documents[first]), [sheet.number - 1 for sheet in sheets]
    writer, starts = PdfWriter(), {}
    writer.pdf_header = "%PDF-1.6"
    for path, document in documents.items():
        starts[path] = len(writer.pages)
        with pdf_errors(path):
            if is_pdf(path):
                reader = _sound(document)
                writer.append(reader, outline_item=printable(path.name))
                _add_layers(writer, reader)
            else:
                for page in document:
                    _add_picture(writer, page)
                writer.add_outline_item(title=printable(path.name), page_number=starts[path])
    return _reread(writer), [starts[each.document.path] + each.number - 1 for each in sheets]


def _sound(document: Document) -> PdfReader:
    """The file itself or, if its table of objects is broken, a repaired copy."""
    contents, reader = read_bytes(document.path), None
    with pdf_errors(document.path):
        # Viewers disagree on where offsets count from, if anything comes before the header.
        if contents.startswith(b"%PDF"):
            with suppress(PdfReadError):
                reader = PdfReader(io.BytesIO(contents), strict=True)
                reader.strict = False
        if reader is None:
            reader = _reread(PdfWriter(clone_from=PdfReader(io.BytesIO(_with_ends(contents)))))
        if len(reader.pages) != len(document):
            raise PdfReadError("programs disagree on how many pages it has")
    return reader


def _with_ends(contents: bytes) -> bytes:
    """From its header, and with an end, without which pypdf does not look for its objects."""
    start, ended = max(0, contents.find(b"%PDF")), re.search(rb"startxref\s+\d+\s+%%EOF", contents)
    return contents[start:] + (b"" if ended else b"\nstartxref\n0\n%%EOF")


def _reread(writer: PdfWriter) -> PdfReader:
    writer.write(contents := io.BytesIO())
    return PdfReader(contents)


def _add_layers(writer: PdfWriter, reader: PdfReader) -> None:
    """`append` leaves out the list of layers, and without it those that were off would show."""
    root: Any = reader.root_object
    if "/OCProperties" not in root or not isinstance(root["/OCProperties"], DictionaryObject):
        return
    theirs: Any = root["/OCProperties"].clone(writer)
    shown = theirs["/D"] if "/D" in theirs else {}  # noqa: SIM401, `get` does not resolve
    empty = {"/OCGs": [], "/D": {key: [] for key in ("/OFF", "/Order", "/AS", "/Locked")}}
    ours = writer.root_object.setdefault(pdf_object("/OCProperties"), pdf_object(empty))
    ours["/OCGs"].extend(listed(theirs, "/OCGs"))
    for key, layers in ours["/D"].items():
        layers.extend(layers_off(theirs) if key == "/OFF" else listed(shown, key))


def _add_picture(writer: PdfWriter, source: Page) -> None:
    width, height = (side * POINTS_AN_INCH / (source.dpi or SCREEN_DPI) for side in source.size)
    unit = max(1.0, width / MAX_SIDE, height / MAX_SIDE)
    page = writer.add_blank_page(width := width / unit, height := height / unit)
    if unit > 1:
        page.update(pdf_object({"/UserUnit": unit}))
    if jpeg := stored_jpeg(source):
        picture, orientation = _picture(jpeg.image, "/DCTDecode", jpeg.contents), jpeg.orientation
    else:
        image = picture_of(source)
        picture, orientation = _picture(image, "/FlateDecode", zlib.compress(image.tobytes())), 1
    upright = f"{_UPRIGHT[orientation]} cm" if orientation in _UPRIGHT else ""
    drawing = f"q {width:f} 0 0 {height:f} 0 0 cm {upright} /Picture Do Q".encode()
    resources = {"/XObject": {"/Picture": writer._add_object(picture)}}
    contents = writer._add_object(pdf_stream({}, drawing))
    page.update(pdf_object({"/Resources": resources, "/Contents": contents}))


def _picture(image: Image.Image, encoding: str, data: bytes) -> StreamObject:
    entries = {"/Type": "/XObject", "/Subtype": "/Image", "/Filter": encoding}
    size = {"/Width": image.width, "/Height": image.height}
    depth = {
        "/ColorSpace": "/DeviceRGB" if image.mode == "RGB" else "/DeviceGray",
        "/BitsPerComponent": 1 if image.mode == "1" else 8,
    }
    return pdf_stream(entries | size | depth, data)
