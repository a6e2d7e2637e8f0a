"""Examples as maps of ink, at the resolution that their finest strokes need.

Ink is 0 on the example's paper, and 1 on its strongest stroke. A photograph's is its grey level,
measured in the same way from its usual one. A template's pixels are *dots*, to tell them from the
image's, and its origin is its middle.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose
from partwise._geometry.warp import Floats, warp
from partwise._model.examples import WHITE, Grey
from partwise._model.exemplars import Exemplar
from partwise._scoring.ink_accounts import HULL, KNOWN, LOOSE, NEAR, PAPER, STUB, SURE, Zones
from partwise._scoring.ink_maps import smoothed
from partwise._scoring.registration import Samples, samples_of
from partwise._scoring.strokes import INKED, Mask, detail_step, hull_of, stubs_of

# The paper around a drawing in which lines are followed: a share of its length, and limits in dots.
# More tells a passing line from a short stroke more surely, and misses lines that end nearby.
MARGIN = 0.25
MARGINS = (5, 24)
# The first blur of registration, as a share of the length. More recovers from a worse start, and is
# pulled further by a drawing's neighbours.
DRAWING_REACH = 1 / 40
PHOTOGRAPH_REACH = 1 / 20
# Ink within this many pixels of a crop's edge may be a neighbour's.
EDGE = 1.5
# A dot with less ink than this is blank.
BLANK = 0.1


class InkTemplate(NamedTuple):
    ink: Floats  # (height, width)
    zones: Zones  # likewise
    samples: Samples
    drawn: bool  # whether it has paper, so that lines and neighbours can be told from it
    paper: float
    contrast: float  # the grey levels from paper to ink; negative if the ink is darker
    dot: float  # in the example's pixels
    centre: complex  # of the example's box, in dots


def ink_template(exemplar: Exemplar) -> InkTemplate:
    (middle, sides), drawn = exemplar.figure, exemplar.plain
    step = detail_step(exemplar.trimmed.crop(), sides)
    margin = np.clip(MARGIN * sides.max() / step, *MARGINS) if drawn else 1
    shape = np.ceil(sides / step + 2 * margin).astype(int)
    # Dots lie on the pixels where they can, since resampling blurs.
    middle = np.rint(middle - shape * step / 2) + shape * step / 2
    centre = complex(*((exemplar.centre - middle) / step)[::-1])

    def rendered(image: Grey, box_centre: complex) -> Floats:
        pose = Pose.of(box_centre - step * centre, step)
        return warp(Pyramid.for_step(image, step).octaves, pose, tuple(shape.tolist()))[0]

    (y, x), half = (
        np.indices(shape.tolist()) + 0.5 - shape[:, None, None] / 2,
        exemplar.sides / step / 2,
    )
    known = box = (abs(y - centre.imag) <= half[0] + 0.01) & (
        abs(x - centre.real) <= half[1] + 0.01
    )
    if exemplar.opacity is not None:
        opaque = box & (rendered(exemplar.opacity, complex(*exemplar.centre[::-1])) > WHITE / 2)
        known = opaque if opaque.any() else box
    levels = rendered(*exemplar.framed())
    paper = exemplar.paper if drawn else float(np.median(levels[known]))
    ink = smoothed((levels - np.float32(paper)) * (box | (not drawn)))
    strongest = max(float(np.quantile(np.abs(ink[known]), 0.995)), 1)
    contrast = math.copysign(strongest, exemplar.ink - exemplar.paper)
    ink /= np.float32(contrast)

    zones = _zones(ink, box, known, exemplar, max(1, round(EDGE / step)))
    samples = samples_of(ink, zones & NEAR > 0, DRAWING_REACH if drawn else PHOTOGRAPH_REACH)
    return InkTemplate(
        ink, zones, samples, drawn, paper, contrast, step * 2**exemplar.octave, centre
    )


def _zones(ink: Floats, box: Mask, known: Mask, exemplar: Exemplar, edge: int) -> Zones:
    hull = near = known
    stubs = loose = np.zeros_like(known)
    if exemplar.plain:
        inked = known & (np.abs(ink) > INKED)
        stubs = stubs_of(inked, box)
        hull = hull_of(inked & ~stubs) if inked.any() else known
        stubs = ndimage.binary_dilation(stubs, iterations=2) & ~hull & known
        # A stroke is told by the paper beside it, even where that was cut away.
        beside = ndimage.binary_dilation(inked, iterations=2) & exemplar.cut_out
        near = ndimage.binary_dilation(hull, iterations=2) & (known | ~box) | beside
        pieces, _ = ndimage.label(inked, np.ones((3, 3)))
        largest = np.bincount(pieces.ravel(), inked.ravel()).argmax()
        loose = ndimage.binary_dilation(inked & (pieces != largest))
    zones = KNOWN * known + HULL * hull + NEAR * near + STUB * stubs + LOOSE * loose
    edges = known & ~ndimage.binary_erosion(box if exemplar.cut_out else known, iterations=edge)
    # A neighbour only reaches in. A stroke that runs along the edge is the shape's own.
    runs, _ = ndimage.label(edges & (np.abs(ink) > INKED), np.ones((3, 3)))
    sides = box.any(axis=1).sum(), box.any(axis=0).sum()
    long = [
        any(s.stop - s.start > n / 2 for s, n in zip(run, sides, strict=True))
        for run in ndimage.find_objects(runs)
    ]
    zones += SURE * (known & (~edges | np.array([False, *long])[runs]))
    blank = (near | known) & (np.abs(ink) < BLANK)
    return (zones + PAPER * (blank if blank.any() else ~known)).astype(np.uint8)
