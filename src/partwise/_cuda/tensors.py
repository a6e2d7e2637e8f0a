"""Arrays on their way to the device."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def upload(values: ArrayLike, dtype: Any, device: torch.device) -> Tensor:
    """A contiguous tensor of a NumPy `dtype`. The kernels take no strides."""
    return torch.from_numpy(np.require(values, dtype, ["C", "W"])).to(device)
