"""Telling a shape's instances from its near misses.

The mean of a shape resembles its commonest stroke, so the likest matches are partly such strokes,
and a mean of those drifts towards them. A ridge regression of instances against the other matches
gives that stroke no weight. Each match is scored by a fit that its own image had no part in, so
what counts is what carries over from one image, or hand, to the next.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage

from partwise._discovery.matching import SOFTENING
from partwise._discovery.relations import MIN_INSTANCES
from partwise._discovery.whitening import CELL_NORM

# Beside crops of length 1. More makes the fit more like the mean.
RIDGE = 2.0
# An instance has this share of the score that the best few have, and the few are this many.
KIN, TOP_K = 0.42, 12
# Instances are chosen afresh this often. At first they are at most this share of the matches.
RERANKING_ROUNDS, MAX_INITIAL_SHARE = 4, 1 / 8
# Instances are of two kinds if that explains this share of their variance along the way in which
# they differ most, and the rarer has the second share of them. One even spread would give 0.75.
MIN_BETWEEN_VARIANCE, MIN_CLUSTER_SHARE = 0.86, 0.2
# In cells, so that where an instance falls among the cells makes no kind.
SPLIT_BLUR = 1.2


class Ranking(NamedTuple):
    order: NDArray[np.intp]  # of the matches, best first
    instances: int
    separation: float  # the correlation between being an instance and the held-out score


def reranked(crops: NDArray[np.int8], folds: NDArray[np.integer], count: int) -> Ranking:
    """`crops` are of matches, of which the first `count` are thought to be instances."""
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
        best = excess[:TOP_K][excess[:TOP_K] >= KIN * excess[1]]
        count = max(MIN_INSTANCES, int(np.sum(excess > KIN * np.median(best))) if len(best) else 0)
    return Ranking(order, count, separation)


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
    """Which of two kinds each instance is, if they fall in two with a gap between."""
    units = ndimage.gaussian_filter(crops, SPLIT_BLUR, output=np.float32, axes=(1, 2))
    units = units.reshape(len(crops), -1)
    units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-9
    units -= units.mean(axis=0)
    products = units @ units.T
    # Without its own product, no crop's noise has a say in where it is put.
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
