"""What joint training moves: real values, from which a model is rounded at each step."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.detector import Templates
from partwise._model.hierarchy import Hierarchy
from partwise._training.templates.gradients import Reals

# Adam's first step in each parameter. With zero it stays as it is.
RATES = {
    "filters": 0.1,
    "spreads": 0.02,
    "offsets": 0.02,
    "misses": 0.03,
    "biases": 0.02,
    "gains": 0.005,
}
MOMENTUM, MEMORY = 0.8, 0.98
# In steps of a part's lattice.
NARROWEST, WIDEST = 0.3, 1.0

Values = dict[tuple[str, int], Reals]  # by name and level


class Model(NamedTuple):
    filters: NDArray[np.float32]  # (depth, leaves)
    hierarchy: Hierarchy
    templates: Templates


class LatentWeights:
    """The real values behind a model, and Adam's moments for them.

    Only objects move their children: variants and later classes take the parts below them for
    squares of four. A miss is kept in nats a leaf. An object's gain turns its strength about its
    class's `pivot`, and its bias is added. Within a class, both average zero.

    The first `given` parts of each level stay as they are, as do filters that are not `free`.
    """

    def __init__(self, start: Model, pivot: Reals, given: list[int], free: bool) -> None:
        self.start, hierarchy = start, start.hierarchy
        self.pivot = pivot[start.templates.label]
        self.values: Values = {
            ("filters", 0): start.filters.T.copy(),
            ("offsets", len(hierarchy.levels) - 1): hierarchy.levels[-1].offset.astype(float),
            ("biases", 0): np.zeros(len(start.templates)),
            ("gains", 0): np.zeros(len(start.templates)),
        }
        self.new, self.leaf_counts, self.free = [], [], free
        for height, level in enumerate(hierarchy.levels):
            self.new.append(level.parent >= (given[height] if height < len(given) else 0))
            self.leaf_counts.append(hierarchy.leaf_counts[height][level.child])
            spreads = np.zeros((hierarchy.sizes[height], 2))
            spreads[level.child[self.new[-1]]] = np.log(level.spread[self.new[-1]])
            self.values["spreads", height] = spreads
            self.values["misses", height] = level.miss / self.leaf_counts[-1]
        self._moments: dict[tuple[str, int], tuple[Reals, Reals]] = {}
        self._steps = 0

    def model(self) -> Model:
        values, (_, hierarchy, templates) = self.values, self.start
        filters, levels = np.ascontiguousarray(values["filters", 0].T), []
        for height, (level, new) in enumerate(zip(hierarchy.levels, self.new, strict=True)):
            spread = np.exp(values["spreads", height][level.child])
            spread = np.where(new[:, None], spread, level.spread)
            miss = np.where(new, values["misses", height] * self.leaf_counts[height], level.miss)
            changed = replace(
                level,
                offset=np.rint(values.get(("offsets", height), level.offset)).astype(np.int32),
                spread=spread.astype(np.float32),
                miss=miss.astype(np.float32),
            )
            levels.append(changed)
        gain = templates.gain * np.exp(values["gains", 0])
        at_pivot = templates.threshold + self.pivot / templates.gain
        threshold = at_pivot - (self.pivot + values["biases", 0]) / gain
        templates = replace(
            templates, threshold=threshold.astype(np.float32), gain=gain.astype(np.float32)
        )
        return Model(filters, replace(hierarchy, levels=tuple(levels)), templates)

    def step(self, slopes: Values, pace: float) -> None:
        self._steps += 1
        label = self.start.templates.label
        for key, value in self.values.items():
            name, slope = key[0], slopes[key]
            if not RATES[name] or (name == "filters" and not self.free):
                continue
            direction = name == "filters"
            if direction:
                slope = slope - value * (slope * value).sum(axis=1, keepdims=True)
            squares = (slope**2).sum(axis=1, keepdims=True) if direction else slope**2
            mean, power = self._moments.get(key, (0 * slope, 0 * squares))
            mean = mean + (1 - MOMENTUM) * (slope - mean)
            power = power + (1 - MEMORY) * (squares - power)
            self._moments[key] = mean, power
            # What is seldom in a parse moves less than Adam would have it.
            scale = np.sqrt((power + power.mean()) / (1 - MEMORY**self._steps)) + 1e-12
            value -= pace * RATES[name] * mean / (1 - MOMENTUM**self._steps) / scale
            if direction:
                value /= np.linalg.norm(value, axis=1, keepdims=True) + 1e-12
            elif name == "spreads":
                value.clip(math.log(NARROWEST), math.log(WIDEST), out=value)
            elif name == "misses":
                # With a cheaper miss, parts in plain view would be reported hidden.
                cheapest = self.start.hierarchy.levels[key[1]].miss / self.leaf_counts[key[1]]
                value.clip(cheapest, None, out=value)
            elif name in ("biases", "gains"):
                value -= (np.bincount(label, value) / np.bincount(label))[label]
