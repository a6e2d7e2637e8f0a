"""The best parse by brute force: every parse is written out and scored whole."""

import math
from itertools import product

from tests.naive.relation import Tree, choices, hidden_tree, links, units, visibilities


def best_parse(hierarchy, leaves, part, place):
    """Of equal parses, the first: all choices come in the order that settles ties."""
    parses = every_parse(hierarchy.levels, leaves, part, place)
    return max(parses, key=lambda tree: tree.evidence)


def every_parse(levels, leaves, part, place):
    if not levels:
        return [Tree(part, place, int(leaves[part][place]))]
    *lower, level = levels

    def options(link, hidden):
        if link in hidden:
            return [(0, hidden_tree(levels, link, place))]
        return [
            (cost, tree)
            for cost, where in choices(level, link, place)
            for tree in every_parse(lower, leaves, int(level.child[link]), where)
        ]

    return [
        Tree(
            part,
            place,
            units(level.prior[alternative]) + sum(tree.evidence - cost for cost, tree in chosen),
            tuple(tree for _, tree in chosen),
        )
        for alternative, hidden in visibilities(level, part)
        for chosen in product(*(options(link, hidden) for link in links(level, alternative)))
    ]


def count_parses(levels, part):
    if not levels:
        return 1
    *lower, level = levels
    return sum(
        math.prod(
            len(choices(level, link, (0, 0))) * count_parses(lower, level.child[link])
            for link in links(level, alternative)
            if link not in hidden
        )
        for alternative, hidden in visibilities(level, part)
    )
