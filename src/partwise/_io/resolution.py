"""What a file's resolution says about its pixels: their size on paper, and their shape."""

import math
from typing import Any, NamedTuple

from partwise._options import MAX_DPI

# Programs write these when they do not know: 72, 90 and 96, and a screen's multiples of them.
PLACEHOLDERS = (72, 90, 96, 120, 144, 168, 192, 216, 288)
# Files round a resolution to whole dots an inch or a centimetre; this is the error that leaves.
ROUNDING = 1.3
# Pixels whose sides are within this ratio count as square. A fine fax, 204 x 196 dpi, does not.
SQUARE = 1.015
# A greater ratio is a faulty header. The most oblong pixels in use are of 1200 x 300 dpi.
MOST_OBLONG = 5


class Resolution(NamedTuple):
    dpi: float | None = None  # once the pixels are square
    stretch: tuple[float, float] = (1, 1)  # of width and height, to make them so; neither under 1

    def squared(self, size: tuple[int, int]) -> tuple[int, int]:
        return round(size[0] * self.stretch[0]), round(size[1] * self.stretch[1])


def stated(density: Any, inches: float | None = 1) -> Resolution:
    """From a header's pixels across and down in a length, which may be missing or faulty."""
    try:
        across, down = (float(each) / (inches or 1) for each in density)
    except (TypeError, ValueError, ZeroDivisionError):
        return Resolution()
    if not all(0 < each < math.inf for each in (across, down)):
        return Resolution()
    finer, ratio = max(across, down), max(across / down, down / across)
    if ratio > MOST_OBLONG or (_is_placeholder(across) and _is_placeholder(down)):
        return Resolution()
    # Dots a metre or a centimetre, and page sizes in whole points, make 299.9 or so of 300.
    dpi = round(finer) if math.isclose(finer, round(finer), rel_tol=0.001) else round(finer, 2)
    real = inches and min(PLACEHOLDERS) < finer <= MAX_DPI and not _is_placeholder(finer)
    stretch = (finer / across, finer / down) if ratio > SQUARE else (1, 1)
    return Resolution(float(dpi) if real else None, stretch)


def _is_placeholder(dpi: float) -> bool:
    return any(abs(dpi - each) < ROUNDING for each in PLACEHOLDERS)
