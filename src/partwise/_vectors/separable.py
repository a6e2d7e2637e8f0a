"""A small separable filter, applied down a strip of one vector's width without leaving registers."""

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
def add_term(_: Any, plane: Any, place: Any, taps: Any, term: Any, sums: Any) -> Any:
    """Add the correlation of a plane with one term's taps to the (rows, WIDTH) `sums[strip]`.

    The term's first tap lies at `place` in the plane. `term` is (t, strip, length), and taps[t, 0]
    and taps[t, 1] are the vertical and the horizontal taps, of which `length` count. The first
    horizontal one is taken to be 1, which saves a product. All arrays are contiguous float32.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def at(argument: int, *index: Any) -> Any:
            return pointer(context, builder, signature.args[argument], values[argument], *index)

        index, strip, length = cgutils.unpack_tuple(builder, values[3])
        origin = at(0, *cgutils.unpack_tuple(builder, values[1]))
        pitch, rows = (
            builder.extract_value(context.make_array(kind)(context, builder, value).shape, 1)
            for kind, value in ((plane, values[0]), (sums, values[4]))
        )
        totals = at(4, strip, I64(0), I64(0))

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
                half = count // 2 if count >= _SPLIT_FROM else count
                total = weighted(horizontal[1:half], lines[1:half], lines[0])
                rest = weighted(horizontal[half:], lines[half:])
                return total if rest is None else builder.fadd(total, rest)

            # The rows that have had their horizontal pass, oldest first.
            held = [cgutils.alloca_once_value(builder, across(I64(n))) for n in range(count - 1)]
            with cgutils.for_range(builder, rows) as y:
                lines = [*map(builder.load, held), across(builder.add(y.index, I64(count - 1)))]
                address = builder.gep(totals, [builder.mul(y.index, I64(WIDTH))])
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

    pair, triple = (types.UniTuple(types.int64, count) for count in (2, 3))
    return types.void(plane, pair, taps, triple, sums), build
