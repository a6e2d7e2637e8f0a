"""The rows of YOLO's label files: a class, and a box or a polygon in fractions of the image."""

import math
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from partwise._errors import PartwiseError
from partwise._io.boxes import Annotation, Size
from partwise._io.files import read_lines
from partwise._io.outlines import Xywh, as_number, polygon
from partwise._io.rotated_boxes import from_corners

# A box may reach past the image by this share of it, as those of cut-off objects do. Coordinates
# beyond that are taken for pixels, and refused.
OVERHANG = 0.5
_VISIBILITIES = {0, 1, 2}  # of a keypoint
# How many numbers a box and a rotated box have with a confidence and a track id.
_TRACKED_LENGTHS = (6, 10)
# Fractions with so few decimals may be off by over half a pixel on a large image.
_FEW_DECIMALS = (3, 4)


class Fractions(NamedTuple):
    """What a row says, in fractions of the image."""

    label: str
    xywh: Xywh
    corners: tuple[float, ...] = ()  # of a polygon with so few that it may be a rotated box

    def in_pixels(self, size: Size) -> Annotation:
        # Fractions of the image leave a box's edges a hair off their whole pixels.
        xywh = tuple(round(a * b, 2) for a, b in zip(self.xywh, size * 2, strict=True))
        # Unless the image is square, a rotated box has its right angles only in pixels.
        corners = [each * size[n % 2] for n, each in enumerate(self.corners)]
        steps = (10.0**-n for n in _FEW_DECIMALS if all(round(e, n) == e for e in self.corners))
        rounding = next(steps, 0) / 2 * math.hypot(*size)
        return Annotation(self.label, xywh, rotated=from_corners(corners, rounding))


class _Row(NamedTuple):
    where: str
    words: list[str]  # the class, and then the numbers

    def refused(self, cause: str) -> PartwiseError:
        return PartwiseError(f"{self.where} {cause}: {' '.join(self.words)[:80]!r}")


def read_rows(
    files: Iterable[Path], names: Mapping[int, str], keypoints: bool
) -> dict[Path, list[Fractions]]:
    """The distinct labels and boxes of each file. `keypoints` says that those follow each box."""
    rows = {
        file: [_Row(f"line {n} of {file}", line.split()) for n, line in read_lines(file)]
        for file in files
    }
    every = [row for some in rows.values() for row in some]
    tracked = _are_tracked([row.words[1:] for row in every])
    boxes = {
        file: list(dict.fromkeys(_read(row, names, keypoints, tracked) for row in some))
        for file, some in rows.items()
    }
    # Nothing in a row tells these from an angle in radians or in whole degrees.
    unsure = (row for row in every if len(row.words) == 6 and as_number(row.words[5]) > 0)
    if not keypoints and (row := next(unsure, None)):
        warnings.warn(
            f"the last number in rows such as {row.where} is taken for a confidence or a track "
            "id; if it is an angle, give each rotated box's corners instead",
            stacklevel=2,
        )
    return boxes


def whole_number(text: object) -> int | None:
    number = as_number(text)
    return int(number) if number.is_integer() and number >= 0 else None


def _are_tracked(rows: list[list[str]]) -> bool:
    """Whether the rows that could be polygons end in a confidence and a track id.

    One row cannot tell: an id of 1 is also the y of a point on the image's edge.
    """
    even = [row for row in rows if len(row) > 4 and len(row) % 2 == 0]
    # Trackers write the two in either order.
    for column in (-1, -2):
        ids = [as_number(row[column]) for row in even]
        if all(map(_is_track_id, ids)) and not set(ids).issubset((0, 1)):
            return True
    return all(len(row) in _TRACKED_LENGTHS and row[-1].isdecimal() for row in even)


def _is_track_id(number: float) -> bool:
    """An object that is not tracked has -1."""
    return number.is_integer() and number >= -1


def _read(row: _Row, names: Mapping[int, str], keypoints: bool, tracked: bool) -> Fractions:
    values = [as_number(each) for each in row.words[1:]]
    if len(values) < 4 or any(map(math.isnan, values)):
        advice = ", in numbers with a decimal point and spaces between them"
        raise row.refused(f"is not 'class x y width height' or a polygon{advice}")
    if (number := whole_number(row.words[0])) is None or number not in names:
        raise PartwiseError(f"{row.where} is of class {row.words[0][:20]!r}, which has no name")
    if keypoints or _has_keypoints(values):
        values = values[:4]
    elif len(values) % 2:
        # Tools disagree on the unit and the sense of an angle.
        if not (0 <= values[-1] <= 1 or _is_track_id(values[-1])):
            raise row.refused("ends in no confidence or track id; give a rotated box's corners")
        values = values[:-1]
    elif tracked and len(values) > 4:
        values = values[:-2]
    if not all(-OVERHANG <= value <= 1 + OVERHANG for value in values):
        raise row.refused("is not in fractions of the image, from 0 to 1")
    if len(values) > 4:  # a polygon, or the corners of a rotated box
        return Fractions(names[number], polygon(values), tuple(values) if len(values) <= 10 else ())
    x, y, width, height = values
    if min(width, height) < 0:
        raise row.refused("has a negative width or height")
    return Fractions(names[number], (x - width / 2, y - height / 2, width, height))


def _has_keypoints(values: list[float]) -> bool:
    """Whether a box is followed by two or more of x, y and visibility, of which one is visible."""
    flags = values[6::3]
    return (
        len(values) % 3 == 1 and len(flags) > 1 and 2 in flags and _VISIBILITIES.issuperset(flags)
    )
