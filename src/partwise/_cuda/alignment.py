"""How unlike two glyphs are, for many pairs at once.

The CPU's method is small dense products and solves, so it needs no kernel of ours. It runs in
float64, where neither PyTorch's TF32 setting nor the size of a batch shows in a result.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from partwise._cuda.tensors import upload
from partwise._recognition import alignment
from partwise._recognition.alignment import BENDING, COSINES, DIRECTIONS, FAINT, GRID, NEAR
from partwise._recognition.glyphs import SIDE


class Rig(NamedTuple):
    """The CPU's, with each cosine over a whole grid."""

    signed: bool
    directions: Tensor
    pools: Tensor
    stiffness: Tensor
    pixels: Tensor  # (2, SIDE, SIDE) their y and x
    fine: Tensor  # (COSINES^2, SIDE * SIDE)
    coarse: Tensor  # (GRID - 2 squared, COSINES^2) the outermost places have no slope


def prepare(rig: alignment.Rig, device: torch.device) -> Rig:
    inner = rig.coarse[1:-1]
    grids = np.indices((SIDE, SIDE)), np.kron(rig.fine, rig.fine).T, np.kron(inner, inner)
    tables = rig.directions, rig.pools, rig.stiffness, *grids
    return Rig(rig.signed, *(upload(each, np.float64, device) for each in tables))


def sketches(rig: Rig, glyphs: Tensor) -> Tensor:
    """One for each pooling, as (glyphs, steps, DIRECTIONS, GRID, GRID), with y before x."""
    binned = _binned(rig, _bent(rig, glyphs, glyphs.new_zeros((len(glyphs), 2 * COSINES**2))))
    return torch.stack([_pooled(binned, pool) for pool in rig.pools], dim=1)


def unlikeness(rig: Rig, glyphs: Tensor, own: Tensor, others: Tensor) -> Tensor:
    """For each glyph, from its sketches and the other's."""
    bend, sketch = glyphs.new_zeros((len(glyphs), 2 * COSINES**2)), own[:, 0]
    for step, pool in enumerate(rig.pools[1:]):
        curvature, slope = _normal_equations(rig, sketch, others[:, step])
        lower = torch.linalg.cholesky_ex(curvature + rig.stiffness.diag()).L
        pull = torch.linalg.solve_triangular(
            lower, (slope - rig.stiffness * bend)[:, :, None], upper=False
        )
        bend = bend + torch.linalg.solve_triangular(lower.mT, pull, upper=True)[:, :, 0]
        sketch = _pooled(_binned(rig, _bent(rig, glyphs, bend)), pool)
    mine, theirs = sketch.flatten(1), others[:, -1].flatten(1)
    whole = 1e-6 + (mine**2 + theirs**2).sum(1)
    return ((mine - theirs) ** 2).sum(1) / whole + BENDING * (rig.stiffness * bend**2).sum(1)


def _bent(rig: Rig, glyphs: Tensor, bend: Tensor) -> Tensor:
    """With a border of one pixel, which repeats the outermost."""
    moves = (bend.view(-1, 2, COSINES**2) @ rig.fine).view(-1, 2, SIDE, SIDE)
    places = (rig.pixels + moves).clamp(0, SIDE - 1.001) * (2 / (SIDE - 1)) - 1
    levels = grid_sample(glyphs[:, None], places.flip(1).permute(0, 2, 3, 1), align_corners=True)
    return pad(levels, (1, 1, 1, 1), "replicate")


def _binned(rig: Rig, levels: Tensor) -> Tensor:
    """Each gradient's strength in the directions near its own, as (glyphs, DIRECTIONS, y, x)."""
    dy = levels[..., 2:, 1:-1] - levels[..., :-2, 1:-1]
    dx = levels[..., 1:-1, 2:] - levels[..., 1:-1, :-2]
    length = (dy * dy + dx * dx + 1e-9).sqrt()
    if not rig.signed:
        dy, dx = 2 * dy * dx / length, (dx * dx - dy * dy) / length
    sine, cosine = rig.directions.T[:, :, None, None]
    least = math.cos(NEAR * 2 * math.pi / DIRECTIONS)
    return (sine * dy).addcmul_(cosine, dx).sub_(length, alpha=least).clamp_(min=0)


def _pooled(binned: Tensor, pool: Tensor) -> Tensor:
    pooled = pool @ (binned @ pool.T)
    energy = pooled.sum(1).flatten(1)
    gain = energy.sum(1) / (1e-6 + (energy**2).sum(1))
    return (gain[:, None, None, None] * pooled + FAINT).sqrt() - FAINT**0.5


def _normal_equations(rig: Rig, sketch: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    both, misfit = (sketch + target) * (GRID / SIDE / 4), (target - sketch)[..., 1:-1, 1:-1]
    dy = both[..., 2:, 1:-1] - both[..., :-2, 1:-1]
    dx = both[..., 1:-1, 2:] - both[..., 1:-1, :-2]
    products = torch.stack([dy * dy, dy * dx, dx * dx, dy * misfit, dx * misfit])
    sums = products.sum(2).flatten(2) / GRID**2
    down, mixed, across = (sums[:3, :, None] * rig.coarse.T) @ rig.coarse
    curvature = torch.cat([torch.cat([down, mixed], 2), torch.cat([mixed, across], 2)], 1)
    return curvature, (sums[3:] @ rig.coarse).transpose(0, 1).flatten(1)
