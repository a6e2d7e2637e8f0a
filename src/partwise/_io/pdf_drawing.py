"""Drawing a parsed page of a PDF. Everything here runs within `pdfium_calls.guarded`."""

import ctypes
from collections.abc import Callable

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import raw

from partwise._io.pdf_files import Size
from partwise._model.examples import WHITE

# How the names of the annotations that partwise exports begin.
OUR_ANNOTATIONS = "partwise-"

# PDFium asks a function whether to pause. This one is in C, and always says yes.
_PAUSE = raw.IFSDK_PAUSE(version=1)
_PAUSE.NeedToPauseNow = ctypes.cast(ctypes.pythonapi.Py_IsInitialized, type(_PAUSE.NeedToPauseNow))
_NO_PAUSE = raw.IFSDK_PAUSE(version=1)


def drawn(
    page: pdfium.PdfPage,
    size: Size,
    window: tuple[int, int, int, int] | None = None,
    *,
    color: bool = False,
    annotations: bool = True,
    meanwhile: Callable[[], None] | None = None,
) -> NDArray[np.uint8]:
    """The page, stretched to `size` and laid on white, in grey or as (height, width, RGB).

    `PdfPage.render` cannot do this: it rounds the size up, which blurs a scan, and cannot pause.

    Args:
        window: The part that is wanted, as left, top, width and height.
        meanwhile: Called after every hundred objects or so. It may not draw this page.
    """
    left, top, width, height = window or (0, 0, *size)
    pixels = np.full((height, width, 3) if color else (height, width), WHITE, np.uint8)
    layout = raw.FPDFBitmap_BGR if color else raw.FPDFBitmap_Gray
    flags = raw.FPDF_ANNOT * annotations | raw.FPDF_REVERSE_BYTE_ORDER * color
    pause = _PAUSE if meanwhile else _NO_PAUSE
    bitmap = raw.FPDFBitmap_CreateEx(width, height, layout, pixels.ctypes, pixels.strides[0])
    try:
        state = raw.FPDF_RenderPageBitmap_Start(bitmap, page, -left, -top, *size, 0, flags, pause)
        while meanwhile and state == raw.FPDF_RENDER_TOBECONTINUED:
            meanwhile()
            state = raw.FPDF_RenderPage_Continue(page, pause)
    finally:
        raw.FPDF_RenderPage_Close(page)
        raw.FPDFBitmap_Destroy(bitmap)
    if state != raw.FPDF_RENDER_DONE:
        raise MemoryError  # PDFium fails only for want of a bitmap
    return pixels


def prepare_annotations(page: pdfium.PdfPage) -> None:
    """Show form fields. Hide exported matches, so that a marked-up copy reads as its original."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        name = ctypes.create_string_buffer(256)
        raw.FPDFAnnot_GetStringValue(annotation, b"NM", _wide(name), len(name))
        if name.raw.startswith(OUR_ANNOTATIONS.encode("utf-16-le")):
            raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
        elif raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET:
            # PDFium draws a field only as part of a form, which merging files often drops. By now
            # each has its face, so it is drawn the same as a stamp.
            stamp = ctypes.create_string_buffer("Stamp\0".encode("utf-16-le"))
            raw.FPDFAnnot_SetStringValue(annotation, b"Subtype", _wide(stamp))
        raw.FPDFPage_CloseAnnot(annotation)


def _wide(text: "ctypes.Array[ctypes.c_char]") -> object:
    return ctypes.cast(text, raw.FPDF_WIDESTRING)
