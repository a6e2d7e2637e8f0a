"""The pages of a PDF, drawn by PDFium."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from PIL import Image
from pypdfium2 import raw

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io.pixels import chroma_of
from partwise._model.examples import WHITE, Picture

POINTS_AN_INCH = 72
# For a page that is not a scan.
DEFAULT_DPI = 300
# A page is a scan if one picture covers this share of it. Lower mistakes illustrations for scans.
SCAN_COVER = 0.8
# A coarser picture than this, which is about a screen's resolution, is a background and no scan.
MIN_SCAN_DPI = 70
# PDFium rounds a picture's edges outwards, and one pixel too many blurs all of a scan. So a scan is
# drawn this many pixels inside its edges.
INSET = 0.1

# PDFium allows one thread at a time, even for different documents.
_lock = threading.Lock()


def page_count(file: BinaryIO, name: str) -> int:
    with _document(file, name) as document:
        return len(document)


def rendered(file: BinaryIO, name: str, index: int, dpi: float | None, color: bool) -> Picture:
    """A page as a viewer shows it. Without `dpi`, a scan keeps its own pixels."""
    with _document(file, name) as document, closing(document[index]) as page:
        scanned = _scanned_dpi(page)
        dpi = dpi or scanned or DEFAULT_DPI
        width, height = (max(1, round(side * dpi / POINTS_AN_INCH)) for side in page.get_size())
        _limits.PIXELS.check(width * height, f"{name}, at {dpi:.0f} dpi,")
        for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
            _limits.PIXELS.check(math.prod(picture.get_px_size()), f"a picture in {name}")
        inset = INSET if scanned else 0
        grey = _drawn(page, name, (height, width), inset)
        if not color:
            return Picture(grey)
        # Drawn again, so that the grey is the same whether or not colour is asked for.
        bgr = _drawn(page, name, (height, width, 3), inset)
    chroma = chroma_of(height, width, lambda rows: Image.fromarray(bgr[rows, :, ::-1]))
    return Picture(grey, None, chroma)


def _drawn(
    page: pdfium.PdfPage, name: str, shape: tuple[int, ...], inset: float
) -> NDArray[np.uint8]:
    """In grey, or with a third axis as blue, green and red."""
    pixels, (height, width) = np.full(shape, WHITE, np.uint8), shape[:2]
    layout = raw.FPDFBitmap_Gray if len(shape) == 2 else raw.FPDFBitmap_BGR
    bitmap = raw.FPDFBitmap_CreateEx(width, height, layout, pixels.ctypes, pixels.strides[0])
    if not bitmap:
        raise PartwiseError(f"{name} is too large to draw, at {width:,} x {height:,} px")
    try:
        across, down = np.subtract((width, height), 2 * inset) / page.get_size()
        matrix = raw.FS_MATRIX(across, 0, 0, down, inset, inset)
        whole = raw.FS_RECTF(0, 0, width, height)
        raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, matrix, whole, raw.FPDF_ANNOT)
    finally:
        raw.FPDFBitmap_Destroy(bitmap)
    return pixels


@contextmanager
def _document(file: BinaryIO, name: str) -> Iterator[pdfium.PdfDocument]:
    with _lock:
        try:
            document = pdfium.PdfDocument(file)
        except pdfium.PdfiumError:
            locked = raw.FPDF_GetLastError() == raw.FPDF_ERR_PASSWORD
            cause = "needs a password" if locked else "is damaged, empty or not a PDF"
            raise PartwiseError(f"{name} {cause}") from None
        with closing(document):
            yield document


def _scanned_dpi(page: pdfium.PdfPage) -> float | None:
    """A scan's resolution, or None for other pages. Of a scan in layers, the finest counts."""
    scales = []
    for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE], max_depth=1):
        pixels, matrix = math.prod(picture.get_px_size()), picture.get_matrix()
        area = abs(matrix.a * matrix.d - matrix.b * matrix.c)
        if area >= SCAN_COVER * math.prod(page.get_size()):
            scales.append(math.sqrt(pixels / area))
    finest = POINTS_AN_INCH * max(scales, default=0)
    return finest if finest >= MIN_SCAN_DPI else None
