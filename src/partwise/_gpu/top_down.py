"""The top-down pass, in one launch a level, or two where children may be hidden.

    place(child_i) = argmax_q  evidence[child_i](q) - cost(q - place(parent) * stride - offset_i)

Ties are settled, and hidden parts placed, as on the CPU.

A level of many trees is a tensor of (trees, slots, FIELDS). Every node has `stage.fan` slots in
the level below, so no sizes have to come back from the device. A slot that holds no node has a
negative INDEX, and nothing else.
"""

# mypy: disable-error-code="no-untyped-def"

import triton
import triton.language as tl
from torch import Tensor

from partwise._gpu.plan import TABLES, Stage

# A node: the index of its map, its place and evidence, and its offset from the root when at rest,
# whether it is visible, and the gain from hiding it.
INDEX, Y, X, EVIDENCE, REST_Y, REST_X, VISIBLE, GAIN = map(tl.constexpr, range(8))
FIELDS = tl.constexpr(8)
BLOCK = 128


def top_down(stages: list[Stage], evidence: list[Tensor], roots: Tensor) -> list[Tensor]:
    """The best parse of each root, leaves first. Roots lie `plan.margin` from the border."""
    forest = [roots]
    for stage, below in zip(stages[::-1], evidence[-2::-1], strict=True):
        forest.append(descend(stage, below, forest[-1]))
    return forest[::-1]


def descend(stage: Stage, below: Tensor, parents: Tensor) -> Tensor:
    trees, slots, fields = parents.shape
    out = parents.new_empty((trees, slots * stage.fan, fields))
    count = trees * slots * stage.fan
    # A child is hidden or not by its siblings' gains, which only the first launch makes known.
    for hiding in (False, True)[: 1 + bool(stage.most_spare)]:
        _descend[(triton.cdiv(count, BLOCK),)](
            *(below, parents, out, stage[TABLES], count, stage.fan, *below.shape[1:]),
            *(*stage.stride, stage.row_cost.shape[1], stage.column_cost.shape[1], hiding, BLOCK),
        )
    return out


@triton.jit(do_not_specialize=["count", "fan", "height", "width"])
def _descend(
    below,
    parents,
    out,
    tables,
    count,
    fan,
    height,
    width,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    HIDING: tl.constexpr,
    BLOCK: tl.constexpr,
):
    first, spare, miss, spread, shift, rest, source, start, row_cost, column_cost = tables
    slot = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    parent, node = parents + slot // fan * FIELDS, out + slot * FIELDS
    part = tl.load(parent + INDEX, slot < count, -1)
    link = tl.load(first + part, part >= 0, 0) + slot % fan
    live = link < tl.load(first + part + 1, part >= 0, 0)
    link = tl.where(live, link, 0)

    visible = live & (tl.load(parent + VISIBLE, live, 0) != 0)
    missed = tl.zeros_like(link)
    if HIDING:
        gain, ahead = tl.load(node + GAIN, live, 0), tl.zeros_like(link)
        for sibling in range(fan):
            other = tl.load(out + (slot // fan * fan + sibling) * FIELDS + GAIN, live, 0)
            ahead += ((other > gain) | ((other == gain) & (sibling < slot % fan))).to(tl.int32)
        hidden = visible & (gain > 0) & (ahead < tl.load(spare + part, live, 0))
        visible, missed = visible & ~hidden, tl.where(hidden, tl.load(miss + link), 0)

    s = tl.load(spread + link)
    child = tl.load(source + s)
    top = (tl.load(parent + Y, live, 0) + tl.load(shift + 2 * link)) * DOWN
    left = (tl.load(parent + X, live, 0) + tl.load(shift + 2 * link + 1)) * ACROSS
    top, left = top + tl.load(start + 2 * s), left + tl.load(start + 2 * s + 1)
    window = below + child.to(tl.int64) * height * width + (top * width + left)

    best = tl.full((BLOCK,), -(1 << 30), tl.int32)
    paid, y, x = tl.zeros_like(best), top, left
    for dy in range(ROWS):
        for dx in tl.static_range(COLUMNS):
            cost = tl.load(row_cost + s * ROWS + dy) + tl.load(column_cost + s * COLUMNS + dx)
            score = tl.load(window + dy * width + dx, visible, 0).to(tl.int32) - cost
            better = (score > best) | ((score == best) & (cost < paid))
            best, paid = tl.where(better, score, best), tl.where(better, cost, paid)
            y, x = tl.where(better, top + dy, y), tl.where(better, left + dx, x)

    tl.store(node + INDEX, tl.where(live, child, -1), slot < count)
    tl.store(node + Y, y, live)
    tl.store(node + X, x, live)
    tl.store(node + EVIDENCE, best + paid - missed, live)
    tl.store(node + VISIBLE, visible.to(tl.int32), live)
    if not HIDING:
        tl.store(node + GAIN, tl.where(live, -tl.load(miss + link) - best, 0), slot < count)
    tl.store(node + REST_Y, tl.load(parent + REST_Y, live, 0) + tl.load(rest + 2 * link), live)
    tl.store(node + REST_X, tl.load(parent + REST_X, live, 0) + tl.load(rest + 2 * link + 1), live)
