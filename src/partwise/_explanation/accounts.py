"""One example laid on an image, with each of its dots accounted for.

A copy is held to the ink scorer's own account. Another drawing of the shape is allowed some play,
and a photograph, which has no ink, is compared by its edges.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from partwise._features.pyramid import Pyramid
from partwise._geometry.warp import Floats, octave_for, warp_one
from partwise._scoring.ink_accounts import KNOWN, NOISE, as_ink, take_out_lines
from partwise._scoring.ink_comparison import ink_at
from partwise._scoring.ink_templates import InkTemplate
from partwise._scoring.registration import Frame
from partwise._scoring.strokes import INKED, Mask

# How far a stroke of another drawing may stray, as a share of the example's length. More calls
# wrong shapes matched, and less calls every bend missing.
PLAY = 0.05
# Likewise for an edge in a photograph of a rigid class.
RIGID_PLAY = 0.02
# A place's strongest ink counts as full, unless it has under this share of the example's contrast.
FAINTEST = 0.3
# Edges are told apart in this many directions.
DIRECTIONS = 6
# An edge is full from this quantile of the slopes in the box.
STEEP = 0.95


class Account(NamedTuple):
    """Maps of the template's shape, in units of its strongest stroke."""

    frame: Frame
    matched: Floats
    missing: Floats
    extra: Floats
    # The image's paper, and the grey levels from that to its ink. None if the maps are of edges.
    tones: tuple[float, float] | None

    @property
    def shares(self) -> tuple[float, float, float]:
        """Matched, missing and extra, over the example's whole."""
        matched, missing, extra = (
            float(each.sum()) for each in (self.matched, self.missing, self.extra)
        )
        whole = max(matched + missing, 1e-6)
        return matched / whole, missing / whole, extra / whole


def as_a_copy(image: Pyramid, template: InkTemplate, frame: Frame) -> Account:
    whole, _, counted = ink_at(image, template, frame)
    ink = template.ink * (template.ink > NOISE) * _known(image, template, frame)
    missing = (ink - whole > NOISE) * (ink - whole.clip(0))
    extra = np.where(counted > 0, counted + np.float32(NOISE), counted)
    return Account(frame, ink - missing, missing, extra, _as_ink(image, template, frame)[1:])


def as_a_drawing(image: Pyramid, template: InkTemplate, frame: Frame) -> Account:
    whole, paper, contrast = _as_ink(image, template, frame)
    known = _known(image, template, frame)
    # Strokes that are out of place make the fitted contrast too low.
    strongest = max(float(np.quantile(whole, 0.995)), FAINTEST * abs(template.contrast / contrast))
    whole, ink = whole / np.float32(strongest), template.ink.clip(0) * known
    own = whole.copy()
    take_out_lines(own, template.ink, template.zones)
    near = _within(ink > INKED, PLAY * _length(template))
    missing = ink * ~_within(whole > INKED, PLAY * _length(template))
    # The matched ink is shown where the image has it, and weighs what the example's does.
    matched = own.clip(0) * (own > NOISE) * near
    matched *= (ink - missing).sum() / max(matched.sum(), 1e-6)
    extra = own * (own > NOISE) * (known & ~near)
    return Account(frame, matched, missing, extra, (paper, contrast * strongest))


def by_edges(image: Pyramid, template: InkTemplate, frame: Frame, rigid: bool) -> Account:
    """An edge is matched by one nearby that runs the same way, whichever side is darker."""
    patch, _, contrast = _as_ink(image, template, frame)
    known = _known(image, template, frame)
    ours, steep = _edges(template.ink * template.contrast, known, 0)
    theirs, _ = _edges(patch * contrast, known, FAINTEST * steep)
    side = 1 + 2 * max(1, round((RIGID_PLAY if rigid else PLAY) * _length(template)))

    def unanswered(edges: Floats, others: Floats) -> Floats:
        nearby = ndimage.maximum_filter(
            others, (3, side, side), mode=("wrap", "nearest", "nearest")
        )
        return (edges * (nearby < edges / 2)).sum(axis=0)

    missing = unanswered(ours, theirs)
    return Account(frame, ours.sum(axis=0) - missing, missing, unanswered(theirs, ours), None)


def _edges(levels: Floats, known: Mask, least: float) -> tuple[Floats, float]:
    """Each dot's edge from 0 to 1, in the plane of its direction; and the slope that is 1."""
    down, across = np.gradient(levels)
    slope = np.hypot(down, across) * known
    steep = max(float(np.quantile(slope[known], STEEP)) if known.any() else 0, least, 1e-3)
    direction = np.rint(np.arctan2(down, across) / np.pi * DIRECTIONS) % DIRECTIONS
    strength = ((slope / steep - INKED) / (1 - INKED)).clip(0, 1).astype(np.float32)
    return strength * (direction == np.arange(DIRECTIONS)[:, None, None]), steep


def _as_ink(image: Pyramid, template: InkTemplate, frame: Frame) -> tuple[Floats, float, float]:
    """As `as_ink`, with the contrast by which it divided."""
    octave = min(int(octave_for(abs(frame[1]))), len(image.octaves) - 1)
    levels, (centre, right, down) = np.empty_like(template.ink), frame / 2**octave
    warp_one(image.octaves[octave], centre, right, down, levels)
    patch, paper, contrast = as_ink(levels, template.ink, template.zones)
    return patch, paper, contrast if abs(contrast) > 1 else 1.0


def _known(image: Pyramid, template: InkTemplate, frame: Frame) -> Mask:
    """The dots that both the example and the image show."""
    (height, width), (rows, columns) = template.ink.shape, image.shape
    y, x = np.ogrid[:height, :width]
    points = frame[0] + frame[1] * (x + 0.5 - width / 2) + frame[2] * (y + 0.5 - height / 2)
    across, along = abs(points.real - columns / 2), abs(points.imag - rows / 2)
    return (template.zones & KNOWN > 0) & (across <= columns / 2) & (along <= rows / 2)


def _length(template: InkTemplate) -> int:
    known = template.zones & KNOWN > 0
    return int(max(known.any(axis=0).sum(), known.any(axis=1).sum()))


def _within(inked: Mask, reach: float) -> Mask:
    return ndimage.distance_transform_edt(~inked) <= reach if inked.any() else inked
