"""From each root's top-k to the few that are verified, by the direct evidence of their patterns.

A *key* has the direct evidence times LANES, plus the best shift, in its upper half. Its lower half
falls as the object's number rises, which settles ties. It is 0 where there is too little evidence.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.tensors import upload
from partwise._model.leaves import ORIENTATIONS
from partwise._model.patterns import PITCH, STEP
from partwise._search import shortlist as on_host
from partwise._search.shortlist import LEAST_DIRECT, OFFERS, PAIRS, UNIT, Shortlist

TOP_K, ROOTS = 32, 4
LANES = STEP**2
_LAST = tl.constexpr(2**31 - 1)


class Weights(NamedTuple):
    """The CPU's. A term's two weights, and a cell's two orientations, share an int32."""

    first: Tensor
    place: Tensor  # (terms, 4) the site, the pair, and nothing
    weights: Tensor
    least: Tensor  # (objects,) the upper half of the least key that counts


def prepare(weights: on_host.Weights, device: torch.device) -> Weights:
    place = np.pad(weights.place, ((0, 0), (0, 1)))
    least = np.ceil(LEAST_DIRECT * UNIT * LANES * weights.own)
    tables = weights.first, place.view(np.int32), weights.weights.view(np.int32), least
    return Weights(*(upload(each, np.int32, device) for each in tables))


def shortlist(
    weights: Weights,
    cells: Tensor,
    found: Tensor,
    label: Tensor,
    core: tuple[int, int, int, int],
    most: tuple[int, int],
) -> Tensor:
    """The keys that each root in `core` sends on, as (images, rows, columns, most[0]), among zeros.

    `found` has the top-k of the core and of one more root on every side.
    """
    keys = _keys(weights, cells, found, core[0] - 1, core[2] - 1)
    offers = keys.topk(min(OFFERS * most[0], keys.shape[3])).values.contiguous()
    images, rows, columns, count = offers.shape
    out = offers.new_empty((images, rows - 2, columns - 2, most[0]))
    _contend[(triton.cdiv((rows - 2) * (columns - 2), ROOTS), images)](
        *(offers, label, out, rows - 2, columns - 2, count, *most),
        *(triton.next_power_of_2(9 * count), ROOTS),
    )
    return out


def listed(keys: Tensor, core: tuple[int, int, int, int]) -> Shortlist:
    """One image's keys, on the host."""
    at = keys.nonzero()
    y, x, _, key = torch.column_stack([at, keys[at.unbind(1)]]).cpu().numpy().T
    direct, lane = np.divmod(key >> 32, LANES)
    plane, place = _LAST.value - (key & _LAST.value), np.column_stack([y, x]) + core[::2]
    return Shortlist(plane, place, np.column_stack(np.divmod(lane, STEP)), direct / UNIT)


def _keys(weights: Weights, cells: Tensor, found: Tensor, top: int, left: int) -> Tensor:
    whole = cells.to(torch.int16)
    whole[..., ORIENTATIONS] = whole.sum(3, dtype=torch.int16)
    pairs = whole.view(torch.int32)[..., :PAIRS].permute(0, 3, 1, 2).contiguous()
    keys = torch.empty_like(found, dtype=torch.int64)
    _direct[(triton.cdiv(found[0].numel(), TOP_K), len(found))](
        *(pairs, found, tuple(weights), keys, *pairs.shape[2:], top, left, *found.shape[1:]),
        *(PAIRS, PITCH, STEP, TOP_K),
    )
    return keys


@triton.jit(do_not_specialize=["height", "width", "top", "left", "rows", "columns", "most"])
def _direct(
    pairs,
    found,
    tables,
    keys,
    height,
    width,
    top,
    left,
    rows,
    columns,
    most,
    PAIRS: tl.constexpr,
    PITCH: tl.constexpr,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
):
    first, place, weights, least = tables
    i, image = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1).to(tl.int64)
    live, slot = i < rows * columns * most, image * rows * columns * most + i
    o = tl.load(found + slot, live, -1)
    begin = tl.load(first + o, o >= 0, 0)
    terms = tl.load(first + o + 1, o >= 0, 0) - begin

    lane, pairs = tl.arange(0, STEP * STEP)[None, :], pairs + image * PAIRS * height * width
    y = (top + i // most // columns)[:, None] * STEP + lane // STEP
    x = (left + i // most % columns)[:, None] * STEP + lane % STEP
    total = tl.zeros((BLOCK, STEP * STEP), tl.int32)
    for term in range(tl.max(terms)):
        real = (term < terms)[:, None]
        site = tl.load(place + begin[:, None] + term, real, 0)
        both = tl.load(weights + begin[:, None] + term, real, 0)
        v, u = y + PITCH * (site << 24 >> 24), x + PITCH * (site << 16 >> 24)
        real = real & (v >= 0) & (v < height) & (u >= 0) & (u < width)
        cell = tl.load(pairs + ((site >> 16) * height + v) * width + u, real, 0)
        total += (both << 16 >> 16) * (cell & 0xFFFF) + (both >> 16) * (cell >> 16)
    best = tl.max(total * (STEP * STEP) + lane, axis=1)
    enough = (o >= 0) & (best >= tl.load(least + o, o >= 0, 0))
    tl.store(keys + slot, tl.where(enough, (best.to(tl.int64) << 32) + _LAST - o, 0), live)


@triton.jit(do_not_specialize=["rows", "columns", "count", "most", "of_a_class"])
def _contend(
    offers,
    label,
    out,
    rows,
    columns,
    count,
    most,
    of_a_class,
    WIDE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Each root takes the best of nine roots' `count` offers in turn, and keeps its own."""
    i, image = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1).to(tl.int64)
    live, j = i < rows * columns, tl.arange(0, WIDE)[None, :]
    y, x = (i // columns)[:, None] + j // count // 3, (i % columns)[:, None] + j // count % 3
    at = ((image * (rows + 2) + y) * (columns + 2) + x) * count + j % count
    key = tl.load(offers + at, live[:, None] & (j < 9 * count), 0)
    direct, o = (key >> 32).to(tl.int32), key.to(tl.int32) ^ _LAST
    labels, kin = tl.load(label + o, direct > 0, -1), tl.zeros_like(o)

    for turn in range(most):
        best = tl.max(direct, axis=1)
        pick = tl.min(tl.where(direct == best[:, None], j, WIDE), axis=1)
        picked = j == pick[:, None]
        winner = tl.sum(tl.where(picked, o, 0), axis=1)
        kin += (labels == tl.sum(tl.where(picked, labels, 0), axis=1)[:, None]).to(tl.int32)
        direct = tl.where((o == winner[:, None]) | (kin >= of_a_class), 0, direct)
        own = (best > 0) & (pick // count == 4)
        sent = tl.where(own, (best.to(tl.int64) << 32) + _LAST - winner, 0)
        tl.store(out + (image * rows * columns + i) * most + turn, sent, live)
