"""The inner loops of the bottom-up pass. All arrays are C-contiguous."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import (
    I8,
    I16,
    I64,
    LANES,
    addresses,
    load,
    maximum,
    prefetch,
    repeated,
    saturated,
    shuffle,
    store,
)

# The places that one block writes.
RUN = 4 * LANES
# The rows that one call of `transpose_block` reads.
TALL = 2 * LANES
# It asks for the rows this far on to be cached.
AHEAD = 4 * TALL


@intrinsic
def transpose_block(_: Any, source: Any, row: Any, column: Any, out: Any) -> Any:
    """Copy the TALL x LANES block at (row, column) of an int8 matrix to (column, row) of `out`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        half, line = LANES // 2, ir.VectorType(I8, LANES)
        rows = [
            load(builder, at(0, builder.add(values[1], I64(r)), values[2]), line)
            for r in range(TALL)
        ]
        # The processor does not foresee reads that go down columns. This is a later block's share.
        ahead = builder.add(
            builder.add(values[1], I64(AHEAD)), builder.udiv(values[2], I64(LANES // 4))
        )
        for r in range(4):
            for c in 0, 64:
                prefetch(builder, at(0, builder.add(ahead, I64(r)), I64(c)))
        # Two square blocks side by side, since shuffles are cheap within each half of a vector.
        lines = [shuffle(builder, rows[r], rows[r + LANES], range(TALL)) for r in range(LANES)]
        zipped = [
            [b + first + i + side for b in (0, LANES) for i in range(half) for side in (0, TALL)]
            for first in (0, half)
        ]
        # Zipping line i with line i + 8 rotates the bits of an entry's (row, column) by one.
        for _ in range(half.bit_length()):
            lines = [
                shuffle(builder, lines[r], lines[r + half], order)
                for r in range(half)
                for order in zipped
            ]
        for r, value in enumerate(lines):
            store(builder, value, at(3, builder.add(values[2], I64(r)), values[1]))

    return types.void(source, types.int64, types.int64, out), build


def _spreading(stride: int) -> Any:
    @intrinsic
    def block(_: Any, source: Any, start: Any, pitch: Any, costs: Any, out: Any, place: Any) -> Any:
        """out[place + i] = max_d source[start + i * stride + d * pitch] - costs[d], for RUN of i.

        The maps have one type. `costs` are int16, and the least is 0. With a stride of 2 they are
        taken in pairs, so their count must be even, and `pitch` 1.
        """

        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            at, bits = addresses(context, builder, signature, values), source.dtype.bitwidth
            line = ir.VectorType(ir.IntType(bits), stride * RUN)
            lowest = ir.Constant(line, [-(2 ** (bits - 1))] * line.count)
            # Bytes are made unsigned, so that any cost can be taken off, as far as zero.
            best = cgutils.alloca_once_value(
                builder, ir.Constant(line, None) if bits == 8 else lowest
            )
            count = context.make_array(costs)(context, builder, values[3]).nitems
            with cgutils.for_range_slice(builder, I64(0), count, I64(stride)) as (d, _):
                read = load(builder, at(0, builder.add(values[1], builder.mul(d, values[2]))), line)
                some = _as_wide(builder, load(builder, at(3, d), ir.VectorType(I16, stride)), bits)
                every = shuffle(builder, some, some, list(range(stride)) * RUN)
                if bits == 8:
                    term, old = (
                        saturated(builder, "usub", builder.xor(read, lowest), every),
                        builder.load(best),
                    )
                    builder.store(
                        builder.select(builder.icmp_unsigned(">", term, old), term, old), best
                    )
                else:
                    builder.store(
                        maximum(builder, builder.sub(read, every), builder.load(best)), best
                    )
            made = builder.xor(builder.load(best), lowest) if bits == 8 else builder.load(best)
            if stride == 2:
                pairs = ir.VectorType(ir.IntType(2 * bits), RUN)
                others = builder.lshr(
                    builder.bitcast(made, pairs), ir.Constant(pairs, [bits] * RUN)
                )
                made = builder.bitcast(maximum(builder, made, builder.bitcast(others, line)), pairs)
                made = builder.trunc(made, ir.VectorType(line.element, RUN))
            store(builder, made, at(4, values[5]))

        return types.void(source, types.int64, types.int64, costs, out, types.int64), build

    return block


spread_block, halving_spread_block = _spreading(1), _spreading(2)


def _as_wide(builder: Any, costs: Any, bits: int) -> Any:
    line = ir.VectorType(ir.IntType(bits), costs.type.count)
    if bits > 8:
        return builder.sext(costs, line)
    most = ir.Constant(costs.type, [255] * line.count)
    return builder.trunc(builder.select(builder.icmp_signed("<", costs, most), costs, most), line)


def _summing(hidden: int | None) -> Any:
    """For so many hidden children, whose gains then stay in registers; or for any number."""

    @intrinsic
    def block(
        _: Any,
        source: Any,
        start: Any,
        taps: Any,
        misses: Any,
        gains: Any,
        prior: Any,
        out: Any,
        place: Any,
    ) -> Any:
        """out[place + i] = prior + sum_j term_j, with term_j = source[start + taps[j] + i].

        It is for RUN of i. It adds the greatest positive values of -misses[j] - term_j too: one for
        each row of `gains`, which is room of (hidden, RUN).
        """

        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            at = addresses(context, builder, signature, values)
            narrow, line = (ir.VectorType(ir.IntType(e.dtype.bitwidth), RUN) for e in (source, out))
            links, ranks = (
                builder.extract_value(context.make_array(kind)(context, builder, value).shape, 0)
                for kind, value in ((taps, values[2]), (gains, values[4]))
            )
            registers = [cgutils.alloca_once(builder, line) for _ in range(hidden or 0)]

            def rows() -> Iterator[Any]:
                yield from registers
                if hidden is None:
                    with cgutils.for_range(builder, ranks) as rank:
                        yield at(4, rank.index, I64(0))

            first = repeated(builder, builder.trunc(values[5], line.element), line)
            total, passed = (cgutils.alloca_once_value(builder, first) for _ in range(2))
            for row in rows():
                store(builder, ir.Constant(line, None), row)
            with cgutils.for_range(builder, links) as link:
                tap = builder.gep(at(0, values[1]), [builder.load(at(2, link.index))])
                term = builder.sext(load(builder, tap, narrow), line)
                builder.store(builder.add(builder.load(total), term), total)
                low = builder.trunc(builder.neg(builder.load(at(3, link.index))), line.element)
                floored = maximum(builder, term, repeated(builder, low, line))
                builder.store(builder.sub(floored, term), passed)
                for row in rows():
                    kept, gain = load(builder, row, line), builder.load(passed)
                    more = builder.icmp_signed(">", gain, kept)
                    store(builder, builder.select(more, gain, kept), row)
                    builder.store(builder.select(more, kept, gain), passed)
            for row in rows():
                builder.store(builder.add(builder.load(total), load(builder, row, line)), total)
            store(builder, builder.load(total), at(6, values[7]))

        whole = types.int64
        return types.void(source, whole, taps, misses, gains, whole, out, whole), build

    return block


sum_block, sum_hiding_one_block, sum_hiding_block = _summing(0), _summing(1), _summing(None)
