"""The `Backend` of a GPU. Each call uploads its input, and downloads its maps to the host."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from partwise._cuda import patches
from partwise._cuda.bottom_up import bottom_up, compose
from partwise._cuda.cells import cells
from partwise._cuda.plan import Stage, stage_of
from partwise._cuda.tensors import download, upload
from partwise._errors import PartwiseError
from partwise._features.leaves import QUIET
from partwise._features.pyramid import Pyramid, Window
from partwise._model.edges import Edges
from partwise._model.leaves import ORIENTATIONS, PATCH_CELLS, Leaves
from partwise._search.backend import CPU
from partwise._search.bottom_up import Evidence, Maps, is_kept, laid_out
from partwise._search.plan import Plan

_RIM = PATCH_CELLS // 2


class Cuda:
    """It has kernels for the leaves of gradient patches, and leaves the others to the CPU.

    Filters and plans are uploaded on first use, and stay for as long as the host keeps its own.
    Results lie in the scratch buffers that the CPU's backend would use.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._lock = device, threading.Lock()
        self._filters: WeakKeyDictionary[Leaves, patches.Filters] = WeakKeyDictionary()
        self._stages: WeakKeyDictionary[Plan, list[Stage]] = WeakKeyDictionary()

    def leaf_evidence(
        self, leaves: Leaves | Edges, pyramid: Pyramid, window: Window
    ) -> NDArray[np.int8]:
        if not _has_kernels(leaves):
            return CPU.leaf_evidence(leaves, pyramid, window)
        with self._exclusive():
            grid = cells(pyramid, window.grown(_RIM), leaves.signed, 0, self._device)
            return self._matched(leaves, grid)

    def cells_and_leaves(
        self, leaves: Leaves | Edges, pyramid: Pyramid, window: Window
    ) -> tuple[NDArray[np.int16], NDArray[np.int8]]:
        if not _has_kernels(leaves):
            return CPU.cells_and_leaves(leaves, pyramid, window)
        with self._exclusive():
            grid = cells(pyramid, window.grown(_RIM), leaves.signed, QUIET, self._device)
            inner = grid[_RIM:-_RIM, _RIM:-_RIM, :ORIENTATIONS].to(torch.int16)
            return download(inner, np.int16, "cells"), self._matched(leaves, grid)

    def bottom_up(self, plan: Plan, leaves: Maps, roots: bool = True) -> Evidence:
        leaves, count = laid_out(leaves), len(plan.stages) - (not roots)
        with self._exclusive():
            # The top stage of posed templates is large, and is never asked for.
            stages = self._stages.setdefault(plan, [])
            stages += [stage_of(each, self._device) for each in plan.stages[len(stages) : count]]
            # The device puts the axes in order, far sooner than the host would.
            axes = np.argsort(np.negative(leaves.strides), kind="stable")
            sent = upload(leaves.transpose(axes), leaves.dtype, self._device)
            made = bottom_up(stages[:count], sent.permute(*np.argsort(axes)).contiguous())
            kept, spreads, wide = {0: leaves}, [], np.promote_types(leaves.dtype, np.int16)
            for n, (evidence, own) in enumerate(made):
                spreads.append(download(own, wide if n else leaves.dtype, f"spreads {n}"))
                if n and is_kept(plan.stages[n - 1]):
                    kept[n] = download(evidence, wide, f"evidence {n}")
            tops = compose(stages[-1], own) if roots else own[:0]
            return Evidence(kept, spreads, download(tops, wide, "roots"))

    def _matched(self, leaves: Leaves, grid: torch.Tensor) -> NDArray[np.int8]:
        if leaves not in self._filters:
            self._filters[leaves] = patches.prepare(leaves, self._device)
        return download(patches.match(self._filters[leaves], grid), np.int8, "leaves")

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """One thread at a time has the device, so that its memory holds one tile.

        Triton launches on the calling thread's current device, which in a new thread is the first.
        """
        try:
            with self._lock, torch.cuda.device_of(torch.empty(0, device=self._device)):
                yield
        except RuntimeError as error:
            # Only PyTorch's allocator has a class for it. CUDA's start and Triton's loader do not.
            if "out of memory" not in str(error):
                raise
            name = torch.cuda.get_device_name(self._device)
            raise PartwiseError(f"{name} has too little free memory for this model") from None


def _has_kernels(leaves: Leaves | Edges) -> TypeGuard[Leaves]:
    return (
        isinstance(leaves, Leaves)
        and leaves.features is None
        and len(leaves.centre) <= patches.MOST_DEPTH
    )
