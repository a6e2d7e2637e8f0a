"""Latent weights: the real values that joint training updates, and quantises at each step."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import Hierarchy
from partwise._model.templates import Templates
from partwise._training.templates.config import JointConfig
from partwise._training.templates.gradients import Reals

BETA1 = 0.8  # Adam's decay of the mean gradient; low, since there are only about 100 steps
BETA2 = 0.98  # Adam's decay of the mean squared gradient; likewise
MIN_SPREAD = 0.3  # in lattice steps; a narrower part is all but rigid
MAX_SPREAD = 1.0  # a wider one matches clutter

Values = dict[tuple[str, int], Reals]  # by name and level


class Model(NamedTuple):
    filters: NDArray[np.float32]  # (depth, leaves)
    hierarchy: Hierarchy
    templates: Templates


class LatentWeights:
    """The real values behind a model, and Adam's moments for them.

    Only the top level learns offsets, since other templates reuse the lower parts as 2 x 2 blocks.
    Misses are kept in nats a leaf. A template's gain scales its strength about its class's `pivot`,
    and its bias is added. Within a class, the log gains and the biases average zero.

    The first `given` parts of each level are frozen.
    """

    def __init__(self, start: Model, pivot: Reals, given: list[int], config: JointConfig) -> None:
        self.rates = {
            "filters": config.filter_rate,
            "spreads": config.spread_rate,
            "offsets": config.offset_rate,
            "misses": config.miss_rate,
            "biases": config.bias_rate,
            "gains": config.gain_rate,
        }
        self.start, hierarchy = start, start.hierarchy
        self.pivot = pivot[start.templates.label]
        self.values: Values = {
            ("filters", 0): start.filters.T.copy(),
            ("offsets", len(hierarchy.levels) - 1): hierarchy.levels[-1].offset.astype(float),
            ("biases", 0): np.zeros(len(start.templates)),
            ("gains", 0): np.zeros(len(start.templates)),
        }
        self.new, self.leaf_counts = [], []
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

    def step(self, gradients: Values, pace: float) -> None:
        """One step of Adam at `pace` times the rates, projected back onto the constraints."""
        self._steps += 1
        label = self.start.templates.label
        for key, value in self.values.items():
            name, gradient = key[0], gradients[key]
            if not self.rates[name]:
                continue
            unit_norm = name == "filters"
            if unit_norm:
                gradient = gradient - value * (gradient * value).sum(axis=1, keepdims=True)
            squares = (gradient**2).sum(axis=1, keepdims=True) if unit_norm else gradient**2
            mean, power = self._moments.get(key, (0 * gradient, 0 * squares))
            mean = mean + (1 - BETA1) * (gradient - mean)
            power = power + (1 - BETA2) * (squares - power)
            self._moments[key] = mean, power
            # Unlike plain Adam, adding the mean damps the weights that are seldom in a parse.
            scale = np.sqrt((power + power.mean()) / (1 - BETA2**self._steps)) + 1e-12
            value -= pace * self.rates[name] * mean / (1 - BETA1**self._steps) / scale
            if unit_norm:
                value /= np.linalg.norm(value, axis=1, keepdims=True) + 1e-12
            elif name == "spreads":
                value.clip(math.log(MIN_SPREAD), math.log(MAX_SPREAD), out=value)
            elif name == "misses":
                # With a cheaper miss, parts in plain view would be reported hidden.
                cheapest = self.start.hierarchy.levels[key[1]].miss / self.leaf_counts[key[1]]
                value.clip(cheapest, None, out=value)
            elif name in ("biases", "gains"):
                value -= (np.bincount(label, value) / np.bincount(label))[label]
