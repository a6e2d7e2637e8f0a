"""Samples of any depth and type, reduced to 8 bits so that what they show can be seen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._model.examples import WHITE, Grey

# Pixels that are converted at once. More save calls, and take more memory.
BAND_PIXELS = 1 << 22
# A level is in use if, in some block with this side,
BLOCK = 16
# this many pixels reach it. A line through the block has more, and a speck of faulty pixels fewer.
LEAST_PIXELS = 12
# Up to this share of pixels at the very top of 16 bits are faults, if the rest need only 14.
SATURATED_SHARE = 0.02
# Filters leave floats this far outside 0 to 1, or 0 to 255, as a share of that.
OVERSHOOT = 0.02
# Levels that span less than this share of their depth are stretched,
NARROW = 0.25
# but only until their noise is this many of the 8-bit levels, so that blank paper stays blank.
MOST_NOISE = 8
# About this many rows tell the noise and the usual level.
SAMPLED_ROWS = 64


def bands(height: int, width: int, multiple: int = 1) -> Iterator[slice]:
    step = max(1, BAND_PIXELS // width // multiple) * multiple
    return (slice(top, min(top + step, height)) for top in range(0, height, step))


def eight_bits(array: NDArray[Any], name: str) -> Grey:
    """Grey, or colour on a third axis. The levels in use tell the depth, whatever the type."""
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind == "b":
        return np.where(array, np.uint8(WHITE), np.uint8(0))
    if array.dtype.kind not in "iuf":
        raise PartwiseError(f"{name} holds {array.dtype}, not bool, integers or floats")
    if array.dtype.kind == "f" and not (known := np.isfinite(array)).all():
        if not known.any():
            raise PartwiseError(f"{name} holds only nan or inf")
        array = np.where(known, array, np.median(array[known]))
    return _scaled(array, *_scale_of(array))


def opacity_of(alpha: NDArray[Any]) -> Grey:
    """An alpha channel, which may use another depth than its colours."""
    if alpha.dtype == np.uint8:
        return alpha
    alpha = np.nan_to_num(alpha)
    return _scaled(alpha, 0, *_depth(alpha.max().item(), alpha.dtype.kind in "bf"))


def _scaled(array: NDArray[Any], black: float, step: float, rounding: float) -> Grey:
    levels = np.empty(array.shape, np.uint8)
    for rows in bands(*array.shape[:2]):
        band = array[rows].astype(np.result_type(array, np.float32))
        with np.errstate(over="ignore"):
            levels[rows] = ((band - black) / step + rounding).clip(0, WHITE)
    return levels


def _scale_of(array: NDArray[Any]) -> tuple[float, float, float]:
    """The value that is black, the values in one 8-bit level, and what to add before truncating."""
    low, high = _in_use(array)
    is_float = array.dtype.kind == "f"
    step, rounding = _depth(high, is_float)
    fits = low >= -OVERSHOOT * WHITE * step and high < 1 << 16
    loses_nothing = step == 1 and not is_float
    if high == low or (fits and (loses_nothing or high - low >= NARROW * WHITE * step)):
        return 0, step, rounding
    rows = array[:: max(1, len(array) // SAMPLED_ROWS)].astype(float)
    noise = float(np.median(np.abs(np.diff(rows, axis=1)))) if rows.shape[1] >= BLOCK else 0
    finer = max((high - low) / WHITE, noise / MOST_NOISE)
    if fits and finer >= step:
        return 0, step, rounding
    return high - WHITE * finer, finer, 0.5


def _depth(brightest: float, is_float: bool) -> tuple[float, float]:
    """The step and the rounding, for floats up to 1 or 255, or for 8, 10, 12, 14 or 16 bits."""
    for white in (1, WHITE) if is_float else ():
        if brightest <= white * (1 + OVERSHOOT):
            return white / WHITE, 0.5
    spare = max(0, int(max(0, brightest)).bit_length() - 8)
    return 1 << (spare + spare % 2), 0


def _in_use(array: NDArray[Any]) -> tuple[float, float]:
    """The lowest and highest levels, but for hot and dead pixels."""
    if min(array.shape[:2]) < BLOCK:
        return array.min().item(), array.max().item()
    lows, highs, unsaturated, saturated = [], [], [], 0
    for rows in bands(len(array), array.shape[1], BLOCK):
        band = np.atleast_3d(array[rows])
        lows.append(_ranked(band.min(axis=2), LEAST_PIXELS - 1).min().item())
        highs.append(_ranked(lightest := band.max(axis=2), -LEAST_PIXELS).max().item())
        if highs[-1] == 0xFFFF:
            saturated += int(np.count_nonzero(full := lightest == 0xFFFF))
            unsaturated.append(_ranked(np.where(full, 0, lightest), -LEAST_PIXELS).max().item())
        else:
            unsaturated.append(highs[-1])
    low, high, rest = min(lows), max(highs), max(unsaturated)
    # A hot column, or a caption that the camera burnt in, is more than a speck.
    if saturated <= SATURATED_SHARE * len(array) * array.shape[1] and low + WHITE < rest < 1 << 14:
        high = rest
    # Where specks are all that there is, they are the picture.
    return (low, high) if low < high else (array.min().item(), array.max().item())


def _ranked(plane: NDArray[Any], rank: int) -> NDArray[Any]:
    """The level of that rank in each block."""
    plane = np.pad(plane, [(0, -side % BLOCK) for side in plane.shape], "reflect")
    blocks = plane.reshape(len(plane) // BLOCK, BLOCK, -1, BLOCK).swapaxes(1, 2)
    return np.partition(blocks.reshape(-1, BLOCK**2), rank, axis=1)[:, rank]
