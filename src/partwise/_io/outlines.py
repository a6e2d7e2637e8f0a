"""The upright box, as xywh, around each kind of shape that annotation tools draw.

Each function raises `ValueError` for numbers that are no such shape. Angles are in degrees,
clockwise on the screen, as all of the tools have them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Xywh = tuple[float, ...]

# No image has a side this long, and areas of such boxes are far from overflowing.
FARTHEST = 1e10


def as_number(value: Any) -> float:
    """NaN for what is not a number. Files converted from XML have their numbers as text."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def rectangle(xywh: Sequence[float], angle: float = 0) -> Xywh:
    """Turned about its centre."""
    if len(xywh) != 4 or not all(abs(e) < FARTHEST for e in (*xywh, angle)) or min(xywh[2:]) < 0:
        raise ValueError("not a rectangle")
    x, y, width, height = xywh
    if not angle:
        return x, y, width, height
    cos, sin = map(abs, direction(angle))
    sides = width * cos + height * sin, width * sin + height * cos
    return x + (width - sides[0]) / 2, y + (height - sides[1]) / 2, *sides


def ellipse(x: float, y: float, across: float, down: float, angle: float = 0) -> Xywh:
    """From its centre and its two radii."""
    cos, sin = direction(angle)
    wide, high = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return rectangle((x - wide, y - high, 2 * wide, 2 * high))


def polygon(coordinates: Sequence[float]) -> Xywh:
    """From x, y, x, y and so on."""
    if len(coordinates) < 4 or len(coordinates) % 2 or any(map(math.isnan, coordinates)):
        raise ValueError("not a polygon")
    xs, ys = coordinates[::2], coordinates[1::2]
    return rectangle((min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)))


def coco_mask(counts: str | Sequence[int], height: int) -> Xywh:
    """From the lengths of runs down the columns, which are outside and inside in turn."""
    lengths = _unpacked(counts) if isinstance(counts, str) else counts
    if not all(0 <= each < FARTHEST for each in lengths):
        raise ValueError("not a mask")
    ends = np.cumsum(lengths, dtype=np.int64)
    top, left, down, across = _runs(ends[:-1:2], ends[1::2], height)
    return left, top, across, down


def brush(packed: Sequence[int], width: int) -> Xywh:
    """From Label Studio's mask: RGBA samples along the rows, run-length coded in a stream of bits.

    The header has the number of samples, the bits of one, and four sizes that a run's length may
    have. A run says whether it repeats one sample, which of those sizes it uses, and its length.
    """
    bits, at = "".join(f"{byte:08b}" for byte in bytes(packed)), 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        if at > len(bits):
            raise ValueError("not a mask")
        return int(bits[at - count : at], 2)

    samples, depth, sizes = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    painted, done = [], 0
    while done < samples:
        repeats, length = take(1), take(sizes[take(2)]) + 1
        for run in [length] if repeats else [1] * length:
            if take(depth):
                # A pixel is painted if its last sample, the alpha, is in the run.
                painted.append((done // 4, (done + run) // 4))
            done += run
    starts, stops = np.array(painted, np.int64).reshape(-1, 2).T
    return _runs(starts, stops, width)


def direction(angle: float) -> tuple[float, float]:
    """The cosine and the sine, rounded so that a quarter turn leaves whole pixels whole."""
    return round(math.cos(math.radians(angle)), 14), round(math.sin(math.radians(angle)), 14)


def _runs(starts: Any, stops: Any, width: int) -> Xywh:
    """Around runs of pixels that are numbered along rows of that width."""
    first, last = starts[stops > starts], stops[stops > starts] - 1
    if not (len(first) and 0 < width < FARTHEST):
        raise ValueError("an empty mask")
    wraps = (first // width < last // width).any()
    left, right = (0, width) if wraps else ((first % width).min(), (last % width).max() + 1)
    return polygon([float(e) for e in (left, first[0] // width, right, last[-1] // width + 1)])


def _unpacked(text: str) -> list[int]:
    """COCO's compressed lengths: signed, five bits a character, and the low bits first.

    From the fourth on, each is given as its difference from the one before the last.
    """
    lengths, value, shift = list[int](), 0, 0
    for code in (ord(character) - ord("0") for character in text):
        if not (0 <= code < 64 and shift < 64):
            raise ValueError("not a mask")
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= (code >> 4) << shift
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths
