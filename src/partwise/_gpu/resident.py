"""A model's tables on a device: uploaded when first used, and kept as long as the model is."""

from weakref import WeakKeyDictionary

import torch

from partwise._errors import PartwiseError
from partwise._gpu import patches, verify
from partwise._gpu.plan import Stage, stages_of
from partwise._gpu.proposals import Sought, sought
from partwise._inference.tiles import Search
from partwise._model.detector import Detector, Objects
from partwise._model.edges import Edges
from partwise._model.features import Features


class Resident:
    """It refers to neither the objects nor the searches that it is kept for, so they can die."""

    def __init__(self, detector: Detector, device: torch.device) -> None:
        if isinstance(detector.leaves, Edges):
            raise PartwiseError("the GPU runs no edge leaves; use the CPU")
        if isinstance(detector.leaves, Features):
            raise PartwiseError("the GPU runs no leaves from a network; use the CPU")
        self.filters = patches.prepare(detector.leaves, device)
        self.verifiers = verify.prepare([each.trained for each in detector.classes], device)
        self._leaves, self._classes, self._device = detector.leaves, detector.classes, device
        self._searches: WeakKeyDictionary[Search, tuple[list[Stage], Sought]] = WeakKeyDictionary()

    def serves(self, detector: Detector) -> bool:
        return detector.leaves is self._leaves and detector.classes is self._classes

    def tables(self, objects: Objects, search: Search) -> tuple[list[Stage], Sought]:
        if search not in self._searches:
            chosen = sought(objects, search.plan.stages[-1].parts, self._device)
            self._searches[search] = stages_of(search.plan, self._device), chosen
        return self._searches[search]


# By objects, because a call with its own scales has its own copy of the detector. Threads that
# race here upload equal tables twice, which does no harm.
_residents: WeakKeyDictionary[Objects, dict[torch.device, Resident]] = WeakKeyDictionary()


def resident(detector: Detector, device: torch.device) -> Resident:
    by_device = _residents.setdefault(detector.objects, {})
    found = by_device.get(device)
    if found is None or not found.serves(detector):
        found = by_device[device] = Resident(detector, device)
    return found
