"""1-D filters over grids of vectors, in which each lane is a strip of image of its own.

Neighbouring pixels are then neighbouring vectors along both axes. Every load is aligned, and
serves all the taps that need it. Arrays are contiguous float32, with WIDTH lanes on the last axis.
"""

from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import I64, addresses, load, repeated, store
from partwise._simd.reals import REALS, WIDTH, multiply_add

# The outputs that are summed at once, and the columns of a strip. Fewer would leave the
# multipliers waiting for their last results.
BLOCK = 8
# The most products an output in one sweep. With the sums and one input, they fill 16 registers.
SWEEP = 7


@intrinsic
def fill_rows(_: Any, out: Any, to: Any, rows: Any, value: Any) -> Any:
    """Fill `rows` rows of a (grid, row, BLOCK, WIDTH) array, from the (grid, row) `to` on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at, line = (
            addresses(context, builder, signature, values),
            repeated(builder, values[3], REALS),
        )
        grid, first = cgutils.unpack_tuple(builder, values[1])
        with cgutils.for_range(builder, values[2]) as loop:
            for x in range(BLOCK):
                store(builder, line, at(0, grid, builder.add(first, loop.index), I64(x), I64(0)))

    return types.void(out, types.UniTuple(types.int64, 2), types.int64, types.float32), build


def _sweep(down: bool, opening: bool) -> Any:
    @intrinsic
    def sweep(
        _: Any,
        source: Any,
        start: Any,
        taps: Any,
        first: Any,
        count: Any,
        out: Any,
        to: Any,
        rows: Any,
    ) -> Any:
        """Add a 1-D correlation to `rows` rows of a (grid, row, BLOCK, WIDTH) `out`.

        `start` is the (grid, row, column) under the first tap, and `to` the (grid, row) of its
        output. There are `count` taps, SWEEP at most, from the index `first` on.

        A sweep down takes whole blocks of rows, from a source that is BLOCK columns wide. An
        opening sweep overwrites `out`, and has one more tap in front of those. That is taken to
        be 1, which saves a product.
        """

        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            at = addresses(context, builder, signature, values)
            origin = at(0, *cgutils.unpack_tuple(builder, values[1]), I64(0))
            target = at(5, *cgutils.unpack_tuple(builder, values[6]), I64(0), I64(0))
            tap = at(2, *cgutils.unpack_tuple(builder, values[3]))
            shape = context.make_array(source)(context, builder, values[0]).shape
            pitch, step = builder.extract_value(shape, 2), BLOCK if down else 1

            def run_at(base: Any, vector: Any, length: int) -> list[Any]:
                base = builder.gep(base, [builder.mul(vector, I64(WIDTH))])
                return [builder.gep(base, [I64(n * step * WIDTH)]) for n in range(length)]

            def emit(size: int) -> None:
                scalars = (builder.load(builder.gep(tap, [I64(n)])) for n in range(size))
                weights = [repeated(builder, scalar, REALS) for scalar in scalars]
                # A turn does one row, or one column of a block of rows.
                with cgutils.for_range(builder, values[7]) as loop:
                    if down:
                        row = builder.and_(loop.index, I64(-BLOCK))
                        read = written = builder.add(loop.index, builder.mul(row, I64(BLOCK - 1)))
                    else:
                        read, written = (builder.mul(loop.index, n) for n in (pitch, I64(BLOCK)))
                    inputs = run_at(origin, read, BLOCK + size - 1 + opening)
                    outputs = run_at(target, written, BLOCK)
                    totals = [] if opening else [load(builder, each, REALS) for each in outputs]
                    totals = correlated(builder, weights, inputs, totals)
                    for total, address in zip(totals, outputs, strict=True):
                        store(builder, total, address)

            for size in each_size(builder, values[4], range(0 if opening else 1, SWEEP + 1)):
                emit(size)

        pair, triple = (types.UniTuple(types.int64, count) for count in (2, 3))
        return types.void(source, triple, taps, triple, types.int64, out, pair, types.int64), build

    return sweep


def each_size(builder: Any, count: Any, sizes: range) -> Iterator[int]:
    """Switch on `count`. What the caller emits for each size is that size's case."""
    done = builder.append_basic_block()
    switch = builder.switch(count, done)
    for size in sizes:
        case = builder.append_basic_block()
        switch.add_case(I64(size), case)
        builder.position_at_end(case)
        yield size
        builder.branch(done)
    builder.position_at_end(done)


def correlated(builder: Any, weights: list[Any], inputs: list[Any], totals: list[Any]) -> list[Any]:
    """BLOCK `totals` plus the correlation of the vectors at `inputs`, each of which is loaded once.

    With no totals, the weights follow a first one of 1.
    """
    totals, first_tap = list(totals), 0 if totals else 1
    for position, address in enumerate(inputs):
        line = load(builder, address, REALS)
        for tap, weight in enumerate(weights, first_tap):
            if 0 <= (n := position - tap) < BLOCK:
                totals[n] = multiply_add(builder, weight, line, totals[n])
        if len(totals) < BLOCK:
            totals.append(line)
    return totals


open_across = _sweep(down=False, opening=True)
add_across = _sweep(down=False, opening=False)
add_down = _sweep(down=True, opening=False)
