"""Discriminative re-ranking: telling a shape's instances from its near misses.

The mean of a shape resembles its commonest stroke, so its best matches are partly such strokes, and
a mean of those drifts towards them. A ridge regression of instances against the other matches gives
that stroke no weight. It is cross-validated by image, so it rewards only what carries over from one
image, or writer, to the next.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage

from partwise._discovery.config import MIN_INSTANCES
from partwise._discovery.matching import SOFTENING
from partwise._discovery.whitening import CELL_NORM

# The ridge penalty, for crops of norm 1. Higher makes the fit more like the plain mean.
RIDGE = 2.0
# The best matches, which set the standard for an instance. More are steadier, if that many exist.
TOP_K = 12
# How often the instances are chosen again. More rounds find more, and can drift.
RERANKING_ROUNDS = 4
# The share of the matches that start as instances, at most. Higher leaves fewer negatives.
MAX_INITIAL_SHARE = 1 / 8
# The share of the variance that a split must explain. Near 0.75, a uniform spread is split too.
MIN_BETWEEN_VARIANCE = 0.86
# The share of the instances on the smaller side of a split. Lower splits off outliers.
MIN_CLUSTER_SHARE = 0.2
# The blur before a split, in cells. Less sees finer differences, and splits by sub-cell position.
SPLIT_BLUR = 1.2


class Ranking(NamedTuple):
    order: NDArray[np.intp]  # of the matches, best first
    instances: int
    separation: float  # the correlation between being an instance and the held-out score


def reranked(
    crops: NDArray[np.int8], folds: NDArray[np.integer], count: int, ratio: float
) -> Ranking:
    """`crops` are of matches, of which the first `count` are thought to be instances.

    An instance scores `ratio` of what the best do, measured from the median match.
    """
    scorer = held_out_scorer(crops, folds)
    order, separation = np.arange(len(crops)), 0.0
    count = min(count, max(TOP_K, int(MAX_INITIAL_SHARE * len(crops))))
    for _ in range(RERANKING_ROUNDS):
        targets = np.full(len(crops), -count / len(crops), np.float32)
        targets[order[:count]] += 1
        scores = scorer @ targets
        lengths = np.linalg.norm(scores - scores.mean()) * np.linalg.norm(targets)
        separation = float(scores @ targets / (lengths + 1e-9))
        order = np.argsort(-scores, kind="stable")
        excess = scores[order] - np.median(scores)
        count = max(MIN_INSTANCES, int(np.sum(excess > instance_threshold(excess, ratio))))
    return Ranking(order, count, separation)


def instance_threshold(scores: NDArray[np.float32], ratio: float) -> float:
    """`ratio` times the median of the top-k, less those far below the second. Scores descend."""
    best = scores[:TOP_K][scores[:TOP_K] >= ratio * scores[1]]
    return ratio * np.median(best) if len(best) else np.inf


def held_out_scorer(crops: NDArray[np.int8], folds: NDArray[np.integer]) -> NDArray[np.float32]:
    """The matrix that turns targets into what a fit to the other folds predicts for each crop."""
    rows = crops.reshape(len(crops), -1).astype(np.float32)
    rows /= np.sqrt(np.einsum("nd,nd->n", rows, rows) + (SOFTENING * CELL_NORM) ** 2)[:, None]
    rows -= rows.mean(axis=0)
    identity = np.eye(len(rows), dtype=np.float32)
    inverse = linalg.inv(rows @ rows.T + RIDGE * identity, check_finite=False)
    for fold in np.unique(folds):
        own = np.flatnonzero(folds == fold)
        inverse[own] = np.linalg.solve(inverse[np.ix_(own, own)], inverse[own])
    return identity - inverse


def bimodal_split(crops: NDArray[np.int8]) -> NDArray[np.bool_] | None:
    """Each crop's side of Otsu's threshold on the first principal axis; None if unimodal."""
    units = ndimage.gaussian_filter(crops, SPLIT_BLUR, output=np.float32, axes=(1, 2))
    units = units.reshape(len(crops), -1)
    units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-9
    units -= units.mean(axis=0)
    products = units @ units.T
    # Without the diagonal, a crop's own noise does not affect its projection.
    np.fill_diagonal(products, 0)
    projection = np.linalg.eigh(products)[1][:, -1]
    ordered, below = np.sort(projection - projection.mean()), np.arange(1, len(projection))
    between = ordered.cumsum()[:-1] ** 2 * len(projection) / (below * below[::-1])
    side = projection - projection.mean() > ordered[between.argmax()]
    fewer = min(side.sum(), (~side).sum())
    bimodal = between.max() >= MIN_BETWEEN_VARIANCE * (ordered @ ordered)
    return (
        side if bimodal and fewer >= max(2 * MIN_INSTANCES, MIN_CLUSTER_SHARE * len(side)) else None
    )
