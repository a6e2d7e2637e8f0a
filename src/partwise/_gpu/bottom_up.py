"""The bottom-up pass, in two launches a level (Yuille and Mottaghi, section 4.3).

    spread[child](x)  = max_d  evidence[child](x * stride + phase + d) - cost(d)
    evidence[part](x) = sum_i  spread[child_i](x + shift_i), plus the best gains from hiding some

A program takes one map and one block of places. Maps are treated as one long row, as on the CPU.
Values within `plan.margin` of a map's border are therefore meaningless; all others are exact.
"""

# mypy: disable-error-code="no-untyped-def, assignment, misc"

import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._gpu.plan import Stage

SPREAD_BLOCK, COMPOSE_BLOCK, WARPS = 1024, 1024, 4


def bottom_up(stages: list[Stage], leaves: Tensor) -> list[Tensor]:
    """The evidence of each level as (parts, height, width), leaves first."""
    evidence = [leaves]
    for stage in stages:
        evidence.append(compose(stage, spread(stage, evidence[-1])))
    return evidence


def spread(stage: Stage, below: Tensor) -> Tensor:
    _, height, width = below.shape
    (down, across), (count, rows) = stage.stride, stage.row_cost.shape
    out = below.new_empty((count, height // down, width // across), dtype=torch.int16)
    # Maps vary fastest, so that programs which run together read the same places.
    _spread[count, triton.cdiv(height * width // (down * across), SPREAD_BLOCK)](
        *(below, stage.source, stage.start, stage.row_cost, stage.column_cost, out, height, width),
        *(down, across, rows, stage.column_cost.shape[1], SPREAD_BLOCK),
        num_warps=WARPS,
    )
    return out


def compose(stage: Stage, spreads: Tensor) -> Tensor:
    _, height, width = spreads.shape
    out = spreads.new_empty((stage.parts, height, width))
    _compose[stage.parts, triton.cdiv(height * width, COMPOSE_BLOCK)](
        *(spreads, stage.first, stage.spare, stage.miss, stage.spread, stage.shift, out),
        *(height * width, width, stage.most_spare, COMPOSE_BLOCK),
        num_warps=WARPS,
    )
    return out


@triton.jit(do_not_specialize=["height", "width"])
def _spread(
    below,
    source,
    start,
    row_cost,
    column_cost,
    out,
    height,
    width,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    s = tl.program_id(0)
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    out_width = width // ACROSS
    top = i // out_width * DOWN + tl.load(start + 2 * s)
    left = i % out_width * ACROSS + tl.load(start + 2 * s + 1)
    # A window that would leave the map is moved inside it, so that no read needs a mask.
    last = (height - ROWS + 1) * width - COLUMNS
    corner = tl.maximum(tl.minimum(top * width + left, last), 0)
    window = below + tl.load(source + s).to(tl.int64) * height * width + corner

    best = tl.full((BLOCK,), -(1 << 30), tl.int32)
    for dy in tl.static_range(ROWS):
        for dx in tl.static_range(COLUMNS):
            cost = tl.load(row_cost + s * ROWS + dy) + tl.load(column_cost + s * COLUMNS + dx)
            best = tl.maximum(best, tl.load(window + dy * width + dx).to(tl.int32) - cost)
    area = height // DOWN * out_width
    tl.store(out + s.to(tl.int64) * area + i, best.to(tl.int16), i < area)


@triton.jit(do_not_specialize=["area", "width"])
def _compose(
    spreads,
    first,
    spare,
    miss,
    spread,
    shift,
    out,
    area,
    width,
    MOST_SPARE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    part = tl.program_id(0)
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.int32)
    greatest = ()  # gains, falling
    for _ in tl.static_range(MOST_SPARE):
        greatest += (tl.zeros((BLOCK,), tl.int32),)
    for link in range(tl.load(first + part), tl.load(first + part + 1)):
        child = spreads + tl.load(spread + link).to(tl.int64) * area
        at = i + tl.load(shift + 2 * link) * width + tl.load(shift + 2 * link + 1)
        term = tl.load(child + at, (at >= 0) & (at < area), 0).to(tl.int32)
        total += term
        gain, merged = -tl.load(miss + link) - term, ()
        for rank in tl.static_range(MOST_SPARE):
            merged += (tl.maximum(greatest[rank], gain),)
            gain = tl.minimum(greatest[rank], gain)
        greatest = merged
    for place in tl.static_range(MOST_SPARE):
        total += tl.where(place < tl.load(spare + part), greatest[place], 0)
    tl.store(out + part.to(tl.int64) * area + i, total.to(tl.int16), i < area)
