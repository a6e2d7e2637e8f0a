"""The best parse by brute force: every parse is written out and scored whole."""

from itertools import product

from tests.naive.relation import Tree, choices, links


def best_parse(hierarchy, leaves, part, place):
    """Of equal parses, the first: each link's choices come in the order that settles ties."""
    parses = every_parse(hierarchy.levels, leaves, part, place)
    return max(parses, key=lambda tree: tree.evidence)


def every_parse(levels, leaves, part, place):
    if not levels:
        return [Tree(part, place, int(leaves[part][place]))]
    *lower, level = levels
    options = [
        [
            (cost, tree)
            for cost, where in choices(level, link, place)
            for tree in every_parse(lower, leaves, int(level.child[link]), where)
        ]
        for link in links(level, part)
    ]
    return [
        Tree(
            part,
            place,
            sum(tree.evidence - cost for cost, tree in chosen),
            tuple(tree for _, tree in chosen),
        )
        for chosen in product(*options)
    ]


def count_parses(levels, part):
    if not levels:
        return 1
    *lower, level = levels
    count = 1
    for link in links(level, part):
        count *= len(choices(level, link, (0, 0))) * count_parses(lower, level.child[link])
    return count
