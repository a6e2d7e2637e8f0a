"""Two-dimensional Fourier transforms as products with small matrices, channels innermost.

Along an axis with an even period P, the frequencies are w_k = 2 pi (k + 1/2) / P for k < P / 2.
The half step leaves no frequency that is its own conjugate, so all are treated alike. It flips the
sign of whatever wraps round, and the period is chosen so that only zeros do.

A *basis* is the (P, positions) matrix whose rows are cos(w_k p) and sin(w_k p) in turn. *Spectra*
are (frequency, item, 2 * channels): real parts, then imaginary ones, of sum_p map(p) exp(i w . p).
Each pair of a vertical and a horizontal frequency gives two, (w_y, w_x) and (w_y, -w_x).
"""

from functools import lru_cache
from typing import Any

import numpy as np

from partwise._scratch import scratch
from partwise._simd import inlined_kernel, kernel
from partwise._simd.reals import Reals, butterfly, multiply, scaled_copy
from partwise.nn._workers import parallel_for

Bases = tuple[Reals, Reals]


@lru_cache(maxsize=64)
def basis(period: int, first: int, step: int, count: int) -> Reals:
    """For the positions `first`, `first + step` and so on."""
    frequencies = 2 * np.pi * (np.arange(period // 2) + 0.5) / period
    angles = np.outer(frequencies, first + step * np.arange(count))
    rows = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return rows.reshape(period, count).astype(np.float32)


def to_spectra(maps: Reals, bases: Bases, spectra: Reals) -> Reals:
    """Fill and return `spectra`, from contiguous (item, y, x, channel) maps."""

    def work(start: int, stop: int) -> None:
        _to_spectra(maps, *bases, spectra, *_buffers(bases, maps.shape[3]), start, stop)

    parallel_for(work, len(maps))
    return spectra


def from_spectra(spectra: Reals, bases: Bases, offsets: Reals, maps: Reals) -> Reals:
    """Fill and return `maps`: the inverse of `to_spectra`, plus an offset for each channel."""
    down, across = bases
    inverse = np.ascontiguousarray(down.T / len(spectra)), np.ascontiguousarray(across.T)
    row_offsets = np.tile(offsets, maps.shape[2])

    def work(start: int, stop: int) -> None:
        _from_spectra(
            spectra, *inverse, row_offsets, maps, *_buffers(bases, len(offsets)), start, stop
        )

    parallel_for(work, len(maps))
    return maps


def mix(spectra: Reals, filters: Reals, conjugate: bool, out: Reals) -> Reals:
    """At each frequency, the complex product (item, in) @ (in, out). Fills and returns `out`."""

    def work(start: int, stop: int) -> None:
        block = scratch("spectra.block", (spectra.shape[2], out.shape[2]), np.float32)
        _mix(spectra, filters, np.float32(-1 if conjugate else 1), out, block, start, stop)

    parallel_for(work, len(spectra))
    return out


def correlate(first: Reals, second: Reals, out: Reals) -> Reals:
    """At each frequency, first.T @ conj(second), which sums over the items."""

    def work(start: int, stop: int) -> None:
        block = scratch("spectra.block", (2 * second.shape[1], second.shape[2]), np.float32)
        _correlate(first, second, out, block, start, stop)

    parallel_for(work, len(first))
    return out


def _buffers(bases: Bases, channels: int) -> tuple[Reals, Reals]:
    """Scratch for one item after its vertical pass, and for a cosine and a sine row after both."""
    (rows, _), (columns, width) = (each.shape for each in bases)
    return (
        scratch("spectra.half", (rows, width, channels), np.float32),
        scratch("spectra.pair", (2, columns, channels), np.float32),
    )


@kernel
def _to_spectra(
    maps: Reals,
    down: Reals,
    across: Reals,
    spectra: Reals,
    half: Reals,
    pair: Reals,
    start: int,
    stop: int,
) -> None:
    columns, channels = len(across), maps.shape[3]
    for item in range(start, stop):
        multiply(down, maps[item].reshape(maps.shape[1], -1), half.reshape(len(down), -1))
        for row in range(len(down) // 2):
            multiply(across, half[2 * row], pair[0])
            multiply(across, half[2 * row + 1], pair[1])
            for x in range(0, columns, 2):
                f = row * columns + x
                # cos cos -+ sin sin are real parts, and sin cos +- cos sin imaginary ones.
                same, opposite = (f, item, 0), (f + 1, item, 0)
                butterfly(pair, (0, x, 0), (1, x + 1, 0), spectra, opposite, same, channels)
                same, opposite = (f, item, channels), (f + 1, item, channels)
                butterfly(pair, (1, x, 0), (0, x + 1, 0), spectra, same, opposite, channels)


@kernel
def _from_spectra(
    spectra: Reals,
    down: Reals,
    across: Reals,
    offsets: Reals,
    maps: Reals,
    half: Reals,
    pair: Reals,
    start: int,
    stop: int,
) -> None:
    columns, channels = across.shape[1], maps.shape[3]
    for item in range(start, stop):
        for row in range(len(half) // 2):
            for x in range(0, columns, 2):
                f = row * columns + x
                same, opposite = (f, item, 0), (f + 1, item, 0)
                butterfly(spectra, opposite, same, pair, (0, x, 0), (1, x + 1, 0), channels)
                same, opposite = (f, item, channels), (f + 1, item, channels)
                butterfly(spectra, same, opposite, pair, (1, x, 0), (0, x + 1, 0), channels)
            multiply(across, pair[0], half[2 * row])
            multiply(across, pair[1], half[2 * row + 1])
        rows = maps[item].reshape(len(down), -1)
        multiply(down, half.reshape(len(half), -1), rows)
        for y in range(len(rows)):
            for x in range(len(offsets)):
                rows[y, x] += offsets[x]


@kernel
def _mix(
    spectra: Reals, filters: Reals, sign: Any, out: Reals, block: Reals, start: int, stop: int
) -> None:
    inputs = filters.shape[1]
    for f in range(start, stop):
        for i in range(inputs):
            _write_real_form(filters, f, i, sign, block, i, inputs + i)
        multiply(spectra[f], block, out[f])


@kernel
def _correlate(
    first: Reals, second: Reals, out: Reals, block: Reals, start: int, stop: int
) -> None:
    items = first.shape[1]
    for f in range(start, stop):
        for i in range(items):
            _write_real_form(second, f, i, np.float32(-1), block, 2 * i, 2 * i + 1)
        multiply(first[f].reshape(2 * items, -1).T, block, out[f])


@inlined_kernel
def _write_real_form(
    spectra: Reals, f: int, item: int, sign: Any, block: Reals, real: int, imaginary: int
) -> None:
    """Write the rows [a, b] and [-b, a]: the real matrix that multiplies by a + ib."""
    count, one = block.shape[1] // 2, np.float32(1)
    a, b = (f, item, 0), (f, item, count)
    scaled_copy(spectra, a, one, block, (real, 0), count)
    scaled_copy(spectra, b, sign, block, (real, count), count)
    scaled_copy(spectra, b, -sign, block, (imaginary, 0), count)
    scaled_copy(spectra, a, one, block, (imaginary, count), count)
