"""Separable inference on CUDA: the tables that the Triton kernels read, and their launches."""

import math
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from triton.compiler import CompiledKernel

from partwise.nn._costs import triton_cost
from partwise.nn._filters import Filters
from partwise.nn._geometry import Geometry, Pair
from partwise.nn._terms import Terms, split_into_terms
from partwise.nn._triton_kernels import BLOCK, STRIP, stage, sum_terms

_BLOCK: int = BLOCK.value
_STRIP: int = STRIP.value
# The (rows, columns) that one program of `stage` copies.
_STAGED_TILE = (16, 64)
# Blocks along each side of a warp's tile. More read less halo, but leave fewer warps to overlap.
_TILE_BLOCKS = 2
# Triton's `num_stages`: the bands of two terms are prefetched while one is multiplied.
_PIPELINE_STAGES = 3
# The kernels address the bands, one image's planes and one output plane with 32 bits.
_MAX_ELEMENTS = 2**31 - 1
# Launch plans are cached for this many layouts of input, which bounds memory.
_PLANS_KEPT = 64


class _Table(NamedTuple):
    first_terms: Tensor  # (out + 1,): where each output channel's terms begin
    bands: Tensor  # (terms, 4, 16, 16): V0, V1, H0, H1
    gains: Tensor  # (terms,): weights, over the scale of their output channel
    scales: Tensor  # (out,)
    biases: Tensor  # (out,)


class _Tiling(NamedTuple):
    blocks: Pair  # in one tile
    tiles: int  # in one output plane
    plane_size: Pair


class _Launch:
    """A kernel with all but its leading tensors bound. Those must keep their dtype and alignment.

    Triton's look-up of the compiled kernel takes longer than the launch, so it is done once.
    """

    def __init__(self, kernel: Any, programs: int, *fixed: Any, **options: int) -> None:
        self._grid, self._fixed = (programs, 1, 1), fixed
        self._run = partial(kernel[self._grid], **options)

    def __call__(self, *tensors: Tensor | None) -> None:
        compiled = self._run(*tensors, *self._fixed)
        if isinstance(compiled, CompiledKernel):
            self._run = compiled[self._grid]


class _Plan(NamedTuple):
    planes_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    stage: _Launch
    sum_terms: _Launch


class TritonSeparable:
    """Two 1-D passes for each term, at a stride of 1, for float32, float16 and bfloat16."""

    name = "separable"

    def __init__(self, filters: Filters, dtype: torch.dtype) -> None:
        self._filters = filters
        self._rescales = dtype != torch.float16
        self._terms = split_into_terms(filters, _BLOCK, _STRIP)
        self._plans: dict[tuple[Any, ...], _Plan] = {}

    def cost(self, batch: int, height: int, width: int) -> float:
        geometry, terms = self._filters.geometry, self._terms
        if geometry.stride != (1, 1) or len(terms) == 0:
            return math.inf
        output_size = geometry.output_size(height, width)
        tiling = _tiling(geometry, output_size)
        staged = geometry.in_channels * math.prod(tiling.plane_size)
        if max(staged, len(terms) * 4 * _BLOCK**2) > _MAX_ELEMENTS:
            return math.inf
        written = geometry.out_channels * math.prod(output_size)
        return triton_cost(terms, batch * tiling.tiles, batch * (staged + written), self._rescales)

    def __call__(self, input: Tensor) -> Tensor:
        output_size = self._filters.geometry.output_size(*input.shape[2:])
        input, zeros = self._filters.geometry.extend(input)
        key = (input.shape, input.stride(), input.data_ptr() % 16)
        plan = self._plans.get(key)
        if plan is None:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans = {}
            plan = self._plans[key] = self._plan(input, zeros, output_size)

        peaks = None
        if self._rescales:
            peaks = torch.linalg.vector_norm(input, math.inf, dim=(2, 3)).contiguous()
        planes = input.new_empty(plan.planes_shape, dtype=torch.float16)
        output = input.new_empty(plan.output_shape)
        # Triton launches on the current device, whichever one the tensors are on.
        with torch.cuda.device_of(input):
            plan.stage(input, peaks, planes)
            plan.sum_terms(planes, peaks, output)
        return output

    def _plan(self, input: Tensor, zeros: Pair, output_size: Pair) -> _Plan:
        geometry, terms = self._filters.geometry, self._terms
        batch, channels, height, width = input.shape
        blocks, tiles, plane_size = _tiling(geometry, output_size)
        rows, columns = plane_size
        offsets = (terms.source * columns + terms.left) // _STRIP * rows + terms.top
        channel_counts = channels, triton.next_power_of_2(channels)
        return _Plan(
            (batch, channels, rows * columns),
            (batch, geometry.out_channels, *output_size),
            _Launch(
                stage,
                batch * channels * _count_tiles(plane_size, _STAGED_TILE),
                input.stride(),
                (height, width),
                zeros,
                plane_size,
                *channel_counts,
                *_STAGED_TILE,
            ),
            _Launch(
                sum_terms,
                batch * geometry.out_channels * tiles,
                tuple(self._table),
                offsets.to(input.device, torch.int32),
                plane_size,
                (geometry.out_channels, *output_size),
                *channel_counts,
                *blocks,
                num_warps=1,
                num_stages=_PIPELINE_STAGES,
            ),
        )

    @cached_property
    def _table(self) -> _Table:
        filters = self._filters
        table = _tabulate(self._terms, filters.geometry.out_channels, filters.bias)
        return _Table(*(tensor.to(filters.vertical.device) for tensor in table))


def _tiling(geometry: Geometry, output_size: Pair) -> _Tiling:
    down, across = (min(_TILE_BLOCKS, triton.cdiv(length, _BLOCK)) for length in output_size)
    tile = down * _BLOCK, across * _BLOCK
    # Whole tiles and a block of halo fit at any term's offset, so no read needs a mask.
    rows, columns = (
        _round_up(length, step) + _BLOCK + _round_up(extent - 1, _BLOCK)
        for length, step, extent in zip(output_size, tile, geometry.extent, strict=True)
    )
    return _Tiling((down, across), _count_tiles(output_size, tile), (rows, columns))


def _tabulate(terms: Terms, out_channels: int, bias: Tensor | None) -> _Table:
    # With its largest tap at exactly 1, a term loses least to float16, however small its weight.
    vertical, vertical_peak = _normalised(terms.vertical)
    horizontal, horizontal_peak = _normalised(terms.horizontal)
    gains = vertical_peak * horizontal_peak
    # No vertical pass may leave float16's range, so none may amplify.
    amplification = gains * vertical.abs().sum(dim=1)
    scales = gains.new_full((out_channels,), torch.finfo(torch.float32).tiny)
    scales.scatter_reduce_(0, terms.target, amplification, "amax")
    return _Table(
        torch.searchsorted(terms.target, torch.arange(out_channels + 1), out_int32=True),
        torch.cat([_banded(vertical.half()), _banded(horizontal.half()).transpose(-1, -2)], dim=1),
        gains / scales[terms.target],
        scales,
        torch.zeros_like(scales) if bias is None else bias.float().contiguous(),
    )


def _normalised(taps: Tensor) -> tuple[Tensor, Tensor]:
    peak = taps.abs().amax(dim=1).clamp(min=torch.finfo(taps.dtype).tiny)
    return taps / peak[:, None], peak


def _banded(taps: Tensor) -> Tensor:
    """(terms, 2, 16, 16): halves of the 16 x 32 matrix whose row i has the taps from column i."""
    padded = torch.nn.functional.pad(taps, (_BLOCK - 1, _BLOCK))
    matrix = padded.unfold(1, 2 * _BLOCK, 1).flip(1)
    return torch.stack(matrix.chunk(2, dim=2), dim=1)


def _count_tiles(size: Pair, tile: Pair) -> int:
    return triton.cdiv(size[0], tile[0]) * triton.cdiv(size[1], tile[1])


def _round_up(length: int, step: int) -> int:
    return triton.cdiv(length, step) * step
