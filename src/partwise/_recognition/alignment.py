"""Deformable alignment: the distance between two glyphs, once one is warped to fit the other.

A glyph's descriptor, as in HOG, is its gradients, binned by direction, pooled on a grid and
square-rooted. `bend` is a displacement field of a few cosines, found by Gauss-Newton steps from
coarse to fine:

    minimise  mean |descriptor(glyph(x + bend(x))) - descriptor(other)|^2
              + sum_k stiffness_k bend_k^2

Unlike a tree of parts, the bend keeps neighbours together everywhere, and turns strokes with it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._algebra import solved
from partwise._recognition.glyphs import RADIUS, SIDE
from partwise._simd import summing_kernel
from partwise._simd.arrays import empty, zeros

Floats = NDArray[np.float32]

# A descriptor's orientation bins. More tell finer angles apart, and are slower.
DIRECTIONS = 8
# The points along a descriptor's side. More keep finer detail, and are slower.
GRID = 16
# The bend's cosines along each axis. More fit wilder handwriting, and also the wrong glyph.
COSINES = 4
# The pooling of each step and of the last comparison, as shares of the glyph's radius.
POOLING = (0.45, 0.35, 0.25, 0.2, 0.17, 0.15)
# The penalty on the bend while it is fitted. Lower follows larger distortions, and overfits.
STIFFNESS = 7e-5
# The weight of the bend's energy in the distance. Higher counts distortion above mismatch.
BENDING = 4.5
# Added under the square root, to damp faint gradients. Higher ignores noise, and thin strokes.
FAINT = 0.05
# A gradient votes for the bins within this many of its direction. More tolerates rotation.
NEAR = 1.2

_f = np.float32


class AlignmentTables(NamedTuple):
    """The precomputed tables that all alignments share."""

    directions: Floats  # (DIRECTIONS, 2) unit vectors; for either polarity, of doubled angles
    signed: bool
    pools: Floats  # (steps, GRID, SIDE)
    fine: Floats  # (SIDE, COSINES) the cosines, at each pixel
    coarse: Floats  # (GRID, COSINES)
    pairs: Floats  # (GRID, COSINES^2) their products
    stiffness: Floats  # (2 * COSINES^2,)


def alignment_tables(signed: bool) -> AlignmentTables:
    angles, waves = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS, np.arange(COSINES)
    pixels, grid = ((np.arange(count)[:, None] + 0.5) / count for count in (SIDE, GRID))
    apart = (grid - pixels.T) * SIDE / RADIUS / np.reshape(POOLING, (-1, 1, 1))
    coarse = np.cos(np.pi * grid * waves)
    arrays = (
        np.exp(-(apart**2) / 2) * (np.abs(apart) < 2.7),
        np.cos(np.pi * pixels * waves),
        coarse,
        (coarse[:, :, None] * coarse[:, None]).reshape(GRID, -1),
        np.tile(STIFFNESS * (0.3 + np.add.outer(waves**2, waves**2).ravel()), 2),
    )
    directions = np.column_stack([np.sin(angles), np.cos(angles)]).astype(_f)
    return AlignmentTables(directions, signed, *(each.astype(_f) for each in arrays))


@summing_kernel
def descriptors(tables: AlignmentTables, glyph: Floats) -> Floats:
    """One for each pooling, as (steps, GRID, DIRECTIONS, GRID), with x before y."""
    binned = _binned(tables, _bent(glyph, tables.fine, zeros(2 * COSINES**2, _f)))
    out = empty((len(tables.pools), GRID, DIRECTIONS, GRID), _f)
    for step in range(len(tables.pools)):
        out[step] = _pooled(binned, tables.pools[step])
    return out


@summing_kernel
def distance(tables: AlignmentTables, glyph: Floats, own: Floats, other: Floats) -> float:
    """From 0 to about 1. `own` is the glyph's descriptors, and `other` the target's."""
    bend, descriptor = zeros(2 * COSINES**2, _f), own[0]
    for step in range(len(tables.pools) - 1):
        curvature, slope = _normal_equations(tables, descriptor, other[step])
        for k in range(len(bend)):
            curvature[k, k] += tables.stiffness[k]
            slope[k] -= tables.stiffness[k] * bend[k]
        bend += solved(curvature, slope)
        descriptor = _pooled(
            _binned(tables, _bent(glyph, tables.fine, bend)), tables.pools[step + 1]
        )
    mine, theirs = descriptor.reshape(-1), other[-1].reshape(-1)
    differing, whole = _f(0), _f(1e-6)
    for i in range(len(mine)):
        differing += (mine[i] - theirs[i]) ** 2
        whole += mine[i] ** 2 + theirs[i] ** 2
    return differing / whole + BENDING * (tables.stiffness * bend * bend).sum()


@summing_kernel
def _product(left: Floats, right: Floats) -> Floats:
    """left @ right, passing over the zeros of `left`."""
    out = zeros((left.shape[0], right.shape[1]), _f)
    for i in range(left.shape[0]):
        for k in range(left.shape[1]):
            weight = left[i, k]
            if weight != 0:
                for j in range(right.shape[1]):
                    out[i, j] += weight * right[k, j]
    return out


@summing_kernel
def _bent(glyph: Floats, cosines: Floats, bend: Floats) -> Floats:
    """The warped glyph, padded by one pixel that repeats its border."""
    across = np.ascontiguousarray(cosines.T)
    down, right = bend.reshape(2, COSINES, COSINES)
    dy, dx = _product(cosines, _product(down, across)), _product(cosines, _product(right, across))
    out, last = empty((SIDE + 2, SIDE + 2), _f), _f(SIDE - 1.001)
    for y in range(SIDE):
        for x in range(SIDE):
            v, u = min(last, max(_f(0), _f(y) + dy[y, x])), min(last, max(_f(0), _f(x) + dx[y, x]))
            i, j = np.uint32(v), np.uint32(u)
            v, u, below, beside = v - _f(i), u - _f(j), np.uint32(i + 1), np.uint32(j + 1)
            upper = glyph[i, j] + u * (glyph[i, beside] - glyph[i, j])
            lower = glyph[below, j] + u * (glyph[below, beside] - glyph[below, j])
            out[y + 1, x + 1] = upper + v * (lower - upper)
        out[y + 1, 0], out[y + 1, -1] = out[y + 1, 1], out[y + 1, -2]
    for x in range(SIDE + 2):
        out[0, x], out[-1, x] = out[1, x], out[-2, x]
    return out


@summing_kernel
def _binned(tables: AlignmentTables, levels: Floats) -> Floats:
    """Each gradient's strength in the directions near its own, as (y, direction and x)."""
    out, line = empty((SIDE, DIRECTIONS * SIDE), _f), empty((3, SIDE), _f)
    least, signed = _f(np.cos(NEAR * 2 * np.pi / DIRECTIONS)), tables.signed
    for y in range(SIDE):
        for x in range(SIDE):
            dy, dx = (
                levels[y + 2, x + 1] - levels[y, x + 1],
                levels[y + 1, x + 2] - levels[y + 1, x],
            )
            length = np.sqrt(dy * dy + dx * dx + _f(1e-9))
            line[0, x] = dy if signed else _f(2) * dy * dx / length
            line[1, x] = dx if signed else (dx * dx - dy * dy) / length
            line[2, x] = least * length
        for each in range(DIRECTIONS):
            sine, cosine = tables.directions[each, 0], tables.directions[each, 1]
            for x in range(SIDE):
                out[y, each * SIDE + x] = max(
                    _f(0), sine * line[0, x] + cosine * line[1, x] - line[2, x]
                )
    return out


@summing_kernel
def _pooled(binned: Floats, pool: Floats) -> Floats:
    rows, turned = _product(pool, binned), empty((SIDE, DIRECTIONS * GRID), _f)
    for y in range(GRID):
        for each in range(DIRECTIONS):
            for x in range(SIDE):
                turned[x, each * GRID + y] = rows[y, each * SIDE + x]
    out = _product(pool, turned).reshape(GRID, DIRECTIONS, GRID)
    # Scaled so that a typical place with gradient has 1, whatever the contrast and the pen.
    total, squares = _f(0), _f(1e-6)
    for x in range(GRID):
        for y in range(GRID):
            energy = _f(0)
            for each in range(DIRECTIONS):
                energy += out[x, each, y]
            total, squares = total + energy, squares + energy * energy
    flat, gain = out.reshape(-1), total / squares
    for i in range(len(flat)):
        flat[i] = np.sqrt(gain * flat[i] + _f(FAINT)) - _f(FAINT**0.5)
    return out


@summing_kernel
def _normal_equations(
    tables: AlignmentTables, descriptor: Floats, target: Floats
) -> tuple[Floats, Floats]:
    """J'J and J'r for the residual r, over the bend's y coefficients and then its x ones."""
    # The mean of both descriptors' gradients, per pixel, converges faster than either.
    both, scale = descriptor + target, _f(GRID / SIDE / 4)
    sums = zeros((5, GRID, GRID), _f)
    for x in range(1, GRID - 1):
        for each in range(DIRECTIONS):
            for y in range(1, GRID - 1):
                dy = scale * (both[x, each, y + 1] - both[x, each, y - 1])
                dx = scale * (both[x + 1, each, y] - both[x - 1, each, y])
                misfit = target[x, each, y] - descriptor[x, each, y]
                sums[0, y, x] += dy * dy
                sums[1, y, x] += dy * dx
                sums[2, y, x] += dx * dx
                sums[3, y, x] += dy * misfit
                sums[4, y, x] += dx * misfit
    sums /= _f(GRID * GRID)
    count = COSINES**2
    curvature, slope = zeros((2 * count, 2 * count), _f), empty(2 * count, _f)
    pairs, coarse = np.ascontiguousarray(tables.pairs.T), np.ascontiguousarray(tables.coarse.T)
    for block, (top, left) in enumerate(((0, 0), (count, 0), (count, count))):
        mixed = _product(pairs, _product(sums[block], tables.pairs))
        for i, j, k, m in np.ndindex(COSINES, COSINES, COSINES, COSINES):
            curvature[top + i * COSINES + k, left + j * COSINES + m] = mixed[
                i * COSINES + j, k * COSINES + m
            ]
    for axis in range(2):
        along = _product(coarse, _product(sums[3 + axis], tables.coarse))
        slope[axis * count : (axis + 1) * count] = along.reshape(-1)
    return curvature, slope
