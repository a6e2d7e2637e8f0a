"""The anchored relation: where a child may stand, and what each place costs."""

from functools import cache
from itertools import product
from typing import NamedTuple

from scipy import stats

from partwise._model.hierarchy import MAX_COST, UNITS_PER_NAT


class Tree(NamedTuple):
    """A parse. `place` is on the lattice of the part's own level."""

    part: int
    place: tuple[int, int]
    evidence: int
    children: tuple["Tree", ...] = ()


@cache
def costs(stride, reach, spread):
    """{d: cost} along one axis: a Gaussian about the middle of the parent's cell."""
    moves = range(-reach, stride + reach)
    nats = -stats.norm.logpdf(moves, loc=(stride - 1) / 2, scale=spread)
    return {
        d: min(round(UNITS_PER_NAT * (value - nats.min())), MAX_COST)
        for d, value in zip(moves, nats, strict=True)
    }


def links(level, part):
    return range(level.first[part], level.first[part + 1])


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
