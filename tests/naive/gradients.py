"""What a fixed parse is worth, node by node, as a smooth function of real parameters."""

import numpy as np


def worth(hierarchy, plan, forest, codes, values):
    """Each root's evidence and log likelihood ratio, in units of 1/16 nat.

    `values` has "filters" as (leaves, depth); and for each level "spreads" as the logs of each
    child's, and "offsets" and "misses" of each link.
    """

    def of_node(height, n):
        node = forest[height]
        if not height:
            return np.full(2, codes[tuple(node.place[n])] @ values["filters"][node.plane[n]])
        level, below, total = hierarchy.levels[height - 1], forest[height - 1], np.zeros(2)
        links = np.flatnonzero(level.parent == plan.parts[height][node.plane[n]])
        for link, child in zip(links, np.flatnonzero(below.parent == n), strict=True):
            if not below.visible[child]:
                total[0] -= 16 * values["misses"][height - 1][link]
                continue
            total += of_node(height - 1, child)
            for axis, stride in enumerate(level.stride):
                anchor = node.place[n, axis] * stride + values["offsets"][height - 1][link, axis]
                moves = np.arange(-level.reach, stride + level.reach) - (stride - 1) / 2
                moved = below.place[child, axis] - anchor - (stride - 1) / 2
                variance = np.exp(2 * values["spreads"][height - 1][level.child[link], axis])
                total -= 16 * (moved**2 - min(moves**2)) / (2 * variance)
                total[1] -= 16 * np.log(np.exp((min(moves**2) - moves**2) / (2 * variance)).sum())
        return total

    return np.array([of_node(len(forest) - 1, n) for n in range(len(forest[-1].plane))]).T
