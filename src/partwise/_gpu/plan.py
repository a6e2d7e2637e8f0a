"""A plan's stages, as tables on the device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise._errors import PartwiseError
from partwise._gpu.tensors import upload
from partwise._inference.plan import Plan

# The fields of a stage that are tables.
TABLES = slice(4, None)


class Stage(NamedTuple):
    """The tables are those of the CPU's `Stage`, in int32."""

    stride: tuple[int, int]
    parts: int
    fan: int  # the most children that a part has
    most_spare: int  # and that it may hide
    first: Tensor
    spare: Tensor
    miss: Tensor
    spread: Tensor
    shift: Tensor
    rest: Tensor
    source: Tensor
    start: Tensor
    row_cost: Tensor
    column_cost: Tensor


def stages_of(plan: Plan, device: torch.device) -> list[Stage]:
    for stage in plan.stages:
        rigid = stage.span != (stage.row_cost.shape[1], stage.column_cost.shape[1])
        if len(stage.prior) > len(stage.parts) or stage.prior.any() or rigid.any():
            raise PartwiseError("the GPU runs no alternatives or rigid links; use the CPU")
    return [
        Stage(
            (int(stage.stride[0]), int(stage.stride[1])),
            len(stage.parts),
            int(np.diff(stage.first).max()),
            int(stage.spare.max()),
            *(upload(getattr(stage, name), np.int32, device) for name in Stage._fields[TABLES]),
        )
        for stage in plan.stages
    ]
