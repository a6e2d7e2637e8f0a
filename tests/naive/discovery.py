"""Discovery's kernels, one place or pair at a time."""

import numpy as np

from partwise._discovery.matching import SOFTENING
from partwise._discovery.reranking import RIDGE
from partwise._discovery.whitening import CELL_NORM


def similarity(features, template, y, x):
    seen = np.zeros(template.shape)
    for row, column in np.ndindex(template.shape[:2]):
        if 0 <= y + row < features.shape[0] and 0 <= x + column < features.shape[1]:
            seen[row, column] = features[y + row, x + column]
    length = np.hypot(np.linalg.norm(seen), SOFTENING * CELL_NORM)
    return (seen * template).sum() / np.linalg.norm(template) / length


def held_out_scores(crops, folds, targets):
    rows = crops.reshape(len(crops), -1).astype(float)
    rows /= np.hypot(np.linalg.norm(rows, axis=1), SOFTENING * CELL_NORM)[:, None]
    rows -= rows.mean(axis=0)
    scores = np.empty(len(rows))
    for fold in set(folds):
        taught = rows[folds != fold]
        normal = taught.T @ taught + RIDGE * np.eye(rows.shape[1])
        weights = np.linalg.solve(normal, taught.T @ targets[folds != fold])
        scores[folds == fold] = rows[folds == fold] @ weights
    return scores


def overlaps(box, others, inside):
    def pixels(top, left, bottom, right):
        return {(y, x) for y in range(int(top), int(bottom)) for x in range(int(left), int(right))}

    own, theirs = pixels(*box), [pixels(*each) for each in others]
    return (
        max((len(own & each) / len(own | each) for each in theirs), default=0),
        max((len(own & each) / len(own) for each in theirs), default=0),
        sum(len(own & each) / len(own) for each in theirs if len(own & each) > inside * len(each)),
    )


def apart(places, sides):
    kept = []
    for n, place in enumerate(places):
        if not any((abs(place - places[other]) <= sides // 2).all() for other in kept):
            kept.append(n)
    return kept


def neighbours(place, part, piece, first, reach, parts):
    around = np.zeros((parts, *(2 * reach + 1)))
    for one in np.flatnonzero(part == first):
        for other in np.flatnonzero(piece == piece[one]):
            if (abs(offset := place[other] - place[one]) <= reach).all():
                around[part[other], *(offset + reach)] += 1
    return around


def peaks(evidence, thresholds, core, prominence, near_best):
    found = []
    for part, y, x in np.ndindex(evidence.shape):
        here, around = evidence[part, y, x], evidence[part, y - 2 : y + 3, x - 2 : x + 3]
        if core[0] <= y < core[1] and core[2] <= x < core[3]:
            far = np.delete(around[::2, ::2].ravel(), 4)
            if (
                here >= max(thresholds[part], near_best * evidence[:, y, x].max())
                and around[1:4, 1:4].argmax() == 4
                and (far < here - prominence * thresholds[part]).all()
            ):
                found.append([part, y, x, here])
    return found
