"""The next level: pairs of parts that are seen together, in one relation, far more than by chance.

By chance, the neighbours of a part would be of any kind, and anywhere around it. So each offset
would have the same share of them, and each kind its share of all sightings.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial, special

from partwise._discovery.part_detection import PartDetections
from partwise._model.hierarchy import Level
from partwise._simd import kernel
from partwise._training.templates.composition import plain_level

Sites = NDArray[np.float64]  # (n, 2) a part's inked leaves, in cells from its place

# A pair must occur this often, this many times as often as by chance, and with this share of the
# sightings of its rarer child. Neighbours on a grid, or in a text, mostly fall short of that.
MIN_INSTANCES, OVER_CHANCE, SHARE = 4, 6.0, 0.15
# It must have this many times the ink of its larger child. Its children's ink may be this many
# cells apart, or this share of their length; and it may be this many cells long.
MIN_INK_GROWTH, MAX_GAP, MAX_GAP_SHARE, MAX_LENGTH = 1.3, 6.0, 0.35, 72
# The partners that are tried for each part, and the most parts of a level.
MAX_PARTNERS, MOST_PARTS = 16, 200
# A pair is redundant if this share of its occurrences lie where better ones do: within this share
# of their length.
MAX_CLAIMED_SHARE, CLAIM_GRID_SHARE = 0.6, 0.15
# A pair is seen where it has this share of the evidence that this quantile of its cluster has.
THRESHOLD_SHARE, THRESHOLD_QUANTILE = 0.93, 0.25
# The spreads that a child may have, in steps of its lattice. Few, so that parents share them.
SPREADS, REACH = np.array([0.5, 0.8]), 1


class Pairs(NamedTuple):
    level: Level
    thresholds: NDArray[np.float32]


class _Cluster(NamedTuple):
    score: float
    first: int
    second: int
    offset: NDArray[np.intp]


def cluster_pairs(
    detections: PartDetections,
    piece: NDArray[np.int16],
    sites: list[Sites],
    step: NDArray[np.intp],
    stride: tuple[int, int],
) -> Pairs | None:
    """None if there is no new cluster. `piece` has each sighting's image; `step` is in cells."""
    lengths = np.array([np.ptp(each, axis=0).max() + 3 for each in sites])
    if not len(detections.part):
        return None
    reach = np.ceil(min(MAX_LENGTH, (1 + MAX_GAP_SHARE) * lengths.max() + MAX_GAP) / step).astype(
        np.intp
    )
    # Rows of keys are so long that no neighbourhood runs into the next.
    width = int(np.ptp(detections.place[:, 1]) + 2 * reach[1] + 3)
    keys = detections.place @ (width, 1)
    order = np.argsort(keys, kind="stable")
    index = keys[order], detections.part[order], piece[order]

    clusters = []
    for first in range(len(sites)):
        rows = detections.of(first)
        histogram = _neighbours(keys[rows], piece[rows], *index, width, reach, len(sites))
        clusters += _clusters(first, histogram, detections, sites, step)

    rows_of = [np.arange(len(keys))[detections.of(n)] for n in range(len(sites))]
    trees = [spatial.KDTree(detections.place[each]) for each in rows_of]
    claimed: set[tuple[int, int]] = set()
    links, thresholds = [], []
    square = max(2.0, CLAIM_GRID_SHARE * 1.5 * float(np.median(lengths)))
    for _, first, second, offset in sorted(clusters, key=lambda each: -each.score):
        wanted = detections.place[rows_of[first]] + offset
        apart, nearest = trees[second].query(wanted, p=np.inf, distance_upper_bound=1.5)
        one, other = rows_of[first][apart < 2], rows_of[second][nearest[apart < 2]]
        middle = np.vstack([sites[first], sites[second] + offset * step]).mean(axis=0)
        centres = (detections.place[one] * step + middle) / square
        taken = [each in claimed for each in map(tuple, np.rint(centres).astype(int).tolist())]
        if np.mean(taken) > MAX_CLAIMED_SHARE:
            continue
        for corner in np.ndindex(2, 2):
            claimed.update(map(tuple, (np.floor(centres) + corner).astype(int).tolist()))
        moves = detections.place[other] - detections.place[one]
        mean = np.rint(moves.mean(axis=0)).astype(np.intp)
        spread = SPREADS[np.abs(moves.std(axis=0)[:, None] - SPREADS).argmin(axis=1)]
        links += [(first, -(mean // 2), spread), (second, mean - mean // 2, spread)]
        together = detections.evidence[one] + detections.evidence[other]
        thresholds.append(THRESHOLD_SHARE * np.quantile(together, THRESHOLD_QUANTILE))
        if len(thresholds) == MOST_PARTS:
            break
    if not links:
        return None
    child, offset, spread = map(np.array, zip(*links, strict=True))
    level = plain_level(stride, np.full(len(thresholds), 2), child, offset)
    level = replace(level, spread=spread.astype(np.float32), reach=REACH)
    return Pairs(level, np.array(thresholds, np.float32))


def _clusters(
    first: int,
    histogram: NDArray[np.float32],
    detections: PartDetections,
    sites: list[Sites],
    step: NDArray[np.intp],
) -> list[_Cluster]:
    """The best relations of one part. `around` counts each kind of neighbour at each offset."""
    kept = np.bincount(detections.part, minlength=len(sites))
    count = np.rint(9 * ndimage.uniform_filter(histogram, (1, 3, 3), mode="constant"))
    chance = (kept / kept.sum() * count.sum() / count[0].size)[:, None, None] + 1e-3
    min_count = np.maximum(MIN_INSTANCES, SHARE * np.minimum(kept, kept[first]))[:, None, None]
    smooth = count + ndimage.gaussian_filter(histogram, (0, 0.7, 0.7), mode="constant")
    peak = smooth == ndimage.maximum_filter(smooth, (1, 3, 3))
    found = np.argwhere(peak & (count >= np.maximum(min_count, OVER_CHANCE * chance)))
    count, chance = count[*found.T], chance[found[:, 0], 0, 0]
    # So rare by chance that hardly one of all the relations that are tried would be.
    significant = special.pdtrc(count - 1, chance) * histogram.size * len(sites) < 1
    # Busy pairs come first: a common one of little ink would take the place of many that are rarer.
    ink = np.array(list(map(len, sites)))
    score = np.log(count) * np.log(count / chance) ** 2 * (ink[first] + ink[found[:, 0]])
    clusters = []
    for n in np.flatnonzero(significant)[np.argsort(-score[significant], kind="stable")]:
        second, offset = int(found[n, 0]), found[n, 1:] - np.array(histogram.shape[1:]) // 2
        if _adds_ink(sites[first], sites[second] + offset * step):
            clusters.append(_Cluster(float(score[n]), first, second, offset))
        if len(clusters) == MAX_PARTNERS:
            break
    return clusters


@kernel
def _adds_ink(first: Sites, second: Sites) -> bool:
    """Whether two parts make one that is larger than either, in one piece, and not too long."""
    if len(first) < len(second):
        first, second = second, first
    new, gap, length, whole = 0, np.inf, 0.0, 0.0
    for y, x in second:
        apart = np.maximum(np.abs(first[:, 0] - y), np.abs(first[:, 1] - x))
        new, gap, whole = new + (apart.min() > 1.5), min(gap, apart.min()), max(whole, apart.max())
    for axis in range(2):
        length = max(length, np.ptp(first[:, axis]))
    grown = len(first) + new >= MIN_INK_GROWTH * len(first)
    return grown and gap <= max(MAX_GAP, MAX_GAP_SHARE * length) and whole <= MAX_LENGTH


@kernel
def _neighbours(
    keys: NDArray[np.intp],
    pieces: NDArray[np.int16],
    all_keys: NDArray[np.intp],
    all_parts: NDArray[np.intp],
    all_pieces: NDArray[np.int16],
    width: int,
    reach: NDArray[np.intp],
    parts: int,
) -> NDArray[np.float32]:
    """How often each part is at each offset from some sightings, in the same image."""
    histogram = np.zeros((parts, 2 * reach[0] + 1, 2 * reach[1] + 1), np.float32)
    for n, key in enumerate(keys):
        for dy in range(histogram.shape[1]):
            start = key + (dy - reach[0]) * width - reach[1]
            other = np.searchsorted(all_keys, start)
            while other < len(all_keys) and all_keys[other] - start < histogram.shape[2]:
                histogram[all_parts[other], dy, all_keys[other] - start] += (
                    all_pieces[other] == pieces[n]
                )
                other += 1
    return histogram
