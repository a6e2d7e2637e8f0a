"""Augmentation for the CNN: a crop seen through a box that strays, with its shape warped."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import ious
from partwise._scoring.foveated_crops import (
    MIDDLES,
    SAMPLES,
    STRAIGHT,
    CnnInputs,
    FoveatedCrops,
    inputs_at,
)
from partwise._training.data.augmentation import smooth_weights

# The deviations of an input's box. More teaches the CNN to move boxes further, and less exactly.
SHIFT = 0.2  # of its centre, in half sides
STRETCH = 0.18  # of the log of each side
SCALE = 0.07  # of the log of its size
# A match's box strays by these multiples of those, and a mistake's by the first.
STRAYS = (0.5, 1.0, 2.0)
OFTEN = (0.4, 0.35, 0.25)  # how often each multiple is drawn
# The deviations of the shape. More gives tolerance, and costs precision.
TURN = 0.12  # in radians
SHEAR = 0.18
BEND = 0.14  # in half sides
PEN = 0.6  # of the growth of a drawing's strokes, in samples
CONTRAST = 0.5  # of the log of a photograph's contrast
# A photograph may get other surroundings: how often, from how many half sides out, and fading in
# over how many.
MOVED = 0.7, (1.0, 1.5), 0.4
# Where the examples are crops all get them, or the seam would give the matches away.
IF_CROPPED = 1.0, (0.8, 1.0), 0.2
COVERED = 0.3  # the share of photographs that get a cover
COVER = (0.3, 0.8)  # the range of its half sides, as shares of the box's
CUT = 0.05  # how often the image ends, on each side of an input
CUT_AT = (0.5, 1.5)  # the range of where, in half sides from its centre
# This share of drawings stand on bare paper, and half of those are cropped too. More leans less on
# surroundings, which tell many shapes from their look-alikes.
BARE = 0.08
BARE_FROM = 1.1  # in half sides from the centre
# This share of drawings stand in synthetic clutter. Otherwise only mistakes would, and any strange
# surroundings would count against a shape. More learns less from the usual ones.
STRANGE = 0.08
STRANGE_FROM = (1.05, 1.4)  # the range of where that begins, likewise
_KNOTS = smooth_weights(SAMPLES, 6).astype(np.float32)
_POINTS = np.vstack([STRAIGHT.reshape(2, -1), np.ones(SAMPLES**2, np.float32)])


class Style(NamedTuple):
    """How instances may differ."""

    photographic: bool
    cropped: bool  # whether some examples are photographs whose surroundings are unknown
    on_dark: bool
    mirror: bool
    clutter: FoveatedCrops | None = None  # whose surroundings drawings may stand in


class AugmentedInputs(NamedTuple):
    inputs: CnnInputs
    overlap: NDArray[np.float64]  # the IoU of each input's box with its crop's
    moves: NDArray[np.float64]  # (n, 4) the box regression that would make them one


def random_inputs(
    crops: FoveatedCrops,
    sides: NDArray[np.float64],
    match: NDArray[np.bool_],
    style: Style,
    rng: np.random.Generator,
) -> AugmentedInputs:
    count, aspects = len(crops), sides[:, 0] / sides[:, 1]
    stray = np.where(match, rng.choice(STRAYS, count, p=OFTEN), STRAYS[0])[:, None]
    shift = stray * rng.normal(0, SHIFT, (count, 2))
    stretch = stray * (rng.normal(0, STRETCH, (count, 2)) + rng.normal(0, SCALE, (count, 1)))
    halves = np.exp(stretch)
    placing = np.dstack([halves[:, :, None] * np.eye(2), shift])
    affine = (_warps(aspects, style.mirror, rng) @ placing).swapaxes(0, 1).astype(np.float32)
    points = (affine.reshape(-1, 3) @ _POINTS).reshape(2, count, SAMPLES, SAMPLES)
    points += _KNOTS @ (BEND * rng.standard_normal((2, count, 6, 6), np.float32)) @ _KNOTS.T
    bare = (rng.random(count) < BARE) & (not style.photographic)
    ends = np.where(rng.random((2, 2, count)) < CUT, rng.uniform(*CUT_AT, (2, 2, count)), np.inf)
    ends[..., bare & (rng.random(count) < 0.5)] = 1
    before, after = ends.astype(np.float32)[..., None, None]
    points = points.clip(-before, after)
    inputs = inputs_at(crops, *points)
    if style.photographic:
        inputs *= np.exp(rng.normal(0, CONTRAST, (count, 1, 1))).astype(np.float32)
    else:
        paper = (np.min if style.on_dark else np.max)(inputs[bare], axis=(1, 2), keepdims=True)
        inputs[bare] = np.where(
            np.abs(points[:, bare]).max(axis=0) > BARE_FROM, paper, inputs[bare]
        )
        _vary_stroke_width(
            inputs, rng.normal(0, PEN, count).clip(-0.7, 1) * (-1 if style.on_dark else 1)
        )
    overlap = ious(np.hstack([shift - halves, shift + halves]), np.array([[-1.0, -1, 1, 1]]))
    return AugmentedInputs(inputs, overlap[:, 0], np.hstack([-shift / halves / 2, -stretch]))


def transplanted(
    crops: FoveatedCrops, others: FoveatedCrops, cropped: bool, rng: np.random.Generator
) -> FoveatedCrops:
    """Some get the surroundings of another photograph, and some a piece of it over their box."""
    count, reach = len(crops), np.abs(MIDDLES)
    moved, rims, fade = IF_CROPPED if cropped else MOVED
    rim = np.where(rng.random((count, 1)) < moved, rng.uniform(*rims, (count, 1)), np.inf)
    inside = ((rim - reach) / fade + 1).clip(0, 1).astype(np.float32)
    own = inside[:, :, None] * inside[:, None]
    centres, halves = rng.uniform(-1, 1, (2, count, 1)), rng.uniform(*COVER, (2, count, 1))
    rows, columns = np.abs(MIDDLES - centres) < halves * (rng.random((count, 1)) < COVERED)
    own *= ~(rows[:, :, None] & columns[:, None])
    other = others[rng.integers(len(others), size=count)]
    return (other + own * (crops - other.astype(np.float32))).astype(np.uint8)


def in_clutter(
    crops: FoveatedCrops, clutter: FoveatedCrops, rng: np.random.Generator
) -> FoveatedCrops:
    """Some drawings get the surroundings of a crop of `clutter`."""
    count = len(crops)
    rim = np.where(rng.random((count, 1)) < STRANGE, rng.uniform(*STRANGE_FROM, (count, 1)), np.inf)
    inside = np.abs(MIDDLES) < rim
    other = clutter[rng.integers(len(clutter), size=count)]
    return np.where(inside[:, :, None] & inside[:, None], crops, other)


def _warps(
    aspects: NDArray[np.float64], mirror: bool, rng: np.random.Generator
) -> NDArray[np.float64]:
    """From a warped shape's box to the shape's own, both in half sides."""
    count, aspects = len(aspects), aspects.clip(0.5, 2)
    turn, shear = rng.normal(0, TURN, count), rng.normal(0, SHEAR, count)
    warps = np.tile(np.eye(2), (count, 1, 1))
    warps[:, 0, 1], warps[:, 1, 0] = turn / aspects, (shear - turn) * aspects
    inverse = np.linalg.inv(warps / np.linalg.norm(warps, axis=2, keepdims=True))
    if mirror:
        inverse[:, 1] *= rng.choice([-1, 1], (count, 1))
    return inverse


def _vary_stroke_width(inputs: CnnInputs, darker: NDArray[np.float64]) -> None:
    """Spread the dark of each input by a share of a sample, or the light if that is negative."""
    amount = darker.astype(np.float32)[:, None, None]
    signed = inputs * np.sign(amount)
    least = signed.copy()
    for one, other in (np.s_[:, 1:], np.s_[:, :-1]), (np.s_[..., 1:], np.s_[..., :-1]):
        np.minimum(least[one], signed[other], out=least[one])
        np.minimum(least[other], signed[one], out=least[other])
    inputs += amount * (least - signed)
