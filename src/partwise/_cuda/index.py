"""Indexing: the strongest few of many objects at each root.

The bound is one more level over the middle spreads, whose links go from the objects to their
grandchildren. Every object is summed at every root, and a bisection finds each root's bar.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.bottom_up import bottom_up, compose, spread
from partwise._cuda.plan import Stage, stage_of
from partwise._cuda.tensors import upload
from partwise._search import index as on_host
from partwise._search.index import NOBODY

# A program takes this many roots, and this many objects at a time.
ROOTS, OBJECTS, WARPS = 16, 256, 8
# Beyond any strength.
_OUT = tl.constexpr(2**20)


class Index(NamedTuple):
    pooling: Stage
    low: Tensor  # (pooled maps, 1, 1)
    threshold: Tensor
    baseline: Tensor


def prepare(index: on_host.Index, device: torch.device) -> Index:
    # The pooled maps have paid for hiding already, and a bound has no prior.
    prior, spare = np.zeros_like(index.pooling.prior), np.zeros_like(index.pooling.spare)
    return Index(
        stage_of(index.pooling._replace(prior=prior, spare=spare), device),
        upload(index.low[:, None, None], np.int16, device),
        *(upload(each, np.int32, device) for each in (index.threshold, index.baseline)),
    )


def ranking(
    stages: list[Stage], index: Index, leaves: Tensor, exact: bool
) -> tuple[list[Tensor], Tensor]:
    """The evidence below the objects, leaves first; and the objects' evidence, or its bound."""
    lower = bottom_up(stages[:-2], leaves)
    spreads = spread(stages[-2], lower[-1])
    lower.append(compose(stages[-2], spreads))
    if exact:
        return lower, compose(stages[-1], spread(stages[-1], lower[-1]))
    return lower, compose(index.pooling, spread(index.pooling, spreads).clamp_(min=index.low))


def top_k(
    index: Index, evidence: Tensor, roots: tuple[int, int, int, int], most: int, images: int = 1
) -> Tensor:
    """The strongest objects of each root within (top, bottom, left, right). Ties go to the first.

    They are as (images, rows, columns, most): in rising order, and then NOBODY.
    """
    (templates, height, width), (top, bottom, left, right) = evidence.shape, roots
    shape = images, bottom - top, right - left, most
    found = evidence.new_full(shape, NOBODY, dtype=torch.int32)
    _lead[(triton.cdiv(shape[1] * shape[2], ROOTS), images)](
        *(evidence, index.threshold, index.baseline, found, templates, most, height * width),
        *(height // images, width, top, left, *shape[1:3], ROOTS, OBJECTS),
        num_warps=WARPS,
    )
    return found


@triton.jit(
    do_not_specialize=[
        "objects",
        "most",
        "area",
        "height",
        "width",
        "top",
        "left",
        "rows",
        "columns",
    ]
)
def _lead(
    evidence,
    threshold,
    baseline,
    found,
    templates,
    most,
    area,
    height,
    width,
    top,
    left,
    rows,
    columns,
    ROOTS: tl.constexpr,
    OBJECTS: tl.constexpr,
):
    i, image = tl.program_id(0) * ROOTS + tl.arange(0, ROOTS), tl.program_id(1)
    here = evidence + ((image * height + top + i // columns) * width + left + i % columns)
    scene = (here, i < rows * columns, threshold, baseline, templates, area)

    count, low, high = tl.zeros_like(i), tl.zeros_like(i) + _OUT, tl.zeros_like(i) - _OUT
    for first in range(0, templates, OBJECTS):
        strength = _strengths(scene, first, OBJECTS)
        count += tl.sum((strength > -_OUT).to(tl.int32), axis=0)
        low = tl.minimum(low, tl.min(tl.where(strength > -_OUT, strength, _OUT), axis=0))
        high = tl.maximum(high, tl.max(strength, axis=0))
    # The bar is the greatest strength that `most` objects reach. `above` of them exceed `high`.
    above = tl.zeros_like(i)
    low, high = tl.where(count > most, low, 1 - _OUT), tl.where(count > most, high, 1 - _OUT)
    while tl.max(high - low) > 0:
        middle, reaching = (low + high + 1) >> 1, tl.zeros_like(i)
        for first in range(0, templates, OBJECTS):
            reached = _strengths(scene, first, OBJECTS) >= middle[None, :]
            reaching += tl.sum(reached.to(tl.int32), axis=0)
        short = (reaching < most) & (low < high)
        low, high = tl.where(short, low, middle), tl.where(short, middle - 1, high)
        above = tl.where(short, reaching, above)

    found += (image.to(tl.int64) * rows * columns + i[None, :]) * most
    taken, room = tl.zeros_like(i), most - above
    for first in range(0, templates, OBJECTS):
        strength = _strengths(scene, first, OBJECTS)
        tied = (strength == low[None, :]).to(tl.int32)
        kept = (strength > low[None, :]) | ((tied > 0) & (tl.cumsum(tied, 0) <= room[None, :]))
        rank = taken[None, :] + tl.cumsum(kept.to(tl.int32), 0) - 1
        tl.store(found + rank, first + tl.arange(0, OBJECTS)[:, None], kept)
        taken += tl.sum(kept.to(tl.int32), axis=0)
        room -= tl.sum(tied, axis=0)


@triton.jit
def _strengths(scene, first, OBJECTS: tl.constexpr):
    """As (objects, roots); -_OUT for those that are not above their floors."""
    here, live, threshold, baseline, templates, area = scene
    o = first + tl.arange(0, OBJECTS)[:, None]
    real = (o < templates) & live[None, :]
    value = tl.load(here[None, :] + o.to(tl.int64) * area, real, 0).to(tl.int32)
    real &= value > tl.load(threshold + o, o < templates, 0)
    return tl.where(real, value - tl.load(baseline + o, o < templates, 0), -_OUT)
