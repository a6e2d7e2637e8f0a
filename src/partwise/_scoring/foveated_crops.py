"""Foveated crops: a box and its surroundings in a small square, sharp only in the middle.

Along each axis of the box's own frame, the point u of a crop shows the point
SLOPE * u / (1 - CURVE * u^2), in half sides from the box's centre. The CNN sees u from -1 to 1,
which is 3.5 times the box. The CNN's input is a crop resampled to SAMPLES x SAMPLES, which training
may also warp.
"""

import numpy as np
from numpy.typing import NDArray

from partwise._features.cells import NORMALISING_RADIUS, normalise, pool_gradients
from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose
from partwise._geometry.warp import Grey, as_grey, warp
from partwise._model.cnn import PIXELS, SIDE
from partwise._model.leaves import ORIENTATIONS
from partwise._simd import inlined_kernel, kernel
from partwise._simd.arrays import empty, zeros

SLOPE = 1.5
CURVE = 0.57
# A crop reaches this u, which leaves room to warp it.
REACH = 1.08
# A pixel of a crop is the mean of at least this many of the image's along each axis.
LEAST_SPAN = 1.5
# A turned box is rectified with up to this many pixels on its shorter side. More take longer.
RECTIFIED = 40
# The samples along each side of an input: two to a cell, and one more on either side.
SAMPLES = 2 * SIDE + 3
# Cells are multiplied by UNIT, less USUAL, so that they lie about zero and within one.
UNIT = 1 / 96
USUAL = 0.25

FoveatedCrops = NDArray[np.uint8]  # (n, PIXELS, PIXELS)
CnnInputs = NDArray[np.float32]  # (n, SAMPLES, SAMPLES) grey levels


def _shown(u: NDArray[np.floating]) -> NDArray[np.floating]:
    return SLOPE * u / (1 - CURVE * u**2)


# In half sides from the centre of the box: the edges of a crop's pixels, their middles, and (y, x)
# of each sample of an unwarped input.
EDGES = _shown(np.linspace(-REACH, REACH, PIXELS + 1))
MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2
STRAIGHT = _shown(np.linspace(-1, 1, SAMPLES, dtype=np.float32))[np.mgrid[:SAMPLES, :SAMPLES]]


def foveated_crops(image: Pyramid, pose: Pose, sides: NDArray[np.float64]) -> FoveatedCrops:
    """Of boxes in their own frames. Beyond the image, its border goes on."""
    out, upright = np.empty((len(pose), PIXELS, PIXELS), np.uint8), pose.turn == 1
    # An upright box needs no rectifying, so the image is read in place.
    out[upright] = _upright_crops(image.octaves[0], pose.centre[upright], sides[upright])
    out[upright & pose.mirrored] = out[upright & pose.mirrored, :, ::-1]
    for n in np.flatnonzero(~upright):
        step = max(1.0, sides[n].min() / RECTIFIED)
        height, width = np.ceil(EDGES[-1] * sides[n] / step).astype(int).tolist()
        rectified = as_grey(warp(image.octaves, pose[[n]].scaled(step), (height, width))[0])
        out[n] = _upright_crops(rectified, np.array([width + 1j * height]) / 2, sides[[n]] / step)
    return out


def _upright_crops(
    image: Grey, centres: NDArray[np.complex128], sides: NDArray[np.float64]
) -> FoveatedCrops:
    edges = np.column_stack([centres.real, centres.imag])[..., None]
    out = np.empty((len(centres), PIXELS, PIXELS), np.uint8)
    _average(image, edges + sides[:, ::-1, None] / 2 * EDGES, out)
    return out


def inputs_at(crops: FoveatedCrops, ys: NDArray[np.float32], xs: NDArray[np.float32]) -> CnnInputs:
    """Each crop at the given points, which are in half sides, as (n, SAMPLES, SAMPLES).

    One set of points may serve for all.
    """
    out = np.empty((len(crops), SAMPLES, SAMPLES), np.float32)
    _sample(crops, *(each.reshape(-1, SAMPLES**2) for each in (ys, xs, out)))
    return out


def straight_inputs(crops: FoveatedCrops) -> CnnInputs:
    return inputs_at(crops, *STRAIGHT)


def cells_of(inputs: CnnInputs, signed: bool) -> NDArray[np.float32]:
    """As (n, SIDE, SIDE, ORIENTATIONS)."""
    out = np.empty((len(inputs), SIDE, SIDE * ORIENTATIONS), np.float32)
    _cells(inputs, 1 if signed else 2, out)
    return out.reshape(-1, SIDE, SIDE, ORIENTATIONS)


@kernel
def _average(image: Grey, edges: NDArray[np.float64], out: FoveatedCrops) -> None:
    """First down each column of the image, and then, turned over, along each row."""
    height, width = image.shape
    line, total = empty(width, np.float32), empty(PIXELS, np.float32)
    columns = empty((width, PIXELS), np.float32)
    for n in range(len(out)):
        left = int(_span(edges[n, 0, 0], edges[n, 0, 1], width)[0])
        right = int(np.ceil(_span(edges[n, 0, -2], edges[n, 0, -1], width)[1]))
        used, turned = line[left:right], columns[left:right]
        for y in range(PIXELS):
            _mean(image, _span(edges[n, 1, y], edges[n, 1, y + 1], height), left, used)
            for x in range(len(used)):
                turned[x, y] = used[x]
        for x in range(PIXELS):
            _mean(columns, _span(edges[n, 0, x], edges[n, 0, x + 1], width), 0, total)
            for y in range(PIXELS):
                out[n, y, x] = np.int32(total[y] + np.float32(0.5))


@inlined_kernel
def _mean(rows: NDArray, span: tuple[float, float], left: int, out: NDArray[np.float32]) -> None:
    (low, high), start = span, np.uint64(left)
    for x in range(len(out)):
        out[x] = 0
    for row in range(np.uint64(low), np.uint64(np.ceil(high))):
        share = np.float32((min(row + 1.0, high) - max(float(row), low)) / (high - low))
        for x in range(np.uint64(len(out))):
            out[x] += share * np.float32(rows[row, start + x])


@inlined_kernel
def _span(low: float, high: float, length: int) -> tuple[float, float]:
    """The stretch of the image that a pixel of a crop is the mean of."""
    more = max(0.0, LEAST_SPAN - (high - low)) / 2
    return min(max(low - more, 0.0), length - 1.0), min(max(high + more, 1.0), float(length))


@kernel
def _sample(
    crops: FoveatedCrops,
    ys: NDArray[np.float32],
    xs: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    rows, columns = empty(ys.shape[1], np.float32), empty(xs.shape[1], np.float32)
    for n in range(len(out)):
        for i in range(len(rows) if n < len(ys) else 0):
            rows[i], columns[i] = _pixel(ys[n, i]), _pixel(xs[n, i])
        for i in range(len(rows)):
            y, x = np.uint32(rows[i]), np.uint32(columns[i])
            down, across = rows[i] - np.float32(y), columns[i] - np.float32(x)
            a, b = np.float32(crops[n, y, x]), np.float32(crops[n, y, x + 1])
            c, d = (
                np.float32(crops[n, y + 1, x]),
                np.float32(crops[n, y + 1, x + 1]),
            )
            upper, lower = a + across * (b - a), c + across * (d - c)
            out[n, i] = upper + down * (lower - upper)


@inlined_kernel
def _pixel(point: np.float32) -> np.float32:
    slope, middle = np.float32(SLOPE), np.float32((PIXELS - 1) / 2)
    half_u = point / (slope + np.sqrt(slope * slope + np.float32(4 * CURVE) * point * point))
    pixel = middle + half_u * np.float32(PIXELS / REACH)
    return min(max(pixel, np.float32(0)), np.float32(PIXELS - 1.001))


@kernel
def _cells(inputs: CnnInputs, turns: int, out: NDArray[np.float32]) -> None:
    side, rim = SIDE + 2 * NORMALISING_RADIUS, 2 * NORMALISING_RADIUS + 1
    samples = zeros((2 * side + 4, 2 * side + 4), np.float32)
    histograms = empty((side, side * ORIENTATIONS), np.float32)
    energy, cells = empty((side, side), np.float32), empty(out.shape[1:], np.int16)
    end = rim + SAMPLES
    for n in range(len(inputs)):
        for y, x in np.ndindex(SAMPLES, SAMPLES):
            samples[rim + y, rim + x] = inputs[n, y, x]
        pool_gradients(samples, (rim, end - 1, rim, end - 1), turns, histograms, energy)
        normalise(histograms, energy, cells)
        for y in range(SIDE):
            for i in range(out.shape[2]):
                out[n, y, i] = np.float32(UNIT) * cells[y, i] - np.float32(USUAL)
