"""Bilinear interpolation of grey levels."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import (
    I16,
    I32,
    I64,
    LANES,
    addresses,
    load,
    repeated,
    store,
)

# Of two pixels that are read as one number, whether the first is its low byte.
_ORDER = 1 if sys.byteorder == "little" else -1


@intrinsic
def bilinear_block(_: Any, image: Any, xs: Any, ys: Any, start: Any, out: Any) -> Any:
    """Sample a uint8 image, at least 2 x 2, at LANES points of (xs, ys) from index `start` on.

    The float32 levels go to the same indices of `out`. A point outside the image reads its border,
    and NaN its first pixel.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        reals, wholes = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I64, LANES)
        narrow = ir.VectorType(I32, LANES)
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
            whole = builder.fptosi(place, narrow)
            most = repeated(builder, builder.trunc(builder.sub(length, I64(2)), I32), narrow)
            whole = builder.select(builder.icmp_signed("<", whole, most), whole, most)
            return builder.zext(whole, wholes), builder.fsub(place, builder.sitofp(whole, reals))

        def between(first: Any, second: Any, share: Any) -> Any:
            return builder.fadd(first, builder.fmul(share, builder.fsub(second, first)))

        (column, across), (row, down), lines = split(1, width), split(2, height), []
        pitch = builder.zext(repeated(builder, builder.trunc(width, I32), narrow), wholes)
        # Through memory, since reading a lane from there is cheaper than from a register.
        room = cgutils.alloca_once_value(builder, builder.add(builder.mul(row, pitch), column))
        lanes = builder.bitcast(room, I64.as_pointer())
        index = [
            builder.load_atomic(builder.gep(lanes, [I32(n)]), "monotonic", 8) for n in range(LANES)
        ]
        for origin in (at(0, I64(0), I64(0)), at(0, I64(1), I64(0))):
            pairs = ir.Constant(ir.VectorType(I16, LANES), None)
            for lane, place in enumerate(index):
                pixels = load(builder, builder.gep(origin, [place]), I16)
                pairs = builder.insert_element(pairs, pixels, I32(lane))
            both = builder.zext(pairs, narrow)
            low, high = (ir.Constant(narrow, [value] * LANES) for value in (255, 8))
            sides = builder.and_(both, low), builder.lshr(both, high)
            left, right = (builder.sitofp(each, reals) for each in sides[::_ORDER])
            lines.append(between(left, right, across))
        store(builder, between(lines[0], lines[1], down), at(4, values[3]))

    return types.void(image, xs, ys, types.int64, out), build
