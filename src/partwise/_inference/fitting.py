"""Fitting an outline to an image: the pose below the search's steps, and how well the two agree.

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
from partwise._evidence.pyramid import Grey
from partwise._evidence.warps import level_at
from partwise._inference.outlines import GRID, POINTS, RIM, Outlines
from partwise._vectors import summing_kernel

Floats = NDArray[np.float32]
_f = np.float32

# How far each round looks, as a share of a fit's reach, and how many are rigid.
ROUNDS, RIGID = (1.0, 0.7, 0.7, 0.45), 2
NEAREST, FARTHEST = 2, 6
# A fit is given up if a smaller share of the points finds an edge in the last rigid round.
HOPELESS = 0.6
# Each cosine's waves along (y, x). Unknowns are the pose, the swell, and the bend in x and in y.
WAVES = np.array([(i, j) for i in range(4) for j in range(4) if 0 < i + j <= 4] + [(2, 3)])
POSE, SWELL, BEND = 4, 4, 5
UNKNOWNS = 32
# The deviations expected of the longest waves and of the swell, beside that of a point's place.
BENDING, SWELLING = 1.0, 0.3
# A point counts for 0.6 at this many units from its edge.
TOLERANCE = 1.0
# A slope in a flat place is stray from this share of the outline's own.
STRAY = 0.35
# The share that a point outside the image counts for.
UNSEEN = 0.8

_STIFFNESS = np.concatenate(
    [[0.3] * POSE, [SWELLING**-2], np.tile((WAVES**2).sum(axis=1) / BENDING**2, 2), [1]]
).astype(_f)


class Poses(NamedTuple):
    centre: NDArray[np.complex128]  # x + iy
    turn: NDArray[np.complex128]  # where a unit to the right goes
    mirrored: NDArray[np.bool_]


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
    poses: Poses,
    reach: NDArray[np.float64],
    signed: bool,
) -> Agreement:
    """Move `poses`, each up to about its `reach` in units, to where its outline fits best."""
    figures = np.zeros((4, len(which)), _f)
    terms, seen = np.zeros((UNKNOWNS, POINTS), _f), np.empty((POINTS, 3), _f)
    waves = np.empty((POINTS, len(WAVES)), _f)
    for n, o in enumerate(which):
        points, half = outlines.points[o, : outlines.count[o]], outlines.sides[o].max() / 2 + RIM
        centre, turn, flip = poses.centre[n], poses.turn[n], -1 if poses.mirrored[n] else 1
        _design(points, half, flip, terms, waves)
        shape, hopeful = np.zeros(UNKNOWNS, _f), len(points) > 0
        for step, share in enumerate(ROUNDS):
            far = min(max(round(share * reach[n]), NEAREST), FARTHEST)
            _look(image, points, waves, shape, (centre, turn, flip), far, signed, seen)
            if step == RIGID - 1 and seen[: len(points), 1].sum() < HOPELESS * len(points):
                hopeful = False
                break
            change = _step(terms, seen[: len(points)], shape, POSE if step < RIGID else UNKNOWNS)
            centre += turn * complex(change[0], change[1])
            turn *= 1 + complex(change[2], change[3]) / half
            shape[POSE : len(change)] += change[POSE:]
        pose = centre, turn, flip
        contrast = _look(image, points, waves, shape, pose, NEAREST, signed, seen)
        for i in range(len(points)):
            near = seen[i, 1] * np.exp(-((seen[i, 0] / TOLERANCE) ** 2) / 2)
            figures[0, n] += (UNSEEN if seen[i, 2] < 0 else near) / len(points)
        if hopeful:
            stray = _stray(image, outlines.flat[o], half, shape, pose, contrast)
            figures[1, n] = stray / outlines.length[o]
        else:
            figures[1, n] = 1
        figures[2, n] = (_STIFFNESS * shape * shape)[BEND:].sum() / max(1, len(points))
        figures[3, n] = contrast
        poses.centre[n], poses.turn[n] = centre, turn
    return Agreement(figures[0], figures[1], figures[2], figures[3])


@summing_kernel
def _cosines(place: float, half: float) -> tuple[float, float, float, float]:
    """Of 0 to 3 half waves across the outline."""
    first = np.cos(_f(np.pi / 2 * (place / half + 1)))
    return _f(1), first, _f(2) * first * first - _f(1), first * (_f(4) * first * first - _f(3))


@summing_kernel
def _design(points: Floats, half: float, flip: int, terms: Floats, waves: Floats) -> None:
    """How far each unknown moves each point along its normal."""
    for i in range(len(points)):
        x, y, nx, ny = flip * points[i, 0], points[i, 1], flip * points[i, 2], points[i, 3]
        terms[0, i], terms[1, i], terms[SWELL, i] = nx, ny, 1
        terms[2, i], terms[3, i] = (x * nx + y * ny) / half, (x * ny - y * nx) / half
        down, across = _cosines(y, half), _cosines(x, half)
        for k in range(len(WAVES)):
            wave = waves[i, k] = down[WAVES[k, 0]] * across[WAVES[k, 1]]
            terms[BEND + k, i], terms[BEND + len(WAVES) + k, i] = wave * nx, wave * ny


@summing_kernel
def _look(
    image: Grey,
    points: Floats,
    waves: Floats,
    shape: Floats,
    pose: tuple[complex, complex, int],
    far: int,
    signed: bool,
    seen: Floats,
) -> float:
    """The contrast; and in `seen`, how far along each normal the edge is, how good, and how steep.

    The steepness is negative outside the image.
    """
    centre, turn, flip = pose
    line, squares, products = np.empty(2 * FARTHEST + 5, _f), _f(1e-3), _f(1e-3)
    for i in range(len(points)):
        normal = complex(flip * points[i, 2], points[i, 3])
        x, y = flip * points[i, 0], points[i, 1]
        for k in range(len(WAVES)):
            x += waves[i, k] * shape[BEND + k]
            y += waves[i, k] * shape[BEND + len(WAVES) + k]
        at, along = centre + turn * (complex(x, y) + shape[SWELL] * normal), turn * normal
        x, y, dx, dy = _f(at.real), _f(at.imag), _f(along.real), _f(along.imag)
        if not (0 <= x <= image.shape[1] and 0 <= y <= image.shape[0]):
            seen[i, 0], seen[i, 1], seen[i, 2] = 0, 0, -1
            continue
        for k in range(2 * far + 3):
            line[k] = level_at(image, x + _f(k - far - 1) * dx, y + _f(k - far - 1) * dy)
        best, where = _f(0), far
        for k in range(2 * far + 1):
            line[k] = line[k + 2] - line[k] if signed else abs(line[k + 2] - line[k])
            merit = line[k] * (_f(1) - _f(0.6) * (_f(k - far) / _f(far + 1)) ** 2)
            where, best = (k, merit) if merit > best else (where, best)
        offset, steep = _f(where - far), max(line[where], _f(0))
        if 0 < where < 2 * far:
            before, after = line[where - 1], line[where + 1]
            curve = max(_f(2) * steep - before - after, abs(after - before) + _f(1e-3))
            offset += (after - before) / (_f(2) * curve)
        # The slope along the edge, over a longer base, says how far its direction is out.
        x, y, dx, dy = x + offset * dx, y + offset * dy, _f(1.5) * dx, _f(1.5) * dy
        askew = (level_at(image, x - dy, y + dx) - level_at(image, x + dy, y - dx)) / _f(1.5)
        square = steep * steep / (steep * steep + askew * askew + _f(1e-3))
        good = min(max((square - _f(0.6)) / _f(0.25), _f(0)), _f(1))
        seen[i, 0], seen[i, 1], seen[i, 2] = offset, good, steep
        squares += good * steep * steep
        products += good * steep * points[i, 4]
    contrast = squares / products
    for i in range(len(points)):
        share = seen[i, 2] / (contrast * points[i, 4])
        seen[i, 1] *= min(max((share - _f(0.2)) / _f(0.3), _f(0)), _f(1))
    return contrast


@summing_kernel
def _step(terms: Floats, seen: Floats, shape: Floats, count: int) -> Floats:
    """The least-squares change in the first `count` unknowns."""
    curvature, slope = np.empty((count, count), _f), np.empty(count, _f)
    weighted = np.zeros(POINTS, _f)
    for j in range(count):
        total = -_STIFFNESS[j] * shape[j]
        for i in range(len(seen)):
            weighted[i] = seen[i, 1] * terms[j, i]
            total += weighted[i] * seen[i, 0]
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
    pose: tuple[complex, complex, int],
    contrast: float,
) -> float:
    """The length of the image's edges where the outline's example is flat."""
    (centre, turn, flip), pitch = pose, 2 * half / GRID
    places = ((np.arange(GRID) + 0.5) * pitch - half).astype(_f)
    cosines, levels = np.empty((4, GRID), _f), np.empty((GRID, GRID), _f)
    for i in range(GRID):
        cosines[0, i], cosines[1, i], cosines[2, i], cosines[3, i] = _cosines(places[i], half)
    rows = np.flatnonzero(flat.sum(axis=1))
    if not len(rows):
        return 0.0
    x, y = np.empty(GRID, _f), np.empty(GRID, _f)
    across, down = _f(turn.real), _f(turn.imag)
    for row in range(max(0, rows[0] - 1), min(GRID, rows[-1] + 2)):
        x[:], y[:] = places, places[row]
        for k in range(len(WAVES)):
            wave = cosines[WAVES[k, 0], row]
            right, lower = wave * shape[BEND + k], wave * shape[BEND + len(WAVES) + k]
            for i in range(GRID):
                x[i] += right * cosines[WAVES[k, 1], i]
                y[i] += lower * cosines[WAVES[k, 1], i]
        for i in range(GRID):
            u = _f(centre.real) + across * x[i] - down * y[i]
            levels[row, i] = level_at(image, u, _f(centre.imag) + down * x[i] + across * y[i])
    total = _f(0)
    for row in range(max(1, rows[0]), min(GRID - 1, rows[-1] + 1)):
        for i in range(1, GRID - 1):
            if flat[row, i if flip > 0 else GRID - 1 - i]:
                dx = levels[row, i + 1] - levels[row, i - 1]
                dy = levels[row + 1, i] - levels[row - 1, i]
                share = np.sqrt(dx * dx + dy * dy) / _f(contrast)
                total += min(max((share - _f(STRAY)) / _f(STRAY), _f(0)), _f(1))
    # An edge shows in about two points of each row that crosses it.
    return total * pitch / 2
