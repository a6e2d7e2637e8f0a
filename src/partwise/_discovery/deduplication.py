"""One class for each repeated shape: no duplicates, no fragments of larger ones, and no groups."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from partwise._discovery.completion import Shape
from partwise._discovery.config import DiscoveryConfig
from partwise._discovery.matching import Template
from partwise._simd import kernel
from partwise._simd.arrays import zeros

# A box lies in another if this share of its area does. Lower counts neighbours as containing it.
MIN_CONTAINMENT = 0.7
# The blur before two means are compared, in cells. More merges shapes that differ in detail.
TEMPLATE_BLUR = 1.0
# A fragment has over this share of its instances in wholes. Lower drops shapes also found alone.
FRAGMENT_SHARE = 0.65
# A whole has this share of the fragment's separation. Lower prefers large shapes to distinct ones.
WHOLE_SEPARATION_RATIO = 0.95
# And this share of its similarity. Lower prefers large shapes to steady ones.
WHOLE_SIMILARITY_RATIO = 0.97
# A *reliable* shape has this separation. Those rank by size, so lower favours large, vague shapes.
RELIABLE_SEPARATION = 0.89
# It also has this median similarity, with the same trade.
RELIABLE_SIMILARITY = 0.55
# A member's share of its group's area, at least. Lower takes a shape for a group of its strokes.
MIN_MEMBER_AREA = 1 / 8
# And at most. Higher takes a shape for a group if it extends another a little.
MAX_MEMBER_AREA = 0.7
# A member's matches count from this share of its median similarity. Lower finds more groups.
LOOSE_RATIO = 0.75
_IOU, _CONTAINMENT = range(2)  # columns of `overlaps`


def without_duplicates(shapes: Iterable[Shape], iou: float, share: float) -> list[Shape]:
    """Drops each shape of whose instances over `share` overlap those kept before, above `iou`."""
    kept, claimed = [], np.empty((0, 4))
    for shape in shapes:
        if np.mean(overlaps(shape.boxes, claimed)[:, _IOU] > iou) <= share:
            kept.append(shape)
            claimed = np.vstack([claimed, shape.boxes])
    return kept


def deduplicated(
    shapes: list[Shape], template: Callable[[Shape], Template], config: DiscoveryConfig
) -> list[Shape]:
    """`shapes` are best first. The reliable move to the front, by how much they explain."""
    share = config.contained_share
    shapes = [each for each in shapes if not _is_fragment(each, shapes, share)]
    shapes.sort(
        key=lambda each: -each.area * each.median_similarity * each.count**0.25 * _is_reliable(each)
    )
    alone = [s for s in shapes if not _lies_in(_loose_boxes(s), s.area, shapes, share)]
    singles = (each for each in shapes if not _is_group(each, alone, config.group_coverage))
    kept, means = [], list[Template]()
    for shape in without_duplicates(singles, config.duplicate_iou, config.duplicate_share):
        mean = ndimage.gaussian_filter(template(shape), TEMPLATE_BLUR, mode="constant", axes=(0, 1))
        mean /= np.linalg.norm(mean) + 1e-9
        if all(_peak_correlation(mean, other) < config.duplicate_cosine for other in means):
            kept.append(shape)
            means.append(mean)
    return [each for each in kept if not _lies_in(each.boxes, each.area, kept, share)]


def unclaimed_matches(shape: Shape, shapes: Iterable[Shape]) -> int:
    """How many matches nearly as good as its instances lie in no instance of `shapes`."""
    claimed = _stacked(each.boxes for each in shapes)
    inside = overlaps(_loose_boxes(shape), claimed)[:, _CONTAINMENT] > MIN_CONTAINMENT
    return int(np.count_nonzero(~inside))


def _peak_correlation(one: Template, other: Template) -> float:
    return float(signal.fftconvolve(one, other[::-1, ::-1], axes=(0, 1)).sum(axis=2).max())


def _is_reliable(shape: Shape) -> bool:
    return (
        shape.separation >= RELIABLE_SEPARATION and shape.median_similarity >= RELIABLE_SIMILARITY
    )


def _is_fragment(shape: Shape, shapes: list[Shape], share: float) -> bool:
    """Whether it mostly lies in *wholes*: larger shapes, as good, `share` of which contain it."""
    explained = np.zeros(shape.count, bool)
    for other in shapes:
        if (
            other.area > shape.area
            and other.median_similarity >= WHOLE_SIMILARITY_RATIO * shape.median_similarity
            and other.separation >= WHOLE_SEPARATION_RATIO * shape.separation
        ):
            inside = overlaps(shape.boxes, other.boxes)[:, _CONTAINMENT] > MIN_CONTAINMENT
            explained |= inside & (inside.sum() >= share * other.count)
    return bool(explained.mean() > FRAGMENT_SHARE)


def _lies_in(boxes: NDArray[np.float64], area: int, shapes: list[Shape], share: float) -> bool:
    """Whether `share` of the boxes lie in instances of shapes that are larger than `area`."""
    larger = _stacked(each.boxes for each in shapes if each.area > area)
    return bool(np.mean(overlaps(boxes, larger)[:, _CONTAINMENT] > MIN_CONTAINMENT) >= share)


def _is_group(shape: Shape, alone: list[Shape], coverage: float) -> bool:
    """Whether it is mostly two or more shapes that are also found on their own."""
    # Only reliable shapes may break up a reliable one.
    members = [each for each in alone if _is_reliable(each) or not _is_reliable(shape)]
    members = [m for m in members if MIN_MEMBER_AREA < m.area / shape.area < MAX_MEMBER_AREA]
    _, by_one, by_all = overlaps(shape.boxes, _stacked(map(_loose_boxes, members))).T
    return bool(np.median(by_all) > coverage and np.median(by_all - by_one) > MIN_MEMBER_AREA)


def _loose_boxes(shape: Shape) -> NDArray[np.float64]:
    return shape.boxes_of(shape.similarity >= LOOSE_RATIO * shape.median_similarity)


def _stacked(boxes: Iterable[NDArray[np.float64]]) -> NDArray[np.float64]:
    return np.vstack([np.empty((0, 4)), *boxes])


@kernel
def overlaps(boxes: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each box: its best IoU, the largest share of it that one other box covers, and the
    summed shares that the boxes inside it cover."""
    out = zeros((len(boxes), 3), np.float64)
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
