"""The own sides and the angle of a box that was drawn turned, from a tool's angle or its corners.

A point or a step is the complex number x + iy, in pixels, with y down.
"""

import cmath
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

# A corner that was rounded to whole pixels may lie this far from the rectangle that fits all four.
WHOLE_PIXEL_SLACK = 1.0
# Nor may it be off by more than this share of the shorter side, or any tiny shape would pass.
MOST_SLACK_SHARE = 0.15


class RotatedBox(NamedTuple):
    """Its centre is that of the upright box around it."""

    height: float
    width: float
    angle: float  # degrees counter-clockwise as seen, in (-180, 180]
    by_corners: bool = False  # whether only the order of its corners tells which side is its top


def from_angle(width: float, height: float, clockwise: float) -> RotatedBox:
    return RotatedBox(abs(height), abs(width), 180 - (180 + clockwise) % 360)


def from_corners(coordinates: Sequence[float], rounding: float = 0) -> RotatedBox | None:
    """None unless x, y, x, y and so on are a rectangle's. The first corner is its top left.

    `rounding` is how many pixels a corner may be off from having been written with few digits.
    """
    if len(coordinates) == 10 and coordinates[:2] == coordinates[8:]:  # a closed ring
        coordinates = coordinates[:8]
    if len(coordinates) != 8:
        return None
    corners = list(map(complex, coordinates[::2], coordinates[1::2]))
    box = _fitted(corners, WHOLE_PIXEL_SLACK + rounding)
    return box and box._replace(by_corners=True)


def mapped(box: RotatedBox, step_to: Callable[[complex], complex]) -> RotatedBox | None:
    """After a linear map of the image, which leaves its top its top. None if that skews it."""
    right = cmath.rect(1, -math.radians(box.angle))
    across, down = step_to(box.width * right), step_to(box.height * 1j * right)
    if (down * across.conjugate()).imag < 0:  # mirrored, so left and right change places
        across = -across
    return _fitted([0, across, across + down, down], WHOLE_PIXEL_SLACK)


def _fitted(corners: Sequence[complex], slack: float) -> RotatedBox | None:
    """The nearest rectangle by least squares, unless a corner is farther than `slack` from it."""
    top_left, top_right, bottom_right, bottom_left = corners
    if ((bottom_left - top_right) * (bottom_right - top_left).conjugate()).imag < 0:
        top_right, bottom_left = bottom_left, top_right  # they run counter-clockwise
    across = (top_right - top_left + bottom_right - bottom_left) / 2
    down = (bottom_left - top_left + bottom_right - top_right) / 2
    # Squares have twice the angle, so these two agree, and the longer side counts for more.
    right = cmath.rect(1, cmath.phase(across * across - down * down) / 2)
    if (across / right).real < 0:
        right = -right
    width, height, centre = (across / right).real, (down / right).imag, sum(corners) / 4
    places = (top_left, -1, -1), (top_right, 1, -1), (bottom_right, 1, 1), (bottom_left, -1, 1)
    off = (abs(at - centre - right * complex(x * width, y * height) / 2) for at, x, y in places)
    if not max(off) < min(slack, MOST_SLACK_SHARE * min(width, height)):
        return None
    # Rounded, so that the last digits of an upright rectangle's corners do not turn it.
    clockwise = round(math.degrees(cmath.phase(right)), 2)
    return from_angle(round(width, 2), round(height, 2), clockwise)
