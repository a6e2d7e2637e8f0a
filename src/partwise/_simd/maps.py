"""Maxima, sums and transposes of maps of evidence."""

from functools import partial, reduce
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
    pointer,
    repeated,
    shuffle,
    store,
)

# The outputs that one call of `spread_block` or `halving_spread_block` writes.
RUN = 2 * LANES
# The sums that one call of `exceeding_block` compares: one for each bit of its result.
WIDE_RUN = 64


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """A C-contiguous array as one row. `reshape` takes far longer to compile, and to run."""
    from numba.np.arrayobj import populate_array  # only a compiler needs all that it imports

    assert array.layout == "C"
    row = array.copy(ndim=1)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        view = context.make_array(row)(context, builder)
        layout = [whole.nitems], [whole.itemsize], whole.itemsize
        populate_array(view, whole.data, *layout, whole.meminfo, whole.parent)
        context.nrt.incref(builder, row, view._getvalue())
        return view._getvalue()

    return row(array), build


@intrinsic
def transpose_block(_: Any, source: Any, row: Any, column: Any, out: Any) -> Any:
    """Copy the LANES x LANES block at (row, column) of an int8 matrix to (column, row) of `out`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        half, line = LANES // 2, ir.VectorType(I8, LANES)
        rows = (builder.add(values[1], I64(r)) for r in range(LANES))
        lines = [load(builder, at(0, row, values[2]), line) for row in rows]
        zipped = [lane + side for lane in range(LANES) for side in (0, LANES)]
        # Zipping line i with line i + 8 rotates the bits of an entry's (row, column) by one.
        for _ in range(half.bit_length()):
            lines = [
                shuffle(builder, lines[r], lines[r + half], order)
                for r in range(half)
                for order in (zipped[:LANES], zipped[LANES:])
            ]
        for r, value in enumerate(lines):
            store(builder, value, at(3, builder.add(values[2], I64(r)), values[1]))

    return types.void(source, types.int64, types.int64, out), build


@intrinsic
def maximum_block(_: Any, maps: Any, window: Any, channel: Any, out: Any, start: Any) -> Any:
    """Write the maxima of 4 * LANES channels of (y, x, channel) int8 `maps` to `out[start:]`.

    `window` is (top, bottom, left, right), ends excluded. No maximum is below zero.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        line = ir.VectorType(I8, 4 * LANES)
        best = cgutils.alloca_once_value(builder, ir.Constant(line, None))
        top, bottom, left, right = cgutils.unpack_tuple(builder, values[1])
        with (
            cgutils.for_range(builder, bottom, start=top) as y,
            cgutils.for_range(builder, right, start=left) as x,
        ):
            value = load(builder, at(0, y.index, x.index, values[2]), line)
            builder.store(maximum(builder, value, builder.load(best)), best)
        store(builder, builder.load(best), at(3, values[4]))

    return types.void(maps, types.UniTuple(types.int64, 4), types.int64, out, types.int64), build


@intrinsic
def exceeding_block(
    _: Any, source: Any, taps: Any, links: Any, start: Any, least: Any, bar: Any, out: Any
) -> Any:
    """out[i] = sum_j source[taps[j] + start + i] - least[1], for WIDE_RUN of i, all in int16.

    j runs over the range `links`. Bit i of the result says whether the sum is above least[0], and
    out[i] above bar[start + i].
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = addresses(context, builder, signature, values)
        line = ir.VectorType(I16, WIDE_RUN)
        first, last = cgutils.unpack_tuple(builder, values[2])
        total = cgutils.alloca_once_value(builder, ir.Constant(line, None))
        with cgutils.for_range(builder, last, start=first) as link:
            index = builder.add(builder.load(at(1, link.index)), values[3])
            term = load(builder, at(0, index), line)
            builder.store(builder.add(builder.load(total), term), total)
        threshold, baseline = (
            repeated(builder, v, line) for v in cgutils.unpack_tuple(builder, values[4])
        )
        strength = builder.sub(builder.load(total), baseline)
        store(builder, strength, at(6, I64(0)))
        stronger = builder.icmp_signed(">", strength, load(builder, at(5, values[3]), line))
        above = builder.icmp_signed(">", builder.load(total), threshold)
        return builder.bitcast(builder.and_(above, stronger), I64)

    pair = types.UniTuple(types.int64, 2)
    return types.uint64(source, taps, pair, types.int64, least, bar, out), build


@intrinsic
def tally_block(_: Any, source: Any, start: Any, taps: Any, ends: Any, totals: Any) -> Any:
    """totals[i] += sum_j ±source[start + taps[j] + i], for WIDE_RUN of i, all in int8.

    `ends` has the first j, the first that is subtracted, and the end.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        line, origin = ir.VectorType(I8, WIDE_RUN), at(0, values[1])
        first, middle, last = cgutils.unpack_tuple(builder, values[3])
        total = cgutils.alloca_once_value(builder, load(builder, at(4, I64(0)), line))
        for start, end, step in (first, middle, builder.add), (middle, last, builder.sub):
            with cgutils.for_range(builder, end, start=start) as link:
                term = load(builder, builder.gep(origin, [builder.load(at(2, link.index))]), line)
                builder.store(step(builder.load(total), term), total)
        store(builder, builder.load(total), at(4, I64(0)))

    return types.void(source, types.int64, taps, types.UniTuple(types.int64, 3), totals), build


@intrinsic
def reaching_block(_: Any, totals: Any, least: Any, signed: Any) -> Any:
    """Bit i says whether the int8 totals[i] reaches `least`; unless `signed`, its magnitude."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        line = ir.VectorType(I8, WIDE_RUN)
        total = load(builder, pointer(context, builder, totals, values[0], I64(0)), line)
        total = builder.select(values[2], total, maximum(builder, total, builder.neg(total)))
        least = repeated(builder, builder.trunc(values[1], I8), line)
        return builder.bitcast(builder.icmp_signed(">=", total, least), I64)

    return types.uint64(totals, types.int64, types.boolean), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.uint64), build


def _spreading(stride: int) -> Any:
    @intrinsic
    def block(_: Any, source: Any, start: Any, taps: Any, costs: Any, out: Any, at: Any) -> Any:
        """out[y, x + i] = max_d source[start + i * stride + taps[d]] - costs[d], for RUN of i.

        `at` is (y, x). `source` is no wider than `out`, and `costs` are int16.
        """

        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            narrow = ir.VectorType(ir.IntType(source.dtype.bitwidth), stride * RUN)
            wide, terms = ir.VectorType(ir.IntType(out.dtype.bitwidth), stride * RUN), []
            pairs = (cgutils.unpack_tuple(builder, each) for each in values[2:4])
            for tap, cost in zip(*pairs, strict=True):
                index = builder.add(values[1], tap)
                read = load(builder, pointer(context, builder, source, values[0], index), narrow)
                every = repeated(builder, builder.sext(cost, wide.element), wide)
                terms.append(builder.sub(builder.sext(read, wide), every))
            best = reduce(partial(maximum, builder), terms)
            place = cgutils.unpack_tuple(builder, values[5])
            kept = shuffle(builder, best, best, range(0, wide.count, stride))
            store(builder, kept, pointer(context, builder, out, values[4], *place))

        whole = types.int64
        four = types.UniTuple(whole, 4)
        return types.void(source, whole, four, costs, out, types.UniTuple(whole, 2)), build

    return block


spread_block, halving_spread_block = _spreading(1), _spreading(2)
