"""Small separable filters, applied down a strip one vector wide without leaving the registers."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import I64, addresses, load, repeated, store
from partwise._simd.reals import REALS, WIDTH, multiply_add

# The most taps of a term. A Gaussian of sigma 1.8 fits; a wider one is cut into squares.
SPAN = 14
# Short terms are bound by their loads, so two that read the same pixels are computed together.
# This is the most taps at which such a pair fits in the registers.
PAIRED_SPAN = 5 if WIDTH == 16 else 3
# From this many taps a sum has two accumulators, which hide the latency of the additions.
_SPLIT_FROM = 6


@intrinsic
def add_terms(_: Any, plane: Any, place: Any, taps: Any, term: Any, sums: Any, strips: Any) -> Any:
    """Add the correlation of a plane with a term's taps to the (rows, WIDTH) `sums[strips[0]]`.

    `term` is (t, length, count). taps[t, 0] and taps[t, 1] are the vertical and the horizontal
    taps, of which `length` are read, and the first lies at `place` in the plane. The first
    horizontal one is taken to be 1, which saves a product. With a count of 2, term t + 1 has the
    same place and length and goes to `sums[strips[1]]`. All arrays are contiguous float32.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        first, length, count = cgutils.unpack_tuple(builder, values[3])
        origin = at(0, *cgutils.unpack_tuple(builder, values[1]))
        targets = [at(4, n, I64(0), I64(0)) for n in cgutils.unpack_tuple(builder, values[5])]
        pitch, rows = (
            builder.extract_value(context.make_array(kind)(context, builder, value).shape, 1)
            for kind, value in ((plane, values[0]), (sums, values[4]))
        )

        def weights(member: int, axis: int, size: int) -> list[Any]:
            start = at(2, builder.add(first, I64(member)), I64(axis), I64(0))
            scalars = (builder.load(builder.gep(start, [I64(n)])) for n in range(size))
            return [repeated(builder, scalar, REALS) for scalar in scalars]

        def emit(size: int, members: int) -> None:
            verticals = [weights(member, 0, size) for member in range(members)]
            horizontals = [weights(member, 1, size) for member in range(members)]

            def across(row: Any) -> list[Any]:
                start = builder.gep(origin, [builder.mul(row, pitch)])
                lines = [load(builder, builder.gep(start, [I64(n)]), REALS) for n in range(size)]
                return [_horizontal_pass(builder, each, lines) for each in horizontals]

            # For each term, the rows that have had their horizontal pass, oldest first.
            early = [across(I64(row)) for row in range(size - 1)]
            held = [
                [cgutils.alloca_once_value(builder, row[m]) for row in early]
                for m in range(members)
            ]
            with cgutils.for_range(builder, rows) as y:
                for m, newest in enumerate(across(builder.add(y.index, I64(size - 1)))):
                    lines = [*map(builder.load, held[m]), newest]
                    address = builder.gep(targets[m], [builder.mul(y.index, I64(WIDTH))])
                    total = _weighted(builder, verticals[m], lines, load(builder, address, REALS))
                    store(builder, total, address)
                    for line, register in zip(lines[1:], held[m], strict=True):
                        builder.store(line, register)

        done = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(count, I64(SPAN)), length), done)
        for members, longest in ((1, SPAN), (2, PAIRED_SPAN)):
            for size in range(1, longest + 1):
                case = builder.append_basic_block()
                switch.add_case(I64(members * SPAN + size), case)
                builder.position_at_end(case)
                emit(size, members)
                builder.branch(done)
        builder.position_at_end(done)

    pair, triple = (types.UniTuple(types.int64, count) for count in (2, 3))
    return types.void(plane, pair, taps, triple, sums, pair), build


def _horizontal_pass(builder: Any, weights: list[Any], lines: list[Any]) -> Any:
    half = len(lines) // 2 if len(lines) >= _SPLIT_FROM else len(lines)
    total = _weighted(builder, weights[1:half], lines[1:half], lines[0])
    if half == len(lines):
        return total
    rest = builder.fmul(weights[half], lines[half])
    return builder.fadd(total, _weighted(builder, weights[half + 1 :], lines[half + 1 :], rest))


def _weighted(builder: Any, weights: list[Any], lines: list[Any], total: Any) -> Any:
    for weight, line in zip(weights, lines, strict=True):
        total = multiply_add(builder, weight, line, total)
    return total
