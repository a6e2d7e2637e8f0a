"""Separable inference on the CPU: each term is two 1-D passes over a tile in the cache."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise._scratch import scratch
from partwise._simd import inlined_kernel, kernel
from partwise._simd.reals import WIDTH, Reals
from partwise._simd.separable import BLOCK, SWEEP, add_across, add_down, fill_rows, open_across
from partwise._simd.strips import QUAD
from partwise.nn._arrays import Images, as_images, empty_tensor, is_channels_last
from partwise.nn._costs import separable_cost
from partwise.nn._filters import Filters
from partwise.nn._geometry import Pair
from partwise.nn._strips import Integers, Tiling, find_corners, stage, tiling_of, write
from partwise.nn._terms import trimmed
from partwise.nn._workers import parallel_for

# The channels of a channels-last input that are staged together, a multiple of QUAD. More use more
# of each cache line that is fetched, until their grid outgrows the L2 cache.
_DEPTH = 16


class _Table(NamedTuple):
    """The terms in the order of their input channels, so that each is staged once."""

    first_terms: Integers  # (in + 1,): where each input channel's terms begin
    places: Integers  # (terms, 5): target, top, left, and the vertical and horizontal lengths
    taps: Reals  # (terms, 2, span): vertical, horizontal
    biases: Reals  # (out,)


class _Plan(NamedTuple):
    """A job is one tile, for a bundle of as many groups as fill the staged channels."""

    tiling: Tiling
    bundles: int
    channels: Pair  # the inputs and the outputs of a bundle
    zeros: Pair


class _Room(NamedTuple):
    """One thread's grids, of shape (channel, row, column, WIDTH)."""

    staged: Reals
    passed: Reals  # one term's horizontal pass
    sums: Reals


class Separable:
    """Vector kernels in float32, on as many threads as PyTorch uses. It keeps the layout."""

    name = "separable"

    def __init__(self, filters: Filters, dtype: torch.dtype) -> None:
        self._filters = filters
        self._terms, self._lengths = trimmed(filters)

    def cost(self, batch: int, height: int, width: int) -> float:
        geometry = self._filters.geometry
        tiling = tiling_of(batch, geometry.output_size(height, width), geometry.stride)
        staged = (tiling.rows + self._reach[0] - 1) * (BLOCK + self._reach[1] - 1)
        return separable_cost(geometry, self._lengths, tiling.tiles, tiling.rows, staged)

    def __call__(self, input: Tensor) -> Tensor:
        geometry, table, channels_last = (
            self._filters.geometry,
            self._table,
            is_channels_last(input),
        )
        size = geometry.output_size(*input.shape[2:])
        extended, zeros = geometry.extend(input.detach())
        output = empty_tensor((len(input), geometry.out_channels, *size), channels_last)
        images, results = (as_images(each, channels_last) for each in (extended, output))

        tiling, depth = tiling_of(len(input), size, geometry.stride), _DEPTH if channels_last else 1
        inputs, outputs = (n // geometry.groups for n in (images.shape[1], results.shape[1]))
        groups = min(math.ceil(depth / inputs), geometry.groups)
        bundles, channels = math.ceil(geometry.groups / groups), (groups * inputs, groups * outputs)
        plan = _Plan(tiling, bundles, channels, zeros)
        rows, columns = tiling.rows + self._reach[0] - 1, BLOCK + self._reach[1] - 1
        columns += 0 if channels_last else -columns % QUAD
        shapes = (depth, rows, columns), (1, rows, BLOCK), (channels[1], tiling.rows, BLOCK)

        def work(start: int, stop: int) -> None:
            grids = (
                scratch(f"separable.{name}", (*shape, WIDTH), np.float32)
                for name, shape in zip(_Room._fields, shapes, strict=True)
            )
            _convolve(images, table, plan, _Room(*grids), results, start, stop)

        parallel_for(work, tiling.tiles * bundles)
        return output.to(input.dtype)

    @cached_property
    def _reach(self) -> list[int]:
        """The rows and the columns of the window that any term reads."""
        starts = torch.stack([self._terms.top, self._terms.left], dim=1)
        return [max(ends, default=1) for ends in (starts + self._lengths).T.tolist()]

    @cached_property
    def _table(self) -> _Table:
        geometry, terms = self._filters.geometry, self._terms
        order = terms.source.argsort(stable=True)
        lead = terms.horizontal[:, :1]
        taps = torch.stack([terms.vertical * lead, terms.horizontal / lead], dim=1)
        return _Table(
            torch.searchsorted(terms.source[order], torch.arange(geometry.in_channels + 1)).numpy(),
            torch.column_stack([terms.target, terms.top, terms.left, self._lengths])[order].numpy(),
            taps[order].numpy(),
            self._filters.biases(),
        )


@kernel
def _convolve(
    images: Images, table: _Table, plan: _Plan, room: _Room, output: Images, start: int, stop: int
) -> None:
    """Do a range of jobs, which are numbered by tile and bundle."""
    sums, (inputs, outputs), zeros = room.sums, plan.channels, plan.zeros
    corners = np.empty((3, WIDTH), np.int64)
    starts, lefts = np.empty(WIDTH, np.int64), np.empty(WIDTH, np.int32)
    for job in range(start, stop):
        tile, bundle = divmod(job, plan.bundles)
        find_corners(plan.tiling, tile, corners)
        # Beyond these rows of the grid, every strip has only padding.
        highest, lowest = corners[1].min() - zeros[0], corners[1].max() - zeros[0]
        rows = max(-lowest, 0), min(images.shape[2] - highest, room.staged.shape[1])
        targets = bundle * outputs, min((bundle + 1) * outputs, output.shape[1])
        for target in range(*targets):
            fill_rows(sums, (target - targets[0], 0), sums.shape[1], table.biases[target])
        for source in range(bundle * inputs, min((bundle + 1) * inputs, images.shape[1])):
            channel = (source - bundle * inputs) % len(room.staged)
            if channel == 0:
                stage(images, source, corners, zeros, rows, room.staged, starts, lefts)
            terms = table.first_terms[source], table.first_terms[source + 1]
            _add_terms(table.places, table.taps, terms, room, channel, rows, targets[0])
        top: Any = np.int64(0)  # a literal would compile a second `write`
        write(sums, targets, corners, top, plan.tiling.stride, output, starts, lefts)


@kernel
def _add_terms(
    places: Integers, taps: Reals, terms: Pair, room: _Room, channel: int, rows: Pair, base: int
) -> None:
    """Add a range of terms, which read one staged channel, to the sums of the targets from `base`.

    The grid holds a range of `rows`, and the others count as zero.
    """
    staged, passed, sums = room
    for t in range(*terms):
        target, top, left = places[t, 0] - base, places[t, 1], places[t, 2]
        down, across = places[t, 3], places[t, 4]
        needed = sums.shape[1] + down - 1
        first = min(max(rows[0] - top, 0), needed)
        live = min(max(rows[1] - top, first), needed) - first
        fill_rows(passed, (0, 0), first, np.float32(0))
        fill_rows(passed, (0, first + live), needed - first - live, np.float32(0))

        row, to, count = top + first - rows[0], (0, first), _next_sweep(across - 1)
        open_across(staged, (channel, row, left), taps, (t, 1, 1), count, passed, to, live)
        done = 1 + count
        while done < across:
            start, count = (channel, row, left + done), _next_sweep(across - done)
            add_across(staged, start, taps, (t, 1, done), count, passed, to, live)
            done += count

        done, to = 0, (target, 0)
        while done < down:
            count = _next_sweep(down - done)
            add_down(passed, (0, done, 0), taps, (t, 0, done), count, sums, to, sums.shape[1])
            done += count


@inlined_kernel
def _next_sweep(taps: int) -> int:
    """How many of the remaining taps to take. A sweep of very few would be bound by its loads."""
    return taps if taps <= SWEEP else min((taps + 1) // 2, SWEEP)
