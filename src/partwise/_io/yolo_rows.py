"""The rows of YOLO's label files: a class, and a box or a polygon in fractions of the image."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from partwise._errors import PartwiseError
from partwise._io.files import read_lines
from partwise._io.outlines import Xywh, as_number, polygon

# A box may reach past the image by this share of it, as those of cut-off objects do. Coordinates
# beyond that are taken for pixels, and refused.
OVERHANG = 0.5
_VISIBILITIES = {0, 1, 2}  # of a keypoint
# How many numbers a box and a rotated box have with a confidence and a track id.
_TRACKED_LENGTHS = (6, 10)


class _Row(NamedTuple):
    where: str
    words: list[str]  # the class, and then the numbers

    def refused(self, cause: str) -> PartwiseError:
        return PartwiseError(f"{self.where} {cause}: {' '.join(self.words)[:80]!r}")


def read_rows(
    files: Iterable[Path], names: Mapping[int, str], keypoints: bool
) -> dict[Path, list[tuple[str, Xywh]]]:
    """The distinct labels and boxes of each file. `keypoints` says that those follow each box."""
    rows = {
        file: [_Row(f"line {n} of {file}", line.split()) for n, line in read_lines(file)]
        for file in files
    }
    tracked = _are_tracked([row.words[1:] for some in rows.values() for row in some])
    return {
        file: list(dict.fromkeys(_read(row, names, keypoints, tracked) for row in some))
        for file, some in rows.items()
    }


def whole_number(text: object) -> int | None:
    number = as_number(text)
    return int(number) if number.is_integer() and number >= 0 else None


def _are_tracked(rows: list[list[str]]) -> bool:
    """Whether the rows that could be polygons end in a confidence and a track id.

    One row cannot tell: an id of 1 is also the y of a point on the image's edge.
    """
    even = [row for row in rows if len(row) > 4 and len(row) % 2 == 0]
    ends = [whole_number(row[-1]) for row in even]
    if None in ends:
        return False
    usual = all(len(row) in _TRACKED_LENGTHS and row[-1].isdecimal() for row in even)
    return usual or not set(ends).issubset((0, 1))


def _read(row: _Row, names: Mapping[int, str], keypoints: bool, tracked: bool) -> tuple[str, Xywh]:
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
        if not (0 <= values[-1] <= 1 or whole_number(values[-1])):
            raise row.refused("ends in no confidence or track id; give a rotated box's corners")
        values = values[:-1]
    elif tracked and len(values) > 4:
        values = values[:-2]
    if not all(-OVERHANG <= value <= 1 + OVERHANG for value in values):
        raise row.refused("is not in fractions of the image, from 0 to 1")
    if len(values) > 4:  # a polygon, or the corners of a rotated box
        return names[number], polygon(values)
    x, y, width, height = values
    if min(width, height) < 0:
        raise row.refused("has a negative width or height")
    return names[number], (x - width / 2, y - height / 2, width, height)


def _has_keypoints(values: list[float]) -> bool:
    """Whether a box is followed by two or more of x, y and visibility, of which one is visible."""
    flags = values[6::3]
    return (
        len(values) % 3 == 1 and len(flags) > 1 and 2 in flags and _VISIBILITIES.issuperset(flags)
    )
