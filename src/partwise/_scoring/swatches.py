"""Swatches: the colours of an exemplar's figure, and how far those of a candidate are from them.

Chroma is complex here, Cb + i Cr about neutral. Antialiasing and JPEG blend a thin stroke with its
paper, so the ink's own chroma is unmixed by least squares, in a window about each point:

    chroma - paper = cover * (ink - paper)

Inks are compared as *hues*, `ink / hypot(ink, pale)`. That is 0 for any grey, and near the unit
circle for any clear colour, however faded.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Points, Pose
from partwise._geometry.warp import as_grey, octave_for, remap
from partwise._model.examples import NEUTRAL, WHITE, Chroma
from partwise._model.exemplars import Exemplar
from partwise._scoring.scorer import groups_of

# Samples along a box's longer side, at most. More see smaller spots of colour, and take longer.
LENGTH = 40
# Samples beyond each side, so that a stroke on the edge of a box has paper beside it.
RIM = 2
# The window's deviation for a rigid class, in samples. Wider forgives a worse pose, and blends
# neighbouring inks.
RIGID_WINDOW = 1.0
# For a deformable class, as a share of the longer side.
DEFORMABLE_WINDOW = 0.12
# A sample within this share of the contrast from the paper is paper.
GRAIN = 0.08
# Chroma of this share of the contrast is about halfway from a grey to a clear colour.
PALE = 0.1
# The least such chroma, in levels, which keeps rounding from passing for colour.
LEAST_PALE = 4.0
# Paper with up to this much chroma is tinted, as by age or light. With more it is coloured.
TINT = 35.0
# A photograph has no paper to tell by. Up to this much of its chroma is put down to the light.
CAST = 8.0
# What a grey point of the figure weighs, beside a coloured one. Higher lets black outlines drown a
# small spot of colour.
GREY_WEIGHT = 0.15

Floats = NDArray[np.float32]
Hues = NDArray[np.complexfloating]


class Planes(NamedTuple):
    """An image in grey and chroma."""

    grey: Pyramid
    chroma: tuple[Pyramid, ...]  # Cb and Cr; neither if the image has no colour

    @classmethod
    def of(cls, grey: Pyramid, chroma: Chroma | None) -> "Planes":
        planes = () if chroma is None else chroma
        return cls(grey, tuple(Pyramid(each, 1 + 2 * len(grey.octaves)) for each in planes))


class _Samples(NamedTuple):
    """Boxes in their own frame, as (boxes, rows, columns); or one colour each, as (boxes, 1, 1)."""

    grey: Floats
    chroma: Hues

    def median(self, where: NDArray[np.bool_]) -> "_Samples":
        grey, blue, red = (
            np.median(each[:, where], axis=1)[:, None, None]
            for each in (self.grey, self.chroma.real, self.chroma.imag)
        )
        return _Samples(grey, blue + 1j * red)

    def distance(self, other: "_Samples") -> Floats:
        return np.hypot(self.grey - other.grey, np.abs(self.chroma - other.chroma))


@dataclass(frozen=True, eq=False)
class Swatch:
    """Arrays are (rows, columns)."""

    grid: Points  # where it samples a box, in the box's width and height from its middle
    window: float  # in samples
    plain: bool  # whether it is a figure on paper. Otherwise all of its box is figure.
    pale: float
    blank: NDArray[np.bool_]  # where to look for the paper
    tint: complex  # of its paper
    hue: Hues
    weight: Floats  # sums to 1
    # The hue of coloured paper under a grey figure, or 0. In a crop of a button, that is the colour
    # that is meant.
    ground: complex

    @property
    def mean_hue(self) -> complex:
        return complex((self.weight * self.hue).sum()) + self.ground

    def mismatch(self, image: Planes, poses: Pose, sides: NDArray[np.floating]) -> Floats:
        """For each box: 0 for the same colours, about 1 from a clear one to grey, and up to 2."""
        samples = _sampled(image, self.grid, poses, sides)
        paper = samples.median(self.blank)
        ink, tint = self.ink(samples, paper), _tint(paper.chroma, self.plain)
        hues = (
            self.hue_of(ink, paper, tint),  # coloured light tints the ink along with the paper,
            self.hue_of(ink, paper, self.tint),  # dyed paper leaves it as it is,
            _hue(ink.chroma - tint, self.pale),  # and a coarse JPEG gives it all the paper's tint
        )
        figure = np.min([(self.weight * np.abs(e - self.hue)).sum(axis=(1, 2)) for e in hues], 0)
        ground = _hue(paper.chroma[:, 0, 0], self.pale) * abs(self.ground)
        return np.maximum(figure, np.abs(ground - self.ground))

    def ink(self, samples: _Samples, paper: _Samples) -> _Samples:
        """The colour of the ink near each point; the paper's where there is none."""
        cover = _blurred(_cover(samples, paper), 1) if self.plain else np.ones_like(samples.grey)
        total = _blurred(cover**2, self.window) + 1e-3
        grey, chroma = (
            blank + _blurred(cover * _blurred(plane - blank, 1), self.window) / total
            for plane, blank in zip(samples, paper, strict=True)
        )
        return _Samples(grey, chroma)

    def hue_of(self, ink: _Samples, paper: _Samples, tint: Hues | complex) -> Hues:
        """Without the tint, of which a darker ink shows less."""
        return _hue(ink.chroma - tint * (ink.grey / paper.grey.clip(1)).clip(0, 1), self.pale)


def swatch_of(exemplar: Exemplar, rigid: bool) -> Swatch:
    inner = np.rint(exemplar.sides / max(1, exemplar.sides.max() / LENGTH)).clip(1).astype(int)
    down, across = ((np.arange(-RIM, n + RIM) + 0.5) / n - 0.5 for n in inner)
    grid = across + 1j * down[:, None]
    image, pose, sides = in_own_image(exemplar)
    samples, opaque = _sampled(image, grid, pose, sides), np.ones(grid.shape, bool)
    if exemplar.opacity is not None:
        opacity = Planes(Pyramid.for_step(exemplar.opacity, exemplar.sides.max() / LENGTH), ())
        opaque = _sampled(opacity, grid, pose, sides).grey[0] > WHITE / 2
    inside = np.pad(np.ones(inner, bool), RIM)
    # A solid shape leaves paper only around it, and a tight crop of a frame only within it.
    papers = samples.median(~inside), samples.median(inside)
    paper = max(papers, key=lambda each: abs(each.grey.item() - exemplar.ink))
    inked = _cover(samples, paper)[0] > 0.5
    if exemplar.plain and (inked & inside & opaque).any():
        figure, contrast = inked & inside & opaque, samples.distance(paper).max()
    else:  # the corners of a photograph are likely background
        figure, contrast = (1 - 2 * np.abs(grid) ** 2).clip(0) * inside * opaque, WHITE
    bare = Swatch(
        grid,
        window=RIGID_WINDOW if rigid else DEFORMABLE_WINDOW * inner.max(),
        plain=exemplar.plain,
        pale=max(LEAST_PALE, PALE * float(contrast)),
        blank=~inked if (~inked).any() else inked,
        tint=_tint(paper.chroma, exemplar.plain).item(),
        hue=np.zeros(grid.shape, np.complex64),
        weight=figure,
        ground=0,
    )
    hue = bare.hue_of(bare.ink(samples, paper), paper, bare.tint)[0]
    weight = figure * (GREY_WEIGHT + np.abs(hue))
    weight /= max(weight.sum(), 1e-9)
    coloured = exemplar.plain and abs(paper.chroma.item()) > TINT
    grey = (weight * np.abs(hue)).sum() < 0.5
    ground = _hue(paper.chroma, bare.pale).item() if coloured and grey else 0
    return replace(bare, hue=hue, weight=weight, ground=ground)


def in_own_image(exemplar: Exemplar) -> tuple[Planes, Pose, NDArray[np.floating]]:
    """An exemplar as `Swatch.mismatch` takes a candidate."""
    grey = Pyramid.for_step(as_grey(exemplar.on_paper()), exemplar.sides.max() / LENGTH)
    pose = Pose.of(complex(*exemplar.centre[::-1]))
    return Planes.of(grey, exemplar.chroma), pose, exemplar.sides[None]


def _sampled(image: Planes, grid: Points, poses: Pose, sides: NDArray[np.floating]) -> _Samples:
    height, width = sides.T
    own = grid.real[..., None] * width + 1j * grid.imag[..., None] * height
    points = np.moveaxis(poses.to_image(own), -1, 0)
    step = sides.max(axis=1) / (max(grid.shape) - 2 * RIM)
    levels = np.full((3, *points.shape), NEUTRAL, np.float32)
    for octave, rows in groups_of(np.minimum(octave_for(step), len(image.grey.octaves) - 1)):
        some = points[rows] / 2**octave
        for out, plane in zip(levels, (image.grey, *image.chroma), strict=False):
            out[rows] = remap(plane.octaves[octave], some.imag, some.real)
    return _Samples(levels[0], levels[1] - NEUTRAL + 1j * (levels[2] - NEUTRAL))


def _cover(samples: _Samples, paper: _Samples) -> Floats:
    """How much of each sample is ink, taking the strongest sample near it for pure ink."""
    from scipy import ndimage

    distance = samples.distance(paper)
    inked = distance > GRAIN * distance.max(axis=(1, 2), keepdims=True)
    return inked * distance / ndimage.maximum_filter(distance, (1, 5, 5)).clip(1)


def _blurred(planes: NDArray[np.inexact], deviation: float) -> Floats:
    from scipy import ndimage

    return ndimage.gaussian_filter(planes, (0, deviation, deviation), mode="nearest", truncate=3)


def _tint(paper: Hues, plain: bool) -> Hues:
    if plain:
        return paper * (np.abs(paper) <= TINT)
    return paper * CAST / np.abs(paper).clip(CAST)


def _hue(chroma: Hues, pale: float) -> Hues:
    return chroma / np.hypot(np.abs(chroma), pale)
