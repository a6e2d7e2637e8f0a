"""Whether a lone drawing looks printed, or drawn by hand.

Print is symmetric, ruled, tiny or intricate, or has strokes that are bold or of several weights.
A pen's line is none of these.
"""

import numpy as np
from numpy import fft
from scipy import ndimage

from partwise._geometry.warp import Floats
from partwise._model.exemplars import Exemplar
from partwise._scoring.ink_accounts import KNOWN
from partwise._scoring.ink_templates import InkTemplate

# Each sign of print counts from nothing to in full as its measure rises so. Lower makes more
# handwriting strict, and higher lets more look-alikes of print through.
SYMMETRIC = (0.975, 0.99)
STRAIGHT = (0.8, 0.9)
RULED = (0.26, 0.32)
WEIGHTED = (2.55, 2.8)
BOLD = (0.105, 0.12)
TINY = (-26, -20)  # minus its length in pixels
PIECES = (8, 16)
# The symmetry that a scan's ragged edges cost, for each unit of their raggedness.
RAGGED = 0.15
# The most raggedness that counts. Grey levels that fall unevenly on the pixels cost as much.
ROUGHEST = 0.3
# A pen's strokes differ in weight by up to this factor. In a small character they look bold.
PEN = 1.9
# A side is taken to be at least this many pixels long.
SHORTEST = 16


def printedness(exemplar: Exemplar, template: InkTemplate) -> float:
    """From 0 to 1."""
    ink = (template.ink * (template.zones & KNOWN > 0)).clip(0, 1)
    heaviest, lighter = _weights(ink)
    bold = heaviest * template.dot / 2**exemplar.octave / exemplar.figure[1].max()
    signs = (
        (_symmetry(ink) + RAGGED * _raggedness(exemplar), SYMMETRIC),
        (_straightness(ink), STRAIGHT),
        (_ruled(exemplar), RULED),
        (heaviest / lighter, WEIGHTED),
        (bold if heaviest > PEN * lighter else bold / 2, BOLD),
        (-exemplar.figure[1].max() * 2**exemplar.octave, TINY),
        (ndimage.label(ink > 0.5, np.ones((3, 3)))[1], PIECES),
    )
    return max(float(np.interp(measure, ends, (0, 1))) for measure, ends in signs)


def _symmetry(ink: Floats) -> float:
    """The best correlation with a mirror image or a half turn of itself, at any shift."""
    side, ink = max(ink.shape) + -max(ink.shape) % 8, ndimage.gaussian_filter(ink, 0.7)
    images = ink, ink[::-1], ink[:, ::-1], ink[::-1, ::-1], ink.T, ink[::-1, ::-1].T
    own, *others = (fft.rfft2(each, (side, side)) for each in images)
    best = fft.irfft2(own * np.conj(others), (side, side)).max()
    return float(best / (np.square(ink).sum() + 1e-6))


def _raggedness(exemplar: Exemplar) -> float:
    """The specks and notches along its edges, for each pixel of their length."""
    ink = (exemplar.crop() - exemplar.paper) / (exemplar.ink - exemplar.paper)
    if ((ink > 0.1) & (ink < 0.9)).any():
        return ROUGHEST
    inked = ink > 0.5
    smooth = ndimage.median_filter(inked, 3)
    edges = np.count_nonzero(smooth & ~ndimage.binary_erosion(smooth))
    return min(np.count_nonzero(inked != smooth) / (edges + 1), ROUGHEST)


def _straightness(ink: Floats) -> float:
    """The share of its edges that runs in a few exact directions."""
    down, across = np.gradient(ink)
    doubled = ndimage.gaussian_filter((across + 1j * down) ** 2, 1.5)
    degrees = np.rint(np.angle(doubled, deg=True) / 2).astype(int) % 180
    shares = np.bincount(degrees.ravel(), np.abs(doubled).ravel(), 180)
    return float(np.sort(shares)[-8:].sum() / (shares.sum() + 1e-6))


def _ruled(exemplar: Exemplar) -> float:
    """The longest level or upright edge that keeps its place within a pixel, over the shape's side.

    Only grey levels show a place so finely, so a one-bit picture has none.
    """
    ink, shares = (exemplar.crop() - exemplar.paper) / (exemplar.ink - exemplar.paper), [0.0]
    sides = np.maximum(exemplar.figure[1], SHORTEST)
    for each, side in zip((ink.T, ink), sides, strict=True):
        edge = np.abs(np.gradient(each, axis=0)) > 0.15
        steady = edge[:, 2:] & (np.abs(each[:, 2:] - each[:, :-2]) < 0.02)
        runs = ndimage.label(steady, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])[0]
        grey = ((each > 0.1) & (each < 0.9))[:, 2:]
        # An edge may fall between two pixels by chance, but not for long.
        shares += [np.bincount(runs[steady & grey]).max(initial=0) / side]
        shares += [np.bincount(runs[steady]).max(initial=0) / side / 2 * grey.any()]
    return float(max(shares))


def _weights(ink: Floats) -> tuple[float, float]:
    """Half the width of its heaviest stroke, and of its lighter ones, in dots."""
    depth = ndimage.distance_transform_edt(ink > 0.5)
    ridges = depth[(depth > 0) & (depth == ndimage.maximum_filter(depth, 3))]
    return float(depth.max()), max(float(np.quantile(ridges, 0.25)) if len(ridges) else 0, 1.5)
