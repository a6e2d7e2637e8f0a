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
# Levels beyond a gap are faults or padding if each patch of them reaches the image's edge, as a
# column or a border does, or has at most this many pixels.
SPECK = 64
# So is the very top of 16 bits, as in a caption that the camera burnt in, up to this share.
SATURATED_SHARE = 0.02
# The rest must show something: a block whose contrast is this many times the noise.
VISIBLE = 10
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
    step, rounding = _depth(high, array.dtype.kind == "f")
    fits = low >= -OVERSHOOT * WHITE * step and high < 1 << 16
    is_wide = high - low >= NARROW * WHITE * step
    if high == low or (fits and (is_wide or _had_eight_bits(array, low, high, step))):
        return 0, step, rounding
    finer = max((high - low) / WHITE, _noise(array) / MOST_NOISE)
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


def _had_eight_bits(array: NDArray[Any], low: float, high: float, step: float) -> bool:
    """Whether it was widened from 8 bits. It then equals that copy, however faint."""
    values = np.append(_sampled(array).clip(low, high), (low, high))
    levels = (values / each for each in (step, 0xFFFF / WHITE))
    return any(np.ptp(e) > 0.5 and np.allclose(e, e.round(), 0, 0.001) for e in levels)


def _sampled(array: NDArray[Any]) -> NDArray[np.float64]:
    return array[:: max(1, len(array) // SAMPLED_ROWS)].astype(float)


def _noise(array: NDArray[Any]) -> float:
    rows = _sampled(array)
    return float(np.median(np.abs(np.diff(rows, axis=1)))) if rows.shape[1] >= BLOCK else 0


def _in_use(array: NDArray[Any]) -> tuple[float, float]:
    """The lowest and highest levels, but for faulty pixels and padding."""
    if min(array.shape[:2]) < BLOCK:
        return array.min().item(), array.max().item()
    planes, pieces = np.atleast_3d(array), []
    for rows in bands(len(array), array.shape[1], BLOCK):
        darkest, lightest = planes[rows].min(axis=2), planes[rows].max(axis=2)
        pieces.append([_ranked(darkest, LEAST_PIXELS - 1), _ranked(lightest, -LEAST_PIXELS)])
    blocks = np.hstack(pieces).T.astype(float)
    while (fewer := _without_faults(planes, blocks)) is not None:
        blocks = fewer
    low, high = blocks.min().item(), blocks.max().item()
    # Where specks are all that there is, they are the picture.
    return (low, high) if low < high else (array.min().item(), array.max().item())


def _without_faults(planes: NDArray[Any], blocks: NDArray[Any]) -> NDArray[Any] | None:
    """Of each block's low and high, those that are left. None if no fault squeezes the levels."""
    levels, usual = np.unique(blocks), np.quantile(blocks, 0.5, method="lower")
    gap = NARROW * np.ptp(levels)
    clusters = np.split(levels, 1 + np.flatnonzero(np.diff(levels) > gap))
    low, high = next((each[0], each[-1]) for each in clusters if each[-1] >= usual)
    rest = blocks[(blocks[:, 0] >= low) & (blocks[:, 1] <= high)]
    if high - low >= gap or np.diff(rest).max(initial=0) <= VISIBLE * _noise(planes):
        return None
    from scipy import ndimage

    beyond = ((planes < low - gap) | (planes > high + gap)).any(axis=2)
    if (saturated := planes.max(axis=2) == np.float32(0xFFFF)).mean() <= SATURATED_SHARE:
        beyond &= ~saturated
    patches, _ = ndimage.label(beyond, np.ones((3, 3)))
    areas = np.bincount(patches[beyond], minlength=1)
    areas[patches[[0, -1]]] = areas[patches[:, [0, -1]]] = 0
    return rest if areas.max() <= SPECK else None


def _ranked(plane: NDArray[Any], rank: int) -> NDArray[Any]:
    """The level of that rank in each block."""
    plane = np.pad(plane, [(0, -side % BLOCK) for side in plane.shape], "reflect")
    blocks = plane.reshape(len(plane) // BLOCK, BLOCK, -1, BLOCK).swapaxes(1, 2)
    return np.partition(blocks.reshape(-1, BLOCK**2), rank, axis=1)[:, rank]
