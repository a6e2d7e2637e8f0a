"""The bottom-up pass, in two launches a level (Yuille and Mottaghi, section 4.3).

    spread[child](x)  = max_d  evidence[child](x * stride + phase + d) - cost(d)
    evidence[part](x) = max over alternatives of
                        prior + sum_i spread[child_i](x + shift_i) + the best gains from hiding some

A program takes one map and one block of places. Maps are treated as one long row, as on the CPU.
Values within `plan.margin` of a map's border are therefore meaningless; all others are exact.
"""

# mypy: disable-error-code="no-untyped-def, assignment, misc"

from collections.abc import Iterator

import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.plan import Stage

BLOCK = 1024
WARPS = 4
LOWEST = tl.constexpr(1 - 2**31)


def bottom_up(stages: list[Stage], leaves: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """The evidence below each stage, and its spreads. Leaves of 8 bits give parts of 16."""
    evidence = leaves
    for stage in stages:
        spreads = spread(stage, evidence)
        yield evidence, spreads
        if stage is not stages[-1]:
            evidence = compose(stage, spreads)


def spread(stage: Stage, below: Tensor) -> Tensor:
    (_, height, width), (down, across), tables = below.shape, stage.stride, stage.tables
    shape = len(tables.source), height // down, width // across
    out = below.new_empty(shape)
    # Maps vary fastest, so that programs which run together read the same places.
    _spread[shape[0], triton.cdiv(shape[1] * shape[2], BLOCK)](
        *(below, tables.source, tables.start, tables.span, tables.row_cost, tables.column_cost),
        *(out, height, width, down, across, *stage.window, stage.regular, BLOCK),
        num_warps=WARPS,
    )
    return out


def compose(stage: Stage, spreads: Tensor) -> Tensor:
    _, height, width = spreads.shape
    wide = torch.promote_types(spreads.dtype, torch.int16)
    out = spreads.new_empty((stage.parts, height, width), dtype=wide)
    _compose[stage.parts, triton.cdiv(height * width, BLOCK)](
        *(spreads, stage.tables[:7], out, height * width, width),
        *(stage.mixed, stage.most_spare, BLOCK),
        num_warps=WARPS,
    )
    return out


@triton.jit(do_not_specialize=["height", "width"])
def _spread(
    below,
    source,
    start,
    span,
    row_cost,
    column_cost,
    out,
    height,
    width,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    REGULAR: tl.constexpr,
    BLOCK: tl.constexpr,
):
    s = tl.program_id(0)
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    out_width, rows, columns = width // ACROSS, tl.load(span + 2 * s), tl.load(span + 2 * s + 1)
    top = i // out_width * DOWN + tl.load(start + 2 * s)
    left = i % out_width * ACROSS + tl.load(start + 2 * s + 1)
    # A window that would leave the map is moved inside it, so that no read needs a mask.
    last = (height - rows + 1) * width - columns
    corner = tl.maximum(tl.minimum(top * width + left, last), 0)
    window = below + tl.load(source + s).to(tl.int64) * height * width + corner
    row_cost, column_cost = row_cost + s * ROWS, column_cost + s * COLUMNS

    best = tl.full((BLOCK,), LOWEST, tl.int32)
    if REGULAR:
        for dy in tl.static_range(ROWS):
            for dx in tl.static_range(COLUMNS):
                cost = tl.load(row_cost + dy) + tl.load(column_cost + dx)
                best = tl.maximum(best, tl.load(window + dy * width + dx).to(tl.int32) - cost)
    else:
        for dy in range(rows):
            for dx in range(columns):
                cost = tl.load(row_cost + dy) + tl.load(column_cost + dx)
                best = tl.maximum(best, tl.load(window + dy * width + dx).to(tl.int32) - cost)
    area = height // DOWN * out_width
    tl.store(out + s.to(tl.int64) * area + i, best.to(out.dtype.element_ty), i < area)


@triton.jit(do_not_specialize=["area", "width"])
def _compose(
    spreads,
    tables,
    out,
    area,
    width,
    MIXED: tl.constexpr,
    MOST_SPARE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    part = tl.program_id(0)
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    if MIXED:
        mixture, prior = tables[0], tables[2]
        best = tl.full((BLOCK,), LOWEST, tl.int32)
        for option in range(tl.load(mixture + part), tl.load(mixture + part + 1)):
            total = _sum(spreads, tables, option, i, area, width, MOST_SPARE)
            best = tl.maximum(best, total + tl.load(prior + option))
    else:
        best = _sum(spreads, tables, part, i, area, width, MOST_SPARE)
    tl.store(out + part.to(tl.int64) * area + i, best.to(out.dtype.element_ty), i < area)


@triton.jit
def _sum(spreads, tables, alternative, i, area, width, MOST_SPARE: tl.constexpr):
    _mixture, first, _prior, spare, miss, spread, shift = tables
    total = tl.zeros_like(i)
    greatest = (total,) * MOST_SPARE
    for link in range(tl.load(first + alternative), tl.load(first + alternative + 1)):
        child = spreads + tl.load(spread + link).to(tl.int64) * area
        at = i + tl.load(shift + 2 * link) * width + tl.load(shift + 2 * link + 1)
        term = tl.load(child + at, (at >= 0) & (at < area), 0).to(tl.int32)
        total += term
        if MOST_SPARE:
            greatest = _ranked(greatest, -tl.load(miss + link) - term, MOST_SPARE)
    for rank in tl.static_range(MOST_SPARE):
        total += tl.where(rank < tl.load(spare + alternative), greatest[rank], 0)
    return total


@triton.jit
def _ranked(greatest, gain, COUNT: tl.constexpr):
    """The greatest gains so far, falling, once one more is among them."""
    merged = ()
    for rank in tl.static_range(COUNT):
        merged += (tl.maximum(greatest[rank], gain),)
        gain = tl.minimum(greatest[rank], gain)
    return merged
