"""Examples as outlines: edge points with normals, and a mask of where there are no edges.

Lengths are in an outline's own *units*, from the centre of its example's box.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._algebra import even_shares
from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose
from partwise._geometry.warp import Floats, warp
from partwise._model.examples import WHITE
from partwise._model.exemplars import Exemplar
from partwise._simd import kernel
from partwise._simd.arrays import empty, zeros

# The most units along an example's longer side. More keep finer detail, and more noise.
LENGTH = 64
# The units around its box that are included. More demand clear space, which crowding denies.
RIM = 5
# More points fit more surely, and take longer. A multiple of LANES, as is GRID squared.
POINTS = 80
# An edge has this share of the example's steepest slope. Lower keeps faint edges, and noise.
EDGE = 0.3
# A flat place has less than this share. Higher treats light texture as blank.
FLAT = 0.15
# The points of the flat mask along the longer side. More see thinner gaps, and are slower.
GRID = 40
_PAD = RIM + 5

_f = np.float32


class Outlines(NamedTuple):
    used: NDArray[np.int64]  # (outlines,) how many of its points
    points: NDArray[np.float32]  # (outlines, 5, POINTS) x, y, the normal's x, y, and the slope
    flat: NDArray[np.bool_]  # (outlines, GRID, GRID)
    sides: NDArray[np.float64]  # (outlines, 2) height and width
    length: NDArray[np.float64]  # (outlines,) of all edges
    unit: NDArray[np.float64]  # (outlines,) in the example's pixels


def outlines_of(exemplars: Sequence[Exemplar]) -> Outlines:
    count = len(exemplars)
    made = Outlines(
        np.zeros(count, np.int64),
        np.zeros((count, 5, POINTS), _f),
        np.zeros((count, GRID, GRID), bool),
        np.empty((count, 2)),
        np.empty(count),
        np.empty(count),
    )
    for n, exemplar in enumerate(exemplars):
        step = max(1.0, float(exemplar.trimmed.sides.max()) / LENGTH)
        made.sides[n], made.unit[n] = exemplar.sides / step, step * 2**exemplar.octave
        height, width = (np.ceil(made.sides[n]).astype(int) + 2 * _PAD).tolist()
        grey, centre = exemplar.framed()
        octaves = Pyramid.for_step(grey, step).octaves
        levels = warp(octaves, Pose.of(centre, step), (height, width))[0]
        dx, dy = _slopes(levels)
        slope = np.hypot(dx, dy)
        slope /= slope[_PAD - 1 : 1 - _PAD, _PAD - 1 : 1 - _PAD].max() + _f(1e-6)
        edges = _edges(dx, dy, slope)
        made.length[n] = np.sum(1 / np.abs(edges[2:4]).max(axis=0))
        kept = np.argsort(even_shares(0, edges.shape[1]))[:POINTS]
        made.used[n], made.points[n, :, : len(kept)] = len(kept), edges[:, kept]
        if exemplar.opacity is not None and exemplar.plain:
            pose = Pose.of(complex(*exemplar.centre[::-1]), step)
            slope[warp([exemplar.opacity], pose, (height, width))[0] < WHITE / 2] = FLAT
        _mark_flat(slope, made.sides[n], made.flat[n])
        # What shows through a cut-out is no part of it.
        made.flat[n] &= not exemplar.cut_out
    return made


@kernel
def _edges(dx: Floats, dy: Floats, slope: Floats) -> Floats:
    """The slope's sub-pixel maxima across edges, as in Canny's method, as `Outlines.points`."""
    (height, width), edges, count = slope.shape, empty((5, slope.size), _f), 0
    for y in range(_PAD - 1, height + 1 - _PAD):
        for x in range(_PAD - 1, width + 1 - _PAD):
            i, j = (1, 0) if abs(dy[y, x]) > abs(dx[y, x]) else (0, 1)
            before, here, after = slope[y - i, x - j], slope[y, x], slope[y + i, x + j]
            if here >= EDGE and before < here >= after:
                nudge = (after - before) / (2 * (2 * here - before - after))
                length = np.hypot(dx[y, x], dy[y, x])
                edges[0, count] = x + j * nudge + 0.5 - width / 2
                edges[1, count] = y + i * nudge + 0.5 - height / 2
                edges[2, count], edges[3, count] = dx[y, x] / length, dy[y, x] / length
                edges[4, count] = here
                count += 1
    return edges[:, :count]


@kernel
def _mark_flat(slope: Floats, sides: NDArray[np.float64], flat: NDArray[np.bool_]) -> None:
    pitch = (max(sides[0], sides[1]) + 2 * RIM) / GRID
    for row in range(1, GRID - 1):
        for column in range(1, GRID - 1):
            v, u = (row + 0.5 - GRID / 2) * pitch, (column + 0.5 - GRID / 2) * pitch
            if abs(v) <= sides[0] / 2 + RIM and abs(u) <= sides[1] / 2 + RIM:
                y, x, most = int(v + slope.shape[0] / 2), int(u + slope.shape[1] / 2), _f(0)
                for i in range(y - 1, y + 2):
                    most = max(most, slope[i, x - 1], slope[i, x], slope[i, x + 1])
                flat[row, column] = most < _f(FLAT)


@kernel
def _slopes(levels: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Central differences, smoothed along the edge so that aliasing does not rotate them."""
    dx, dy = zeros(levels.shape, _f), zeros(levels.shape, _f)
    for d, weight in enumerate((_f(1), _f(4), _f(6), _f(4), _f(1))):
        for y in range(2, levels.shape[0] - 2):
            for x in range(2, levels.shape[1] - 2):
                dx[y, x] += weight * (levels[y + d - 2, x + 1] - levels[y + d - 2, x - 1])
                dy[y, x] += weight * (levels[y + 1, x + d - 2] - levels[y - 1, x + d - 2])
    return dx, dy
