"""Stencils: where a posed example's edges lie, and which way they face, at a low resolution."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._algebra import even_shares
from partwise._features.directions import AXES, REACH, UNIT, directions, filters_of
from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose
from partwise._geometry.warp import Floats, Grey, as_grey, warp
from partwise._model.examples import WHITE
from partwise._model.exemplars import Exemplar
from partwise._model.poses import TURNS, ZOOMS
from partwise._table import Table

# A shape spans from this many pixels to twice as many, in the halving where it is screened. More
# tell it from clutter more surely, take longer, and allow less between two poses.
SPAN = 13.0
# That is the geometric mean of its sides, but its length is at most this many times as much.
STRETCH = 3.0
# The blur there, in pixels: for the smaller half of those spans, and for the larger.
BLURS = 0.7, 1.0
# The taps that every place gets, those that the likelier get too, and those for the likeliest. The
# sum of the first two lots fits 8 bits, and so does that of the third.
LOTS = 14, 28, 42
# A direction's taps count as if it had this share of all the edges more. Less favours rare ones.
RARE = 0.1
# An edge has this share of the example's steepest slope. Lower keeps faint edges, and noise.
EDGE = 0.25
# A slope counts half at about this share of that. Lower finds paler copies, and more grain.
FAINT = 0.08
# A pose needs no stencil if one of the last so many has this share of its own score on it.
COMPARED = 300
SAME = 0.9
# The steps between poses are split until a stencil keeps this score halfway to the next, or into
# at most so many. Higher loses fewer copies in clutter, and makes more stencils.
HALFWAY = 0.66
FINEST = 3
# The poses that are drawn at a time, and so stay in the cache.
BATCH = 16


@dataclass(frozen=True, eq=False)
class Stencils(Table):
    """In each lot, the taps that are added come before those that are subtracted."""

    taps: NDArray[np.int64]  # (n, sum(LOTS), 3) the row, the axis and the column
    added: NDArray[np.int64]  # (n, len(LOTS)) how many are
    own: NDArray[np.float64]  # (n, len(LOTS)) the example's own sum, up to the end of each lot
    middle: NDArray[np.complex128]  # of the example's box, in pixels from the corner of tap (0, 0)


def resolution_for(exemplar: Exemplar, scale: float) -> tuple[int, float]:
    """The halvings of the image, and the blur, for instances of about `scale` times its size."""
    sides = exemplar.figure[1] * 2**exemplar.octave * scale
    span = max(math.sqrt(sides.prod()), sides.max() / STRETCH)
    octave, larger = divmod(max(0, math.floor(2 * math.log2(span / SPAN))), 2)
    return octave, BLURS[larger]


def faint_slope(exemplar: Exemplar, scale: float, blur: float) -> float:
    """A power of two, so that classes share their directions."""
    pose = Pose.of(0, scale)
    *_, slopes = _edges(exemplar, pose, _rendered(exemplar, pose, _side(exemplar, pose)), blur)
    return 2.0 ** round(math.log2(max(FAINT * slopes.max(), 1 / 16)))


def splits_for(exemplar: Exemplar, scale: float, blur: float, faint: float) -> int:
    """Long shapes and fine patterns need finer steps of angle and size than posed templates."""
    halves = np.append(0, 0.5 / np.arange(1, FINEST))
    turn = scale * 2 ** (halves / ZOOMS) * np.exp(2j * np.pi * halves / TURNS)
    poses = Pose.of(0 * turn, turn)
    stencils, seen, offsets, signs = _made(exemplar, poses, _side(exemplar, poses), blur, faint)
    scores = seen[1:, offsets[0]] @ signs[0] / stencils.own[0, -1]
    return int(np.argmax(np.append(scores >= HALFWAY, True))) + 1


def stencils_of(
    exemplar: Exemplar, poses: Pose, blur: float, faint: float
) -> tuple[NDArray[np.intp], Stencils]:
    """Those `poses` that symmetry does not make equal to an earlier one, and their stencils.

    A pose takes the example's pixels to those that are screened.
    """
    side, lots, kept = _side(exemplar, poses), [], list[int]()
    offsets, shares = np.empty((len(poses), sum(LOTS)), int), np.empty((len(poses), sum(LOTS)))
    for first in range(0, len(poses), BATCH):
        stencils, seen, own, signs = _made(
            exemplar, poses[first : first + BATCH], side, blur, faint
        )
        lots.append(stencils)
        for n, view in enumerate(seen):
            some = slice(max(0, len(kept) - COMPARED), len(kept))
            if not (np.einsum("ij,ij->i", shares[some], view[offsets[some]]) >= SAME).any():
                offsets[len(kept)], shares[len(kept)] = own[n], signs[n] / stencils.own[n, -1]
                kept.append(first + n)
    return np.array(kept), Stencils.concatenate(lots)[kept]


def _made(
    exemplar: Exemplar, poses: Pose, side: int, blur: float, faint: float
) -> tuple[Stencils, NDArray[np.int8], NDArray[np.intp], NDArray[np.intp]]:
    """With each one's own directions, in one row; where in that its taps are; and their signs."""
    levels, count = _rendered(exemplar, poses, side), len(poses)
    owner, place, way, _ = _edges(exemplar, poses, levels, blur)
    # Rare directions count more, or ruled lines would have most of a box's score.
    axis = way % AXES + AXES * owner
    weights = 1 / (np.bincount(axis)[axis] + RARE * np.bincount(owner)[owner])
    running = (weights / np.bincount(owner, weights)[owner]).cumsum()
    luck = even_shares(1, sum(LOTS))
    chosen = np.searchsorted(running, np.arange(count)[:, None] + luck)
    lot = np.repeat(np.arange(len(LOTS)), LOTS)
    order = np.argsort(2 * lot + (way[chosen] >= AXES), axis=1, kind="stable")
    chosen = np.take_along_axis(chosen, order, 1)
    (rows, columns), (back, axes) = np.divmod(place[chosen], side), np.divmod(way[chosen], AXES)

    seen = _seen(levels, blur, faint).reshape(count, -1)
    offsets, signs = (rows * AXES + axes) * side + columns, 1 - 2 * back
    terms, starts = signs * np.take_along_axis(seen, offsets, 1), np.cumsum((0, *LOTS[:-1]))
    stencils = Stencils(
        np.stack([rows - side // 2, axes, columns - side // 2], axis=2),
        np.add.reduceat(1 - back, starts, axis=1),
        np.add.reduceat(terms, starts, axis=1, dtype=float).cumsum(axis=1).clip(UNIT),
        poses.to_image(_aside(exemplar) * 2**exemplar.octave) + 0.5 + 0.5j,
    )
    return stencils, seen, offsets, signs


def _edges(
    exemplar: Exemplar, poses: Pose, levels: Floats, blur: float
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp], Floats]:
    """The ridges of the slope: each one's square, its place there, its eighth of a turn, its slope.

    Every square has at least one.
    """
    (count, side, _), (dx, dy) = levels.shape, _gradients(levels, blur)
    slope = np.sqrt(dx * dx + dy * dy).reshape(count, -1)
    known = (slope * _own(exemplar, poses, side)).ravel()
    known[known.reshape(count, -1).argmax(axis=1) + side**2 * np.arange(count)] += 1e-3
    steepest = known.reshape(count, -1).max(axis=1).repeat(side**2)
    at = np.flatnonzero(known >= EDGE * steepest)
    way = np.rint(np.arctan2(dy.flat[at], dx.flat[at]) * (AXES / np.pi)).astype(int) % (2 * AXES)
    step = (side * np.array([0, 1, 1, 1]) + (1, 1, 0, -1))[way % AXES]
    beside = np.maximum(slope.take(at - step, mode="clip"), slope.take(at + step, mode="clip"))
    ridge = (known[at] >= beside) | (known[at] == steepest[at])
    return *np.divmod(at[ridge], side**2), way[ridge], known[at[ridge]]


def _own(exemplar: Exemplar, poses: Pose, side: int) -> NDArray[np.bool_]:
    """Where in each square, as one row, the edges are the example's own."""
    back, sides = _backwards(exemplar, poses), exemplar.figure[1]
    steps = np.arange(side, dtype=np.float32) - side // 2
    right = (back.to_image(1.0) - back.centre).astype(np.complex64)[:, None, None]
    down = (1j * back.turn).astype(np.complex64)[:, None, None]
    # A drawing's outer edges lie on its paper. What is around a photograph is unknown.
    rim = (REACH if exemplar.plain else -REACH) * np.abs(down)
    tall, wide = (np.maximum(each / 2 + rim, each / 4).astype(np.float32) for each in sides)
    own = abs(right.imag * steps + down.imag * steps[:, None]) <= tall
    own &= abs(right.real * steps + down.real * steps[:, None]) <= wide
    if exemplar.opacity is not None and not exemplar.plain:
        centre = complex(*exemplar.centre[::-1])
        opaque = _drawn(exemplar.opacity, centre, back, side) > 0.9 * WHITE
        own &= opaque | ~opaque.any()
    return own.reshape(len(poses), -1)


def _seen(levels: Floats, blur: float, faint: float) -> NDArray[np.int8]:
    """The directions in each square."""
    sheet, side = as_grey(levels).reshape(-1, levels.shape[2]), levels.shape[2]
    seen = np.empty((len(sheet), AXES, side), np.int8)
    directions(sheet, 0, 0, filters_of(blur), faint, seen, np.empty(sheet.shape, np.int8))
    return seen.reshape(-1, side, AXES, side)


def _side(exemplar: Exemplar, poses: Pose) -> int:
    """Of a square that holds its figure at any of the poses."""
    length = np.abs(poses.turn).max() * 2**exemplar.octave * np.hypot(*exemplar.figure[1])
    return 2 * math.ceil(length / 2 + 2 * REACH) + 1


def _aside(exemplar: Exemplar) -> complex:
    """From the middle of its figure to that of its box."""
    return complex(*(exemplar.centre - exemplar.figure[0])[::-1])


def _backwards(exemplar: Exemplar, poses: Pose) -> Pose:
    """From a square's pixels, about its middle, to the exemplar's, about its box's."""
    turn = np.where(poses.mirrored, poses.turn.conj(), poses.turn) * 2**exemplar.octave
    return Pose(0 * turn - _aside(exemplar), 1 / turn, poses.mirrored)


def _rendered(exemplar: Exemplar, poses: Pose, side: int) -> Floats:
    """Squares about its figure."""
    return _drawn(*exemplar.framed(), _backwards(exemplar, poses), side)


def _drawn(image: Grey, centre: complex, back: Pose, side: int) -> Floats:
    """Twice as fine, and then halved as a page is."""
    octaves = Pyramid.for_step(image, float(np.abs(back.turn).max())).octaves
    fine = warp(octaves, Pose(back.centre + centre, back.turn / 2, back.mirrored), (2 * side,) * 2)
    fine = fine[:, ::2] + fine[:, 1::2]
    return (fine[..., ::2] + fine[..., 1::2]) / np.float32(4)


def _gradients(levels: Floats, blur: float) -> tuple[Floats, Floats]:
    """Along x and along y, as `directions` takes them, in grey levels a pixel."""
    s0, s1, s2, d1, d2 = filters_of(blur)
    places = np.arange(levels.shape[1])
    near = (places + np.arange(-REACH, REACH + 1)[:, None]).clip(0, places[-1])
    weights = np.array([(s2, s1, s0, s1, s2), (-d2, -d1, 0, d1, d2)], np.float32)
    smooth, slope = np.tensordot(weights, np.eye(len(places), dtype=np.float32)[near], 1)
    return smooth @ levels @ slope.T, slope @ levels @ smooth.T
