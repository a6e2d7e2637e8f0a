"""The rule for misses in a learned model: how many children may be hidden, and at what cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise._model.hierarchy import Hierarchy
from partwise._training.templates.config import TemplateConfig


def with_trained_misses(
    hierarchy: Hierarchy, photographic: bool, config: TemplateConfig
) -> Hierarchy:
    cost = config.miss_cost_photographs if photographic else config.miss_cost_drawings
    return with_misses(hierarchy, config.min_visible, cost)


def with_misses(hierarchy: Hierarchy, shares: Sequence[float], cost: float) -> Hierarchy:
    """Parts need their level's share of their children, and pay `cost` nats a hidden leaf."""
    levels = []
    for level, needed, leaves in zip(hierarchy.levels, shares, hierarchy.leaf_counts, strict=False):
        least = np.ceil(needed * np.diff(level.first)).astype(np.int32)
        miss = (cost * leaves[level.child]).astype(np.float32)
        levels.append(replace(level, least=least, miss=miss))
    return replace(hierarchy, levels=tuple(levels))
