"""A small separable filter, applied down a strip of one vector's width without leaving registers."""

from functools import reduce
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._vectors.emitting import I64, load, pointer, repeated, store
from partwise._vectors.reals import REALS, WIDTH, multiply_add

# The most taps of a term. A Gaussian of sigma 1.8 fits; a wider one is cut into squares.
SPAN = 14
# From this many taps a sum is kept in two parts, so that fewer additions wait for one another.
_SPLIT_FROM = 6


@intrinsic
def add_term(_: Any, planes: Any, place: Any, taps: Any, term: Any, sums: Any, rows: Any) -> Any:
    """sums[target, y, x] += sum_ij taps[t, 0, i] taps[t, 1, j] planes[source, top + y + i, left + x + j]

    for y < `rows` and x < WIDTH. `place` is (source, top, left). `term` is (t, target, length), and
    i and j run to that length, which is at most SPAN. All arrays are contiguous float32.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def at(argument: int, *index: Any) -> Any:
            return pointer(context, builder, signature.args[argument], values[argument], *index)

        index, target, length = cgutils.unpack_tuple(builder, values[3])
        origin = at(0, *cgutils.unpack_tuple(builder, values[1]))
        shape = context.make_array(signature.args[0])(context, builder, values[0]).shape
        pitch, strip = builder.extract_value(shape, 2), at(4, target, I64(0), I64(0))

        def weighted(weights: list[Any], lines: list[Any], total: Any = None) -> Any:
            for weight, line in zip(weights, lines, strict=True):
                if total is None:
                    total = builder.fmul(weight, line)
                else:
                    total = multiply_add(builder, weight, line, total)
            return total

        def emit(count: int) -> None:
            vertical, horizontal = (
                [
                    repeated(builder, builder.load(at(2, index, I64(axis), I64(n))), REALS)
                    for n in range(count)
                ]
                for axis in (0, 1)
            )

            def across(row: Any) -> Any:
                start = builder.gep(origin, [builder.mul(row, pitch)])
                lines = [load(builder, builder.gep(start, [I64(n)]), REALS) for n in range(count)]
                parts = 2 if count >= _SPLIT_FROM else 1
                halves = (weighted(horizontal[n::parts], lines[n::parts]) for n in range(parts))
                return reduce(builder.fadd, halves)

            # The rows that have had their horizontal pass, oldest first.
            held = [cgutils.alloca_once_value(builder, across(I64(n))) for n in range(count - 1)]
            with cgutils.for_range(builder, values[5]) as y:
                lines = [*map(builder.load, held), across(builder.add(y.index, I64(count - 1)))]
                address = builder.gep(strip, [builder.mul(y.index, I64(WIDTH))])
                store(builder, weighted(vertical, lines, load(builder, address, REALS)), address)
                for line, register in zip(lines[1:], held, strict=True):
                    builder.store(line, register)

        done = builder.append_basic_block()
        switch = builder.switch(length, done)
        for count in range(1, SPAN + 1):
            case = builder.append_basic_block()
            switch.add_case(I64(count), case)
            builder.position_at_end(case)
            emit(count)
            builder.branch(done)
        builder.position_at_end(done)

    triple = types.UniTuple(types.int64, 3)
    return types.void(planes, triple, taps, triple, sums, types.int64), build
