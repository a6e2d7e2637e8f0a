"""The next level: pairs of parts that occur together, at one offset, far more than by chance.

By chance, the neighbours of a part would be of any kind, and anywhere around it. So each offset
would have the same share of them, and each kind its share of all detections.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial, special

from partwise._discovery.config import MIN_INSTANCES, DiscoveryConfig
from partwise._discovery.part_detection import PartDetections
from partwise._model.hierarchy import Level
from partwise._simd import kernel
from partwise._simd.arrays import zeros
from partwise._training.templates.composition import plain_level

Sites = NDArray[np.float64]  # (n, 2) a part's inked leaves, in cells from its place

# A pair's ink, over its larger child's. Lower lets in children that mostly overlap.
MIN_INK_GROWTH = 1.3
# The cells between the children's ink. More join broken shapes, and also neighbouring ones.
MAX_GAP = 6.0
# The same as a share of the larger child's length, where that allows more.
MAX_GAP_SHARE = 0.35
# A pair's length, in cells. Longer finds larger shapes, and takes more time and memory.
MAX_LENGTH = 72
# The relations that are tried for each part. More find rarer pairs, and take longer.
MAX_PARTNERS = 16
# A pair is dropped if better ones claim this share of its occurrences. Higher keeps synonyms.
MAX_CLAIMED_SHARE = 0.6
# Places are claimed on a grid with this share of a pair's length. Coarser drops more pairs.
CLAIM_GRID_SHARE = 0.15
# A pair's threshold starts from this quantile of its cluster's evidence. Higher detects fewer.
THRESHOLD_QUANTILE = 0.25
# The threshold is this share of that. Lower finds unseen variations, and looser matches.
THRESHOLD_SHARE = 0.93
# The spreads that a child may have, in steps of its lattice. Few, so that parents share them.
SPREADS = np.array([0.5, 0.8])
# The steps that a child may move beyond its parent's cell. More allow more bending, and are slower.
REACH = 1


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
    config: DiscoveryConfig,
) -> Pairs | None:
    """None if there is no new cluster. `piece` has each detection's image; `step` is in cells."""
    lengths = np.array([np.ptp(each, axis=0).max() + 3 for each in sites])
    if not len(detections.part):
        return None
    longest = min(MAX_LENGTH, (1 + MAX_GAP_SHARE) * lengths.max() + MAX_GAP)
    reach = np.ceil(longest / step).astype(np.intp)
    # Places become flat keys, with rows so long that no neighbourhood runs into the next row.
    width = int(np.ptp(detections.place[:, 1]) + 2 * reach[1] + 3)
    keys = detections.place @ (width, 1)
    order = np.argsort(keys, kind="stable")
    index = keys[order], detections.part[order], piece[order]

    clusters = []
    for first in range(len(sites)):
        rows = detections.of(first)
        histogram = _neighbours(keys[rows], piece[rows], *index, width, reach, len(sites))
        clusters += _clusters(first, histogram, detections, sites, step, config)

    # Greedy selection: each pair claims the places where it occurs.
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
        if len(thresholds) == config.max_pairs:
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
    config: DiscoveryConfig,
) -> list[_Cluster]:
    """The best relations of one part. `histogram` counts each kind of neighbour at each offset."""
    kept = np.bincount(detections.part, minlength=len(sites))
    count = np.rint(9 * ndimage.uniform_filter(histogram, (1, 3, 3), mode="constant"))
    chance = (kept / kept.sum() * count.sum() / count[0].size)[:, None, None] + 1e-3
    support = config.min_pair_support * np.minimum(kept, kept[first])
    min_count = np.maximum(MIN_INSTANCES, support)[:, None, None]
    smooth = count + ndimage.gaussian_filter(histogram, (0, 0.7, 0.7), mode="constant")
    peak = smooth == ndimage.maximum_filter(smooth, (1, 3, 3))
    found = np.argwhere(peak & (count >= np.maximum(min_count, config.min_pair_lift * chance)))
    count, chance = count[*found.T], chance[found[:, 0], 0, 0]
    # A Poisson test with Bonferroni's correction: under one false relation among all those tried.
    significant = special.pdtrc(count - 1, chance) * histogram.size * len(sites) < 1
    # Weighted by ink, or a common pair of little ink would claim the places of many rarer ones.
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
    """How often each part is at each offset from some detections, in the same image."""
    histogram = zeros((parts, 2 * reach[0] + 1, 2 * reach[1] + 1), np.float32)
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
