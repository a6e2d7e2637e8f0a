"""Competition between overlapping detections. It is greedy, and so not exact."""

import numpy as np
from numpy.typing import NDArray

from partwise._boxes import Boxes
from partwise._vectors import inlined_kernel, kernel

# Two boxes of one class are one object above this intersection over union, and two boxes of
# different classes are rivals above the second. Lower loses objects that overlap.
SAME_OBJECT, RIVALS = 0.3, 0.45
# A box is inside another when this share of its area is.
INSIDE = 0.75
# Candidates within this many nats of an object's best vote on its box.
VOTING_RANGE = 2.0


def one_for_each_object(
    xyxy: Boxes, label: NDArray[np.int32], odds: NDArray[np.float64]
) -> tuple[NDArray[np.intp], Boxes]:
    """The best candidate of each object, best first, and the box that its candidates vote for."""
    order = np.lexsort((label, xyxy[:, 0], xyxy[:, 1], -odds))
    xyxy, label, odds = xyxy[order], label[order], odds[order]
    better, worse, iou, _, _ = pairs = _overlaps(xyxy)
    same = (label[better] == label[worse]) & (
        (iou > SAME_OBJECT) | (np.maximum(pairs[3], pairs[4]) > INSIDE)
    )
    owner = _owners(len(xyxy), better[same], worse[same])
    behind = odds[owner] - odds
    near = np.arange(len(xyxy)) == owner
    near[worse[(owner[worse] == better) & (iou > 0.5)]] = True
    votes = np.where(near, (1 - behind / VOTING_RANGE).clip(0), 0)
    sums = np.zeros((len(xyxy), 5))
    np.add.at(sums, owner, votes[:, None] * np.column_stack([xyxy, np.ones(len(xyxy))]))
    kept = np.flatnonzero(sums[:, 4])
    return order[kept], sums[kept, :4] / sums[kept, 4:]


def after_rivalry(
    xyxy: Boxes, label: NDArray[np.int32], odds: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Log odds, once each detection has yielded to likely ones that explain the same ink.

    The detections come best first. One that yields ends below even odds, and stays in the list.
    """
    better, worse, iou, better_inside, worse_inside = _overlaps(xyxy)
    rivals = iou > RIVALS
    other = label[better] != label[worse]
    # A whole explains more ink than its piece, so it wins even if it is the less certain.
    piece = other & ~rivals & (better_inside > INSIDE)
    beaten = other & (rivals | (worse_inside > INSIDE))
    winner = np.concatenate([better[beaten], worse[piece]])
    loser = np.concatenate([worse[beaten], better[piece]])
    against = np.zeros(len(odds))
    np.maximum.at(against, loser, odds[winner])
    return np.where(against > 0, np.minimum(odds, 0) - against, odds)


def _overlaps(xyxy: Boxes) -> tuple[NDArray[np.intp], NDArray[np.intp], Boxes, Boxes, Boxes]:
    """Pairs that intersect, in rising order; their IoU; and the share of each in the other."""
    first, second, shared = _sweep(xyxy, np.argsort(xyxy[:, 1], kind="stable"))
    order = np.lexsort((second, first))
    first, second, shared = first[order], second[order], shared[order]
    area = (xyxy[:, 2:] - xyxy[:, :2]).prod(axis=1)
    iou = shared / (area[first] + area[second] - shared)
    return first, second, iou, shared / area[first], shared / area[second]


@kernel
def _sweep(
    xyxy: Boxes, by_top: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    first, second, shared = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
    for filling in (False, True):  # once to count
        count = 0
        for start, i in enumerate(by_top):
            for later in range(start + 1, len(by_top)):
                j = by_top[later]
                if xyxy[j, 1] >= xyxy[i, 3]:
                    break
                area = _shared_length(xyxy, i, j, 0) * _shared_length(xyxy, i, j, 1)
                if area > 0:
                    if filling:
                        first[count], second[count], shared[count] = min(i, j), max(i, j), area
                    count += 1
        if not filling:
            first, second = np.empty(count, np.intp), np.empty(count, np.intp)
            shared = np.empty(count)
    return first, second, shared


@inlined_kernel
def _shared_length(xyxy: Boxes, i: int, j: int, axis: int) -> float:
    return max(0.0, min(xyxy[i, axis + 2], xyxy[j, axis + 2]) - max(xyxy[i, axis], xyxy[j, axis]))


@kernel
def _owners(count: int, better: NDArray[np.intp], worse: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each box's best surviving neighbour, or itself. The pairs come in rising order."""
    owner = np.arange(count)
    for pair in range(len(better)):
        if owner[better[pair]] == better[pair] and owner[worse[pair]] == worse[pair]:
            owner[worse[pair]] = better[pair]
    return owner
