"""Arrays on their way to the device, and back."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, DTypeLike, NDArray
from torch import Tensor

from partwise._scratch import scratch


def upload(values: ArrayLike, dtype: DTypeLike, device: torch.device) -> Tensor:
    """A contiguous tensor of a NumPy `dtype`. The kernels take no strides."""
    array = np.require(values, dtype, ["C", "W"])
    # Flat, since NumPy calls a flipped axis of length 1 contiguous, and PyTorch refuses its stride.
    return torch.from_numpy(np.frombuffer(array.data, dtype)).view(array.shape).to(device)


def download(tensor: Tensor, dtype: DTypeLike, name: str) -> NDArray[Any]:
    """In the scratch buffer of that name, with the padding that the CPU's kernels may read."""
    out = scratch(name, tuple(tensor.shape), dtype)
    torch.from_numpy(out).copy_(tensor)
    return out
