"""A plan's stages, as tables on the device."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from partwise._cuda.tensors import upload
from partwise._search import plan as on_host
from partwise._search.plan import Plan

# A window of more places than this is swept by a loop. Unrolled, it would take long to compile.
MOST_UNROLLED = 64


class Tables(NamedTuple):
    """Those of the CPU's `Stage`, in int32."""

    mixture: Tensor
    first: Tensor
    prior: Tensor
    spare: Tensor
    miss: Tensor
    spread: Tensor
    shift: Tensor
    rest: Tensor
    source: Tensor
    start: Tensor
    span: Tensor
    row_cost: Tensor
    column_cost: Tensor


class Stage(NamedTuple):
    stride: tuple[int, int]
    window: tuple[int, int]  # the most places that a child may take, down and across
    regular: bool  # whether every child has that window, and it is small
    parts: int
    mixed: bool  # whether a part has alternatives, or a prior
    fan: int  # the most children that a part has
    most_spare: int  # and that it may hide
    tables: Tables


def stage_of(stage: on_host.Stage, device: torch.device) -> Stage:
    window = stage.row_cost.shape[1], stage.column_cost.shape[1]
    return Stage(
        stride=(int(stage.stride[0]), int(stage.stride[1])),
        window=window,
        regular=bool((stage.span == window).all()) and window[0] * window[1] <= MOST_UNROLLED,
        parts=len(stage.parts),
        mixed=is_mixed(stage),
        fan=int(np.diff(stage.first).max()),
        most_spare=int(stage.spare.max()),
        tables=Tables(*(upload(getattr(stage, each), np.int32, device) for each in Tables._fields)),
    )


def is_mixed(stage: on_host.Stage) -> bool:
    return len(stage.prior) > len(stage.parts) or bool(stage.prior.any())


_uploaded: WeakKeyDictionary[Plan, dict[torch.device, list[Stage]]] = WeakKeyDictionary()


def stages_of(plan: Plan, device: torch.device) -> list[Stage]:
    """Uploaded once, and kept as long as the plan is."""
    by_device = _uploaded.setdefault(plan, {})
    if device not in by_device:
        by_device[device] = [stage_of(stage, device) for stage in plan.stages]
    return by_device[device]
