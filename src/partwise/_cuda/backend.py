"""The `Backend` of a GPU. Each call uploads its input, and gives the host the maps."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from partwise._cuda import patches
from partwise._cuda.bottom_up import bottom_up
from partwise._cuda.cells import cells
from partwise._cuda.plan import Stage, stage_of
from partwise._cuda.tensors import upload
from partwise._errors import PartwiseError
from partwise._features.leaves import QUIET
from partwise._features.pyramid import Pyramid, Window
from partwise._model.edges import Edges
from partwise._model.leaves import ORIENTATIONS, PATCH_CELLS, Leaves
from partwise._search.backend import CPU
from partwise._search.bottom_up import Maps
from partwise._search.plan import Plan

_RIM = PATCH_CELLS // 2


class Cuda:
    """It has kernels for the leaves of gradient patches. Other leaves are made by the CPU's."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._lock = device, threading.Lock()
        self._filters: WeakKeyDictionary[Leaves, patches.Filters] = WeakKeyDictionary()
        self._stages: WeakKeyDictionary[Plan, list[Stage]] = WeakKeyDictionary()

    def leaf_evidence(
        self, leaves: Leaves | Edges, pyramid: Pyramid, window: Window
    ) -> NDArray[np.int8]:
        if isinstance(leaves, Edges) or leaves.features is not None:
            return CPU.leaf_evidence(leaves, pyramid, window)
        with self._turn():
            grid = cells(pyramid, window.grown(_RIM), leaves.signed, 0, self._device)
            return self._matched(leaves, grid)

    def cells_and_leaves(
        self, leaves: Leaves | Edges, pyramid: Pyramid, window: Window
    ) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
        if isinstance(leaves, Edges) or leaves.features is not None:
            return CPU.cells_and_leaves(leaves, pyramid, window)
        with self._turn():
            grid = cells(pyramid, window.grown(_RIM), leaves.signed, QUIET, self._device)
            inner = grid[_RIM:-_RIM, _RIM:-_RIM, :ORIENTATIONS].to(torch.int16)
            return inner.cpu().numpy(), self._matched(leaves, grid)

    def bottom_up(self, plan: Plan, leaves: Maps, levels: int | None = None) -> list[Maps]:
        with self._turn():
            if plan not in self._stages:
                self._stages[plan] = [stage_of(each, self._device) for each in plan.stages]
            maps = bottom_up(
                self._stages[plan][:levels], upload(leaves, leaves.dtype, self._device)
            )
            return [leaves, *(each.cpu().numpy() for each in maps[1:])]

    def _matched(self, leaves: Leaves, grid: torch.Tensor) -> NDArray[np.int8]:
        if leaves not in self._filters:
            self._filters[leaves] = patches.prepare(leaves, self._device)
        return patches.match(self._filters[leaves], grid).cpu().numpy()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One thread at a time has the device, which PyTorch keeps current for each apart."""
        try:
            with self._lock, torch.cuda.device_of(torch.empty(0, device=self._device)):
                yield
        except torch.OutOfMemoryError:
            name = torch.cuda.get_device_name(self._device)
            raise PartwiseError(f"{name} has too little free memory for this model") from None
