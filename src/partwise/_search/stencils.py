"""Stencils: where a posed example's edges lie, and which way they face, at a low resolution."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._features.directions import AXES, REACH, UNIT, directions, filters_of
from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose
from partwise._geometry.warp import Floats, as_grey, warp
from partwise._model.examples import WHITE
from partwise._model.exemplars import Exemplar
from partwise._model.resolution import POSED_STRETCH
from partwise._table import Table

# A shape spans from this many pixels to twice as many, in the halving where it is screened. More
# tell it from clutter more surely, take longer, and allow less between two poses.
SPAN = 13.0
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
# Two poses are one if each has this share of the other's score.
SAME = 0.9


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
    span = max(math.sqrt(sides.prod()), sides.max() / POSED_STRETCH)
    octave, larger = divmod(max(0, math.floor(2 * math.log2(span / SPAN))), 2)
    return octave, BLURS[larger]


def faint_slope(exemplar: Exemplar, scale: float, blur: float) -> float:
    """A power of two, so that classes share their directions."""
    levels, known, _ = _rendered(exemplar, Pose.of(0, scale))
    steepest = (np.abs(_gradients(levels, blur)) * known).max()
    return 2.0 ** round(math.log2(max(FAINT * steepest, 1 / 16)))


def stencils_of(
    exemplar: Exemplar, poses: Pose, blur: float, faint: float
) -> tuple[NDArray[np.intp], Stencils]:
    """Those `poses` that symmetry does not make equal to an earlier one, and their stencils.

    A pose takes the example's pixels to those that are screened.
    """
    levels, known, middle = _rendered(exemplar, poses)
    (count, side, _), gradients = levels.shape, _gradients(levels, blur)
    seen = np.empty((count * side, AXES, side), np.int8)
    sheet = as_grey(levels).reshape(-1, side)
    directions(sheet, 0, 0, filters_of(blur), faint, seen, np.empty(sheet.shape, np.int8))
    seen = seen.reshape(count, side, AXES, side)

    eighth = np.rint(np.angle(gradients) * AXES / np.pi).astype(int) % (2 * AXES)
    slope, (n, y, x) = np.abs(gradients), np.indices(levels.shape)
    step = np.exp(1j * np.pi / AXES * eighth).round()
    before, after = (
        slope[n, (y + s.imag.astype(int)) % side, (x + s.real.astype(int)) % side]
        for s in (-step, step)
    )
    slope = slope * known
    ridges = (slope >= before) & (slope >= after)
    ridges &= slope >= EDGE * slope.max(axis=(1, 2), keepdims=True)
    ridges |= (slope == slope.max(axis=(1, 2), keepdims=True)) & ~ridges.any(
        axis=(1, 2), keepdims=True
    )

    # Rare directions count more, or ruled lines would have most of a box's score.
    axis = (eighth % AXES + AXES * n)[ridges]
    counts = np.bincount(axis, minlength=count * AXES).reshape(count, AXES)
    weights = np.zeros(levels.shape)
    weights[ridges] = 1 / (counts + RARE * counts.sum(axis=1, keepdims=True)).ravel()[axis]
    running = (weights / weights.sum(axis=(1, 2), keepdims=True)).cumsum()
    # Multiples of the golden ratio thin a list evenly, whatever period it has.
    luck = np.arange(1, sum(LOTS) + 1) * 0.6180339887 % 1
    places = np.searchsorted(running, np.arange(count)[:, None] + luck) % side**2
    way = np.take_along_axis(eighth.reshape(count, -1), places, 1)
    lot = np.repeat(np.arange(len(LOTS)), LOTS)
    order = np.argsort(2 * lot + (way >= AXES), axis=1, kind="stable")
    places, way = (np.take_along_axis(each, order, 1) for each in (places, way))
    (rows, columns), sign = np.divmod(places, side), np.where(way < AXES, 1, -1)

    kept: list[int] = []
    terms = np.array([sign[n] * seen[n, rows[n], way[n] % AXES, columns[n]] for n in range(count)])
    for each in range(count):
        theirs = sign[kept] * seen[each, rows[kept], way[kept] % AXES, columns[kept]]
        if not (theirs.sum(axis=1) >= SAME * terms[kept].sum(axis=1)).any():
            kept.append(each)
    starts = np.cumsum((0, *LOTS[:-1]))
    every = Stencils(
        np.stack([rows - side // 2, way % AXES, columns - side // 2], axis=2),
        np.add.reduceat(sign > 0, starts, axis=1, dtype=np.int64),
        np.add.reduceat(terms, starts, axis=1, dtype=float).cumsum(axis=1).clip(UNIT),
        middle + 0.5 + 0.5j,
    )
    return np.array(kept), every[kept]


def _rendered(
    exemplar: Exemplar, poses: Pose
) -> tuple[Floats, NDArray[np.bool_], NDArray[np.complex128]]:
    """Squares about its figure; where their edges are its own; and where its box's centre is."""
    (grey, centre), (middle, sides) = exemplar.framed(), exemplar.figure
    turn, aside = poses.turn * 2**exemplar.octave, complex(*(exemplar.centre - middle)[::-1])
    side = 2 * math.ceil(np.abs(turn).max() * np.hypot(*sides) / 2 + 2 * REACH) + 1
    forth = Pose(0 * turn, turn, poses.mirrored)
    back = Pose(0 * turn, 1 / np.where(poses.mirrored, turn.conj(), turn), poses.mirrored)

    def drawn(image: NDArray[np.uint8], about: complex) -> Floats:
        octaves = Pyramid.for_step(image, 2 * float(np.abs(back.turn).max())).octaves
        # Twice as fine, and then halved as the image is.
        fine = Pose(back.centre + about - aside, back.turn / 2, back.mirrored)
        levels = warp(octaves, fine, (2 * side, 2 * side))
        return levels.reshape(-1, side, 2, side, 2).mean(axis=(2, 4), dtype=np.float32)

    steps = np.arange(side) - side // 2
    own = back.to_image((steps + 1j * steps[:, None])[..., None]).transpose(2, 0, 1)
    # A drawing's outer edges lie on its paper. What is around a photograph is unknown.
    rim = (REACH if exemplar.plain else -1) / np.abs(turn)[:, None, None]
    half = np.maximum(sides / 2 + rim[..., None], sides / 4)
    known = (abs(own.imag) <= half[..., 0]) & (abs(own.real) <= half[..., 1])
    if exemplar.opacity is not None and not exemplar.plain:
        opaque = drawn(exemplar.opacity, complex(*exemplar.centre[::-1])) > 0.9 * WHITE
        known &= opaque | ~opaque.any()
    return drawn(grey, centre), known, forth.to_image(aside)


def _gradients(levels: Floats, blur: float) -> NDArray[np.complex128]:
    """As `directions` takes them, in grey levels a pixel."""
    s0, s1, s2, d1, d2 = filters_of(blur).tolist()
    places = np.arange(levels.shape[1])
    taps = np.eye(len(places))[(places + np.arange(-REACH, REACH + 1)[:, None]).clip(0, places[-1])]
    smooth, slope = np.tensordot([(s2, s1, s0, s1, s2), (-d2, -d1, 0, d1, d2)], taps, 1)
    return smooth @ levels @ slope.T + 1j * (slope @ levels @ smooth.T)
