"""Selection against background, and locating a root from its leaves."""

from itertools import product

import numpy as np

from tests.naive.relation import links


def select(evidence, label, threshold, gain, core):
    """(template, y, x, strength) of each class's positive peaks, by class and in reading order."""
    strength = (evidence - threshold[:, None, None]) * gain[:, None, None]
    found = []
    for each in np.unique(label):
        mine = np.flatnonzero(label == each)
        best = strength[mine].max(axis=0)
        for y, x in product(range(*core[:2]), range(*core[2:])):
            earlier, later = (max(best[y + d, x], best[y, x + d]) for d in (-1, 1))
            if best[y, x] > max(earlier, 0) and best[y, x] >= later:
                found.append((mine[strength[mine, y, x].argmax()], y, x, best[y, x]))
    return found


def locate(levels, tree):
    """The mean of where each visible leaf's middle puts the root, with no link displaced."""
    return np.mean(_origins(levels, tree), axis=0)


def leaves_of(tree):
    return [leaf for child in tree.children for leaf in leaves_of(child)] or [tree]


def _origins(levels, tree):
    if not levels:
        return [np.add(tree.place, 0.5)] * tree.visible
    *lower, level = levels
    step = np.prod([(1, 1), *(each.stride for each in lower)], axis=0)
    return [
        origin - level.offset[link] * step
        for link, child in zip(links(level, tree.part), tree.children, strict=True)
        for origin in _origins(lower, child)
    ]
