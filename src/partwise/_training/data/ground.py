"""Telling a drawn example's *figure* from its *ground*: lines, hatching and neighbours in the crop.

The ground is made transparent, so that it counts neither for a match nor against one. Where a
stroke may be either, it is kept.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from partwise._geometry.warp import Floats
from partwise._model.examples import WHITE
from partwise._model.exemplars import FAINT, Exemplar
from partwise._scoring.strokes import Mask
from partwise._training.data.examples import Example, exemplar_of

# The directions in which lines are sought. More find longer lines between them, and take longer.
DIRECTIONS = 180
# In a crop of this many pixels, or one that was trimmed, only the axes and the diagonals are.
LARGE = 40_000
# A stroke of the ground has at most this share of the figure's weight, which is width times tone.
LIGHTER = 0.75
# In a crop that may have been trimmed to its ink, a line has at most this share.
FAR_LIGHTER = 0.5
# Ink that leaves the crop at this many places is hatching. Wires leave it at fewer.
HATCHED = 12
# A speck has less than this share.
SPECK = 0.01
# Lines that enclose this share of the crop are the figure's own frame.
FRAMED = 0.7
# A piece is one straight line if it is at most this wide, for its length.
STRAIGHT = 0.15
# The figure keeps at least this share of the ink,
LEAST_INK = 0.3
# and a neighbour's piece has at most this share.
PIECE = 0.1
# How far beyond a box its page is looked at, as a share of its length.
RIM = 0.08
# Paper that is further from the figure than this share of its length is a loose margin.
LOOSE = 0.05
# A box that is this many times the size of its figure is halved less often. That takes longer.
LOOSEST = 2
# In a smaller crop, in pixels, strokes cannot be told apart by their weight.
SMALLEST = 12
_EIGHT = np.ones((3, 3), bool)


def figure_of(example: Example, size: float) -> Exemplar:
    """Its exemplar of that size, without the ground. That is told on its page as it was whole."""
    figure = _figure_of(example, size)
    # A loose box must not cost the shape its detail.
    looseness = figure.size / figure.trimmed.size
    return (
        _figure_of(example, size * looseness) if figure.octave and looseness > LOOSEST else figure
    )


def _figure_of(example: Example, size: float) -> Exemplar:
    exemplar = exemplar_of(example, size)
    if example.whole is None:
        return without_ground(exemplar)
    figure = without_ground(exemplar_of(example.whole, size))
    if figure.opacity is None or exemplar.opacity is None:
        return exemplar
    grey, opacity = (
        np.maximum(exemplar.grey, figure.grey),
        np.minimum(exemplar.opacity, figure.opacity),
    )
    return replace(exemplar, grey=grey, opacity=opacity)


def without_ground(exemplar: Exemplar) -> Exemplar:
    if exemplar.cut_out or not exemplar.plain:
        return exemplar
    # Where the page around the box is known, the ground must go on there.
    rim = math.ceil(RIM * exemplar.sides.max()) if exemplar.opacity is None else 0
    low, high = exemplar.corner - rim, exemplar.corner + np.ceil(exemplar.sides).astype(int) + rim
    seen = tuple(map(slice, low.clip(0), high))
    ink = (exemplar.paper - exemplar.on_paper()[seen]) / np.float32(exemplar.paper - exemplar.ink)
    ground = ground_of(ink := ink.clip(0, 1))
    if rim:
        corner = exemplar.corner - low.clip(0)
        ground |= _leaving(ink, tuple(map(slice, corner, corner + high - low - 2 * rim)))
    if not (ground := ground | _margins((ink > FAINT) & ~ground)).any():
        return exemplar
    opacity = np.zeros_like(exemplar.grey)
    opacity[seen] = WHITE * ~ground
    return replace(exemplar, grey=np.maximum(exemplar.grey, WHITE - opacity), opacity=opacity)


def _leaving(ink: Floats, box: tuple[slice, ...]) -> Mask:
    """The ground that the box alone shows, of which each piece goes on outside it.

    A wall just outside the box outweighs the figure, and hides that ground from the wider look.
    """
    ground, beyond = np.zeros(ink.shape, bool), ink > FAINT
    ground[box], beyond[box] = ground_of(ink[box]), False
    seeds = ground & (ink > FAINT) & ndimage.binary_dilation(beyond, _EIGHT)
    return ndimage.binary_propagation(seeds, _EIGHT, ground)


def ground_of(ink: Floats) -> Mask:
    """`ink` is 0 on paper, and 1 on the strongest stroke."""
    inked, none = ink > FAINT, np.zeros(ink.shape, bool)
    if not (inked & _border(ink.shape)).any() or min(ink.shape) < SMALLEST:
        return none
    weight = _weights(ink)
    hatching = _hatching(inked, weight)
    ground = hatching | _passing_lines(inked, weight, hatched=bool(hatching.any()))
    ground |= _dust(inked & ~ground)
    ground |= _neighbours(inked & ~ground)
    if ink[inked & ~ground].sum() < LEAST_INK * ink[inked].sum():
        return none
    # With their pale rims.
    return ndimage.binary_dilation(ground, _EIGHT) & ~(inked & ~ground)


def _margins(figure: Mask) -> Mask:
    """The paper that is far from the figure."""
    margins = np.full(figure.shape, figure.any())
    if figure.any():
        places = np.argwhere(figure)
        reach = 2 + round(LOOSE * np.ptp(places, axis=0).max())
        low, high = places.min(axis=0) - reach, places.max(axis=0) + reach + 1
        margins[tuple(map(slice, low.clip(0), high))] = False
    return margins


def _weights(ink: Floats) -> Floats:
    """Of the stroke at each pixel: the ink in its thinnest cross-section."""
    across, sums = np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0]]), []
    for way, pitch in ((across, 1), (across.T, 1), (np.eye(3), 2**0.5), (np.eye(3)[::-1], 2**0.5)):
        runs, _ = ndimage.label(ink > FAINT, way)
        sums.append(pitch * np.bincount(runs.ravel(), ink.ravel())[runs])
    return np.min(sums, axis=0)


def _border(shape: tuple[int, ...]) -> Mask:
    border = np.ones(shape, bool)
    border[1:-1, 1:-1] = False
    return border


def _at_the_rim(inked: Mask, weight: Floats) -> float:
    """The weight of the hatching there. On the border it is cut, and seems up to half as heavy."""
    border = _border(inked.shape)
    rim = weight[inked & ndimage.binary_dilation(border, iterations=3)]
    return float(np.quantile(rim[rim < 2 * np.median(weight[inked & border])], 0.8))


def _hatching(inked: Mask, weight: Floats) -> Mask:
    """The light ink that can be reached from the border, if much of it leaves the crop."""
    leaving = inked & _border(inked.shape)
    # Counted a little further in too, since a line of the hatching may run along the border.
    rings = (inked[n : len(inked) - n, n : inked.shape[1] - n] for n in range(3))
    if max(ndimage.label(each & _border(each.shape), _EIGHT)[1] for each in rings) < HATCHED:
        return np.zeros_like(inked)
    heavy, _ = ndimage.label(inked & (LIGHTER * weight > _at_the_rim(inked, weight)), _EIGHT)
    # Where light lines cross they are heavy for a pixel or two.
    long = np.bincount(heavy.ravel()) > max(inked.shape) / 2
    figure = (heavy > 0) & long[heavy]
    light = ndimage.binary_propagation(leaving & ~figure, _EIGHT, inked & ~figure)
    # The ragged rim of a scanned stroke is light too, but hatching reaches away from the figure.
    away = light & ~ndimage.binary_dilation(figure, _EIGHT, iterations=2)
    return light & (away.sum() > light.sum() / 4)


def _passing_lines(inked: Mask, weight: Floats, hatched: bool) -> Mask:
    """Straight lines right across the crop, which are light or stand apart from the figure."""
    found, (y, x) = list[Mask](), np.indices(inked.shape)
    trimmed = not hatched and all(_reaching(ndimage.binary_dilation(inked, _EIGHT)))
    count = 4 if trimmed or inked.size >= LARGE else DIRECTIONS
    for angle in np.arange(count) * np.pi / count:
        cosine, sine = np.cos(angle), np.sin(angle)
        across = (y * cosine - x * sine) / max(abs(cosine), abs(sine))
        line = np.rint(across - across.min()).astype(np.intp)
        length = np.bincount(line.ravel())
        gaps = length - np.bincount(line[inked], minlength=len(length))
        whole = gaps <= length // (8 if hatched else 25)
        whole &= length >= (0.5 if hatched else 0.9) * min(inked.shape)
        found += (line == each for each in np.flatnonzero(whole)[: 4 * HATCHED])
    lines = ndimage.binary_dilation(np.any([np.zeros_like(inked), *found], axis=0), _EIGHT) & inked
    framing = ndimage.binary_fill_holes(lines).mean() > FRAMED and not hatched
    if not (rest := inked & ~lines).any() or not found or framing:
        return np.zeros_like(inked)
    share = FAR_LIGHTER if trimmed else LIGHTER
    most, light = np.quantile(weight[rest], 0.5), np.zeros_like(inked)
    most = _at_the_rim(inked, weight) / LIGHTER**2 if hatched else most
    for line in found:
        if np.quantile(weight[line & inked], 0.25) < share * most:
            light |= line
    light = ndimage.binary_dilation(light, _EIGHT) & inked & (weight < LIGHTER * most)
    pieces, count = ndimage.label(inked, _EIGHT)
    apart = np.bincount(pieces[lines], minlength=count + 1) > 0.9 * np.bincount(pieces.ravel())
    for each in np.flatnonzero(apart):
        widths = np.sqrt(np.linalg.eigvalsh(np.cov(np.nonzero(pieces == each), ddof=0)).clip(0))
        apart[each] = widths[0] < STRAIGHT * widths[1]
    # A line that ends where the figure does is the figure's own, in a tight crop.
    tight = _reaching(ndimage.binary_dilation(rest, _EIGHT))
    return (light & (hatched or not all(tight))) | (apart[pieces] & (not any(tight)))


def _reaching(inked: Mask) -> tuple[bool, bool]:
    """Whether there is ink at both the top and the bottom; and at both sides."""
    return bool(inked[[0, -1]].any(axis=1).all()), bool(inked[:, [0, -1]].any(axis=0).all())


def _dust(figure: Mask) -> Mask:
    """Many specks around the figure, which is what a poor scan leaves of hatching."""
    pieces, _ = ndimage.label(figure, _EIGHT)
    large = figure & (np.bincount(pieces.ravel()) >= SPECK * figure.sum())[pieces]
    specks = figure & ~large & ~ndimage.binary_fill_holes(large)
    many = large.sum() > figure.sum() / 2 and len(np.unique(pieces[specks])) >= 2 * HATCHED
    return specks & many


def _neighbours(figure: Mask) -> Mask:
    """Small pieces that the border cuts, unless the crop was trimmed to its ink."""
    if all(_reaching(figure)):
        return np.zeros_like(figure)
    pieces, _ = ndimage.label(figure, _EIGHT)
    small = np.bincount(pieces.ravel()) < PIECE * figure.sum()
    cut = np.isin(pieces, pieces[_border(figure.shape)])
    return figure & cut & small[pieces]
