"""What `partwise show` says of a model."""

from typing import Any

import numpy as np

from partwise._api import Model
from partwise._options import checked_size
from partwise._search.cost import level_costs

_BY_LEVEL = "shared", "unshared", "nodes", "connections"


def summary(model: Model, size: tuple[int, int]) -> dict[str, Any]:
    """Costs are for an image of (width, height), summed over the resolutions that are searched."""
    sizes, passes = model._kind.sizes, model._kind.passes(checked_size(size))
    table, selection, top_down = np.zeros((len(sizes), len(_BY_LEVEL))), 0.0, 0.0
    for plan, cells in passes:
        costs = level_costs(plan, cells)
        table[0, _BY_LEVEL.index("nodes")] += cells * sizes[0]
        # Objects are made of blocks, so detection skips a discovered model's deeper levels.
        table[[*range(1, len(costs)), -1]] += [
            [getattr(each, key) for key in _BY_LEVEL] for each in costs
        ]
        selection += costs[-1].places * (costs[-1].parts + 1)
        top_down += sum(each.top_down for each in costs)

    def named(row: np.ndarray) -> dict[str, int]:
        return dict(zip(_BY_LEVEL, map(round, row.tolist()), strict=True))

    total = named(table.sum(axis=0))
    cost = {
        "size": list(size),
        **total,
        "one_object": round(total["unshared"] / max(1, sizes[-1])),
        "selection": round(selection),
        "top_down": round(top_down),
        "by_level": [named(row) for row in table],
    }
    counts = {"counts": model.counts} if model.counts else {}
    return {"labels": model.labels, "levels": sizes, "cost": cost, **counts}
