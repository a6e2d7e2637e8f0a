"""Non-maximum suppression, within classes and across them. It is greedy, and so not exact."""

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import Boxes, areas, centres_of, corners_of, enclosing, sides_of
from partwise._geometry.pose import points_of
from partwise._search.candidates import Candidates
from partwise._search.config import DEFAULT, SuppressionConfig
from partwise._simd import inlined_kernel, kernel, summing_kernel
from partwise._simd.arrays import empty, zeros


def best_of_each_object(
    candidates: Candidates, config: SuppressionConfig = DEFAULT.suppression
) -> tuple[NDArray[np.intp], Boxes]:
    """The best candidate of each object, best first, and the box that its candidates vote for."""
    order = np.lexsort((candidates.label, *candidates.xyxy[:, :2].T, -candidates.odds))
    ranked = candidates[order]
    xyxy, odds, angle = ranked.xyxy, ranked.odds, ranked.pose.angle
    better, worse, iou, *inside = _overlaps(ranked, ranked.label)
    same = (iou > config.same_object) | (np.maximum(*inside) > config.inside)
    exact = ranked.footprint.astype(bool)
    # An example's box may have wide margins, in which other instances stand.
    same &= ~_beside_the_ink(ranked, better, worse, exact[better] & ~exact[worse])
    # A copy may also be made of the ink of several better ones, as the gap between two is.
    claim = np.where(same, np.inf, inside[1] * (exact[better] & exact[worse]) / config.inside)
    owner = np.arange(len(xyxy))
    _find_owners(better, worse, claim, owner)
    voting = np.arange(len(xyxy)) == owner
    aligned = np.abs((angle[better] - angle[worse] + 180) % 360 - 180) <= config.voting_angle
    # A copy's pose is better than any mean.
    voting[worse[(owner[worse] == better) & (iou > 0.5) & aligned & ~exact[better]]] = True
    votes = np.where(voting, (1 - (odds[owner] - odds) / config.voting_range).clip(0), 0)
    sums = np.zeros((len(xyxy), 5))
    np.add.at(sums, owner, votes[:, None] * np.column_stack([xyxy, np.ones(len(xyxy))]))
    kept = np.flatnonzero(sums[:, 4])
    return order[kept], sums[kept, :4] / sums[kept, 4:]


def within_classes(
    candidates: Candidates, config: SuppressionConfig = DEFAULT.suppression
) -> Candidates:
    """One for each object of each class, best first, in the box that was voted for."""
    best, xyxy = best_of_each_object(candidates, config)
    return candidates[best].moved(centres_of(xyxy), sides_of(xyxy))


def across_classes(
    found: Candidates, config: SuppressionConfig = DEFAULT.suppression
) -> NDArray[np.float64]:
    """Log odds, once each detection has yielded to likely ones that explain the same ink.

    The detections come best first. One that yields ends below even odds.
    """
    better, worse, iou, better_inside, worse_inside = _overlaps(found, 0 * found.label)
    odds, same_ink = found.odds, iou > config.same_ink
    other = found.label[better] != found.label[worse]
    # A whole explains more ink than its piece, so it wins even if it is the less certain.
    copies = found.footprint.astype(bool)
    inked = copies[better] & copies[worse]
    smaller = np.where(inked, better_inside > worse_inside + config.more_ink, ~same_ink)
    piece = other & smaller & (better_inside > config.inside)
    doubtful = (odds[worse] < config.doubtful) & (odds[better] > config.sure)
    outdone = piece & np.where(
        inked & same_ink, odds[better] - odds[worse] > config.sure - config.doubtful, doubtful
    )
    same_ink, worse_inside = same_ink & ~piece, worse_inside * ~piece
    piece, beaten = (
        piece & ~outdone,
        outdone | (other & (same_ink | (worse_inside > config.inside))),
    )
    winner = np.concatenate([better[beaten], worse[piece]])
    loser = np.concatenate([worse[beaten], better[piece]])
    against = np.zeros(len(odds))
    np.maximum.at(against, loser, odds[winner])
    # No ink counts twice: a copy yields to likely ones that have most of its ink between them.
    taken = inked & (odds[better] > 0) & (against[better] == 0)
    claims = np.bincount(worse[taken], worse_inside[taken], len(odds))
    taken &= (claims[worse] > config.inside) & (worse_inside > 0)
    np.maximum.at(against, worse[taken], odds[better[taken]])
    return np.where(against > 0, np.minimum(odds, 0) - against, odds)


def _overlaps(
    found: Candidates, group: NDArray[np.int32]
) -> tuple[NDArray[np.intp], NDArray[np.intp], Boxes, Boxes, Boxes]:
    """A group's intersecting pairs, in rising order; their IoU; the share of each in the other.

    Two copies of examples are measured by their ink, and any other pair by its boxes.
    """
    xyxy, angle = found.xyxy, found.pose.angle
    corners = corners_of(xyxy, angle) if np.any(angle) else None
    outer = xyxy if corners is None else enclosing(corners)
    first, second, shared = _sweep(outer, group, np.lexsort((outer[:, 1], group)))
    if corners is not None:
        shared = _shared_areas(points_of(corners[..., ::-1]), first, second)
    order = np.argsort(first * len(xyxy) + second)
    first, second, shared = first[order], second[order], shared[order]
    area = areas(xyxy)
    iou = shared / (area[first] + area[second] - shared)
    shares, copies = shared / area[np.array([first, second])], found.footprint.astype(bool)
    if (inked := copies[first] & copies[second]).any():
        a, b = shares[:, inked] = _shared_ink(found, first[inked], second[inked])
        iou[inked] = a * b / (a + b - a * b + 1e-9)
    return first, second, iou, shares[0], shares[1]


def _beside_the_ink(
    found: Candidates, first: NDArray[np.intp], second: NDArray[np.intp], asked: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """For the pairs `asked`, whether the second's centre is further out than the first's ink."""
    if not asked.any():
        return asked
    own, beside = found[first[asked]], np.zeros(len(first), bool)
    reach = own.size * [each.radius for each in own.footprint]
    beside[asked] = np.abs(found.pose.centre[second[asked]] - own.pose.centre) > reach
    return beside


def inked_points(copies: Candidates) -> NDArray[np.complex128]:
    """Their footprints in the image, as (points, copies)."""
    aspects = [each.aspect for each in copies.footprint]
    taller = np.sqrt(copies.sides[:, 0] / copies.sides[:, 1] / aspects)
    points = np.array([each.points for each in copies.footprint]).T
    return copies.pose.scaled(copies.size).to_image(
        points.real / taller + 1j * points.imag * taller
    )


def _shared_ink(
    found: Candidates, first: NDArray[np.intp], second: NDArray[np.intp]
) -> NDArray[np.float64]:
    """For each pair, the share of the first's ink that the second has too, and the reverse."""
    rows, pairs = np.unique([first, second], return_inverse=True)
    own, size = found[rows], found.size[rows]
    points = inked_points(own)
    reach = size * [each.reach for each in own.footprint]
    places = np.ascontiguousarray([points.T.real, points.T.imag], np.float32)
    return _shares(places, reach, pairs.reshape(2, -1))


@summing_kernel
def _shares(
    places: NDArray[np.float32], reach: NDArray[np.float64], pairs: NDArray[np.intp]
) -> NDArray[np.float64]:
    shares = zeros(pairs.shape, np.float64)
    for entry in range(pairs.size):
        side, n = entry % 2, entry // 2
        own, other = pairs[side, n], pairs[1 - side, n]
        xs, ys, square = places[0, other], places[1, other], np.float32(reach[other] ** 2)
        for i in range(len(xs)):
            x, y, near = places[0, own, i], places[1, own, i], np.int32(0)
            for j in range(len(xs)):
                near |= np.int32((xs[j] - x) ** 2 + (ys[j] - y) ** 2 <= square)
            shares[side, n] += near / len(xs)
    return shares


@kernel
def _sweep(
    xyxy: Boxes, group: NDArray[np.int32], by_top: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    first, second, shared = empty(0, np.intp), empty(0, np.intp), empty(0, np.float64)
    for filling in (False, True):  # once to count
        count = 0
        for start, i in enumerate(by_top):
            for later in range(start + 1, len(by_top)):
                j = by_top[later]
                if xyxy[j, 1] >= xyxy[i, 3] or group[j] != group[i]:
                    break
                area = _shared_length(xyxy, i, j, 0) * _shared_length(xyxy, i, j, 1)
                if area > 0:
                    if filling:
                        first[count], second[count], shared[count] = min(i, j), max(i, j), area
                    count += 1
        if not filling:
            first, second = empty(count, np.intp), empty(count, np.intp)
            shared = empty(count, np.float64)
    return first, second, shared


@inlined_kernel
def _shared_length(xyxy: Boxes, i: int, j: int, axis: int) -> float:
    return max(0.0, min(xyxy[i, axis + 2], xyxy[j, axis + 2]) - max(xyxy[i, axis], xyxy[j, axis]))


@kernel
def _shared_areas(
    points: NDArray[np.complex128], first: NDArray[np.intp], second: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Of pairs of turned boxes, by cutting the one along each side of the other."""
    shared = zeros(len(first), np.float64)
    # Each cut adds a corner at most, but for rounding.
    old, new = empty(64, np.complex128), empty(64, np.complex128)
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
def _find_owners(
    better: NDArray[np.intp],
    worse: NDArray[np.intp],
    claim: NDArray[np.float64],
    owner: NDArray[np.intp],
) -> None:
    """Each one's `owner`, at first itself, becomes the survivor with which the claims on it pass 1.

    The pairs come in rising order.
    """
    claimed = zeros(len(owner), np.float64)
    for pair in range(len(better)):
        if owner[better[pair]] == better[pair] and owner[worse[pair]] == worse[pair]:
            claimed[worse[pair]] += claim[pair]
            if claimed[worse[pair]] > 1:
                owner[worse[pair]] = better[pair]
