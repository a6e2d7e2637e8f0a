"""Dictionaries of shared parts on lattices that coarsen (Yuille and Mottaghi, sections 2 and 6.3).

A part is a mixture of *alternatives*, and an alternative has a *link* to each of its children. A
parent at `x` on its own lattice puts child i at

    x * stride + offset_i + d,      -reach <= d < stride + reach,

on the lattice below, where d has a Gaussian of deviation `spread_i` about the middle of the
parent's cell, for rows and columns independently. That is the anchored relation. A spread of zero
fixes d at 0, and the paper's joint relation is a mixture of such rigid alternatives (`joint.py`).

At least `least` of an alternative's children are visible. Each of the others costs its `miss`.
Pairs are (y, x) throughout.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._model.checks import require, require_array

# Evidence is fixed-point, so sums are exact. More units round less, and overflow 16 bits sooner.
UNITS_PER_NAT = 16
# Bounds on what a model may ask of the kernels, far above what learning produces.
MAX_STRIDE = 64
MAX_REACH = 32
MAX_OFFSET = 512
MAX_COST = 1024  # of a displacement, in integer units
MAX_NATS = 1e4  # of a prior or a miss

# Of each level's parts, leaves first.
Names = tuple[tuple[str, ...], ...]
# The name of a part that only carries its one child up a level. Parses show the child instead.
CARRIER = ""
_OF_ALTERNATIVES, _OF_LINKS = ("prior", "least"), ("child", "offset", "spread", "miss")


def in_units(nats: ArrayLike) -> NDArray[np.int32]:
    return np.rint(np.multiply(nats, UNITS_PER_NAT, dtype=float)).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Level:
    """One dictionary.

    Part p has alternatives `mixture[p]` to `mixture[p + 1]`, and alternative a has links
    `first[a]` to `first[a + 1]`.
    """

    stride: tuple[int, int]
    reach: int
    mixture: NDArray[np.int32]  # (parts + 1,)
    first: NDArray[np.int32]  # (alternatives + 1,)
    prior: NDArray[np.float32]  # (alternatives,) nats, with every child visible and at its best
    least: NDArray[np.int32]  # (alternatives,)
    child: NDArray[np.int32]  # (links,) a part of the level below
    offset: NDArray[np.int32]  # (links, 2) in steps of the lattice below
    spread: NDArray[np.float32]  # (links, 2) likewise
    miss: NDArray[np.float32]  # (links,) nats

    def __post_init__(self) -> None:
        for name in ("mixture", "first", "child"):
            require_array(name, getattr(self, name), np.int32, (None,))
        require(len(self.mixture) > 1 and len(self.first) > 1, "a dictionary is empty")
        alternatives, links = len(self.first) - 1, len(self.child)
        require_array("prior", self.prior, np.float32, (alternatives,))
        require_array("least", self.least, np.int32, (alternatives,))
        require_array("offset", self.offset, np.int32, (links, 2))
        require_array("spread", self.spread, np.float32, (links, 2))
        require_array("miss", self.miss, np.float32, (links,))
        require(
            len(self.stride) == 2 and all(s in range(1, MAX_STRIDE + 1) for s in self.stride),
            f"stride {self.stride} is not two numbers from 1 to {MAX_STRIDE}",
        )
        require(self.reach in range(MAX_REACH + 1), f"reach {self.reach} is not 0 to {MAX_REACH}")
        require(self.mixture[[0, -1]] == (0, alternatives), "parts and alternatives do not add up")
        require(self.mixture[1:] > self.mixture[:-1], "a part has no alternatives")
        require(self.first[[0, -1]] == (0, links), "parts and links do not add up")
        require(self.first[1:] > self.first[:-1], "a part has no children")
        require((self.least > 0) & (self.least <= np.diff(self.first)), "least is out of range")
        require(np.abs(self.offset.astype(int)) <= MAX_OFFSET, f"an offset is over {MAX_OFFSET}")
        require(self.spread >= 0, "a spread is negative")
        require((self.miss >= 0) & (self.miss <= MAX_NATS), "the cost of a miss is out of range")
        require(np.abs(self.prior) <= MAX_NATS, "a prior is out of range")

    def __len__(self) -> int:
        return len(self.mixture) - 1

    @property
    def part(self) -> NDArray[np.intp]:
        """The part that each alternative belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.mixture))

    @property
    def parent(self) -> NDArray[np.intp]:
        """The part that each link belongs to."""
        return np.repeat(self.part, np.diff(self.first))

    def only(self, parts: NDArray[np.intp]) -> "Level":
        alternatives, mixture = runs(self.mixture, parts)
        links, first = runs(self.first, alternatives)
        picked = {name: getattr(self, name)[alternatives] for name in _OF_ALTERNATIVES}
        picked |= {name: getattr(self, name)[links] for name in _OF_LINKS}
        return replace(self, mixture=mixture, first=first, **picked)

    def most(self, of_links: NDArray[np.number], of_alternatives: ArrayLike = 0) -> NDArray:
        """For each part, the maximum over its alternatives of their own value plus their links'."""
        sums = np.add.reduceat(of_links, self.first[:-1]) + of_alternatives
        return np.maximum.reduceat(sums, self.mixture[:-1])

    def displacements(self, axis: int) -> NDArray[np.float64]:
        """Each d that a child may take, measured from the middle of the parent's cell."""
        stride = self.stride[axis]
        return np.arange(-self.reach, stride + self.reach, dtype=np.float64) - (stride - 1) / 2

    def costs(self, axis: int) -> NDArray[np.int16]:
        """-log P(d) in integer units, less its minimum, as (links, d + reach); 0 if rigid."""
        squared = self.displacements(axis) ** 2
        spread = np.where(self.spread[:, axis] > 0, self.spread[:, axis].astype(float), np.inf)
        nats = (squared - squared.min()) / (2 * spread[:, None] ** 2)
        return np.minimum(np.rint(nats * UNITS_PER_NAT), MAX_COST).astype(np.int16)

    @property
    def freedom(self) -> NDArray[np.float64]:
        """For each alternative, log sum_d exp(-cost(d)): the normaliser of its displacements."""
        total, spans = np.zeros(len(self.child)), self.windows()[1]
        for axis in (0, 1):
            odds = np.exp(-self.costs(axis) / UNITS_PER_NAT)
            total += np.log(np.where(spans[:, axis] > 1, odds.sum(axis=1), 1))
        return np.add.reduceat(total, self.first[:-1])

    def windows(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The first d of each link, and how many there are, each as (links, 2)."""
        free = self.spread > 0
        return free * -self.reach, np.where(free, np.add(self.stride, 2 * self.reach), 1)


def chained(levels: Sequence[Level]) -> Level:
    """One dictionary with the parts of several, which have the same stride, reach and children."""
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(each, name) for each in levels])
        for name in (*_OF_ALTERNATIVES, *_OF_LINKS)
    }
    for name in ("mixture", "first"):
        counts = [np.diff(getattr(each, name)) for each in levels]
        columns[name] = np.concatenate([[0], *counts]).cumsum(dtype=np.int32)
    return replace(levels[0], **columns)


def runs(
    starts: NDArray[np.integer], chosen: NDArray[np.intp]
) -> tuple[NDArray, NDArray[np.int32]]:
    """Select rows of a ragged array, whose row r has the items `starts[r]` to `starts[r + 1]`.

    Returns the indices of the chosen rows' items, and their new `starts`.
    """
    counts = np.diff(starts)[chosen]
    first = np.concatenate([[0], counts]).cumsum(dtype=np.int32)
    return np.arange(first[-1]) + np.repeat(starts[chosen] - first[:-1], counts), first


class Alternative(NamedTuple):
    """One way to make a part. `spread` and `miss` may be one value for all its children."""

    child: ArrayLike  # (children,)
    offset: ArrayLike  # (children, 2)
    spread: ArrayLike
    prior: float = 0.0
    least: int | None = None  # all
    miss: ArrayLike = 0.0


def level_of(parts: Sequence[Sequence[Alternative]], stride: tuple[int, int], reach: int) -> Level:
    every = [each for part in parts for each in part]
    counts = [np.size(each.child) for each in every]

    def of_links(field: str, dtype: type, *shape: int) -> NDArray:
        rows = zip(every, counts, strict=True)
        each = [np.broadcast_to(getattr(one, field), (count, *shape)) for one, count in rows]
        return np.concatenate(each).astype(dtype)

    return Level(
        stride=stride,
        reach=reach,
        mixture=np.cumsum([0, *map(len, parts)], dtype=np.int32),
        first=np.cumsum([0, *counts], dtype=np.int32),
        prior=np.array([each.prior for each in every], np.float32),
        least=np.array([each.least or np.size(each.child) for each in every], np.int32),
        child=of_links("child", np.int32),
        offset=of_links("offset", np.int32, 2),
        spread=of_links("spread", np.float32, 2),
        miss=of_links("miss", np.float32),
    )


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The dictionaries above `leaves` leaves. The last one holds the top-level parts.

    Those are a learned model's templates, or a hand-built model's objects.
    """

    leaves: int
    levels: tuple[Level, ...]

    def __post_init__(self) -> None:
        require(len(self.levels) > 0, "a hierarchy needs a level above its leaves")
        for height, (level, below) in enumerate(zip(self.levels, self.sizes, strict=False), 1):
            known = (level.child >= 0) & (level.child < below)
            require(known, f"a part of level {height} has an unknown child")

    @property
    def sizes(self) -> list[int]:
        """The size of each dictionary, leaves first."""
        return [self.leaves, *map(len, self.levels)]

    @property
    def steps(self) -> NDArray[np.intp]:
        """The spacing of each lattice in steps of the leaves' one, as (levels + 1, 2)."""
        return np.cumprod([(1, 1), *(level.stride for level in self.levels)], axis=0)

    @property
    def leaf_counts(self) -> list[NDArray[np.float64]]:
        """The most leaves that each part of each level has, leaves first."""
        counts = [np.ones(self.leaves)]
        for level in self.levels:
            counts.append(level.most(counts[-1][level.child]))
        return counts

    @cached_property
    def margins(self) -> NDArray[np.intp]:
        """How far the passes read from each top-level part's root, in cells, as (parts, 2)."""
        # For each part, how far its descendants reach before and after its own cell: (parts, 2, 2).
        reach = np.zeros((self.leaves, 2, 2), np.intp)
        for level, step in zip(self.levels, self.steps, strict=False):
            # A spread is read at the multiple of the stride that lies at or before the offset.
            phase, slack = level.offset % level.stride, -level.windows()[0]
            before = np.maximum(slack, phase) - level.offset
            links = reach[level.child] + np.stack([before, level.offset + slack], axis=1) * step
            reach = np.maximum(np.maximum.reduceat(links, level.first[level.mixture[:-1]]), 0)
        return reach.max(axis=1)

    @property
    def centres(self) -> NDArray[np.float64]:
        """The mean place of each top-level part's children, in cells from its root's middle."""
        centres = np.zeros((self.leaves, 2))
        for level, step in zip(self.levels, self.steps, strict=False):
            rigid = (level.spread == 0) * (np.array(level.stride) - 1) / 2
            links = centres[level.child] + (level.offset - rigid) * step
            sums = np.add.reduceat(links, level.first[level.mixture[:-1]])
            centres = sums / np.bincount(level.parent)[:, None]
        return centres

    @cached_property
    def confined(self) -> "Hierarchy":
        """The same parts, with every child kept within its parent's cell."""
        return replace(self, levels=tuple(replace(each, reach=0) for each in self.levels))

    def fits(self, dtype: type, of_leaves: float) -> bool:
        """Whether no sum overflows `dtype`, if no leaf's evidence is beyond `of_leaves`."""
        bounds = [np.full(self.leaves, float(of_leaves))]
        for level in self.levels:
            of_links = np.maximum(bounds[-1][level.child], in_units(level.miss))
            bounds.append(level.most(of_links, np.abs(in_units(level.prior))))
        return bool(max(map(np.max, bounds)) + 2 * MAX_COST <= np.iinfo(dtype).max)

    def up_to(self, height: int) -> "Hierarchy":
        """The hierarchy cut off above a level. At level 0, each leaf is its own only child."""
        if height:
            return Hierarchy(self.leaves, self.levels[:height])
        leaves = [[Alternative([leaf], (0, 0), 0)] for leaf in range(self.leaves)]
        return Hierarchy(self.leaves, (level_of(leaves, (1, 1), 0),))
