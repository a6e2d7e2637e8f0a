"""Between PyTorch's tensors and the arrays that the CPU kernels take."""

import math
from typing import Any, NamedTuple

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


def is_channels_last(tensor: Tensor) -> bool:
    """Whether the channels of a ([batch,] channel, y, x) tensor lie innermost in memory."""
    return tensor.stride(-3) == 1 < tensor.stride(-1)


def empty_tensor(shape: tuple[int, int, int, int], channels_last: bool) -> Tensor:
    """`aligned_empty` as a (batch, channel, y, x) tensor in either layout."""
    batch, channels, height, width = shape
    if channels_last:
        return as_tensor(aligned_empty((batch, height, width, channels)))
    return torch.from_numpy(aligned_empty(shape))


class Images(NamedTuple):
    """A dense (batch, channel, y, x) tensor. Both layouts have one type, and so one kernel."""

    values: NDArray[np.float32]  # flat
    shape: tuple[int, int, int, int]
    steps: tuple[int, int, int, int]
    channels_last: bool


def as_images(tensor: Tensor, channels_last: bool) -> Images:
    """Share the tensor's memory if it is float32 in this layout, and copy it otherwise."""
    batch, channels, height, width = tensor.shape
    ordered = tensor.permute(0, 2, 3, 1) if channels_last else tensor
    values = ordered.float().contiguous().numpy(force=True).reshape(-1)
    steps = (1, width * channels, channels) if channels_last else (height * width, width, 1)
    shape = batch, channels, height, width
    return Images(values, shape, (channels * height * width, *steps), channels_last)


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
