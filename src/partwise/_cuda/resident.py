"""A model's tables on a device: uploaded when first used, and kept as long as the model is."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from partwise._cuda import fitting, index, leaves, shortlist, verify
from partwise._cuda.proposals import Sought, sought
from partwise._cuda.tensors import upload
from partwise._model.detector import Detector, Templates
from partwise._search.indexed import PosedSearch
from partwise._search.plan import Plan


class Variants(NamedTuple):
    """The tables of a `PosedSearch`."""

    index: index.Index  # type: ignore[assignment]
    weights: shortlist.Weights
    label: Tensor
    blank: Tensor
    outlines: fitting.Outlines


class Resident:
    """It refers to neither the objects nor the plans that it is kept for, so they can die."""

    def __init__(self, detector: Detector, device: torch.device) -> None:
        self.filters = leaves.prepare(detector.leaves, device)
        self._leaves, self._classes, self._device = detector.leaves, detector.classes, device
        self._sought: WeakKeyDictionary[Plan, Sought] = WeakKeyDictionary()
        self._variants: WeakKeyDictionary[Plan, Variants] = WeakKeyDictionary()

    def serves(self, detector: Detector) -> bool:
        return detector.leaves is self._leaves and detector.classes is self._classes

    @cached_property
    def linear_heads(self) -> verify.LinearHeads:
        return verify.prepare([each.linear_head for each in self._classes], self._device)

    def sought(self, templates: Templates, plan: Plan) -> Sought:
        if plan not in self._sought:
            self._sought[plan] = sought(templates, plan.parts[-1], self._device)
        return self._sought[plan]

    def variants(self, templates: Templates, search: PosedSearch) -> Variants:
        plan, device = search.plan, self._device
        if plan not in self._variants:
            self._variants[plan] = Variants(
                index.prepare(search.index, device),
                shortlist.prepare(search.weights, device),
                upload(templates.label[plan.parts[-1]], np.int32, device),
                upload(search.blank, np.int32, device),
                fitting.prepare(search.outlines, device),
            )
        return self._variants[plan]


# By objects, because a call with its own scales has its own copy of the detector. Threads that
# race here upload equal tables twice, which does no harm.
_residents: WeakKeyDictionary[Templates, dict[torch.device, Resident]] = WeakKeyDictionary()


def resident(detector: Detector, device: torch.device) -> Resident:
    by_device = _residents.setdefault(detector.templates, {})
    found = by_device.get(device)
    if found is None or not found.serves(detector):
        found = by_device[device] = Resident(detector, device)
    return found
