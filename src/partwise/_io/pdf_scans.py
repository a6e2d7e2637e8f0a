"""Telling a scanned page of a PDF from a drawn one, and keeping a scan's own pixels.

Everything here runs within `pdfium_calls.guarded`. Lengths are in the units of the page, as it is
shown: turned, cropped, and with y down.
"""

import ctypes
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import PdfMatrix, raw

from partwise._io.pdf_drawing import drawn
from partwise._io.pdf_files import Layer, Size
from partwise._model.examples import WHITE

# The pictures of a scan cover this share of its page. Lower mistakes logos for scans.
SCAN_COVER = 0.1
# A coarser picture than this, which is about a screen's resolution, is a background and no scan.
MIN_SCAN_DPI = 70
# A compact scan has a ground up to this resolution,
MAX_GROUND_DPI = 155
# under stencils of ink up to this one, which may be small.
MAX_STENCIL_DPI = 610
# Resolutions within this ratio are the same.
SAME = 1.015
# Pictures and what is drawn over them are compared at this length, in pixels.
PREVIEW_LENGTH = 800
# There, a step of more than this many levels is an edge. Lower takes paper grain for content.
EDGE = 24
# Headers, footers and frames lie within this share of the page from its sides.
MARGIN = 0.1
# Pictures that cover less than this share are illustrations, if anything is drawn further in.
MAIN_COVER = 0.5
# A stamp there spans up to this share of the page.
STAMP_COVER = 0.15
# A scan of this resolution or finer, as scanners make them, may bear more than a stamp,
SCANNER_DPI = 145
# if that has at most this share of its edges.
OVERLAY_SHARE = 0.1
# A picture is ink on paper if this share of it is within an edge of its usual level,
PAPER_SHARE = 0.6
# and it has strokes that are darker by this many levels. Lower takes in pale patterns.
INK = 80
# However sparse, it bears text with this many times its edges, as a watermark has.
TEXT_SHARE = 10
# A picture that is this many times as long as it is wide is a strip.
STRIP = 4
# PDFium rounds a picture's edges outwards, and one pixel too many blurs all of a scan. So a scan is
# drawn this many pixels inside its edges.
INSET = 0.1


class Placed(NamedTuple):
    """A picture on a page."""

    handle: Any
    size: Size  # in its own pixels
    frame: PdfMatrix  # from the coordinates of the form or page that holds it, to the page as shown

    @property
    def matrix(self) -> PdfMatrix:
        """From the unit square to the page as shown."""
        return _matrix_of(self.handle).multiply(self.frame)


class Contents(NamedTuple):
    pictures: list[Placed]
    others: list[Any]  # paths, text and shadings


def _keeping_the_gil(function: Any) -> Any:
    """For a short call that is made for each object. Winning the GIL back can take 5 ms."""
    signature = ctypes.PYFUNCTYPE(function.restype, *function.argtypes)
    return signature(ctypes.cast(function, ctypes.c_void_p).value or 0)


_page_object = _keeping_the_gil(raw.FPDFPage_GetObject)
_form_object = _keeping_the_gil(raw.FPDFFormObj_GetObject)
_count_in_form = _keeping_the_gil(raw.FPDFFormObj_CountObjects)
_get_type = _keeping_the_gil(raw.FPDFPageObj_GetType)
_get_matrix = _keeping_the_gil(raw.FPDFPageObj_GetMatrix)
_get_size = _keeping_the_gil(raw.FPDFImageObj_GetImagePixelSize)
_set_active = _keeping_the_gil(raw.FPDFPageObj_SetIsActive)


def contents_of(page: pdfium.PdfPage) -> Contents:
    """Those of its forms too."""
    contents, width, height = Contents([], []), ctypes.c_uint(), ctypes.c_uint()

    def add(objects: Iterator[Any], frame: PdfMatrix) -> None:
        for each in objects:
            kind = _get_type(each)
            if kind == raw.FPDF_PAGEOBJ_FORM:
                inner = (_form_object(each, n) for n in range(_count_in_form(each)))
                add(inner, _matrix_of(each).multiply(frame))
            elif kind != raw.FPDF_PAGEOBJ_IMAGE:
                contents.others.append(each)
            elif _get_size(each, width, height):
                contents.pictures.append(Placed(each, (width.value, height.value), frame))

    objects = (_page_object(page.raw, n) for n in range(raw.FPDFPage_CountObjects(page)))
    add(objects, _as_shown(page))
    return contents


def scanned_dpi(
    page: pdfium.PdfPage, contents: Contents, inch: float, layers: Callable[[], dict[Size, Layer]]
) -> tuple[float, float] | None:
    """A scan's resolution across and down, or None for another page. `inch` is in its units."""
    if not contents.pictures:
        return None
    matrices = np.array([each.matrix.get() for each in contents.pictures])
    covers = _covers(matrices, page.get_size())
    if covers.sum() < SCAN_COVER:
        return None
    known = layers()
    described = [known.get(each.size, Layer(each.size, False)) for each in contents.pictures]
    sizes, stencils = (np.array(each) for each in zip(*described, strict=True))
    shown = covers > 0
    dpis = inch * _densities(matrices[shown], sizes[shown])
    dpi = _finest(dpis, covers[shown], stencils[shown])
    if dpi is None or max(dpi) < MIN_SCAN_DPI:
        return None
    return None if _is_drawn_on(page, contents, max(dpi), covers.sum()) else dpi


def snap(page: pdfium.PdfPage, pictures: list[Placed], size: Size, scale: NDArray[Any]) -> None:
    """Move a scan's pictures, by under a pixel, onto the grid of a page that is drawn at `size`.

    `scale` is the pixels in a unit, across and down, before `size` was rounded.
    """
    rounded = np.divide(size, page.get_size())
    matrices = np.array([each.matrix.get() for each in pictures])
    corners = np.stack([matrices[:, 4:], matrices.reshape(-1, 3, 2).sum(axis=1)], axis=1) * scale
    # All move alike, so that strips and tiles still meet.
    anchor = corners[np.abs(np.diff(corners, axis=1)).prod(axis=2).argmax()].min(axis=0)
    corners = np.rint(corners - anchor) + np.rint(anchor)
    for picture, (a, b, c, d, _, _), (start, end) in zip(pictures, matrices, corners, strict=True):
        upright, sideways = math.hypot(b, c), math.hypot(a, d)
        if min(upright, sideways) * scale.max() > INSET or (start == end).any():
            continue  # askew, or too small to matter
        inwards = INSET * np.sign(end - start)
        origin, (x, y) = (start + inwards) / rounded, (end - start - 2 * inwards) / rounded
        sides = (x, 0, 0, y) if upright < sideways else (0, y, x, 0)
        matrix = PdfMatrix(*sides, *origin).multiply(_inverse(picture.frame))
        raw.FPDFPageObj_SetMatrix(picture.handle, matrix.to_raw())


def _covers(matrices: NDArray[Any], page: tuple[float, float]) -> NDArray[Any]:
    """The share of the page under each picture."""
    across, down, origin = np.moveaxis(matrices.reshape(-1, 3, 2), 1, 0)
    corners = np.stack([origin, origin + across, origin + down, origin + across + down])
    inside = np.ptp(corners.clip(0, page), axis=0).prod(axis=1)
    whole = np.abs(across[:, 0] * down[:, 1] - across[:, 1] * down[:, 0])
    return np.minimum(inside, whole) / math.prod(page)


def _densities(matrices: NDArray[Any], sizes: NDArray[Any]) -> NDArray[Any]:
    """Each picture's pixels in a unit, across and down the page."""
    lengths = np.linalg.norm(matrices[:, :4].reshape(-1, 2, 2), axis=2)
    densities = sizes / lengths
    # A strip's width is rounded, or overlaps the next, by up to a pixel. Its length tells more.
    along = np.take_along_axis(densities, sizes.argmax(axis=1)[:, None], 1)
    is_strip = sizes.max(axis=1) > STRIP * sizes.min(axis=1)
    is_square = (np.abs(lengths * along - sizes) <= 1).all(axis=1)
    densities = np.where((is_strip & is_square)[:, None], along, densities)
    sideways = np.abs(matrices[:, 1]) > np.abs(matrices[:, 0])
    return np.where(sideways[:, None], densities[:, ::-1], densities)


def _finest(
    dpis: NDArray[Any], covers: NDArray[Any], stencils: NDArray[Any]
) -> tuple[float, float] | None:
    """Of a scan in layers, the finest resolution counts; that of a logo or a stamp does not."""
    finer, chosen, is_whole = dpis.max(axis=1), None, False
    order = np.argsort(finer)
    for layer in np.split(order, 1 + np.flatnonzero(finer[order][1:] > SAME * finer[order][:-1])):
        over_ground = chosen is not None and max(chosen) <= MAX_GROUND_DPI
        is_ink = stencils[layer].any() and finer[layer[0]] <= MAX_STENCIL_DPI
        least = MAIN_COVER if is_whole and not is_ink else SCAN_COVER
        if (cover := covers[layer].sum()) >= least or (over_ground and is_ink):
            # Sizes in a file are rounded, so the largest picture tells it best.
            across, down = dpis[layer[covers[layer].argmax()]]
            chosen = float(across), float(down)
            is_whole = cover >= MAIN_COVER and max(chosen) >= SCANNER_DPI
    return chosen


def _is_drawn_on(page: pdfium.PdfPage, contents: Contents, dpi: float, cover: float) -> bool:
    """Whether the pictures are a background to what matters.

    This goes by what shows, since recognised text may be invisible or lie under the scan.
    """
    annotated = raw.FPDFPage_GetAnnotCount(page) > 0
    if not (contents.others or annotated):
        return False
    longest = max(page.get_size())
    width, height = (math.ceil(PREVIEW_LENGTH * side / longest) for side in page.get_size())

    def without(objects: list[Any]) -> NDArray[Any]:
        for each in objects:
            _set_active(each, False)
        grey = drawn(page, (width, height), annotations=False)
        for each in objects:
            _set_active(each, True)
        return grey.astype(int)

    inner = tuple(slice(round(MARGIN * n), round((1 - MARGIN) * n)) for n in (height, width))
    whole, pictures = without([]), without(contents.others)
    overlay = np.abs(whole - pictures) > EDGE
    # A tint may have a frame or a letterhead in its margins.
    if not _edges(pictures[inner]):
        return annotated or bool(overlay.any())
    if not overlay[inner].any() or cover < MAIN_COVER:
        return bool(overlay[inner].any())
    if np.ptp(np.argwhere(overlay[inner]), axis=0).prod() <= STAMP_COVER * overlay.size:
        return False
    share = _edges(WHITE * overlay) / _edges(pictures)
    if dpi >= SCANNER_DPI and share <= OVERLAY_SHARE:
        return False
    if share > TEXT_SHARE or not _is_ink_on_paper(pictures[inner]):
        return True
    texts = [each for each in contents.others if _get_type(each) == raw.FPDF_PAGEOBJ_TEXT]
    lines = np.abs(without(texts) - pictures) > EDGE
    return _edges(WHITE * lines) > (1 if dpi >= SCANNER_DPI else OVERLAY_SHARE) * _edges(pictures)


def _is_ink_on_paper(grey: NDArray[Any]) -> bool:
    from scipy import ndimage

    is_plain = np.mean(np.abs(grey - np.median(grey)) <= EDGE) >= PAPER_SHARE
    return bool(is_plain and (ndimage.black_tophat(grey, PREVIEW_LENGTH // 100) > INK).any())


def _edges(grey: NDArray[Any]) -> int:
    levels = grey.astype(int)
    return sum(int((np.abs(np.diff(levels, axis=axis)) > EDGE).sum()) for axis in (0, 1))


def _as_shown(page: pdfium.PdfPage) -> PdfMatrix:
    left, bottom, right, top = page.get_bbox()
    return {
        0: PdfMatrix(1, 0, 0, -1, -left, top),
        90: PdfMatrix(0, 1, 1, 0, -bottom, -left),
        180: PdfMatrix(-1, 0, 0, 1, right, -bottom),
        270: PdfMatrix(0, -1, -1, 0, top, right),
    }[page.get_rotation()]


def _matrix_of(handle: Any) -> PdfMatrix:
    _get_matrix(handle, matrix := raw.FS_MATRIX())
    return PdfMatrix.from_raw(matrix)


def _inverse(matrix: PdfMatrix) -> PdfMatrix:
    square = np.column_stack([np.reshape(matrix.get(), (3, 2)), (0, 0, 1)])
    return PdfMatrix(*np.linalg.inv(square)[:, :2].ravel())
