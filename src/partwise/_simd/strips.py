"""Transposes between images and grids of vectors, in which each lane is a strip of image.

An image is a flat float32 array. A grid is a contiguous (channel, row, column, WIDTH) one. Values
move in runs of QUAD, which lie along a row, or across the channels of a channels-last pixel.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import I32, I64, addresses, load, repeated, shuffle, store
from partwise._simd.reals import REALS, WIDTH, prefetch

# Vector registers of every width shuffle fastest within groups of this many lanes.
QUAD = 4

_RUN = ir.VectorType(ir.FloatType(), QUAD)
_INTEGERS = ir.VectorType(I32, WIDTH)
_PAIR = types.UniTuple(types.int64, 2)


def _transposed(builder: Any, lines: list[Any]) -> list[Any]:
    """Transpose the square that QUAD vectors have in each group of QUAD lanes."""

    def mixed(first: Any, second: Any, *order: int) -> Any:
        lanes = [n // QUAD * WIDTH + n % QUAD for n in order]
        return shuffle(
            builder, first, second, [g + n for g in range(0, WIDTH, QUAD) for n in lanes]
        )

    low, high = (
        [mixed(*pair, n, n + 4, n + 1, n + 5) for pair in (lines[:2], lines[2:])] for n in (0, 2)
    )
    return [mixed(*half, n, n + 1, n + 4, n + 5) for half in (low, high) for n in (0, 2)]


def _joined(builder: Any, runs: list[Any]) -> Any:
    if len(runs) == 1:
        return runs[0]
    first, second = (
        _joined(builder, runs[: len(runs) // 2]),
        _joined(builder, runs[len(runs) // 2 :]),
    )
    return shuffle(builder, first, second, range(QUAD * len(runs)))


@contextmanager
def _each_square(
    context: Any, builder: Any, signature: Any, values: Any, channels_last: bool
) -> Iterator[tuple[list[Any], list[Any], Any]]:
    """Loop over a row. Gives the addresses of WIDTH runs and QUAD vectors, and their column."""
    at = addresses(context, builder, signature, values)
    (channel, row), (channels, columns) = (cgutils.unpack_tuple(builder, values[n]) for n in (4, 5))
    starts = [at(0, builder.load(at(1, I64(lane)))) for lane in range(WIDTH)]
    step, ahead = cgutils.unpack_tuple(builder, values[2])
    outer, inner = (columns, channels) if channels_last else (channels, columns)
    with cgutils.for_range(builder, outer) as loop:
        origins = [builder.gep(start, [builder.mul(loop.index, step)]) for start in starts]
        for origin in origins:
            prefetch(builder, builder.gep(origin, [ahead]))
        with cgutils.for_range_slice(builder, I64(0), inner, I64(QUAD)) as (first, _):
            run = [builder.add(first, I64(n)) for n in range(QUAD)]
            places = [(n, loop.index) if channels_last else (loop.index, n) for n in run]
            yield (
                [builder.gep(origin, [first]) for origin in origins],
                [at(3, builder.add(channel, c), row, x, I64(0)) for c, x in places],
                loop.index if channels_last else first,
            )


def _reader(channels_last: bool) -> Any:
    @intrinsic
    def read(
        _: Any,
        image: Any,
        starts: Any,
        steps: Any,
        grid: Any,
        to: Any,
        counts: Any,
        lefts: Any,
        width: Any,
    ) -> Any:
        """Fill `counts` (channels, columns) of a grid's row, from its (channel, row) `to` on.

        Lane n reads from `image[starts[n]]` on. The runs' axis is contiguous and has a whole number
        of them. `steps` has the other axis's step, and how far ahead to fetch into the cache. A
        lane gets zeros in each column x for which the int32 `lefts[n] + x` is outside
        `range(width)`, but it reads there all the same.
        """

        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            def lanes(value: Any) -> Any:
                return repeated(builder, builder.trunc(value, I32), _INTEGERS)

            at = addresses(context, builder, signature, values)
            left, limit = load(builder, at(6, I64(0)), _INTEGERS), lanes(values[7])
            with _each_square(context, builder, signature, values, channels_last) as square:
                runs = [load(builder, address, _RUN) for address in square[0]]
                lines = _transposed(builder, [_joined(builder, runs[n::QUAD]) for n in range(QUAD)])
                x = builder.add(left, lanes(square[2]))
                for n, (line, address) in enumerate(zip(lines, square[1], strict=True)):
                    column = x if channels_last else builder.add(x, _INTEGERS([n] * WIDTH))
                    inside = builder.icmp_unsigned("<", column, limit)
                    store(builder, builder.select(inside, line, ir.Constant(REALS, None)), address)

        return types.void(image, starts, _PAIR, grid, _PAIR, _PAIR, lefts, types.int64), build

    return read


def _writer(channels_last: bool) -> Any:
    @intrinsic
    def write(
        _: Any,
        image: Any,
        starts: Any,
        steps: Any,
        grid: Any,
        to: Any,
        counts: Any,
        lefts: Any,
        width: Any,
    ) -> Any:
        """The reverse of reading. It leaves out each run that does not end within the width."""

        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            at = addresses(context, builder, signature, values)
            limit = builder.sub(values[7], I64(1 if channels_last else QUAD))
            with _each_square(context, builder, signature, values, channels_last) as square:
                lines = _transposed(builder, [load(builder, each, REALS) for each in square[1]])
                furthest = builder.trunc(builder.sub(limit, square[2]), I32)
                for lane, address in enumerate(square[0]):
                    line, first = lines[lane % QUAD], lane // QUAD * QUAD
                    inside = builder.icmp_signed("<=", builder.load(at(6, I64(lane))), furthest)
                    with builder.if_then(inside, likely=True):
                        run = shuffle(builder, line, line, range(first, first + QUAD))
                        store(builder, run, address)

        return types.void(image, starts, _PAIR, grid, _PAIR, _PAIR, lefts, types.int64), build

    return write


read_planar, read_channels_last = _reader(False), _reader(True)
write_planar, write_channels_last = _writer(False), _writer(True)
