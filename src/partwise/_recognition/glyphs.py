"""Glyphs: objects cut to one size, by the moments of their edges."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._geometry.warp import as_grey, warp
from partwise._model.examples import WHITE, Grey

# A glyph's side, in its pixels.
SIDE = 48
# The root mean square distance of its edges from its centre, likewise.
RADIUS = 10.8
# How far the ratio of height to width is evened out. It tells classes apart, and hands too.
ASPECT = 0.5
# Slopes below this share of the steepest are grain, and have no say in the moments.
GRAIN = 0.15
# Moments are measured in a copy of at most this side.
MEASURED = 384
# A turned object is rectified in a square of this side, before it is made a glyph.
RECTIFIED = 2 * SIDE
# The deviation of a glyph's blur, in its pixels.
BLUR = 0.7
# Paper is evened out if half of the image is within this share of its contrast from one plane.
EVEN = 0.03


class Ground(NamedTuple):
    """What the examples lie on."""

    plain: bool
    side: int  # 1 if the paper is lighter than the ink, -1 if darker, and 0 if either


class Glyph(NamedTuple):
    levels: NDArray[np.float32]  # (SIDE, SIDE) from -1 to 1; the ground is about 0
    frame: NDArray[np.float64]  # (2, 3) from its (y, x, 1) to the image's (x, y)


def glyphs_of(image: Grey, ground: Ground, angles: Sequence[float] = (0,)) -> list[Glyph]:
    """Of an object that is turned by each of `angles`. A blank image gives glyphs of zeros."""
    if ground.plain and ground.side:
        image = _evenly_lit(image, _reduced(image)[0])
    small = _reduced(image)[0]
    # Paper may be little of a tight crop.
    rank = int((0.5 + 0.4 * ground.side) * small.size)
    paper = int(np.searchsorted(np.bincount(small.ravel()).cumsum(), rank, "right"))
    upright = _normalised(image, paper, ground)
    if not any(angles):
        return [upright]

    step = upright.frame[:, :2].max() * SIDE / RECTIFIED
    rim = 1 + math.ceil(2 * step) if ground.plain else 0  # so that halvings end in paper too
    octaves = Pyramid.for_step(np.pad(image, rim, constant_values=paper), step).octaves
    centre = upright.frame @ (SIDE / 2, SIDE / 2, 1) @ (1, 1j) + rim * (1 + 1j)
    poses, glyphs = Pose.of(np.full(len(angles), centre), step * turn_of(angles)), []
    for levels, matrix in zip(warp(octaves, poses, (RECTIFIED,) * 2), poses.matrix, strict=True):
        glyph = _normalised(as_grey(levels), paper, ground)
        frame = np.vstack([glyph.frame - (0, 0, RECTIFIED / 2), (0, 0, 1)])
        glyphs.append(Glyph(glyph.levels, matrix @ frame - (0, 0, rim)))
    return glyphs


def _reduced(image: Grey) -> tuple[Grey, int]:
    factor = math.ceil(max(image.shape) / MEASURED)
    return np.asarray(Image.fromarray(image).reduce(factor)) if factor > 1 else image, factor


def _normalised(image: Grey, paper: int, ground: Ground) -> Glyph:
    small, factor = _reduced(image)

    def cut(source: Grey, low: NDArray[np.intp], high: NDArray[np.intp]) -> Grey:
        inside = source[max(low[0], 0) : high[0], max(low[1], 0) : high[1]]
        pads = np.column_stack([-low, high - source.shape]).clip(0)
        return (
            np.pad(inside, pads, constant_values=paper)
            if ground.plain
            else np.pad(inside, pads, "edge")
        )

    centre, spreads = _moments(cut(small, np.full(2, -2), np.add(small.shape, 2)))
    stretch = (spreads[0] / spreads[1]) ** (ASPECT / 2 * np.array([1, -1]))
    zoom = factor * stretch * np.hypot(*spreads / stretch) / RADIUS
    corner = (factor * (centre - 2)).clip(0, image.shape) - zoom * SIDE / 2
    low, high = np.floor(corner).astype(int), np.ceil(corner + zoom * SIDE).astype(int) + 1
    box = np.concatenate([corner - low, corner - low + zoom * SIDE])[[1, 0, 3, 2]]
    piece = Image.fromarray(cut(image, low, high))
    sized = np.asarray(
        piece.resize((SIDE, SIDE), Image.Resampling.BILINEAR, tuple(box)), np.float32
    )
    levels = ndimage.gaussian_filter(sized - paper, BLUR, mode="nearest")
    frame = np.array([[0, zoom[1], corner[1]], [zoom[0], 0, corner[0]]])
    return Glyph(levels / max(1.0, float(np.abs(levels).max())), frame)


def glyph_pixels(glyph: Glyph, ground: Ground) -> Grey:
    paper = WHITE / 2 * (1 + 0.9 * ground.side)
    contrast = WHITE / 2 * (1 + 0.8 * abs(ground.side))
    return np.rint(paper + contrast * glyph.levels).clip(0, WHITE).astype(np.uint8)


def _evenly_lit(image: Grey, small: Grey) -> Grey:
    """The image less the plane that fits its paper, taken as the places that are most like it."""
    sparse = small[:: 1 + len(small) // 24, :: 1 + small.shape[1] // 24].astype(float)
    if np.bincount(small.ravel()).max() > small.size / 2:
        return image
    y, x = (np.indices(sparse.shape).reshape(2, -1) + 0.5) / np.reshape(sparse.shape, (2, 1)) - 0.5
    terms, levels = np.column_stack([np.ones(len(y)), y, x]), sparse.ravel()
    plane, paper = np.array([np.median(levels), 0, 0]), np.ones(len(y), bool)
    for _ in range(4):
        misfit = np.abs(levels - terms @ plane)
        paper = misfit <= np.median(misfit)
        plane = np.linalg.lstsq(terms[paper], levels[paper])[0]
    # A bold shape in a tight crop has no such plane.
    if np.abs(plane[1:]).max() < 1 or np.median(misfit) > EVEN * np.ptp(levels):
        return image
    down, across = (
        np.linspace(-0.5, 0.5, n, dtype=np.float32) * s
        for n, s in zip(image.shape, plane[1:].tolist(), strict=True)
    )
    return np.rint(image - down[:, None] - across).clip(0, WHITE).astype(np.uint8)


def _moments(image: Grey) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The mean and the deviation of the edges' (y, x)."""
    slopes = np.hypot(*np.gradient(ndimage.gaussian_filter(image.astype(np.float32), 0.7)))
    weights = (slopes - GRAIN * slopes.max()).clip(0) + np.float32(1e-9)
    means, variances = [], []
    for profile in (weights.sum(axis=1, dtype=float), weights.sum(axis=0, dtype=float)):
        places = np.arange(len(profile)) + 0.5
        means.append(profile @ places / profile.sum())
        variances.append(profile @ (places - means[-1]) ** 2 / profile.sum())
    return np.array(means), np.sqrt(np.add(variances, 0.25))
