"""Fitting outlines to an image, in two launches a round however many there are.

The method is the CPU's, in float32 with sums in another order. One kernel for all of it would take
minutes to compile.
"""

# mypy: disable-error-code="no-untyped-def"

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from partwise._cuda.tensors import upload
from partwise._cuda.warps import read_levels
from partwise._scoring import icp as fitting
from partwise._scoring import outlines
from partwise._scoring.icp import FARTHEST, NEAREST, ROUNDS, UNKNOWNS, WAVES, Agreement, Poses
from partwise._scoring.outlines import GRID, POINTS, RIM

# The fits that a program takes, or the places of their points and grids.
FITS, PLACES = 1, 256
# Fits run this many at a time, which bounds the memory of their grids.
LOT = 2**15

_POSE, _SWELL, _BEND, _WAVES, _UNKNOWNS = map(
    tl.constexpr, (fitting.POSE, fitting.SWELL, fitting.BEND, len(WAVES), UNKNOWNS)
)
_ROUNDS, _RIGID, _HOPELESS = map(tl.constexpr, (len(ROUNDS), fitting.RIGID, fitting.HOPELESS))
_TOLERANCE, _NEARNESS, _UNSEEN = map(
    tl.constexpr, (fitting.TOLERANCE, fitting.NEARNESS, fitting.UNSEEN)
)
_ALIGNED_0, _ALIGNED_1, _STEEP_0, _STEEP_1, _STRAY_0, _STRAY_1 = map(
    tl.constexpr, (*fitting.ALIGNED, *fitting.STEEP, *fitting.STRAY)
)
_POINTS, _GRID, _FARTHEST = map(tl.constexpr, (POINTS, GRID, FARTHEST))
_POINTS_UP, _GRID_UP = (tl.constexpr(triton.next_power_of_2(n)) for n in (POINTS, GRID**2))
# A fit's row of float64: its centre and turn, its `Agreement`, whether it is mirrored, its outline,
# whether it has ended, and how far it looks in each round and at the end.
_FOUND, _STRAY, _BENT, _CONTRAST, _MIRRORED, _WHICH, _ENDED, _FAR = map(tl.constexpr, range(4, 12))
_ROW = tl.constexpr(_FAR.value + len(ROUNDS) + 1)


class Outlines(NamedTuple):
    used: Tensor
    points: Tensor
    flat: Tensor
    half: Tensor  # (outlines,) of the longer side, with the rim
    length: Tensor
    orders: Tensor  # (UNKNOWNS, 2) each one's half waves along (y, x)
    stiffness: Tensor  # (UNKNOWNS,)


def prepare(made: outlines.Outlines, device: torch.device) -> Outlines:
    orders = np.zeros((UNKNOWNS, 2))
    orders[fitting.BEND :][: 2 * len(WAVES)] = np.tile(WAVES, (2, 1))
    return Outlines(
        upload(made.used, np.int32, device),
        upload(made.points, np.float32, device),
        upload(made.flat, np.int8, device),
        upload(made.sides.max(axis=1) / 2 + RIM, np.float64, device),
        upload(made.length.clip(1), np.float64, device),
        upload(orders, np.int32, device),
        upload(fitting._STIFFNESS, np.float32, device),
    )


def fit(
    tables: Outlines,
    image: Tensor,
    which: NDArray[np.int64],
    poses: Poses,
    reach: NDArray[np.float64],
    signed: bool,
) -> Agreement:
    """Move `poses`, each up to about its `reach` in units, to where its outline fits best."""
    rows = np.zeros((len(which), _ROW.value))
    rows[:, :4] = np.column_stack(poses[:2]).view(float)
    rows[:, _MIRRORED.value], rows[:, _WHICH.value] = poses.mirrored, which
    rows[:, _FAR.value :] = np.rint(np.outer(reach, (*ROUNDS, 0))).clip(NEAREST, FARTHEST)
    fits = upload(rows, np.float64, image.device)
    for first in range(0, len(fits), LOT):
        _fit_lot(tuple(tables), image, fits[first : first + LOT], signed)
    rows = fits.cpu().numpy()
    poses.centre[:], poses.turn[:] = rows[:, :4].copy().view(complex).T
    return Agreement(*rows[:, _FOUND.value : _MIRRORED.value].T.astype(np.float32))


def _fit_lot(tables: tuple[Tensor, ...], image: Tensor, fits: Tensor, signed: bool) -> None:
    count, picture = len(fits), (image, *image.shape[-2:])
    shapes = fits.new_zeros((count, UNKNOWNS), dtype=torch.float32)
    terms, edges = shapes.new_empty((count, POINTS, UNKNOWNS)), shapes.new_empty((count, 2, POINTS))
    levels, programs = shapes.new_empty((count, GRID, GRID)), (triton.cdiv(count, FITS),)
    _design[(triton.cdiv(terms.numel(), PLACES),)](tables, fits, terms, count, PLACES)
    for step in range(len(ROUNDS) + 1):
        _look[programs](*picture, tables, fits, shapes, edges, count, step, signed, FITS)
        if step < len(ROUNDS):
            free = fitting.POSE if step < fitting.RIGID else UNKNOWNS
            _step[programs](tables, fits, shapes, terms, edges, count, free, FITS)
    _read_bent[(triton.cdiv(levels.numel(), PLACES),)](
        *picture, tables, fits, shapes, levels, count, PLACES
    )
    _stray[programs](tables, fits, levels, count, FITS)


@triton.jit(do_not_specialize=["count"])
def _design(tables, fits, terms, count, BLOCK: tl.constexpr):
    """How far each unknown moves each point along its normal."""
    at, orders = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tables[5]
    n, i, k = at // (_POINTS * _UNKNOWNS), at // _UNKNOWNS % _POINTS, at % _UNKNOWNS
    x, y, nx, ny, _slope, half = _point(tables, fits + tl.minimum(n, count - 1) * _ROW, i)
    s, t = x / half, y / half
    right = (k == 0) | ((k >= _BEND) & (k < _BEND + _WAVES))
    lower = (k == 1) | ((k >= _BEND + _WAVES) & (k < _BEND + 2 * _WAVES))
    term = _wave(orders, k, s, t) * tl.where(right, nx, tl.where(lower, ny, 0.0))
    term = tl.where(k == 2, s * nx + t * ny, tl.where(k == 3, s * ny - t * nx, term))
    tl.store(terms + at, tl.where(k == _SWELL, 1.0, term), n < count)


@triton.jit(do_not_specialize=["height", "width", "count", "step"])
def _look(
    image,
    height,
    width,
    tables,
    fits,
    shapes,
    edges,
    count,
    step,
    SIGNED: tl.constexpr,
    FITS: tl.constexpr,
):
    """How far along each normal its edge is, and how good. A fit that ends gets its figures."""
    number = tl.program_id(0) * FITS + tl.arange(0, FITS)
    n, i = tl.minimum(number, count - 1), tl.arange(0, _POINTS_UP)[None, :]
    row, shape, picture = fits + n * _ROW, shapes + n[:, None] * _UNKNOWNS, (image, height, width)
    going = (number < count) & (tl.load(row + _ENDED) == 0)
    used = tl.load(tables[0] + tl.load(row + _WHICH).to(tl.int32))
    x, y, nx, ny, slopes, half = _point(tables, row[:, None], tl.minimum(i, _POINTS - 1))
    u, v = _bend(tables[5], shape, x / half, y / half)
    swell = tl.load(shape + _SWELL)
    x, y = _in_image(row[:, None], x + u + swell * nx, y + v + swell * ny)
    dx, dy = _turned(row[:, None], nx, ny)
    far = tl.load(row[:, None] + _FAR + step).to(tl.int32)
    offset, steep = _steepest(picture, x, y, dx, dy, far, SIGNED)

    # The slope along the edge, over a longer base, says how far its direction is out.
    u, v = x + offset * dx, y + offset * dy
    askew = read_levels(picture, u - 1.5 * dy, v + 1.5 * dx)
    askew = (askew - read_levels(picture, u + 1.5 * dy, v - 1.5 * dx)) / 1.5
    real, inside = i < used[:, None], (x >= 0) & (x <= width) & (y >= 0) & (y <= height)
    square = steep * steep / (steep * steep + askew * askew + 1e-3)
    good = tl.where(real & inside, _ramp(square, _ALIGNED_0, _ALIGNED_1), 0.0)
    contrast = (1e-3 + tl.sum(good * steep * steep, 1)) / (1e-3 + tl.sum(good * steep * slopes, 1))
    good *= _ramp(steep / (contrast[:, None] * slopes + 1e-3), _STEEP_0, _STEEP_1)
    edges += n[:, None] * 2 * _POINTS + i
    tl.store(edges, offset, (number < count)[:, None] & (i < _POINTS))
    tl.store(edges + _POINTS, good, (number < count)[:, None] & (i < _POINTS))

    hopeless = tl.sum(good, 1) < used.to(tl.float32) * _HOPELESS
    steps = step + tl.zeros_like(n)  # the interpreter mistypes a lone truth value beside many
    ends = going & ((steps == _ROUNDS) | ((steps == _RIGID) & hopeless))
    near = tl.where(inside, good / (1 + offset * offset / (_TOLERANCE * _TOLERANCE)), _UNSEEN)
    tl.store(row + _FOUND, tl.sum(tl.where(real, near, 0.0), 1) / tl.maximum(used, 1), ends)
    tl.store(row + _CONTRAST, contrast, ends)
    tl.debug_barrier()  # every warp has read whether it had ended
    tl.store(row + _ENDED, 1.0, ends)


@triton.jit
def _steepest(picture, x, y, dx, dy, far, SIGNED: tl.constexpr):
    """Where from its middle each line rises most steeply, near ones favoured; and by how much."""
    best, at = tl.zeros_like(x), tl.zeros_like(x)
    before, steep, after = best, best, best
    # The last two levels and rises. Each rise is weighed once the next is known.
    behind, level, earlier, rise = best, best, best, best
    for place in range(2 * _FARTHEST + 4):
        along = tl.zeros(far.shape, tl.float32) + place - _FARTHEST - 1
        ahead, d = read_levels(picture, x + along * dx, y + along * dy), along - 2
        later = ahead - behind if SIGNED else tl.abs(ahead - behind)
        share = d / (far + 1)
        favoured = tl.where(tl.abs(d) <= far, (1 - share * share * _NEARNESS) * rise, 0.0)
        taken = (favoured > best) | ((d == 0) & (best == 0))
        best, at = tl.maximum(best, favoured), tl.where(taken, d, at)
        before, after = tl.where(taken, earlier, before), tl.where(taken, later, after)
        steep = tl.where(taken, tl.maximum(rise, 0.0), steep)
        behind, level, earlier, rise = level, ahead, rise, later
    curve = tl.maximum(2 * steep - before - after, tl.abs(after - before) + 1e-3)
    return at + tl.where(tl.abs(at) < far, (after - before) / (2 * curve), 0.0), steep


@triton.jit(do_not_specialize=["count", "free"])
def _step(tables, fits, shapes, terms, edges, count, free, FITS: tl.constexpr):
    """Move the first `free` unknowns by least squares, solved by Gauss-Jordan elimination."""
    number = tl.program_id(0) * FITS + tl.arange(0, FITS)
    n, k = tl.minimum(number, count - 1), tl.arange(0, _UNKNOWNS)[None, :]
    row, rows, columns = fits + n * _ROW, k[:, :, None], k[:, None, :]
    going = (number < count) & (tl.load(row + _ENDED) == 0)
    shapes, stiffness = shapes + n[:, None] * _UNKNOWNS + k, tl.load(tables[6] + k)
    terms, edges = terms + n[:, None] * _POINTS * _UNKNOWNS + k, edges + n[:, None] * 2 * _POINTS
    shape = tl.load(shapes)

    slope = -stiffness * shape
    curvature = tl.zeros((FITS, _UNKNOWNS, _UNKNOWNS), tl.float32)
    curvature += tl.where(rows == columns, stiffness[:, :, None], 0.0)
    for i in range(_POINTS):
        term = tl.load(terms + i * _UNKNOWNS, k < free, 0.0)
        weighted = tl.load(edges + _POINTS + i) * term
        slope += weighted * tl.load(edges + i)
        curvature += weighted[:, :, None] * term[:, None, :]
    for pivot in range(free):
        column = tl.sum(tl.where(columns == pivot, curvature, 0.0), 2)
        factor = tl.where(k == pivot, 0.0, column / _entry(column, k, pivot)[:, None])
        line = tl.sum(tl.where(rows == pivot, curvature, 0.0), 1)
        curvature -= factor[:, :, None] * line[:, None, :]
        slope -= factor * _entry(slope, k, pivot)[:, None]
    change = slope / tl.sum(tl.where(rows == columns, curvature, 0.0), 2)

    shape += tl.where(k >= _POSE, change, 0.0)
    o = tl.load(row + _WHICH).to(tl.int32)
    used, half = tl.load(tables[0] + o), tl.load(tables[3] + o)
    cx, cy, re, im = tl.load(row), tl.load(row + 1), tl.load(row + 2), tl.load(row + 3)
    u, v = _entry(change, k, 0), _entry(change, k, 1)
    a, b = 1 + _entry(change, k, 2) / half, _entry(change, k, 3) / half
    energy = tl.sum(tl.where(k >= _BEND, stiffness * shape * shape, 0.0), 1)
    tl.debug_barrier()  # every warp has read what is now replaced
    tl.store(shapes, shape, going[:, None])
    tl.store(row, cx + re * u - im * v, going)
    tl.store(row + 1, cy + re * v + im * u, going)
    tl.store(row + 2, re * a - im * b, going)
    tl.store(row + 3, re * b + im * a, going)
    tl.store(row + _BENT, energy / tl.maximum(used, 1), going)


@triton.jit(do_not_specialize=["height", "width", "count"])
def _read_bent(image, height, width, tables, fits, shapes, levels, count, BLOCK: tl.constexpr):
    """The image's levels on each fit's grid, bent as its outline is."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    n = tl.minimum(i // (_GRID * _GRID), count - 1)
    row = fits + n * _ROW
    half = tl.load(tables[3] + tl.load(row + _WHICH).to(tl.int32)).to(tl.float32)
    s, t = (2 * (i % _GRID) + 1 - _GRID) / _GRID, (2 * (i // _GRID % _GRID) + 1 - _GRID) / _GRID
    u, v = _bend(tables[5], shapes + n * _UNKNOWNS, s, t)
    x, y = _in_image(row, s * half + u, t * half + v)
    tl.store(levels + i, read_levels((image, height, width), x, y), i < count * _GRID * _GRID)


@triton.jit(do_not_specialize=["count"])
def _stray(tables, fits, levels, count, FITS: tl.constexpr):
    """The length of the image's edges where the outline's example is flat, over the outline's."""
    flat, halves, length = tables[2], tables[3], tables[4]
    n, i = tl.program_id(0) * FITS + tl.arange(0, FITS)[:, None], tl.arange(0, _GRID_UP)[None, :]
    row = fits + tl.minimum(n, count - 1) * _ROW
    o, live = tl.load(row + _WHICH).to(tl.int32), (n < count) & (i >= _GRID)
    live &= i < _GRID * (_GRID - 1)
    own = tl.where(tl.load(row + _MIRRORED) != 0, i + _GRID - 1 - 2 * (i % _GRID), i)
    live &= tl.load(flat + o * _GRID * _GRID + own, live, 0) != 0
    at = levels + n * _GRID * _GRID + i
    dx = tl.load(at + 1, live, 0.0) - tl.load(at - 1, live, 0.0)
    dy = tl.load(at + _GRID, live, 0.0) - tl.load(at - _GRID, live, 0.0)
    share = tl.sqrt(dx * dx + dy * dy) / tl.load(row + _CONTRAST).to(tl.float32)
    total = tl.sum(_ramp(share, _STRAY_0, _STRAY_1), 1, keep_dims=True)
    # An edge shows in about two points of each row that crosses it.
    tl.store(row + _STRAY, total * tl.load(halves + o) / _GRID / tl.load(length + o), n < count)


@triton.jit
def _point(tables, row, i):
    """A fit's point, normal and slope, mirrored if it is; and its outline's half side."""
    o, flip = tl.load(row + _WHICH).to(tl.int32), 1 - 2 * tl.load(row + _MIRRORED).to(tl.float32)
    at, half = tables[1] + o * 5 * _POINTS + i, tl.load(tables[3] + o).to(tl.float32)
    nx, ny = flip * tl.load(at + 2 * _POINTS), tl.load(at + 3 * _POINTS)
    return flip * tl.load(at), tl.load(at + _POINTS), nx, ny, tl.load(at + 4 * _POINTS), half


@triton.jit
def _turned(row, u, v):
    cosine, sine = tl.load(row + 2).to(tl.float32), tl.load(row + 3).to(tl.float32)
    return cosine * u - sine * v, sine * u + cosine * v


@triton.jit
def _in_image(row, u, v):
    x, y = _turned(row, u, v)
    return tl.load(row).to(tl.float32) + x, tl.load(row + 1).to(tl.float32) + y


@triton.jit
def _bend(orders, shape, s, t):
    """At (x, y) = (s, t) half sides from the middle."""
    u, v = tl.zeros_like(s), tl.zeros_like(s)
    for k in range(_BEND, _BEND + _WAVES):
        wave = _wave(orders, k, s, t)
        u += tl.load(shape + k) * wave
        v += tl.load(shape + k + _WAVES) * wave
    return u, v


@triton.jit
def _wave(orders, k, s, t):
    return _cosine(t, tl.load(orders + 2 * k)) * _cosine(s, tl.load(orders + 2 * k + 1))


@triton.jit
def _cosine(t, order):
    """Of 0 to 3 half waves from -1 to 1, by the CPU's polynomials."""
    first = t * (0.5 * t * t - 1.5)
    higher = tl.where(order == 2, 2 * first * first - 1, first * (4 * first * first - 3))
    return tl.where(order == 0, 1.0, tl.where(order == 1, first, higher))


@triton.jit
def _entry(values, k, index):
    return tl.sum(tl.where(k == index, values, 0.0), 1)


@triton.jit
def _ramp(value, LOW: tl.constexpr, HIGH: tl.constexpr):
    share = (value - LOW) * (1 / (HIGH - LOW))
    return tl.minimum(tl.where(share > 0, share, 0.0), 1.0)
