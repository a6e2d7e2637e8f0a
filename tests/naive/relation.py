"""What a part may choose: its alternative, which children to hide, and where each one stands."""

from functools import cache
from itertools import combinations, product
from typing import NamedTuple

from scipy import stats

from partwise._model.hierarchy import MAX_COST, UNITS_PER_NAT


class Tree(NamedTuple):
    """A parse. `place` is on the lattice of the part's own level."""

    part: int
    place: tuple[int, int]
    evidence: int
    children: tuple["Tree", ...] = ()
    visible: bool = True


@cache
def costs(stride, reach, spread):
    """{d: cost} along one axis: a Gaussian about the middle of the parent's cell."""
    if spread == 0:
        return {0: 0}
    moves = range(-reach, stride + reach)
    nats = -stats.norm.logpdf(moves, loc=(stride - 1) / 2, scale=spread)
    return {
        d: min(round(UNITS_PER_NAT * (value - nats.min())), MAX_COST)
        for d, value in zip(moves, nats, strict=True)
    }


def units(nats):
    return round(UNITS_PER_NAT * float(nats))


def alternatives(level, part):
    return range(level.mixture[part], level.mixture[part + 1])


def links(level, alternative):
    return range(level.first[alternative], level.first[alternative + 1])


def visibilities(level, part):
    """Every (alternative, its hidden links), in the order in which ties are settled."""
    return [
        (alternative, hidden)
        for alternative in alternatives(level, part)
        for count in range(len(links(level, alternative)) - level.least[alternative] + 1)
        for hidden in combinations(links(level, alternative), count)
    ]


def hidden_tree(levels, link, parent_place, paid=True):
    """A link of the last level, hidden: the likeliest of everything, and no evidence."""
    *lower, level = levels
    part, (_, place) = int(level.child[link]), choices(level, link, parent_place)[0]
    children = ()
    if lower:
        likeliest = max(alternatives(lower[-1], part), key=lambda a: units(lower[-1].prior[a]))
        children = tuple(hidden_tree(lower, i, place, False) for i in links(lower[-1], likeliest))
    return Tree(part, place, -units(level.miss[link]) * paid, children, False)


def choices(level, link, parent_place):
    """Every (cost, place) of a link's child, in the order in which ties are settled."""
    axes = [
        [
            (cost, int(parent_place[axis] * stride + level.offset[link, axis] + d))
            for d, cost in costs(stride, level.reach, float(level.spread[link, axis])).items()
        ]
        for axis, stride in enumerate(level.stride)
    ]
    return sorted((down + across, (y, x)) for (down, y), (across, x) in product(*axes))
