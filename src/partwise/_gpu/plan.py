"""A plan's stages, as tables on the device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise._gpu.tensors import upload
from partwise._inference.plan import Plan


class Stage(NamedTuple):
    """The tables are those of the CPU's `Stage`, in int32."""

    stride: tuple[int, int]
    parts: int
    fan: int  # the most children that a part has
    first: Tensor
    spread: Tensor
    shift: Tensor
    rest: Tensor
    source: Tensor
    start: Tensor
    row_cost: Tensor
    column_cost: Tensor


def stages_of(plan: Plan, device: torch.device) -> list[Stage]:
    return [
        Stage(
            (int(stage.stride[0]), int(stage.stride[1])),
            len(stage.parts),
            int(np.diff(stage.first).max()),
            *(upload(getattr(stage, name), np.int32, device) for name in Stage._fields[3:]),
        )
        for stage in plan.stages
    ]
