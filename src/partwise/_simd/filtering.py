"""The inner loop of a float32 convolution."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import I64, LANES, addresses, load, repeated, store
from partwise._simd.products import BLOCK_ROWS


@intrinsic
def filter_block(
    _: Any, source: Any, starts: Any, taps: Any, weights: Any, out: Any, at: Any
) -> Any:
    """out[r, c] = sum_k source[starts[r] + taps[k]] * weights[k, c], in the order of k.

    It is for BLOCK_ROWS of r and LANES of c, from `at`. The indices are int64, the rest float32.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        line = ir.VectorType(ir.FloatType(), LANES)
        row, column = cgutils.unpack_tuple(builder, values[5])
        rows = [builder.add(row, I64(r)) for r in range(BLOCK_ROWS)]
        origins = [at(0, builder.load(at(1, r))) for r in rows]
        totals = [cgutils.alloca_once_value(builder, ir.Constant(line, None)) for _ in rows]
        count = context.make_array(signature.args[2])(context, builder, values[2]).nitems
        with cgutils.for_range(builder, count) as loop:
            tap = builder.load(at(2, loop.index))
            factors = load(builder, at(3, loop.index, column), line)
            for origin, total in zip(origins, totals, strict=True):
                value = repeated(builder, builder.load(builder.gep(origin, [tap])), line)
                step = builder.fmul(value, factors, flags=("contract",))
                builder.store(builder.fadd(builder.load(total), step, flags=("contract",)), total)
        for r, total in zip(rows, totals, strict=True):
            store(builder, builder.load(total), at(4, r, column))

    return types.void(source, starts, taps, weights, out, types.UniTuple(types.int64, 2)), build
