"""Between PyTorch's tensors and the arrays that the CPU kernels take."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor, nn

from partwise._scratch import LINE


def is_plain(tensor: Tensor) -> bool:
    """Whether this is real float32 memory on the CPU, not a proxy of `vmap` or of a compiler."""
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype == torch.float32
        and torch._C._has_storage(tensor)
        and not torch._C._are_functorch_transforms_active()
    )


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """An uninitialised array that starts on a cache line.

    NumPy asks Linux for huge pages and PyTorch does not. The faults of small pages can take
    longer than the kernel that fills them.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.empty(size + LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer.data, -buffer.ctypes.data % LINE)


def as_maps(tensor: Tensor) -> NDArray[np.float32]:
    """A (batch, channel, y, x) tensor as a contiguous (batch, y, x, channel) array."""
    moved = tensor.detach().permute(0, 2, 3, 1)
    if moved.is_contiguous():
        return moved.numpy()
    maps = aligned_empty(tuple(moved.shape))
    torch.from_numpy(maps).copy_(moved)
    return maps


def as_tensor(maps: NDArray[np.float32], channels_last: bool = True) -> Tensor:
    """The reverse of `as_maps`. To autograd the result is no view, so it may change in place."""
    tensor = torch.from_numpy(maps.transpose(0, 3, 1, 2))
    return (
        tensor
        if channels_last
        else torch.from_numpy(aligned_empty(tuple(tensor.shape))).copy_(tensor)
    )
