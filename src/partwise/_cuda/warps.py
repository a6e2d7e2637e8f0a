"""An image read along turned, scaled or mirrored grids."""

# mypy: disable-error-code="no-untyped-def"

import math

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.pyramid import Pyramid
from partwise._cuda.tensors import upload
from partwise._features.warps import octave_for
from partwise._scoring.icp import Poses

BLOCK = 1024


def mosaic(pyramid: Pyramid, steps: Poses, piece: tuple[int, int], across: int) -> Tensor:
    """The CPU's `mosaic` of the first image, in a launch for each octave that it reads."""
    (height, width), count = piece, len(steps.turn)
    shape = math.ceil(count / across) * height, across * width
    out = torch.zeros(shape, dtype=torch.uint8, device=pyramid.device)
    octaves = np.minimum(octave_for(np.abs(steps.turn)), len(pyramid.octaves) - 1)
    for octave in set(octaves.tolist()):
        rows, image = np.flatnonzero(octaves == octave), pyramid.octaves[octave][0]
        centre, step = (each[rows] / 2**octave for each in steps[:2])
        table = centre.real, centre.imag, step.real, step.imag, steps.mirrored[rows], rows
        _warp[(triton.cdiv(len(rows) * height * width, BLOCK),)](
            *(image, upload(np.column_stack(table), np.float64, out.device), out, *image.shape),
            *(len(rows), height, width, across, BLOCK),
            enable_fp_fusion=False,
        )
    return out


@triton.jit(do_not_specialize=["lines", "pitch", "count", "height", "width", "across"])
def _warp(image, poses, out, lines, pitch, count, height, width, across, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    pose, row, column = (
        poses + tl.minimum(i // width // height, count - 1) * 6,
        i // width,
        i % width,
    )
    row %= height
    cosine, sine, number = tl.load(pose + 2), tl.load(pose + 3), tl.load(pose + 5).to(tl.int32)
    u, v = 0.5 - width.to(tl.float64) / 2, row + 0.5 - height.to(tl.float64) / 2
    along = tl.where(tl.load(pose + 4) != 0, width - 1 - column, column)
    x = tl.load(pose) + (cosine * u - sine * v) + cosine * along
    y = tl.load(pose + 1) + (cosine * v + sine * u) + sine * along
    level = read_levels((image, lines, pitch), x.to(tl.float32), y.to(tl.float32))
    at = ((number // across * height + row) * across + number % across) * width + column
    tl.store(out + at, (level + 0.5).to(tl.int32).to(tl.uint8), i < count * height * width)


@triton.jit
def read_levels(picture, x, y):
    """Bilinear, in an (image, height, width). Outside it reads the border, and NaN a corner."""
    image, height, width = picture
    # An image of one row or column holds no shape, and reads as flat.
    some = ((height > 1) & (width > 1)).to(tl.int32)
    column, across = _split(x, (width - 1) * some)
    row, down = _split(y, (height - 1) * some)
    at = image + row.to(tl.int64) * width + column
    upper = _between(tl.load(at), tl.load(at + some), across)
    lower = _between(tl.load(at + some * width), tl.load(at + some * (width + 1)), across)
    return _between(upper, lower, down)


@triton.jit
def _split(place, last):
    place -= 0.5
    place = tl.minimum(tl.where(place > 0, place, 0.0), last.to(tl.float32))
    whole = tl.minimum(place.to(tl.int32), tl.maximum(last - 1, 0))
    return whole, place - whole.to(tl.float32)


@triton.jit
def _between(first, second, share):
    return first.to(tl.float32) + share * (second.to(tl.float32) - first.to(tl.float32))
