"""The rule for misses in a learned model: how many children may be hidden, and at what cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise._model.hierarchy import Hierarchy

# The share of its children that a part of each level needs. Lower finds objects that are more
# covered, lets more clutter through to the linear head, and takes longer.
NEEDED = (1.0, 0.75, 0.6)
# Nats for each hidden leaf. A part that may move finds some patch that costs it about 0.4 a leaf,
# so with a higher cost nothing would be hidden. In a photograph, clutter gains more from a cheap
# miss than a covered object does.
MISS, MISS_IN_PHOTOGRAPHS = 0.1, 0.7


def with_trained_misses(hierarchy: Hierarchy, photographic: bool) -> Hierarchy:
    return with_misses(hierarchy, NEEDED, MISS_IN_PHOTOGRAPHS if photographic else MISS)


def with_misses(hierarchy: Hierarchy, shares: Sequence[float], cost: float) -> Hierarchy:
    levels = []
    for level, needed, leaves in zip(hierarchy.levels, shares, hierarchy.leaf_counts, strict=False):
        least = np.ceil(needed * np.diff(level.first)).astype(np.int32)
        miss = (cost * leaves[level.child]).astype(np.float32)
        levels.append(replace(level, least=least, miss=miss))
    return replace(hierarchy, levels=tuple(levels))
