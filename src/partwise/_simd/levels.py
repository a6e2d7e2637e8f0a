"""Bilinear interpolation of grey levels."""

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
    repeated,
    shuffle,
    store,
)


@intrinsic
def bilinear_block(_: Any, image: Any, xs: Any, ys: Any, start: Any, out: Any) -> Any:
    """Sample a uint8 image, at least 2 x 2, at LANES points of (xs, ys) from index `start` on.

    The float32 levels go to the same indices of `out`. A point outside the image reads its border,
    and NaN its first pixel.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        reals, wholes = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I64, LANES)
        zero, half, one = (ir.Constant(reals, [value] * LANES) for value in (0.0, 0.5, 1.0))
        shape = context.make_array(signature.args[0])(context, builder, values[0]).shape
        height, width = cgutils.unpack_tuple(builder, shape)

        def split(argument: int, length: Any) -> tuple[Any, Any]:
            place = builder.fsub(load(builder, at(argument, values[3]), reals), half)
            place = builder.select(builder.fcmp_ordered(">", place, zero), place, zero)
            last = builder.fsub(
                repeated(builder, builder.sitofp(length, reals.element), reals), one
            )
            place = builder.select(builder.fcmp_ordered("<", place, last), place, last)
            whole = builder.sext(builder.fptosi(place, ir.VectorType(I32, LANES)), wholes)
            most = repeated(builder, builder.sub(length, I64(2)), wholes)
            whole = builder.select(builder.icmp_signed("<", whole, most), whole, most)
            narrow = builder.trunc(whole, ir.VectorType(I32, LANES))
            return whole, builder.fsub(place, builder.sitofp(narrow, reals))

        def between(first: Any, second: Any, share: Any) -> Any:
            return builder.fadd(first, builder.fmul(share, builder.fsub(second, first)))

        (column, across), (row, down), lines = split(1, width), split(2, height), []
        index = builder.add(builder.mul(row, repeated(builder, width, wholes)), column)
        for origin in (at(0, I64(0), I64(0)), at(0, I64(1), I64(0))):
            pairs = ir.Constant(ir.VectorType(I16, LANES), None)
            for lane in map(I32, range(LANES)):
                pixel = builder.gep(origin, [builder.extract_element(index, lane)])
                pairs = builder.insert_element(pairs, load(builder, pixel, I16), lane)
            both = builder.bitcast(pairs, ir.VectorType(I8, 2 * LANES))
            sides = (shuffle(builder, both, both, range(n, 2 * LANES, 2)) for n in (0, 1))
            left, right = (builder.uitofp(each, reals) for each in sides)
            lines.append(between(left, right, across))
        store(builder, between(lines[0], lines[1], down), at(4, values[3]))

    return types.void(image, xs, ys, types.int64, out), build
