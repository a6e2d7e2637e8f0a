"""Equations 8 and 10 of Yuille and Mottaghi, with nothing shared and nothing separated."""

from itertools import product

import numpy as np

from tests.naive.relation import Tree, choices, hidden_tree, links, units, visibilities


def bottom_up(hierarchy, leaves):
    """Each level's (parts, height, width) evidence. NaN where a parse could leave the maps."""
    evidence = [leaves.astype(float)]
    for level in hierarchy.levels:
        below = evidence[-1]
        rows, columns = (
            np.arange(length // stride) * stride
            for length, stride in zip(below.shape[1:], level.stride, strict=True)
        )
        maps = np.zeros((len(level), len(rows), len(columns)))
        for part in range(len(level)):
            terms = {}
            for link in np.flatnonzero(level.parent == part):
                options = [
                    _read(below[level.child[link]], rows + y, columns + x) - cost
                    for cost, (y, x) in choices(level, link, (0, 0))
                ]
                terms[link] = np.max(options, axis=0)
            maps[part] = np.max(
                [_total(level, terms, *v) for v in visibilities(level, part)], axis=0
            )
        evidence.append(maps)
    return evidence


def _total(level, terms, alternative, hidden):
    each = (-units(level.miss[i]) if i in hidden else terms[i] for i in links(level, alternative))
    return units(level.prior[alternative]) + sum(each)


def _read(plane, rows, columns):
    height, width = plane.shape
    inside = np.outer((rows >= 0) & (rows < height), (columns >= 0) & (columns < width))
    return np.where(inside, plane[np.ix_(rows % height, columns % width)], np.nan)


def top_down(hierarchy, evidence, part, place, height=None):
    """The best parse of a part, by default of the top level."""
    height = len(hierarchy.levels) if height is None else height
    children = []
    if height:
        level = hierarchy.levels[height - 1]
        terms, best = {}, {}
        for link in np.flatnonzero(level.parent == part):
            options = choices(level, link, place)
            scores = [evidence[height - 1][level.child[link]][at] - cost for cost, at in options]
            terms[link], best[link] = max(scores), options[np.argmax(scores)][1]
        alternative, hidden = max(visibilities(level, part), key=lambda v: _total(level, terms, *v))
        children = [
            hidden_tree(hierarchy.levels[:height], link, place)
            if link in hidden
            else top_down(hierarchy, evidence, int(level.child[link]), best[link], height - 1)
            for link in links(level, alternative)
        ]
    return Tree(part, place, int(evidence[height][part][place]), tuple(children))


def places_within(margin, step, shape):
    """The places of a lattice whose cells are `margin` or more from the border of the leaves'."""
    axes = [
        [x for x in range(length // s) if x * s >= m and (x + 1) * s + m <= length]
        for m, s, length in zip(margin, step, shape, strict=True)
    ]
    return list(product(*axes))
