"""Checks of the options that users give, each quoting the value that it refuses."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from partwise._errors import PartwiseError
from partwise._model.detector import Detector
from partwise._model.poses import HALF_TURN, MAX_SCALE

DEFAULT_THRESHOLD = 0.5
# The margin on the examples' range of sizes. Wider finds more, and takes longer.
DEFAULT_SCALES = (0.8, 1.25)
MAX_DPI = 10_000
# The labels that a message lists.
NAMED = 8

Box = tuple[float, float, float, float]  # left, top, right, bottom


def checked_threshold(threshold: Any, name: str = "the threshold") -> float:
    if threshold is None:
        return DEFAULT_THRESHOLD
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise PartwiseError(f"{name} must be from 0 to 1, not {threshold!r}")
    return float(threshold)


def checked_thresholds(
    given: Mapping[Any, Any], labels: Sequence[str], default: float = DEFAULT_THRESHOLD
) -> dict[str, float]:
    """One for every label."""
    thresholds = dict.fromkeys(labels, default)
    for label, each in given.items():
        if label not in thresholds:
            known = ", ".join(map(repr, labels[:NAMED])) + " and more" * (len(labels) > NAMED)
            raise PartwiseError(
                f"there is a threshold for {label!r}, but no such class; there is {known or 'none'}"
            )
        thresholds[label] = checked_threshold(each, f"the threshold for {label!r}")
    return thresholds


def thresholds_of(detector: Detector) -> dict[str, float]:
    """Each label's default. Of merged classes, the first that has its own gives it."""
    own = {c.label: c.threshold for c in reversed(detector.classes) if c.threshold is not None}
    return {each.label: own.get(each.label, DEFAULT_THRESHOLD) for each in detector.classes}


def checked_scales(scales: Any) -> tuple[float, float]:
    try:
        least, most = (float(scale + 0) for scale in scales)
    except (TypeError, ValueError):
        raise PartwiseError(f"scales must be two numbers, not {scales!r}") from None
    if not 1 / MAX_SCALE <= least <= most <= MAX_SCALE:
        raise PartwiseError(
            f"scales {least:g}:{most:g} must rise, and lie from {1 / MAX_SCALE:g} to {MAX_SCALE:g}"
        )
    return least, most


def checked_rotation(degrees: Any, quarter_turns: bool = False) -> float | None:
    if degrees is None:
        return None
    if quarter_turns:
        raise PartwiseError(
            f"give quarter turns or rotate {degrees!r}, not both; rotate 180 is any angle"
        )
    if isinstance(degrees, bool) or not (
        isinstance(degrees, Real) and 0 <= float(degrees) <= HALF_TURN
    ):
        raise PartwiseError(
            f"rotate must be from 0 to 180 degrees each way (180 is any angle), not {degrees!r}"
        )
    return float(degrees)


def checked_box(name: str, box: Any) -> Box:
    try:
        left, top, right, bottom = numbers = [float(each + 0) for each in box]
    except (TypeError, ValueError):
        numbers = []
    if not (numbers and all(map(math.isfinite, numbers))):
        raise PartwiseError(f"{name} must be four numbers: left, top, right, bottom; not {box!r}")
    if right <= left or bottom <= top:
        raise PartwiseError(
            f"{name} {spelled(numbers)} is empty: give left, top, right, bottom, and not a width "
            "and a height; x runs right and y down"
        )
    return left, top, right, bottom


def check_touches(name: str, box: Box, image: str, shape: tuple[int, ...]) -> None:
    """Refuse a box that lies wholly outside an image of that shape."""
    (left, top, right, bottom), (height, width) = box, shape
    if left >= width or top >= height or right <= 0 or bottom <= 0:
        raise PartwiseError(
            f"{name} {spelled(box)} lies outside {image}, which is {width} x {height} px"
        )


def spelled(box: Iterable[float]) -> str:
    """As the command takes it."""
    return ",".join(f"{each:.10g}" for each in box)


def checked_shape(shape: Any) -> bool | None:
    """Whether it is rigid, if that is given."""
    if not (shape is None or (isinstance(shape, str) and shape in ("rigid", "deformable"))):
        raise PartwiseError(f"the shape must be 'rigid' or 'deformable', not {shape!r}")
    return None if shape is None else shape == "rigid"


def checked_dpi(dpi: Any) -> float | None:
    if dpi is not None and not (isinstance(dpi, Real) and 1 <= float(dpi) <= MAX_DPI):
        raise PartwiseError(f"dpi must be from 1 to {MAX_DPI:,}, not {dpi!r}")
    return None if dpi is None else float(dpi)


def checked_size(size: Any) -> tuple[int, int]:
    """Check a (width, height), and return it as the (height, width) of an array."""
    try:
        width, height = size
    except (TypeError, ValueError):
        raise PartwiseError(f"a size is a width and a height, not {size!r}") from None
    return checked_count("a height", height, 1), checked_count("a width", width, 1)


def checked_count(name: str, count: Any, least: int) -> int:
    if not isinstance(count, Integral) or int(count) < least:
        raise PartwiseError(f"{name} must be a whole number from {least} up, not {count!r}")
    return int(count)
