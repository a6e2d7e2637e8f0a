"""Any window of an image at any rung, two samples to a cell."""

# mypy: disable-error-code="no-untyped-def"

from functools import lru_cache

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._evidence import pyramid
from partwise._evidence.pyramid import TAPS, Window, _taps, octave_of
from partwise._gpu.tensors import upload
from partwise._model.rungs import cell_size

BLOCK = 1024


class Pyramid(pyramid.Pyramid):
    """An image of uint8 and its repeated halvings, as far as `coarsest` rung needs them."""

    def __init__(self, image: Tensor, coarsest: int) -> None:
        self.shape = tuple(image.shape)
        self.octaves: list[Tensor] = [image]  # type: ignore[assignment]
        for _ in range(octave_of(coarsest)):
            self.octaves.append(halve(self.octaves[-1]))

    def samples(self, window: Window) -> Tensor:  # type: ignore[override]
        """The window's grey levels, as (2 * height, 2 * width); the border's go on outside."""
        octave = octave_of(window.rung)
        source = self.octaves[octave]
        step = cell_size(window.rung - 2 * octave) / 2
        height, width = 2 * window.height, 2 * window.width
        rows = _uploaded_taps(2 * window.top, height, step, source.shape[0], source.device)
        columns = _uploaded_taps(2 * window.left, width, step, source.shape[1], source.device)
        out = source.new_empty((height, width), dtype=torch.float32)
        _resample[(triton.cdiv(height * width, BLOCK),)](
            *(source, *rows, *columns, out, source.shape[1], height, width, TAPS, BLOCK),
            enable_fp_fusion=False,
        )
        return out


def halve(image: Tensor) -> Tensor:
    height, width = image.shape
    out = image.new_empty(((height + 1) // 2, (width + 1) // 2))
    _halve[(triton.cdiv(out.numel(), BLOCK),)](image, out, height, width, BLOCK)
    return out


@lru_cache(maxsize=256)
def _uploaded_taps(
    start: int, count: int, step: float, length: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Each tap's pixels and weights, as (TAPS, count). Pages of one size use the same again."""
    index, weight = _taps(start, count, step, length)
    return upload(index.T, np.int32, device), upload(weight.T, np.float32, device)


@triton.jit(do_not_specialize=["height", "width"])
def _halve(image, out, height, width, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    across = (width + 1) // 2
    y, x = i // across, i % across
    total = tl.full((BLOCK,), 2, tl.int32)
    for dy in tl.static_range(2):
        for dx in tl.static_range(2):
            at = tl.minimum(2 * y + dy, height - 1) * width + tl.minimum(2 * x + dx, width - 1)
            total += tl.load(image + at).to(tl.int32)
    tl.store(out + i, (total >> 2).to(tl.uint8), 2 * y < height)


@triton.jit(do_not_specialize=["pitch", "height", "width"])
def _resample(
    source,
    rows,
    row_weights,
    columns,
    column_weights,
    out,
    pitch,
    height,
    width,
    TAPS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    y, x = tl.minimum(i // width, height - 1), i % width
    total = tl.zeros((BLOCK,), tl.float32)
    for across in tl.static_range(TAPS):
        column = source + tl.load(columns + across * width + x)
        line = tl.zeros((BLOCK,), tl.float32)
        for down in tl.static_range(TAPS):
            pixel = tl.load(column + tl.load(rows + down * height + y).to(tl.int64) * pitch)
            line += tl.load(row_weights + down * height + y) * pixel.to(tl.float32)
        total += tl.load(column_weights + across * width + x) * line
    tl.store(out + i, total, i < height * width)
