"""The top-down pass, in one launch a level, and one more each for hidden children and alternatives.

    place(child_i) = argmax_q  evidence[child_i](q) - cost(q - place(parent) * stride - offset_i)

Ties are settled, and hidden parts placed, as on the CPU.

A level of many trees is a tensor of (trees, slots, FIELDS). Every node has `stage.fan` slots in
the level below, so no sizes have to come back from the device. A slot that holds no node has a
negative INDEX, and nothing else.
"""

# mypy: disable-error-code="no-untyped-def"

import math
from collections.abc import Iterator

import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.bottom_up import LOWEST, ranked
from partwise._cuda.plan import Stage

# A node: the index of its map, its place and evidence, and its offset from the root when at rest,
# whether it is visible, and the gain from hiding it.
INDEX, Y, X, EVIDENCE, REST_Y, REST_X, VISIBLE, GAIN = map(tl.constexpr, range(8))
FIELDS = tl.constexpr(8)
# Once a level is placed its gains are spent, and that field takes a mixed part's alternative.
CHOICE = GAIN
BLOCK = 128
# Trees are parsed in runs of about this many leaf slots, which bounds their memory.
SLOTS = 2**24


def roots_at(places: Tensor) -> Tensor:
    """Visible nodes for rows of (index, y, x). Their evidence is still to be filled in."""
    roots = places.new_zeros((len(places), 1, FIELDS.value), dtype=torch.int32)
    roots[:, 0, : EVIDENCE.value], roots[:, 0, VISIBLE.value] = places, 1
    return roots


def forests(stages: list[Stage], evidence: list[Tensor], roots: Tensor) -> Iterator[list[Tensor]]:
    """`top_down`, for a run of the roots at a time."""
    run = max(1, SLOTS // math.prod(stage.fan for stage in stages))
    for first in range(0, len(roots), run):
        yield top_down(stages, evidence, roots[first : first + run])


def top_down(stages: list[Stage], evidence: list[Tensor], roots: Tensor) -> list[Tensor]:
    """The best parse of each root, leaves first. Roots lie `plan.margin` from the border.

    The top level's maps are not read, and may be left out.
    """
    forest = [roots]
    for stage, below in zip(stages[::-1], evidence[len(stages) - 1 :: -1], strict=True):
        if stage.mixed:
            choose(stage, below, forest[-1])
        forest.append(descend(stage, below, forest[-1]))
    return forest[::-1]


def choose(stage: Stage, below: Tensor, nodes: Tensor) -> None:
    """Give each node its best alternative, and each visible one the evidence of that."""
    count = nodes.shape[0] * nodes.shape[1]
    _choose[(triton.cdiv(count, BLOCK),)](
        *(below, nodes, tuple(stage.tables), count, *below.shape[1:]),
        *(*stage.stride, *stage.window, stage.regular, stage.most_spare, BLOCK),
    )


def descend(stage: Stage, below: Tensor, parents: Tensor) -> Tensor:
    trees, slots, fields = parents.shape
    out = parents.new_empty((trees, slots * stage.fan, fields))
    count = trees * slots * stage.fan
    # A child is hidden or not by its siblings' gains, which only the first launch makes known.
    for hiding in (False, True)[: 1 + bool(stage.most_spare)]:
        _descend[(triton.cdiv(count, BLOCK),)](
            *(below, parents, out, tuple(stage.tables), count, stage.fan, *below.shape[1:]),
            *(*stage.stride, *stage.window, stage.regular, stage.mixed, hiding, BLOCK),
        )
    return out


@triton.jit(do_not_specialize=["count", "height", "width"])
def _choose(
    below,
    nodes,
    tables,
    count,
    height,
    width,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    REGULAR: tl.constexpr,
    MOST_SPARE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    mixture, first, prior, spare, miss = tables[0], tables[1], tables[2], tables[3], tables[4]
    slot = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    node, maps = nodes + slot * FIELDS, (below, height, width)
    part = tl.load(node + INDEX, slot < count, -1)
    live = part >= 0
    visible = live & (tl.load(node + VISIBLE, live, 0) != 0)
    place = (tl.load(node + Y, live, 0), tl.load(node + X, live, 0))
    begin, end = tl.load(mixture + part, live, 0), tl.load(mixture + part + 1, live, 0)

    best, chosen = tl.full((BLOCK,), LOWEST, tl.int32), begin
    for number in range(tl.max(end - begin)):
        option = begin + number
        tried = option < end
        eldest = tl.load(first + option, tried & visible, 0)
        children = tl.load(first + option + 1, tried & visible, 0) - eldest
        total = tl.load(prior + option, tried, 0)
        greatest = (tl.zeros_like(slot),) * MOST_SPARE
        for sibling in range(tl.max(children)):
            real = sibling < children
            link = tl.where(real, eldest + sibling, 0)
            term = _placed(maps, tables, link, place, real, DOWN, ACROSS, ROWS, COLUMNS, REGULAR)[1]
            total += tl.where(real, term, 0)
            if MOST_SPARE:
                gain = tl.where(real, -tl.load(miss + link) - term, 0)
                greatest = ranked(greatest, gain, MOST_SPARE)
        for rank in tl.static_range(MOST_SPARE):
            total += tl.where(rank < tl.load(spare + option, tried, 0), greatest[rank], 0)
        better = tried & (total > best)
        best, chosen = tl.where(better, total, best), tl.where(better, option, chosen)
    tl.store(node + CHOICE, chosen, live)
    tl.store(node + EVIDENCE, best, visible)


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
    REGULAR: tl.constexpr,
    MIXED: tl.constexpr,
    HIDING: tl.constexpr,
    BLOCK: tl.constexpr,
):
    first, spare, miss, rest = tables[1], tables[3], tables[4], tables[7]
    slot = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    parent, node = parents + slot // fan * FIELDS, out + slot * FIELDS
    option = tl.load(parent + INDEX, slot < count, -1)
    if MIXED:
        option = tl.load(parent + CHOICE, option >= 0, -1)
    link = tl.load(first + option, option >= 0, 0) + slot % fan
    live = link < tl.load(first + option + 1, option >= 0, 0)
    link = tl.where(live, link, 0)

    visible = live & (tl.load(parent + VISIBLE, live, 0) != 0)
    missed = tl.zeros_like(link)
    if HIDING:
        gain, ahead = tl.load(node + GAIN, live, 0), tl.zeros_like(link)
        for sibling in range(fan):
            other = tl.load(out + (slot // fan * fan + sibling) * FIELDS + GAIN, live, 0)
            ahead += ((other > gain) | ((other == gain) & (sibling < slot % fan))).to(tl.int32)
        hidden = visible & (gain > 0) & (ahead < tl.load(spare + option, live, 0))
        visible, missed = visible & ~hidden, tl.where(hidden, tl.load(miss + link), 0)

    place = (tl.load(parent + Y, live, 0), tl.load(parent + X, live, 0))
    child, best, paid, y, x = _placed(
        (below, height, width), tables, link, place, visible, DOWN, ACROSS, ROWS, COLUMNS, REGULAR
    )
    tl.store(node + INDEX, tl.where(live, child, -1), slot < count)
    tl.store(node + Y, y, live)
    tl.store(node + X, x, live)
    tl.store(node + EVIDENCE, best + paid - missed, live)
    tl.store(node + VISIBLE, visible.to(tl.int32), live)
    if not HIDING:
        tl.store(node + GAIN, tl.where(live, -tl.load(miss + link) - best, 0), slot < count)
    tl.store(node + REST_Y, tl.load(parent + REST_Y, live, 0) + tl.load(rest + 2 * link), live)
    tl.store(node + REST_X, tl.load(parent + REST_X, live, 0) + tl.load(rest + 2 * link + 1), live)


@triton.jit
def _placed(
    maps,
    tables,
    link,
    parent,
    visible,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    REGULAR: tl.constexpr,
):
    """A link's child; its best evidence less the cost, and that cost; and where it has them."""
    below, height, width = maps
    spread, shift, source, start, span = tables[5], tables[6], tables[8], tables[9], tables[10]
    row_cost, column_cost = tables[11], tables[12]
    s = tl.load(spread + link)
    child, rows, columns = tl.load(source + s), tl.load(span + 2 * s), tl.load(span + 2 * s + 1)
    top = (parent[0] + tl.load(shift + 2 * link)) * DOWN + tl.load(start + 2 * s)
    left = (parent[1] + tl.load(shift + 2 * link + 1)) * ACROSS + tl.load(start + 2 * s + 1)
    window = below + child.to(tl.int64) * height * width + (top * width + left)

    best, paid, y, x = tl.zeros_like(link) + LOWEST, tl.zeros_like(link), top, left
    for dy in range(ROWS if REGULAR else tl.max(rows)):
        for dx in range(COLUMNS if REGULAR else tl.max(columns)):
            allowed = (dy < rows) & (dx < columns)
            cost = tl.load(row_cost + s * ROWS + dy) + tl.load(column_cost + s * COLUMNS + dx)
            score = tl.load(window + dy * width + dx, visible & allowed, 0).to(tl.int32) - cost
            better = allowed & ((score > best) | ((score == best) & (cost < paid)))
            best, paid = tl.where(better, score, best), tl.where(better, cost, paid)
            y, x = tl.where(better, top + dy, y), tl.where(better, left + dx, x)
    return child, best, paid, y, x
