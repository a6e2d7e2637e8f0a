"""One class for each repeated shape: no duplicates, no pieces of larger ones, and no groups."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from partwise._discovery.completion import Shape
from partwise._discovery.matching import Template
from partwise._simd import kernel

# A shape is explained if this share of its instances lie in larger ones, and a box lies in another
# if the second share of it does.
EXPLAINED, MIN_CONTAINMENT = 0.7, 0.7
# Two shapes are one if this share of one's instances meet the other's, with this intersection over
# union: while they still grow, and in the end. Two classes of one thing would each be taught that
# the other's instances are wrong.
WHILE_GROWING, IN_THE_END = (0.5, 0.7), (0.25, 0.3)
# Two shapes are also one if their means, blurred by this many cells, have this cosine.
TEMPLATE_BLUR, ALIKE = 1.0, 0.85
# A piece gives way at once to larger shapes that have this share of its instances, and that are
# told from their near misses, and are alike, these shares as well.
MOST, WHOLE_SEPARATION_RATIO, WHOLE_SIMILARITY_RATIO = 0.65, 0.95, 0.97
# Shapes with this separation and likeness are all as good as can be told, so the one that explains
# more is preferred. Only such shapes make a group of such a one.
SURE = 0.89, 0.55
# A shape is a group if others cover this share of it, each with between these shares of its area.
# Their matches count down to this share of their instances' likeness.
GROUPED, MEMBER, LOOSE_SIMILARITY_RATIO = 0.55, (1 / 8, 0.7), 0.75
_IOU, _CONTAINMENT = range(2)


def without_duplicates(
    shapes: Iterable[Shape], same: tuple[float, float] = WHILE_GROWING
) -> list[Shape]:
    """Without those whose instances are mostly an earlier shape's."""
    kept, claimed = [], np.empty((0, 4))
    for shape in shapes:
        if np.mean(overlaps(shape.boxes, claimed)[:, _IOU] > same[1]) <= same[0]:
            kept.append(shape)
            claimed = np.vstack([claimed, shape.boxes])
    return kept


def deduplicated(shapes: list[Shape], template: Callable[[Shape], Template]) -> list[Shape]:
    """The shapes come best first. The sure ones are put before the rest."""
    shapes = [each for each in shapes if not _is_fragment(each, shapes)]
    shapes.sort(
        key=lambda each: -each.area * each.median_similarity * each.count**0.25 * _is_reliable(each)
    )
    standalone = [
        each for each in shapes if not _is_contained(_loose_boxes(each), each.area, shapes)
    ]
    kept, means = [], list[Template]()
    for shape in without_duplicates(
        (each for each in shapes if not _is_group(each, standalone)), IN_THE_END
    ):
        mean = ndimage.gaussian_filter(template(shape), TEMPLATE_BLUR, mode="constant", axes=(0, 1))
        mean /= np.linalg.norm(mean) + 1e-9
        if all(_peak_correlation(mean, other) < ALIKE for other in means):
            kept.append(shape)
            means.append(mean)
    return [each for each in kept if not _is_contained(each.boxes, each.area, kept)]


def _peak_correlation(one: Template, other: Template) -> float:
    return float(signal.fftconvolve(one, other[::-1, ::-1], axes=(0, 1)).sum(axis=2).max())


def _is_reliable(shape: Shape) -> bool:
    return shape.separation >= SURE[0] and shape.median_similarity >= SURE[1]


def _is_fragment(shape: Shape, shapes: list[Shape]) -> bool:
    """Whether its instances lie in larger shapes that are as clear, each of which has it."""
    explained = np.zeros(shape.count, bool)
    for other in shapes:
        if (
            other.area > shape.area
            and other.median_similarity >= WHOLE_SIMILARITY_RATIO * shape.median_similarity
            and other.separation >= WHOLE_SEPARATION_RATIO * shape.separation
        ):
            inside = overlaps(shape.boxes, other.boxes)[:, _CONTAINMENT] > MIN_CONTAINMENT
            explained |= inside & (inside.sum() >= EXPLAINED * other.count)
    return bool(explained.mean() > MOST)


def _is_contained(boxes: NDArray[np.float64], area: int, shapes: list[Shape]) -> bool:
    larger = _stacked(each.boxes for each in shapes if each.area > area)
    return bool(np.mean(overlaps(boxes, larger)[:, _CONTAINMENT] > MIN_CONTAINMENT) >= EXPLAINED)


def _is_group(shape: Shape, standalone: list[Shape]) -> bool:
    """Whether it is mostly two or more shapes that are also found on their own."""
    reliable = [each for each in standalone if _is_reliable(each) or not _is_reliable(shape)]
    members = (
        _loose_boxes(each) for each in reliable if MEMBER[0] < each.area / shape.area < MEMBER[1]
    )
    _, by_one, by_all = overlaps(shape.boxes, _stacked(members)).T
    return bool(np.median(by_all) > GROUPED and np.median(by_all - by_one) > MEMBER[0])


def _loose_boxes(shape: Shape) -> NDArray[np.float64]:
    return shape.boxes_of(shape.similarity >= LOOSE_SIMILARITY_RATIO * shape.median_similarity)


def _stacked(boxes: Iterable[NDArray[np.float64]]) -> NDArray[np.float64]:
    return np.vstack([np.empty((0, 4)), *boxes])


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
            out[n, 2] += (shared > MIN_CONTAINMENT * theirs) * shared / area
    return out
