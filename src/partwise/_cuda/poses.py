"""The turn and scale that best take each variant's leaves from rest to where they are."""

# mypy: disable-error-code="no-untyped-def, assignment"

import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.top_down import EVIDENCE, FIELDS, INDEX, REST_X, REST_Y, VISIBLE, X, Y
from partwise._search.indexed import INERTIA, LEAST_WEIGHT

TREES, SLOTS = 4, 64


def similarity(tips: Tensor, blank: Tensor) -> Tensor:
    """For each tree's leaves, a complex number as (real, imaginary)."""
    out = tips.new_empty((len(tips), 2), dtype=torch.float64)
    _similarity[(triton.cdiv(len(tips), TREES),)](
        tips, blank, out, *tips.shape[:2], INERTIA, LEAST_WEIGHT, TREES, SLOTS
    )
    return out


@triton.jit(do_not_specialize=["trees", "slots"])
def _similarity(
    tips,
    blank,
    out,
    trees,
    slots,
    INERTIA: tl.constexpr,
    LEAST_WEIGHT: tl.constexpr,
    TREES: tl.constexpr,
    SLOTS: tl.constexpr,
):
    tree = tl.program_id(0) * TREES + tl.arange(0, TREES)
    eldest = tips + tl.minimum(tree, trees - 1)[:, None] * slots * FIELDS
    sums = (tl.zeros((TREES,), tl.float64),) * 8
    for first in range(0, slots, SLOTS):
        slot = first + tl.arange(0, SLOTS)[None, :]
        node = eldest + slot * FIELDS
        leaf = tl.load(node + INDEX, slot < slots, -1)
        live = leaf >= 0
        gain = tl.load(node + EVIDENCE, live, 0) - tl.load(blank + leaf, live, 0)
        weight = (tl.load(node + VISIBLE, live, 0) * gain).to(tl.float64)
        weight = tl.where(weight > 0, weight, live.to(tl.float64) * LEAST_WEIGHT)
        # From the first leaf, so that the sums do not depend on where the tile begins.
        x = tl.load(node + X, live, 0) - tl.load(eldest + X)
        y = tl.load(node + Y, live, 0) - tl.load(eldest + Y)
        u, v = tl.load(node + REST_X, live, 0), tl.load(node + REST_Y, live, 0)
        terms, added = (1, x, y, u, v, u * x + v * y, u * y - v * x, u * u + v * v), ()
        for k in tl.static_range(8):
            added += (sums[k] + tl.sum(weight * terms[k], axis=1),)
        sums = added
    mx, my, mu, mv = sums[1] / sums[0], sums[2] / sums[0], sums[3] / sums[0], sums[4] / sums[0]
    spread = sums[7] / sums[0] - mu * mu - mv * mv + INERTIA
    real = sums[5] / sums[0] - mu * mx - mv * my + INERTIA
    tl.store(out + 2 * tree, real / spread, tree < trees)
    tl.store(out + 2 * tree + 1, (sums[6] / sums[0] - mu * my + mv * mx) / spread, tree < trees)
