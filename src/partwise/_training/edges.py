"""Learning edge leaves from images whose boundaries are marked."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise._errors import PartwiseError
from partwise._features.edges import pixel_bins
from partwise._features.pyramid import Pyramid
from partwise._model.edges import ANGLES, STRENGTHS, Edges
from partwise._model.examples import LabelledImage
from partwise._progress import tracked
from partwise._threads import in_parallel

TOLERANCE = 2  # pixels this near a marked boundary are ignored, since marks are that imprecise
SMOOTHING = 2.0  # pixels over which a boundary's direction is averaged; more rounds off corners
UNIFORM_SHARE = 0.01  # mixed into each histogram; more bounds the likelihood ratio of rare bins
# Photographs lack the strong gradients of drawings, so the strongest bins are pooled until they
# hold this share of the boundary pixels. More is steadier, and tells strengths apart less.
POOLED_SHARE = 0.02


def edge_statistics(pairs: Sequence[tuple[LabelledImage, LabelledImage]]) -> Edges:
    """From (image, boundary map) pairs. In a map 0 is no boundary, and more is a surer one."""
    counted = tracked(in_parallel(lambda pair: _count(*pair), pairs), len(pairs), "Learning edges")
    on, off = (np.sum(each, axis=0) for each in zip(*counted, strict=True))
    if not on.any():
        raise PartwiseError(f"no boundary is marked in {pairs[0][1].name}, nor in any other image")
    first = np.flatnonzero(on.sum(axis=1)[::-1].cumsum()[::-1] >= POOLED_SHARE * on.sum())[-1]
    on[first:], off[first:] = on[first:].mean(axis=0), off[first:].mean()
    # A boundary looks the same in a mirror.
    on = on + np.roll(on[:, ::-1], 1, axis=1)
    mixed = ((1 - UNIFORM_SHARE) * n / n.sum() + UNIFORM_SHARE / n.size for n in (on, off))
    return Edges(*(each.astype(np.float32) for each in mixed))


def _count(
    image: LabelledImage, boundaries: LabelledImage
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    grey, marks = image.read().grey, boundaries.read().grey.astype(float)
    if grey.shape != marks.shape:
        marked, seen = (f"{each.shape[1]} x {len(each)}" for each in (marks, grey))
        raise PartwiseError(f"{boundaries.name} is {marked}, but {image.name} is {seen}")
    away = ndimage.maximum_filter(marks, 2 * TOLERANCE + 1) == 0
    if (marks > 0).mean() > 0.5 or not away.any():
        raise PartwiseError(f"{boundaries.name} is nearly all boundary; marks are light on black")
    strength, angle = np.divmod(pixel_bins(Pyramid(grey, 0), 0, 0, *grey.shape), ANGLES)
    down, across = np.gradient(ndimage.gaussian_filter(np.pad(marks, 1), 1))
    # Doubled angles, so that the gradients on both sides of a line agree.
    doubled = ndimage.gaussian_filter((down + 1j * across) ** 2, SMOOTHING)[1:-1, 1:-1]
    direction = np.rint(np.angle(doubled) * ANGLES / (2 * np.pi)).astype(np.intp)
    bins = strength * ANGLES + (angle - direction) % ANGLES
    on = np.bincount(bins.ravel(), marks.ravel() / max(1, marks.max()), STRENGTHS * ANGLES)
    off = np.bincount(strength[away], minlength=STRENGTHS)
    return on.reshape(STRENGTHS, ANGLES).astype(float), off.astype(float)
