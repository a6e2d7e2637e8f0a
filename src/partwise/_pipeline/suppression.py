"""Competition between overlapping detections. It is greedy, and so not exact.

Boxes are turned about their centres by `angle` degrees.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._geometry.boxes import Boxes, areas, corners_of, enclosing
from partwise._simd import inlined_kernel, kernel

# Two boxes of one class are one object above this intersection over union, and two boxes of
# different classes are rivals above the second. Lower loses objects that overlap.
SAME_OBJECT, RIVALS = 0.3, 0.45
# A box is inside another when this share of its area is.
INSIDE = 0.75
# A whole with log odds under the first loses to a piece with over the second.
DOUBTFUL, SURE = 1.5, 6.0
# Candidates within this many nats of an object's best vote on its box, if they are within this
# many degrees of it.
VOTING_RANGE, VOTING_ANGLE = 2.0, 10.0


def one_for_each_object(
    xyxy: Boxes, label: NDArray[np.int32], odds: NDArray[np.float64], angle: ArrayLike = 0.0
) -> tuple[NDArray[np.intp], Boxes]:
    """The best candidate of each object, best first, and the box that its candidates vote for."""
    order = np.lexsort((label, xyxy[:, 0], xyxy[:, 1], -odds))
    xyxy, label, odds = xyxy[order], label[order], odds[order]
    angle = np.broadcast_to(angle, len(odds))[order]
    better, worse, iou, _, _ = pairs = _overlaps(xyxy, angle)
    same = (label[better] == label[worse]) & (
        (iou > SAME_OBJECT) | (np.maximum(pairs[3], pairs[4]) > INSIDE)
    )
    owner = _owners(len(xyxy), better[same], worse[same])
    behind = odds[owner] - odds
    near = np.arange(len(xyxy)) == owner
    aligned = np.abs((angle[better] - angle[worse] + 180) % 360 - 180) <= VOTING_ANGLE
    near[worse[(owner[worse] == better) & (iou > 0.5) & aligned]] = True
    votes = np.where(near, (1 - behind / VOTING_RANGE).clip(0), 0)
    sums = np.zeros((len(xyxy), 5))
    np.add.at(sums, owner, votes[:, None] * np.column_stack([xyxy, np.ones(len(xyxy))]))
    kept = np.flatnonzero(sums[:, 4])
    return order[kept], sums[kept, :4] / sums[kept, 4:]


def after_rivalry(
    xyxy: Boxes, label: NDArray[np.int32], odds: NDArray[np.float64], angle: ArrayLike = 0.0
) -> NDArray[np.float64]:
    """Log odds, once each detection has yielded to likely ones that explain the same ink.

    The detections come best first. One that yields ends below even odds, and stays in the list.
    """
    better, worse, iou, better_inside, worse_inside = _overlaps(xyxy, angle)
    rivals = iou > RIVALS
    other = label[better] != label[worse]
    # A whole explains more ink than its piece, so it wins even if it is the less certain.
    piece = other & ~rivals & (better_inside > INSIDE)
    outdone = piece & (odds[worse] < DOUBTFUL) & (odds[better] > SURE)
    piece, beaten = piece & ~outdone, outdone | (other & (rivals | (worse_inside > INSIDE)))
    winner = np.concatenate([better[beaten], worse[piece]])
    loser = np.concatenate([worse[beaten], better[piece]])
    against = np.zeros(len(odds))
    np.maximum.at(against, loser, odds[winner])
    return np.where(against > 0, np.minimum(odds, 0) - against, odds)


def _overlaps(
    xyxy: Boxes, angle: ArrayLike
) -> tuple[NDArray[np.intp], NDArray[np.intp], Boxes, Boxes, Boxes]:
    """Pairs that intersect, in rising order; their IoU; and the share of each in the other."""
    corners = corners_of(xyxy, np.broadcast_to(angle, len(xyxy))) if np.any(angle) else None
    outer = xyxy if corners is None else enclosing(corners)
    first, second, shared = _sweep(outer, np.argsort(outer[:, 1], kind="stable"))
    if corners is not None:
        shared = _shared_areas(corners, first, second)
    order = np.lexsort((second, first))
    first, second, shared = first[order], second[order], shared[order]
    area = areas(xyxy)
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
def _shared_areas(
    corners: NDArray[np.float64], first: NDArray[np.intp], second: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Of pairs of turned boxes, by cutting the one along each side of the other."""
    shared, points = np.zeros(len(first)), corners[:, :, 0] + 1j * corners[:, :, 1]
    # Each cut adds a corner at most, but for rounding.
    old, new = np.empty(64, np.complex128), np.empty(64, np.complex128)
    for pair in range(len(first)):
        knife, count = points[second[pair]], 4
        for i in range(count):
            old[i] = points[first[pair], i] - knife[0]
        for side in range(4):
            start, along, kept = knife[side - 1] - knife[0], knife[side] - knife[side - 1], 0
            for i in range(count):
                a, b = old[i - 1 if i else count - 1], old[i]
                before = ((a - start) * along.conjugate()).imag
                here = ((b - start) * along.conjugate()).imag
                if (before < 0) != (here < 0):
                    new[kept] = a + (b - a) * before / (before - here)
                    kept += 1
                if here >= 0:
                    new[kept] = b
                    kept += 1
            old, new, count = new, old, kept
        for i in range(count):
            shared[pair] += (old[i - 1 if i else count - 1].conjugate() * old[i]).imag / 2
    return shared


@kernel
def _owners(count: int, better: NDArray[np.intp], worse: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each box's best surviving neighbour, or itself. The pairs come in rising order."""
    owner = np.arange(count)
    for pair in range(len(better)):
        if owner[better[pair]] == better[pair] and owner[worse[pair]] == worse[pair]:
            owner[worse[pair]] = better[pair]
    return owner
