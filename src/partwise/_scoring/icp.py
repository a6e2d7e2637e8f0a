"""Edge-based ICP: the pose below the search's steps, and how well outline and image then agree.

A point m of the outline lies in the image at

    centre + turn * (m + bend(m) + swell * normal(m)),

in complex numbers, where the bend is a sum of a few cosines and the swell stands for another pen.
In each round every point looks along its normal for an edge of its own direction, and least squares
moves all that is free. The first rounds look far, and are rigid.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._algebra import solved
from partwise._geometry.pose import Points
from partwise._geometry.warp import Floats, Grey, read_levels
from partwise._scoring.outlines import GRID, POINTS, RIM, Outlines
from partwise._simd import summing_kernel
from partwise._simd.arrays import empty, zeros
from partwise._simd.arrays import flat as row_of

_f = np.float32

# How far each round looks, as a share of a fit's reach.
ROUNDS = (1.0, 0.7, 0.5)
# The first so many rounds move only the pose.
RIGID = 1
# Whatever the reach, a round looks from the first to the second of these, in units.
NEAREST = 2
FARTHEST = 6
# A fit is given up if a smaller share of the points finds an edge after the rigid rounds.
HOPELESS = 0.6
# Each cosine's half waves along (y, x).
WAVES = np.array([(i, j) for i in range(4) for j in range(4) if 0 < i + j <= 4] + [(2, 3)])
# The unknowns in order: four of the pose, the swell, and the bend in x and then in y.
POSE, SWELL, BEND, UNKNOWNS = 4, 4, 5, 32
# The deviation expected of the longest waves, beside 1 for a point's place. More bends further.
BENDING = 1.0
# Likewise of the swell.
SWELLING = 0.3
# A point counts half at this many units from its edge.
TOLERANCE = 1.5
# The share of an edge's steepness that it loses at the end of a round's look.
NEARNESS = 0.6
# An edge counts from nothing to in full as the squared cosine of its direction's error rises so,
ALIGNED = (0.5, 0.8)
# and as its slope does, as a share of the slope expected.
STEEP = (0.2, 0.5)
# Likewise a stray edge, where the exemplar is flat, by its slope as a share of the contrast.
STRAY = (0.35, 0.7)
# The share that a point outside the image counts for.
UNSEEN = 0.8

_STIFFNESS = np.concatenate(
    [[0.3] * POSE, [SWELLING**-2], np.tile((WAVES**2).sum(axis=1) / BENDING**2, 2), [1]]
).astype(_f)


class Agreement(NamedTuple):
    found: Floats  # the share of the outline that lies on edges of its own direction
    stray: Floats  # the length of other edges in its box, over the outline's
    bent: Floats  # the bend's energy, for a point
    contrast: Floats  # across the steepest edges, in grey levels


@summing_kernel
def fit(
    image: Grey,
    outlines: Outlines,
    which: NDArray[np.int64],
    poses: tuple[Points, Points, NDArray[np.bool_]],
    reach: NDArray[np.float64],
    signed: bool,
) -> Agreement:
    """Move `poses` in place, each up to about its `reach` in units, to where its outline fits.

    They are the columns of a `Pose` from an outline's units to the image's pixels.
    """
    centres, turns, mirrored = poses
    figures = zeros((4, len(which)), _f)
    terms, waves = zeros((UNKNOWNS, POINTS), _f), empty((len(WAVES), POINTS), _f)
    for n in range(len(which)):
        o = which[n]
        count, half = outlines.used[o], max(outlines.sides[o, 0], outlines.sides[o, 1]) / 2 + RIM
        points, flat = outlines.points[o], outlines.flat[o]
        if mirrored[n]:
            points, flat = _mirrored(points, flat)
        _design(points, half, terms, waves)
        centre, turn, shape = centres[n], turns[n], zeros(UNKNOWNS, _f)
        for step in range(len(ROUNDS) + 1):
            share = ROUNDS[step] if step < len(ROUNDS) else 0.0
            far = min(max(round(share * reach[n]), NEAREST), FARTHEST)
            placed = _placed(points, waves, shape, centre, turn)
            offset, good, inside, contrast = _look(image, placed, points[4], far, signed)
            total = _f(0)
            for i in range(POINTS):
                total += good[i]
            if step == len(ROUNDS) or (step == RIGID and total < HOPELESS * count):
                break
            change = _step(terms, offset, good, shape, POSE if step < RIGID else UNKNOWNS)
            centre += turn * complex(change[0], change[1])
            turn *= 1 + complex(change[2], change[3]) / half
            for k in range(POSE, len(change)):
                shape[k] += change[k]
        for i in range(count):
            near = good[i] / (_f(1) + (offset[i] / _f(TOLERANCE)) ** 2)
            figures[0, n] += (near if inside[i] else _f(UNSEEN)) / _f(count)
        stray = _stray(image, flat, half, shape, centre, turn, contrast)
        figures[1, n] = stray / max(1, outlines.length[o])
        for k in range(BEND, UNKNOWNS):
            figures[2, n] += _STIFFNESS[k] * shape[k] * shape[k] / max(1, count)
        figures[3, n] = contrast
        centres[n], turns[n] = centre, turn
    return Agreement(figures[0], figures[1], figures[2], figures[3])


@summing_kernel
def _mirrored(points: Floats, flat: NDArray[np.bool_]) -> tuple[Floats, NDArray[np.bool_]]:
    turned, flipped = empty(points.shape, _f), empty((GRID, GRID), np.bool_)
    for k in range(len(points)):
        for i in range(POINTS):
            turned[k, i] = -points[k, i] if k == 0 or k == 2 else points[k, i]
    for row in range(GRID):
        for column in range(GRID):
            flipped[row, column] = flat[row, GRID - 1 - column]
    return turned, flipped


@summing_kernel
def _cosines(places: Floats, half: float) -> Floats:
    """Of 0 to 3 half waves across the outline."""
    out = empty((4, len(places)), _f)
    for i in range(len(places)):
        t = places[i] / _f(half)
        first = t * (_f(0.5) * t * t - _f(1.5))  # within 0.02 of the cosine, and vectorised
        out[1, i], out[2, i] = first, _f(2) * first * first - _f(1)
        out[0, i], out[3, i] = 1, first * (_f(4) * first * first - _f(3))
    return out


@summing_kernel
def _design(points: Floats, half: float, terms: Floats, waves: Floats) -> None:
    """How far each unknown moves each point along its normal."""
    x, y, nx, ny = points[0], points[1], points[2], points[3]
    for i in range(POINTS):
        terms[0, i], terms[1, i], terms[SWELL, i] = nx[i], ny[i], 1
        terms[2, i] = (x[i] * nx[i] + y[i] * ny[i]) / _f(half)
        terms[3, i] = (x[i] * ny[i] - y[i] * nx[i]) / _f(half)
    down, across = _cosines(y, half), _cosines(x, half)
    for k in range(len(WAVES)):
        rows, columns = down[WAVES[k, 0]], across[WAVES[k, 1]]
        wave, right, lower = waves[k], terms[BEND + k], terms[BEND + len(WAVES) + k]
        for i in range(len(wave)):
            wave[i] = rows[i] * columns[i]
            right[i], lower[i] = wave[i] * nx[i], wave[i] * ny[i]


@summing_kernel
def _placed(points: Floats, waves: Floats, shape: Floats, centre: complex, turn: complex) -> Floats:
    """Each point's x and y in the image, and those of a unit along its normal."""
    out, cosine, sine = empty((4, points.shape[1]), _f), _f(turn.real), _f(turn.imag)
    copy, source = row_of(out), row_of(points)
    for i in range(len(copy)):
        copy[i] = source[i]
    x, y, nx, ny = out[0], out[1], out[2], out[3]
    for k in range(len(WAVES)):
        wave, right, lower = waves[k], shape[BEND + k], shape[BEND + len(WAVES) + k]
        for i in range(len(wave)):
            x[i] += right * wave[i]
            y[i] += lower * wave[i]
    for i in range(len(x)):
        u, v = x[i] + shape[SWELL] * nx[i], y[i] + shape[SWELL] * ny[i]
        x[i], y[i] = (
            _f(centre.real) + cosine * u - sine * v,
            _f(centre.imag) + sine * u + cosine * v,
        )
        nx[i], ny[i] = cosine * nx[i] - sine * ny[i], sine * nx[i] + cosine * ny[i]
    return out


@summing_kernel
def _look(
    image: Grey, placed: Floats, slopes: Floats, far: int, signed: bool
) -> tuple[Floats, Floats, NDArray[np.bool_], float]:
    """How far along each normal its edge is, how good, whether in the image; and the contrast."""
    x, y, dx, dy = placed[0], placed[1], placed[2], placed[3]
    offset, steep = _steepest(_along(image, placed, 2 * far + 3), signed)
    # The slope along the edge, over a longer base, says how far its direction is out.
    along = empty(placed.shape, _f)
    for i in range(len(x)):
        along[0, i], along[1, i] = x[i] + offset[i] * dx[i], y[i] + offset[i] * dy[i]
        along[2, i], along[3, i] = _f(-3) * dy[i], _f(3) * dx[i]
    beside = _along(image, along, 2)
    good, inside = empty(len(x), _f), empty(len(x), np.bool_)
    (height, width), squares, products = image.shape, _f(1e-3), _f(1e-3)
    for i in range(len(x)):
        inside[i] = (x[i] >= 0) & (x[i] <= width) & (y[i] >= 0) & (y[i] <= height)
        askew = (beside[1, i] - beside[0, i]) / _f(1.5)
        square = steep[i] ** 2 / (steep[i] ** 2 + askew**2 + _f(1e-3))
        good[i] = _ramp(square, ALIGNED) * _f(inside[i])
        squares += good[i] * steep[i] ** 2
        products += good[i] * steep[i] * slopes[i]
    contrast = squares / products
    for i in range(len(x)):
        good[i] *= _ramp(steep[i] / (contrast * slopes[i] + _f(1e-3)), STEEP)
    return offset, good, inside, float(contrast)


@summing_kernel
def _along(image: Grey, placed: Floats, count: int) -> Floats:
    """The levels at `count` steps about each point, as (count, points)."""
    x, y, dx, dy = placed[0], placed[1], placed[2], placed[3]
    xs, ys = empty((count, len(x)), _f), empty((count, len(x)), _f)
    for k in range(count):
        steps = _f(k - (count - 1) / 2)
        for i in range(len(x)):
            xs[k, i] = x[i] + steps * dx[i]
        for i in range(len(x)):
            ys[k, i] = y[i] + steps * dy[i]
    levels, out = read_levels(image, row_of(xs), row_of(ys)), row_of(xs)
    for i in range(len(out)):
        out[i] = levels[i]
    return xs


@summing_kernel
def _steepest(levels: Floats, signed: bool) -> tuple[Floats, Floats]:
    """Where from its middle each line rises most steeply, near ones favoured; and by how much."""
    far, count = (len(levels) - 3) // 2, levels.shape[1]
    for k in range(2 * far + 1):
        line, later = levels[k], levels[k + 2]
        for i in range(count):
            line[i] = later[i] - line[i] if signed else abs(later[i] - line[i])
    best, where = zeros(count, _f), zeros(count, _f)
    for k in range(2 * far + 1):
        favour, line = _f(1 - NEARNESS * ((k - far) / (far + 1)) ** 2), levels[k]
        for i in range(count):
            better = favour * line[i] > best[i]
            where[i], best[i] = (
                _f(k - far) if better else where[i],
                favour * line[i] if better else best[i],
            )
    offset, steep = empty(count, _f), empty(count, _f)
    for i in range(count):
        k = int(where[i]) + far
        offset[i], steep[i] = where[i], max(levels[k, i], _f(0))
        if 0 < k < 2 * far:
            before, after = levels[k - 1, i], levels[k + 1, i]
            curve = max(_f(2) * steep[i] - before - after, abs(after - before) + _f(1e-3))
            offset[i] += (after - before) / (_f(2) * curve)
    return offset, steep


@summing_kernel
def _ramp(value: np.float32, ends: tuple[float, float]) -> np.float32:
    share = (value - _f(ends[0])) * _f(1 / (ends[1] - ends[0]))
    share = share if share > 0 else _f(0)
    return share if share < 1 else _f(1)


@summing_kernel
def _step(terms: Floats, offset: Floats, good: Floats, shape: Floats, count: int) -> Floats:
    """The least-squares change in the first `count` unknowns."""
    curvature, slope = empty((count, count), _f), empty(count, _f)
    weighted = empty(POINTS, _f)
    for j in range(count):
        total = -_STIFFNESS[j] * shape[j]
        for i in range(POINTS):
            weighted[i] = good[i] * terms[j, i]
            total += weighted[i] * offset[i]
        slope[j] = total
        for k in range(j + 1):
            total = _f(0)
            for i in range(POINTS):
                total += weighted[i] * terms[k, i]
            curvature[j, k] = total
        curvature[j, j] += _STIFFNESS[j]
    return solved(curvature, slope)


@summing_kernel
def _stray(
    image: Grey,
    flat: NDArray[np.bool_],
    half: float,
    shape: Floats,
    centre: complex,
    turn: complex,
    contrast: float,
) -> float:
    """The length of the image's edges where the outline's example is flat."""
    pitch, cosine, sine = 2 * half / GRID, _f(turn.real), _f(turn.imag)
    places = empty(GRID, _f)
    for i in range(GRID):
        places[i] = (i + 0.5) * pitch - half
    cosines, bends = _cosines(places, half), zeros((2, 4, GRID), _f)
    for k in range(len(WAVES)):
        for i in range(GRID):
            bends[0, WAVES[k, 0], i] += shape[BEND + k] * cosines[WAVES[k, 1], i]
            bends[1, WAVES[k, 0], i] += shape[BEND + len(WAVES) + k] * cosines[WAVES[k, 1], i]
    xs, ys = empty((GRID, GRID), _f), empty((GRID, GRID), _f)
    for row in range(GRID):
        a, b, c = cosines[1, row], cosines[2, row], cosines[3, row]
        for i in range(GRID):
            u = (
                places[i]
                + bends[0, 0, i]
                + a * bends[0, 1, i]
                + b * bends[0, 2, i]
                + c * bends[0, 3, i]
            )
            v = (
                places[row]
                + bends[1, 0, i]
                + a * bends[1, 1, i]
                + b * bends[1, 2, i]
                + c * bends[1, 3, i]
            )
            xs[row, i] = _f(centre.real) + cosine * u - sine * v
            ys[row, i] = _f(centre.imag) + sine * u + cosine * v
    every = read_levels(image, row_of(xs), row_of(ys))
    total, wanted = _f(0), row_of(flat)
    for i in range(GRID * (GRID - 2)):
        dx, dy = every[i + GRID + 1] - every[i + GRID - 1], every[i + 2 * GRID] - every[i]
        total += _f(wanted[i + GRID]) * _ramp(np.sqrt(dx * dx + dy * dy) / _f(contrast), STRAY)
    # An edge shows in about two points of each row that crosses it.
    return float(total) * pitch / 2
