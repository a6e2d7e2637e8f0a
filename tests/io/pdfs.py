"""PDFs that are put together object by object, as scanners and drawing programs write them."""

import io

import numpy as np
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, NameObject, read_object


class Pdf:
    """Lengths are in points, with y up. Every page shares one list of pictures and forms."""

    def __init__(self):
        self.writer = PdfWriter()
        self.names = self.value("<<>>")
        font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"
        resources = self.value(f"<</Font<</F {font}>>>>")
        resources[NameObject("/XObject")] = self.writer._add_object(self.names)
        self.resources = self.writer._add_object(resources).idnum

    def value(self, text):
        return read_object(io.BytesIO(f"{text}{' ' * 20}".encode()), self.writer)

    def stream(self, data, entries=""):
        """Its number, which is also its name among the resources."""
        stream = DecodedStreamObject()
        stream.update(self.value(f"<<{entries}>>"))
        stream.set_data(data if isinstance(data, bytes) else data.encode())
        reference = self.writer._add_object(stream)
        self.names[NameObject(f"/X{reference.idnum}")] = reference
        return reference.idnum

    def picture(self, pixels, entries=""):
        """Booleans give a stencil, which paints where they are true."""
        entries += f"/Subtype/Image/Width {pixels.shape[1]}/Height {pixels.shape[0]}"
        if pixels.dtype == bool:
            return self.stream(np.packbits(~pixels, axis=1).tobytes(), f"{entries}/ImageMask true")
        space = "RGB" if pixels.ndim == 3 else "Gray"
        entries += f"/ColorSpace/Device{space}/BitsPerComponent 8"
        return self.stream(pixels.astype(np.uint8).tobytes(), entries)

    def form(self, content, size, entries=""):
        box = f"/BBox[0 0 {size[0]} {size[1]}]"
        return self.stream(content, f"/Subtype/Form{box}/Resources {self.resources} 0 R{entries}")

    def page(self, content, size, entries=""):
        page = self.writer.add_blank_page(*size)
        parts = f"/Resources {self.resources} 0 R/Contents {self.stream(content)} 0 R{entries}"
        page.update(self.value(f"<<{parts}>>"))
        return self

    def save(self, path, catalogue=""):
        self.writer.root_object.update(self.value(f"<<{catalogue}>>"))
        self.writer.write(path)
        return path


def place(number, width, height, left=0, bottom=0):
    return f"q {width:.4f} 0 0 {height:.4f} {left:.4f} {bottom:.4f} cm /X{number} Do Q "


def text(words, left, bottom, size=8, mode=0):
    return f"BT /F {size} Tf {mode} Tr {left} {bottom} Td ({words}) Tj ET "


def blocks(height, width, seed=0, side=6):
    """Black squares on white, which any blur or shift would change."""
    cells = np.random.default_rng(seed).random((height // side + 1, width // side + 1)) < 0.2
    return np.where(cells, 0, 255).astype(np.uint8).repeat(side, 0).repeat(side, 1)[:height, :width]
