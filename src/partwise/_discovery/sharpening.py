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
from partwise._discovery.relations import FEWEST
from partwise._discovery.whitening import LENGTH

# Beside crops of length 1. More makes the fit more like the mean.
RIDGE = 2.0
# An instance has this share of the score that the best few have, and the few are this many.
KIN, FEW = 0.42, 12
# Instances are chosen afresh this often. At first they are at most this share of the matches.
ROUNDS, FIRST_SHARE = 4, 1 / 8
# Instances are of two kinds if that explains this share of their variance along the way in which
# they differ most, and the rarer has the second share of them. One even spread would give 0.75.
TWO_KINDS, RARER_KIND = 0.86, 0.2
# In cells, so that where an instance falls among the cells makes no kind.
BLUR = 1.2


class Sharpened(NamedTuple):
    order: NDArray[np.intp]  # of the matches, best first
    instances: int
    separation: float  # the correlation between being an instance and the held-out score


def sharpened(crops: NDArray[np.int8], folds: NDArray[np.integer], count: int) -> Sharpened:
    """`crops` are of matches, of which the first `count` are thought to be instances."""
    scorer = held_out_scorer(crops, folds)
    order, separation = np.arange(len(crops)), 0.0
    count = min(count, max(FEW, int(FIRST_SHARE * len(crops))))
    for _ in range(ROUNDS):
        wanted = np.full(len(crops), -count / len(crops), np.float32)
        wanted[order[:count]] += 1
        scores = scorer @ wanted
        lengths = np.linalg.norm(scores - scores.mean()) * np.linalg.norm(wanted)
        separation = float(scores @ wanted / (lengths + 1e-9))
        order = np.argsort(-scores, kind="stable")
        excess = scores[order] - np.median(scores)
        best = excess[:FEW][excess[:FEW] >= KIN * excess[1]]
        count = max(FEWEST, int(np.sum(excess > KIN * np.median(best))) if len(best) else 0)
    return Sharpened(order, count, separation)


def held_out_scorer(crops: NDArray[np.int8], folds: NDArray[np.integer]) -> NDArray[np.float32]:
    """The matrix that turns targets into what a fit to the other folds predicts for each crop."""
    rows = crops.reshape(len(crops), -1).astype(np.float32)
    rows /= np.sqrt(np.einsum("nd,nd->n", rows, rows) + (SOFTENING * LENGTH) ** 2)[:, None]
    rows -= rows.mean(axis=0)
    identity = np.eye(len(rows), dtype=np.float32)
    inverse = linalg.inv(rows @ rows.T + RIDGE * identity, check_finite=False)
    for fold in np.unique(folds):
        own = np.flatnonzero(folds == fold)
        inverse[own] = np.linalg.solve(inverse[np.ix_(own, own)], inverse[own])
    return identity - inverse


def kinds_of(crops: NDArray[np.int8]) -> NDArray[np.bool_] | None:
    """Which of two kinds each instance is, if they fall in two with a gap between."""
    units = ndimage.gaussian_filter(crops, BLUR, output=np.float32, axes=(1, 2))
    units = units.reshape(len(crops), -1)
    units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-9
    units -= units.mean(axis=0)
    products = units @ units.T
    # Without its own product, no crop's noise has a say in where it is put.
    np.fill_diagonal(products, 0)
    along = np.linalg.eigh(products)[1][:, -1]
    ordered, below = np.sort(along - along.mean()), np.arange(1, len(along))
    between = ordered.cumsum()[:-1] ** 2 * len(along) / (below * below[::-1])
    side = along - along.mean() > ordered[between.argmax()]
    fewer = min(side.sum(), (~side).sum())
    clear = between.max() >= TWO_KINDS * (ordered @ ordered)
    return side if clear and fewer >= max(2 * FEWEST, RARER_KIND * len(side)) else None
