"""Dictionaries of shared parts on lattices that coarsen (Yuille and Mottaghi, section 2).

The relation is anchored. A parent at `x` on its own lattice puts child i at

    x * stride + offset_i + d,      -reach <= d < stride + reach,

on the lattice below, where d has a Gaussian of deviation `spread_i` about the middle of the
parent's cell, for rows and columns independently. Pairs are (y, x) throughout.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array

# Evidence is kept in integers, this many to the nat: exact, and twice as many to a vector.
UNITS_PER_NAT = 16
# An object's evidence must fit 16 bits, when each of its leaves may give 8.
MAX_LEAVES = 230
# Bounds on what a model may ask of the kernels, far above what learning produces.
MAX_STRIDE, MAX_REACH, MAX_OFFSET, MAX_COST = 8, 8, 512, 1024


@dataclass(frozen=True, eq=False)
class Level:
    """One dictionary. Part p is made of links `first[p]` to `first[p + 1]`."""

    stride: tuple[int, int]
    reach: int
    first: NDArray[np.int32]  # (parts + 1,)
    child: NDArray[np.int32]  # (links,) a part of the level below
    offset: NDArray[np.int32]  # (links, 2) in steps of the lattice below
    spread: NDArray[np.float32]  # (links, 2) likewise

    def __post_init__(self) -> None:
        require_array("first", self.first, np.int32, (None,))
        require_array("child", self.child, np.int32, (None,))
        require_array("offset", self.offset, np.int32, (len(self.child), 2))
        require_array("spread", self.spread, np.float32, (len(self.child), 2))
        require(
            len(self.stride) == 2 and all(s in range(1, MAX_STRIDE + 1) for s in self.stride),
            f"stride {self.stride} is not two numbers from 1 to {MAX_STRIDE}",
        )
        require(self.reach in range(MAX_REACH + 1), f"reach {self.reach} is not 0 to {MAX_REACH}")
        require(len(self.first) > 1, "a dictionary is empty")
        require(self.first[[0, -1]] == (0, len(self.child)), "parts and links do not add up")
        require(self.first[1:] > self.first[:-1], "a part has no children")
        require(np.abs(self.offset.astype(int)) <= MAX_OFFSET, f"an offset is over {MAX_OFFSET}")
        require(self.spread > 0, "a spread is not positive")

    def __len__(self) -> int:
        return len(self.first) - 1

    @property
    def parent(self) -> NDArray[np.intp]:
        """The part that each link belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.first))

    def displacements(self, axis: int) -> NDArray[np.float64]:
        """Each d that a child may take, measured from the middle of the parent's cell."""
        stride = self.stride[axis]
        return np.arange(-self.reach, stride + self.reach) - (stride - 1) / 2

    def costs(self, axis: int) -> NDArray[np.int16]:
        """-log P(d) in integer units, less its minimum, as (links, d + reach)."""
        squared = self.displacements(axis) ** 2
        nats = (squared - squared.min()) / (2 * self.spread[:, axis, None].astype(float) ** 2)
        return np.minimum(np.rint(nats * UNITS_PER_NAT), MAX_COST).astype(np.int16)


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The dictionaries above `leaves` leaves. The last one holds the objects."""

    leaves: int
    levels: tuple[Level, ...]

    def __post_init__(self) -> None:
        require(len(self.levels) > 0, "a hierarchy needs a level above its leaves")
        counts = np.ones(self.leaves)
        for height, level in enumerate(self.levels, start=1):
            known = (level.child >= 0) & (level.child < len(counts))
            require(known, f"a part of level {height} has an unknown child")
            counts = np.bincount(level.parent, counts[level.child])
        require(counts <= MAX_LEAVES, f"an object has more than {MAX_LEAVES} leaves")

    @property
    def sizes(self) -> list[int]:
        """The size of each dictionary, leaves first."""
        return [self.leaves, *map(len, self.levels)]

    @property
    def steps(self) -> NDArray[np.intp]:
        """The spacing of each lattice in steps of the leaves' one, as (levels + 1, 2)."""
        return np.cumprod([(1, 1), *(level.stride for level in self.levels)], axis=0)
