"""The pixels that boxes are in, in results files of the release whose records gave no size.

That release drew a PDF at `--dpi`, at the resolution of a picture that covered most of the page,
or at 300 dpi. It knew no /UserUnit, and left oblong pixels as they were.
"""

import math
from typing import Any

from partwise._errors import PartwiseError
from partwise._io.batches import Source
from partwise._io.images import header_of, image_errors, is_pdf, pdf_page

POINTS_AN_INCH = 72
DEFAULT_DPI = 300
SCAN_COVER = 0.8
MIN_SCAN_DPI = 70

# A page is measured at this resolution, at which rounding to pixels does not matter.
_FINE = 1e6


def matching_dpi(source: Source, given: float | None) -> float | None:
    """The `dpi` at which the page now has the pixels that it had with the `--dpi` that is given."""
    if not is_pdf(source.path):
        if source.pixels is None:
            header = header_of(source.path, source.page)
            if sorted(header.size) != sorted(header.stored):
                raise PartwiseError(
                    f"{source.name} has oblong pixels, which were not made square when these "
                    "results were written; search it again"
                )
        return None

    def measure(page: Any, layout: Any) -> float | None:
        dpi = given or _scanned_dpi(page) or DEFAULT_DPI
        length = max(page.get_size()) * dpi / POINTS_AN_INCH
        return None if abs(length - max(layout.size)) < 1 else length

    with image_errors(source.name):
        length = pdf_page(source.path, source.page, given, source.path).using(measure)
        if length is None:
            return given
        size = pdf_page(source.path, source.page, _FINE, source.path).layout().size
    return length * _FINE / max(size)


def _scanned_dpi(page: Any) -> float | None:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    scales = []
    for picture in page.get_objects([FPDF_PAGEOBJ_IMAGE], max_depth=1):
        matrix = picture.get_matrix()
        area = abs(matrix.a * matrix.d - matrix.b * matrix.c)
        if area >= SCAN_COVER * math.prod(page.get_size()):
            scales.append(math.sqrt(math.prod(picture.get_px_size()) / area))
    finest = POINTS_AN_INCH * max(scales, default=0)
    return finest if finest >= MIN_SCAN_DPI else None
