"""Selection against background, for all classes in one launch."""

# mypy: disable-error-code="no-untyped-def"

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from partwise._cuda.tensors import upload
from partwise._cuda.top_down import EVIDENCE, FIELDS, INDEX, REST_X, REST_Y, VISIBLE, X, Y
from partwise._model.detector import Templates
from partwise._search.dense import bands_of

BLOCK = 512


class Sought(NamedTuple):
    """The `Templates` of a plan's top level, in the order of their maps."""

    first: Tensor  # (bands + 1,) the objects of each band
    threshold: Tensor
    gain: Tensor
    label: Tensor
    centre: Tensor
    sides: Tensor


def sought(templates: Templates, chosen: NDArray[np.int64], device: torch.device) -> Sought:
    label = templates.label[chosen]
    first = np.flatnonzero(np.diff(bands_of(templates, chosen), prepend=-1, append=-1))
    numbers = templates.threshold, templates.gain, templates.centre, templates.sides
    threshold, gain, centre, sides = (upload(each[chosen], np.float32, device) for each in numbers)
    firsts, labels = (upload(each, np.int32, device) for each in (first, label))
    return Sought(firsts, threshold, gain, labels, centre, sides)


def select(
    evidence: Tensor,
    templates: Sequence[Tensor],
    core: tuple[int, int, int, int],
    room: int,
    images: int = 1,
) -> tuple[Tensor, Tensor]:
    """Roots in `core` where a band's best object beats the background, and its neighbours.

    `objects` is a `Sought`, or its first three. The maps of the `images` lie one below another.
    Gives `room` nodes and the number of roots. They fill the first nodes, in no fixed order, and
    those that find no room are only counted.
    """
    _, height, width = evidence.shape
    top, bottom, left, right = core
    roots = evidence.new_empty((room, 1, FIELDS.value), dtype=torch.int32)
    count = roots.new_zeros(1)
    # A class's programs are adjacent, so its roots are too, and share its weights in the cache.
    blocks = triton.cdiv((bottom - top) * (right - left), BLOCK)
    _select[((len(templates[0]) - 1) * blocks, images)](
        *(evidence, *templates[:3], roots, count, room),
        *(height * width, height // images, width, *core, BLOCK),
        enable_fp_fusion=False,
    )
    return roots, count


@triton.jit(do_not_specialize=["room", "area", "rows", "width", "top", "bottom", "left", "right"])
def _select(
    evidence,
    first,
    threshold,
    gain,
    roots,
    count,
    room,
    area,
    rows,
    width,
    top,
    bottom,
    left,
    right,
    BLOCK: tl.constexpr,
):
    blocks = tl.cdiv((bottom - top) * (right - left), BLOCK)
    group = tl.program_id(0) // blocks
    i = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    y, x = top + i // (right - left), left + i % (right - left)
    live = y < bottom
    y += tl.program_id(1) * rows
    here = evidence + (y * width + x)
    begin, end = tl.load(first + group), tl.load(first + group + 1)

    best, which = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.int32)
    for o in range(begin, end):
        strength = _strength(here, live, o, threshold, gain, area)
        which = tl.where(strength > best, o, which)
        best = tl.maximum(best, strength)

    if tl.max(best) > 0:
        # Of a level ridge, only the first point counts.
        peak = best > 0
        for o in range(begin, end):
            above = _strength(here - width, peak, o, threshold, gain, area)
            before = _strength(here - 1, peak, o, threshold, gain, area)
            after = _strength(here + 1, peak, o, threshold, gain, area)
            below = _strength(here + width, peak, o, threshold, gain, area)
            peak &= (best > above) & (best > before) & (best >= after) & (best >= below)

        ones = peak.to(tl.int32)
        row = tl.atomic_add(count, tl.sum(ones), sem="relaxed") + tl.cumsum(ones, 0) - 1
        node, peak = roots + row.to(tl.int64) * FIELDS, peak & (row < room)
        tl.store(node + INDEX, which, peak)
        tl.store(node + Y, y, peak)
        tl.store(node + X, x, peak)
        tl.store(node + EVIDENCE, tl.load(here + which.to(tl.int64) * area, peak), peak)
        tl.store(node + REST_Y, 0, peak)
        tl.store(node + REST_X, 0, peak)
        tl.store(node + VISIBLE, 1, peak)


@triton.jit
def _strength(places, live, o, threshold, gain, area):
    values = tl.load(places + o * area.to(tl.int64), live, 0).to(tl.float32)
    return tl.where(live, (values - tl.load(threshold + o)) * tl.load(gain + o), 0.0)
