"""One class for each repeated shape: no duplicates, no pieces of larger ones, and no groups."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from partwise._discovery.completion import Shape
from partwise._discovery.matching import Template
from partwise._vectors import kernel

# A shape is explained if this share of its instances lie in larger ones, and a box lies in another
# if the second share of it does.
EXPLAINED, INSIDE = 0.7, 0.7
# Two shapes are one if this share of one's instances meet the other's, with this intersection over
# union: while they still grow, and in the end. Two classes of one thing would each be taught that
# the other's instances are wrong.
WHILE_GROWING, IN_THE_END = (0.5, 0.7), (0.25, 0.3)
# Two shapes are also one if their means, blurred by this many cells, have this cosine.
BLUR, ALIKE = 1.0, 0.85
# Larger shapes that have a part in common are told from their near misses nearly as well as it is.
AS_CLEAR = 0.95
# A shape is a group if smaller ones cover this share of it. None is under the second share of it.
GROUPED, MEMBER = 0.6, 1 / 8
_IOU, _INSIDE, _COVERED = range(3)


def distinct(shapes: Iterable[Shape], same: tuple[float, float] = WHILE_GROWING) -> list[Shape]:
    """Without those whose instances are mostly an earlier shape's."""
    kept, claimed = [], np.empty((0, 4))
    for shape in shapes:
        if np.mean(overlaps(shape.boxes, claimed)[:, _IOU] > same[1]) <= same[0]:
            kept.append(shape)
            claimed = np.vstack([claimed, shape.boxes])
    return kept


def unexplained(shapes: list[Shape], template: Callable[[Shape], Template]) -> list[Shape]:
    """The shapes come best first, and stay so."""
    kept, means = [], list[Template]()
    for shape in distinct((each for each in shapes if not _is_shared(each, shapes)), IN_THE_END):
        mean = ndimage.gaussian_filter(template(shape), BLUR, mode="constant", axes=(0, 1))
        mean /= np.linalg.norm(mean) + 1e-9
        if all(_greatest_cosine(mean, other) < ALIKE for other in means):
            kept.append(shape)
            means.append(mean)
    return _wholes(kept)


def _greatest_cosine(one: Template, other: Template) -> float:
    return float(signal.fftconvolve(one, other[::-1, ::-1], axes=(0, 1)).sum(axis=2).max())


def _is_shared(part: Shape, shapes: list[Shape]) -> bool:
    """Whether its instances are divided between larger shapes, each of which has it."""
    explained = np.zeros(part.count, bool)
    for other in shapes:
        if other.area > part.area and other.separation >= AS_CLEAR * part.separation:
            inside = overlaps(part.boxes, other.boxes)[:, _INSIDE] > INSIDE
            if EXPLAINED * other.count <= inside.sum() <= EXPLAINED * part.count:
                explained |= inside
    return bool(explained.mean() > (1 + EXPLAINED) / 2)


def _wholes(shapes: list[Shape]) -> list[Shape]:
    """Without pieces of larger shapes, and then without groups of smaller ones."""
    area, kept = np.array([each.area for each in shapes]), np.ones(len(shapes), bool)

    def against(number: int, chosen: NDArray[np.bool_]) -> NDArray[np.float64]:
        others = (shapes[n].boxes for n in np.flatnonzero(kept & chosen))
        return overlaps(shapes[number].boxes, np.vstack([np.empty((0, 4)), *others]))

    for n in np.argsort(-area, kind="stable"):
        kept[n] = np.mean(against(n, area > area[n])[:, _INSIDE] > INSIDE) < EXPLAINED
    for n in np.argsort(-area, kind="stable"):
        members = (area < area[n]) & (area > MEMBER * area[n])
        kept[n] &= np.mean(against(n, members)[:, _COVERED] > GROUPED) < 0.5
    return [shapes[n] for n in np.flatnonzero(kept)]


@kernel
def overlaps(boxes: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each box: its most IoU, the most of it that one other has, and the sum of what those
    inside it have."""
    out = np.zeros((len(boxes), 3))
    if not len(others):
        return out
    others = others[np.argsort(others[:, 0])]
    tallest, tops = (others[:, 2] - others[:, 0]).max(), others[:, 0].copy()
    for n, (top, left, bottom, right) in enumerate(boxes):
        area = (bottom - top) * (right - left)
        for other in others[np.searchsorted(tops, top - tallest) : np.searchsorted(tops, bottom)]:
            across = max(0.0, min(right, other[3]) - max(left, other[1]))
            shared = across * max(0.0, min(bottom, other[2]) - max(top, other[0]))
            theirs = (other[2] - other[0]) * (other[3] - other[1])
            out[n, 0] = max(out[n, 0], shared / (area + theirs - shared))
            out[n, 1] = max(out[n, 1], shared / area)
            out[n, 2] += (shared > INSIDE * theirs) * shared / area
    return out
