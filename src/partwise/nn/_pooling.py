"""ReLU and max pooling in one pass, for training on a CPU."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from partwise._simd import kernel
from partwise._simd.pooling import MAX_WINDOW_AREA, pool_block, unpool_block
from partwise._simd.reals import WIDTH, Reals
from partwise.nn._arrays import aligned_empty, as_maps, as_tensor, is_plain
from partwise.nn._workers import parallel_for


def rectified_pool(pool: nn.MaxPool2d, input: Tensor) -> Tensor:
    """`pool(relu(input))` for a batch, differentiable once."""
    size, stride = pool.kernel_size, pool.stride
    if (
        isinstance(size, int)
        and isinstance(stride, int)
        and (pool.padding, pool.dilation, pool.ceil_mode) == (0, 1, True)
        and stride <= size <= min(input.shape[2:])
        and size**2 <= MAX_WINDOW_AREA
        and input.shape[1] % WIDTH == 0
        and is_plain(input)
    ):
        return _Pooling.apply(input, size, stride)
    return pool(input).relu()


class _Pooling(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, size: int, stride: int) -> Tensor:
        maps = as_maps(input)
        rows, columns = (1 - (size - length) // stride for length in maps.shape[1:3])
        shape = len(maps), rows, columns, maps.shape[3]
        pooled, winners = aligned_empty(shape), aligned_empty(shape, np.uint8)
        parallel_for(
            lambda *images: _pool(maps, pooled, winners, size, stride, False, *images), len(maps)
        )
        ctx.shape, ctx.rest = maps.shape, (winners, size, stride, True)
        return as_tensor(pooled)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, error: Tensor) -> tuple[Tensor, None, None]:
        maps, pooled = aligned_empty(ctx.shape), as_maps(error)
        parallel_for(lambda *images: _pool(maps, pooled, *ctx.rest, *images), len(maps))
        return as_tensor(maps), None, None


@kernel
def _pool(
    maps: Reals,
    pooled: Reals,
    winners: NDArray[np.uint8],
    size: int,
    stride: int,
    backward: bool,
    start: int,
    stop: int,
) -> None:
    _, height, width, channels = maps.shape
    for image in range(start, stop):
        large, small, places = maps[image], pooled[image], winners[image]
        if backward:
            large.fill(0)
        for y in range(small.shape[0]):
            for x in range(small.shape[1]):
                top, left = y * stride, x * stride
                window = top, min(top + size, height), left, min(left + size, width)
                for channel in range(0, channels, WIDTH):
                    if backward:
                        unpool_block(large, window, small, places, (y, x, channel))
                    else:
                        pool_block(large, window, small, places, (y, x, channel))
