"""Small PDFs written by hand, with every way that a page has of stating where it is."""

import io

import numpy as np
from pypdf import PdfReader, PdfWriter

import partwise

HELVETICA = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
# What the page tree and the page state. Each shows the user space from 100 to 300 in x and y.
GEOMETRIES = {
    "plain": ("", "/MediaBox[0 0 400 320]"),
    "offset": ("", "/MediaBox[-50 60 350 330]"),
    "cropped": ("", "/MediaBox[0 0 600 500]/CropBox[70 90 380 340]"),
    "cropped past its edge": ("", "/MediaBox[20 30 400 320]/CropBox[80 -100 900 310]"),
    "corners swapped": ("", "/MediaBox[400 320 0 0]/CropBox[390 20 40 315]"),
    "inherited": ("/MediaBox[0 0 600 500]/CropBox[70 90 380 340]", ""),
    "in larger units": ("", "/MediaBox[0 0 400 320]/UserUnit 1.5"),
}


def stream(text, entries=""):
    return f"<<{entries}/Length {len(text)}>>\nstream\n{text}\nendstream"


def write_pdf(path, contents, page="/MediaBox[0 0 400 320]", tree="", root="", more=(), uses=""):
    """A page for each of `contents`. `more` are objects 4 and up, and `uses` are resources."""
    contents = [contents] if isinstance(contents, str) else contents
    first = 4 + len(more)
    kids = " ".join(f"{first + 2 * n} 0 R" for n in range(len(contents)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{root}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(contents)}{tree}>>",
        "<</Title(Level 2)>>",
        *more,
    ]
    for text in contents:
        own = f"/Contents {len(objects) + 2} 0 R/Resources<<{HELVETICA}{uses}>>"
        objects += [f"<</Type/Page/Parent 2 0 R{own}{page}>>", stream(text)]
    data, table = "%PDF-1.6\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, start=1):
        table += f"{len(data):010} 00000 n \n"
        data += f"{number} 0 obj\n{each}\nendobj\n"
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R/Info 3 0 R>>"
    path.write_bytes(f"{data}{table}{trailer}\nstartxref\n{len(data)}\n%%EOF".encode("latin-1"))
    return path


def protect(path, algorithm):
    """As an office does to forbid changes: it opens with no password."""
    writer = PdfWriter(clone_from=PdfReader(io.BytesIO(path.read_bytes())))
    writer.encrypt("", "the owner's", algorithm=algorithm)
    writer.write(path)


def box_of(mask):
    rows, columns = np.nonzero(mask)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def detection(xyxy, label="valve", confidence=0.9):
    left, top, right, bottom = xyxy = tuple(map(float, xyxy))
    corners = (left, top), (right, top), (right, bottom), (left, bottom)
    return partwise.Detection(label, xyxy, confidence, 0.0, 1.0, False, corners)


def record(file, label="valve", page=1, bbox=(10, 20, 30, 40), **more):
    named = {"file_name": str(file), "page": page, "label": label}
    return named | {"bbox": list(bbox), "score": 0.9} | more
