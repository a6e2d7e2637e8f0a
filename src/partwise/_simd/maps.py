"""Maxima and sums of maps of evidence."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import (
    I8,
    I16,
    I32,
    I64,
    LANES,
    addresses,
    load,
    maximum,
    pointer,
    repeated,
    store,
)

# The sums that one call of `exceeding_block` compares: one for each bit of its result.
WIDE_RUN = 64


@intrinsic
def scaled_block(_: Any, sums: Any, start: Any, gain: Any, shift: Any, out: Any) -> Any:
    """out[i] = floor(sums[i] * gain + shift) - 128, for 4 * LANES of i from `start`.

    It is from int32 to int8, in float32. What is rounded must lie from 0 to 256.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        wide, reals, narrow = (ir.VectorType(t, 4 * LANES) for t in (I32, ir.FloatType(), I8))
        read = builder.sitofp(load(builder, at(0, values[1]), wide), reals)
        factor, term = (repeated(builder, each, reals) for each in values[2:4])
        whole = builder.fptosi(builder.fadd(builder.fmul(read, factor), term), wide)
        whole = builder.sub(whole, ir.Constant(wide, [128] * wide.count))
        # Clipping lets the processor narrow many at once.
        least, most = (ir.Constant(wide, [end] * wide.count) for end in (-128, 127))
        whole = maximum(builder, whole, least)
        whole = builder.select(builder.icmp_signed("<", whole, most), whole, most)
        store(builder, builder.trunc(whole, narrow), at(4, values[1]))

    return types.void(sums, types.int64, types.float32, types.float32, out), build


@intrinsic
def copy_block(_: Any, source: Any, start: Any, out: Any) -> Any:
    """Copy 4 * LANES bytes from the index `start` on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        store(
            builder, load(builder, at(0, values[1]), ir.VectorType(I8, 4 * LANES)), at(2, values[1])
        )

    return types.void(source, types.int64, out), build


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
