"""Random three-level models, and images that are sampled from them, for discovery to recover."""

from collections.abc import Iterable, Iterator

import numpy as np

import partwise
from partwise.compose import Part, build

# A leaf is a bar in a cell of this side. The counts are of each level's parts, and of an image's
# objects. A tenth of the leaves are left out, and this share of the other cells hold a stray one.
CELL, SIZES, OBJECTS, MISSING, CLUTTER = 9, (5, 5, 4), 6, 0.1, 0.02
SIDE, NOISE = 86 * CELL, 0.1


def known_model(seed: int) -> partwise.Model:
    """Each part has three children, drawn from the level below, so objects share their parts."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((CELL, CELL)) - CELL // 2
    leaves = {
        f"0:{n}": (1.7 - abs(y * np.cos(angle) + x * np.sin(angle))).clip(0, 1)
        for n, angle in enumerate(np.arange(4) * np.pi / 4)
    }
    parts, below = [], len(leaves)
    for height, size in enumerate(SIZES, 1):
        made = set()
        while len(made) < size:
            corners = np.sort(rng.permutation(4)[:3]).tolist()
            made.add(tuple(zip(rng.integers(below, size=3).tolist(), corners, strict=True)))
        side = 2 ** (height - 1)
        for n, children in enumerate(sorted(made)):
            placed = [(f"{height - 1}:{c}", (side * (k % 2), side * (k // 2))) for c, k in children]
            # Two of three leaves suffice, at odds that hide MISSING of them.
            rule = {"least": 2, "miss": float(np.log(1 / MISSING - 3))} if height == 1 else {}
            parts.append(Part(f"{height}:{n}", placed, spread=(0.1, 0.3, 0.35)[height - 1], **rule))
        below = size
    return build(leaves, parts, stride=1, noise=NOISE, clutter=CLUTTER)


def drawn(
    model: partwise.Model, seeds: Iterable[int]
) -> Iterator[tuple[np.ndarray, partwise.Detections]]:
    return (model.sample(OBJECTS, size=(SIDE, SIDE), seed=seed) for seed in seeds)
