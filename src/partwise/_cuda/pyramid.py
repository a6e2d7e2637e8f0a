"""Any window of a stack of images at any pyramid level, two samples to a cell."""

# mypy: disable-error-code="no-untyped-def"

from functools import lru_cache

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.tensors import upload
from partwise._features import pyramid
from partwise._features.pyramid import TAPS, Window, _taps, octave_of
from partwise._model.resolution import cell_size

BLOCK = 1024


class Pyramid(pyramid.Pyramid):
    """A stack of uint8 images and their repeated halvings, as far as `coarsest` pyramid level needs them."""

    def __init__(self, images: Tensor, coarsest: int) -> None:
        self.count, self.shape, self.device = len(images), tuple(images.shape[1:]), images.device
        self.octaves: list[Tensor] = [images]  # type: ignore[assignment]
        for _ in range(octave_of(coarsest)):
            self.octaves.append(halve(self.octaves[-1]))

    def only(self, image: int) -> "Pyramid":
        one = Pyramid(self.octaves[0][image : image + 1], 0)
        one.octaves = [each[image : image + 1] for each in self.octaves]
        return one

    def samples(self, window: Window) -> Tensor:  # type: ignore[override]
        """The window's grey levels, as (images, 2 * height, 2 * width)."""
        octave = octave_of(window.pyramid_level)
        source = self.octaves[octave]
        step = cell_size(window.pyramid_level - 2 * octave) / 2
        height, width = 2 * window.height, 2 * window.width
        rows = _uploaded_taps(2 * window.top, height, step, source.shape[1], self.device)
        columns = _uploaded_taps(2 * window.left, width, step, source.shape[2], self.device)
        out = source.new_empty((self.count, height, width), dtype=torch.float32)
        _resample[(triton.cdiv(height * width, BLOCK), self.count)](
            *(source, *rows, *columns, out, *source.shape[1:], height, width, TAPS, BLOCK),
            enable_fp_fusion=False,
        )
        return out


def halve(images: Tensor) -> Tensor:
    count, height, width = images.shape
    out = images.new_empty((count, (height + 1) // 2, (width + 1) // 2))
    _halve[(triton.cdiv(out.numel() // count, BLOCK), count)](images, out, height, width, BLOCK)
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
    across, number = (width + 1) // 2, tl.program_id(1).to(tl.int64)
    image, out = image + number * height * width, out + number * ((height + 1) // 2) * across
    y, x = i // across, i % across
    total = tl.full((BLOCK,), 2, tl.int32)
    for dy in tl.static_range(2):
        for dx in tl.static_range(2):
            at = tl.minimum(2 * y + dy, height - 1) * width + tl.minimum(2 * x + dx, width - 1)
            total += tl.load(image + at).to(tl.int32)
    tl.store(out + i, (total >> 2).to(tl.uint8), 2 * y < height)


@triton.jit(do_not_specialize=["lines", "pitch", "height", "width"])
def _resample(
    source,
    rows,
    row_weights,
    columns,
    column_weights,
    out,
    lines,
    pitch,
    height,
    width,
    TAPS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    number = tl.program_id(1).to(tl.int64)
    source, out = source + number * lines * pitch, out + number * height * width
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
