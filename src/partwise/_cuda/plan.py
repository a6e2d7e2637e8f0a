"""A plan's stages, as tables on the device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise._cuda.tensors import upload
from partwise._search import plan as on_host

# A window of more places than this is swept by a loop. Unrolled, it would take long to compile.
MOST_UNROLLED = 64


class Tables(NamedTuple):
    """Those of the CPU's `Stage`, in int32. The first seven compose, and the others spread."""

    mixture: Tensor
    first: Tensor
    prior: Tensor
    spare: Tensor
    miss: Tensor
    spread: Tensor
    shift: Tensor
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
    most_spare: int  # the most children that a part may hide
    tables: Tables


def stage_of(stage: on_host.Stage, device: torch.device) -> Stage:
    window = stage.row_cost.shape[1], stage.column_cost.shape[1]
    return Stage(
        stride=(int(stage.stride[0]), int(stage.stride[1])),
        window=window,
        regular=bool((stage.span == window).all()) and window[0] * window[1] <= MOST_UNROLLED,
        parts=len(stage.parts),
        mixed=len(stage.prior) > len(stage.parts) or bool(stage.prior.any()),
        most_spare=int(stage.spare.max()),
        tables=Tables(*(upload(getattr(stage, each), np.int32, device) for each in Tables._fields)),
    )
