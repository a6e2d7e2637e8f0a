"""The passes and selection for detection by the ratio alone. The host weighs the parses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from partwise._cuda import proposals
from partwise._cuda.bottom_up import bottom_up
from partwise._cuda.parses import Levels, fetched
from partwise._cuda.plan import stages_of
from partwise._cuda.tensors import upload
from partwise._cuda.top_down import EVIDENCE, forests, roots_at
from partwise._search import parts
from partwise._search.plan import Plan
from partwise._search.top_down import Nodes, Whole


class Passes(parts.Passes):
    def each(self, work: Callable[[Any], Any], cuts: Iterable[Any]) -> Iterator[Any]:
        """In this thread, whose device is the current one."""
        return map(work, cuts)

    def bottom_up(self, plan: Plan, leaves: Tensor) -> list[Tensor]:
        return bottom_up(stages_of(plan, leaves.device), leaves)

    def roots(
        self, evidence: Tensor, threshold: NDArray[np.float32], core: parts.Core, peaks: bool
    ) -> tuple[Whole, Whole]:
        floors = upload(threshold, np.float32, evidence.device)
        if not peaks:
            inner = evidence[:, core[0] : core[1], core[2] : core[3]]
            above = (inner > floors.double()[:, None, None]).nonzero().cpu().numpy()
            return above[:, 0], above[:, 1:] + core[::2]
        one_class = upload([0, len(threshold)], np.int32, evidence.device), floors, floors * 0 + 1
        roots, count = proposals.select(evidence, one_class, core, evidence[0].numel())
        found = roots[: int(count), 0, : EVIDENCE.value].cpu().numpy().astype(np.int64)
        found = found[np.lexsort((found[:, 2], found[:, 1]))]
        return found[:, 0], found[:, 1:]

    def best_places(self, evidence: Tensor, core: parts.Core) -> Whole:
        inner = evidence[:, core[0] : core[1], core[2] : core[3]]
        flat = inner.flatten(1).argmax(1).cpu().numpy()
        return np.column_stack(np.divmod(flat, inner.shape[2])) + core[::2]

    def top_down(
        self, plan: Plan, evidence: list[Tensor], templates: Whole, places: Whole
    ) -> Sequence[Nodes]:
        where = upload(np.column_stack([templates, places]), np.int64, evidence[0].device)
        roots = roots_at(where)
        roots[:, 0, EVIDENCE.value] = evidence[-1][where.unbind(1)].to(torch.int32)
        stages = stages_of(plan, roots.device)
        return Levels(plan, fetched(forests(stages, evidence, roots), len(stages)))
