"""Small models, by hand and at random."""

import numpy as np
from hypothesis import strategies as st

from partwise._model.detector import Verifier
from partwise._model.hierarchy import Hierarchy, Level
from partwise._model.leaves import PATCH_DEPTH, UNIT_LENGTH, Leaves

# Few, so that links often share a spread. They run from rigid to free of cost.
SPREADS = (0.05, 0.6, 1.1, 2.3, 50.0)

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def level(parts, stride=(1, 1), reach=1, spread=1.0):
    """Each part is a list of (child, dy, dx)."""
    links = np.array([link for part in parts for link in part], np.int32)
    return Level(
        stride=stride,
        reach=reach,
        first=np.cumsum([0, *map(len, parts)], dtype=np.int32),
        child=links[:, 0].copy(),
        offset=links[:, 1:].copy(),
        spread=np.full((len(links), 2), spread, np.float32),
    )


def random_hierarchy(rng, lattices, children=(1, 6), parts=4, offset=3):
    """`lattices` has a (stride, reach) for each level, and `children` is a range, ends included."""
    leaves = below = int(rng.integers(1, 5))
    levels = []
    for stride, reach in lattices:
        counts = rng.integers(*children, size=rng.integers(1, parts + 1), endpoint=True)
        made = [
            [(rng.integers(below), *rng.integers(-offset, offset + 1, 2)) for _ in range(count)]
            for count in counts
        ]
        spreads = rng.choice(rng.choice(SPREADS, 2), (counts.sum(), 2))
        levels.append(level(made, stride, reach, spreads))
        below = len(made)
    return Hierarchy(leaves, tuple(levels))


def lattices(most_levels=3, most_stride=3, most_reach=2):
    stride = st.integers(1, most_stride)
    lattice = st.tuples(st.tuples(stride, stride), st.integers(0, most_reach))
    return st.lists(lattice, min_size=1, max_size=most_levels)


def random_maps(rng, count, shape):
    """Either of the full range, or of so few values that ties abound."""
    values = np.arange(-128, 128) if rng.random() < 0.5 else np.array([0, 7, 7, 13])
    return rng.choice(values, (count, *shape)).astype(np.int8)


def random_leaves(rng, count=64, depth=32, signed=True):
    filters = rng.normal(size=(depth, count))
    return Leaves(
        signed=signed,
        whitening=rng.integers(-3000, 3000, (PATCH_DEPTH, depth), np.int16),
        centre=rng.integers(-(10**6), 10**6, depth, np.int32),
        softening=float(rng.uniform(10, 1000)),
        filters=np.rint(UNIT_LENGTH * filters / np.linalg.norm(filters, axis=0)).astype(np.int16),
        chance=int(rng.integers(32)),
    )


def random_verifier(rng, rows=3, columns=4, leaves=64):
    return Verifier(
        context=float(rng.uniform(0, 0.4)),
        trust=float(rng.uniform(0, 2)),
        weights=rng.normal(0, 1e-4, (5, rows, columns, leaves)).astype(np.float32),
        bias=rng.normal(0, 0.1, 5).astype(np.float32),
        unseen=rng.integers(0, 128, (rows, columns, leaves), np.int8),
    )
