"""The evidence for edge leaves: each gradient is binned, and its ratios are looked up.

The bins are found by comparisons, since a GPU's logarithm rounds otherwise than NumPy's.
"""

# mypy: disable-error-code="no-untyped-def"

import math
from functools import lru_cache

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.pyramid import Pyramid
from partwise._cuda.tensors import upload
from partwise._features.edges import PIXEL_PYRAMID_LEVEL
from partwise._features.pyramid import Window
from partwise._model.edges import ANGLES, STRENGTHS
from partwise._model.resolution import cell_size

BLOCK = 1024


def gradient_bins(pyramid: Pyramid, window: Window) -> Tensor:
    """The CPU's `gradient_bins`, as (images, 2 * height, 2 * width)."""
    samples, shape = pyramid.samples(window.grown(1)), (2 * window.height, 2 * window.width)
    bottom, right = (
        math.ceil(2 * length / cell_size(window.pyramid_level)) for length in pyramid.shape
    )
    top, left = 2 * window.top, 2 * window.left
    out = samples.new_empty((pyramid.count, *shape), dtype=torch.int32)
    _bin[(triton.cdiv(math.prod(shape), BLOCK), pyramid.count)](
        *(samples, *_limits(pyramid.device), out, *shape, -top, bottom - top, -left, right - left),
        *(STRENGTHS, ANGLES, BLOCK),
        enable_fp_fusion=False,
    )
    return out


def pixel_bins(pyramid: Pyramid, top: int, left: int, height: int, width: int) -> Tensor:
    """`gradient_bins` of a rectangle of the first image's pixels."""
    window = Window(PIXEL_PYRAMID_LEVEL, top // 2, left // 2, height // 2 + 1, width // 2 + 1)
    return gradient_bins(pyramid, window)[0, top % 2 :, left % 2 :][:height, :width]


def edge_evidence(table: Tensor, pyramid: Pyramid, window: Window) -> tuple[Tensor, Tensor]:
    """The leaves of a learned model, as `patches.match` gives them."""
    bins = gradient_bins(pyramid, window).view(-1, 2, window.width, 2).transpose(1, 2)
    by_place = table.index_select(0, bins.flatten()).view(len(bins), window.width, -1)
    return by_place, by_place.permute(2, 0, 1).contiguous()


@lru_cache
def _limits(device: torch.device) -> tuple[Tensor, Tensor]:
    """Where each strength but the first begins; and the tangents between angles, to 90 degrees."""
    exact = np.exp2(np.arange(1, STRENGTHS) / 2).astype(np.float32)
    near = (exact.view(np.int32)[:, None] + np.arange(-32, 33, dtype=np.int32)).view(np.float32)
    reached = 2 * np.log2(near) >= np.arange(1, STRENGTHS)[:, None]
    strengths = near[np.arange(len(near)), reached.argmax(axis=1)]
    tangents = np.tan((np.arange(ANGLES // 2) + 0.5) * np.pi / ANGLES)
    return upload(strengths, np.float32, device), upload(tangents, np.float64, device)


@triton.jit(do_not_specialize=["height", "width", "top", "bottom", "left", "right"])
def _bin(
    samples,
    strengths,
    tangents,
    out,
    height,
    width,
    top,
    bottom,
    left,
    right,
    STRENGTHS: tl.constexpr,
    ANGLES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live, number = i < height * width, tl.program_id(1).to(tl.int64)
    y, x, pitch = i // width, i % width, width + 4
    at = samples + (number * (height + 4) + y + 2) * pitch + x + 2
    falling = tl.load(at + pitch + 1, live, 0.0) - tl.load(at, live, 0.0)
    rising = tl.load(at + 1, live, 0.0) - tl.load(at + pitch, live, 0.0)
    across, down = (falling + rising).to(tl.float64), (falling - rising).to(tl.float64)
    level = 1 + tl.sqrt(across * across + down * down).to(tl.float32) * 0.5

    strength, angle = tl.zeros_like(i), tl.zeros_like(i)
    for k in tl.static_range(STRENGTHS - 1):
        strength += (level >= tl.load(strengths + k)).to(tl.int32)
    for k in tl.static_range(ANGLES // 2):
        angle += (tl.abs(across) > tl.load(tangents + k) * tl.abs(down)).to(tl.int32)
    angle = tl.where((across < 0) != (down < 0), ANGLES - angle, angle) % ANGLES
    inside = (y >= top) & (y < bottom) & (x >= left) & (x < right)
    tl.store(
        out + number * height * width + i, tl.where(inside, strength * ANGLES + angle, 0), live
    )
