"""Inference by PyTorch's own convolution."""

from functools import cached_property

import torch
from torch import Tensor

from partwise.nn._arrays import is_channels_last
from partwise.nn._costs import dense_cost
from partwise.nn._filters import Filters
from partwise.nn._gaussian import dense_kernel


class Dense:
    """The summed filter, handed to `conv2d`."""

    name = "dense"

    def __init__(self, filters: Filters, dtype: torch.dtype) -> None:
        self._filters = filters
        self._dtype = dtype
        self._bias = None if filters.bias is None else filters.bias.to(dtype)

    def cost(self, batch: int, height: int, width: int) -> float:
        filters = self._filters
        device = filters.vertical.device
        return dense_cost(filters.geometry, batch, height, width, device, self._dtype)

    def __call__(self, input: Tensor) -> Tensor:
        # A filter in the other layout than the input's would be copied on every call.
        kernel = self._kernel_channels_last if is_channels_last(input) else self._kernel
        return self._filters.geometry.convolve(input, kernel, self._bias)

    @cached_property
    def _kernel(self) -> Tensor:
        return dense_kernel(self._filters.vertical, self._filters.horizontal).to(self._dtype)

    @cached_property
    def _kernel_channels_last(self) -> Tensor:
        return self._kernel.contiguous(memory_format=torch.channels_last)
