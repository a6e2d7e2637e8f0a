"""Sums of products of small integers."""

from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from partwise._simd.emitting import (
    I8,
    I16,
    I32,
    I64,
    LANES,
    addresses,
    load,
    maximum,
    multiply_bytes,
    multiply_pairs,
    repeated,
    saturated,
    shuffle,
    store,
)

# Rows of a matrix product that are summed at once. Their sums take 12 of AVX2's 16 registers.
BLOCK_ROWS = 6
# Columns of a sparse product that are summed at once.
BLOCK_COLUMNS = 3 * LANES
# Independent accumulators for a long sum, which hide the latency of each addition.
CHAINS = 4


def pack_pairs(matrix: NDArray[np.int16], width: int = LANES) -> NDArray[np.int16]:
    """Lay a (depth, columns) matrix out in blocks of that width, padding it with zero columns."""
    depth, columns = matrix.shape
    padded = np.pad(matrix, ((0, 0), (0, -columns % width)))
    blocks = padded.reshape(depth // 2, 2, -1, width).transpose(2, 0, 3, 1)
    return np.ascontiguousarray(blocks).reshape(-1, depth // 2, 2 * width)


def sparse_product_block(shift: int) -> Any:
    """An intrinsic for one row of a product, of which few pairs are not zero."""

    @intrinsic
    def block(
        _: Any, source: Any, start: Any, taps: Any, bits: Any, packed: Any, less: Any, out: Any
    ) -> Any:
        """out = (sum_k source[start + taps[k] + (0, 1)] . packed[k] - less) >> shift, in int16.

        k runs over the set `bits`. `packed` is one block of `pack_pairs(matrix, BLOCK_COLUMNS)`,
        and `less` is int32. It gives the sum of the squares of what it wrote, in int32.
        """

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            at, columns = (
                addresses(context, builder, signature, values),
                range(0, BLOCK_COLUMNS, LANES),
            )
            sums, pairs = ir.VectorType(I32, LANES), ir.VectorType(I16, 2 * LANES)
            firsts = (builder.neg(load(builder, at(5, I64(c)), sums)) for c in columns)
            totals = [cgutils.alloca_once_value(builder, each) for each in firsts]
            left = cgutils.alloca_once_value(builder, values[3])
            with cgutils.for_range(builder, builder.ctpop(values[3])):
                rest = builder.load(left)
                k = builder.cttz(rest, ir.IntType(1)(1))
                builder.store(builder.and_(rest, builder.sub(rest, I64(1))), left)
                pair = load(builder, at(0, builder.add(values[1], builder.load(at(2, k)))), I32)
                both = builder.bitcast(repeated(builder, pair, sums), pairs)
                for c, total in zip(columns, totals, strict=True):
                    step = multiply_pairs(builder, both, load(builder, at(4, k, I64(2 * c)), pairs))
                    builder.store(builder.add(builder.load(total), step), total)
            squares = ir.Constant(sums, None)
            for c, total in zip(columns, totals, strict=True):
                shifted = builder.ashr(builder.load(total), ir.Constant(sums, [shift] * LANES))
                narrow = builder.trunc(shifted, ir.VectorType(I16, LANES))
                store(builder, narrow, at(6, I64(c)))
                wide = builder.sext(narrow, sums)
                squares = builder.add(squares, builder.mul(wide, wide))
            return _across(builder, builder.add, squares)

        return types.int32(source, types.int64, taps, types.uint64, packed, less, out), build

    return block


def _across(builder: Any, combined: Any, line: Any) -> Any:
    """All LANES lanes, combined into one."""
    for half in (8, 4, 2, 1):
        line = combined(line, shuffle(builder, line, line, [i ^ half for i in range(LANES)]))
    return builder.extract_element(line, I32(0))


@intrinsic
def multiply_block(_: Any, left: Any, row: Any, packed: Any, block: Any, out: Any) -> Any:
    """Compute BLOCK_ROWS x LANES entries of `out = left @ matrix`, from `row` and in `block`.

    `left` is int16, `packed` is `pack_pairs(matrix)`, and `out` is int32; all are C-contiguous.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        sums, pairs = ir.VectorType(I32, LANES), ir.VectorType(I16, 2 * LANES)
        rows = [builder.add(values[1], I64(r)) for r in range(BLOCK_ROWS)]
        totals = [cgutils.alloca_once_value(builder, ir.Constant(sums, None)) for _ in rows]
        shape = context.make_array(signature.args[2])(context, builder, values[2]).shape
        with cgutils.for_range(builder, builder.extract_value(shape, 1)) as loop:
            weights = load(builder, at(2, values[3], loop.index, I64(0)), pairs)
            for r, total in zip(rows, totals, strict=True):
                pair = load(builder, at(0, r, builder.shl(loop.index, I64(1))), I32)
                both = builder.bitcast(repeated(builder, pair, sums), pairs)
                step = multiply_pairs(builder, both, weights)
                builder.store(builder.add(builder.load(total), step), total)
        for r, total in zip(rows, totals, strict=True):
            store(builder, builder.load(total), at(4, r, builder.mul(values[3], I64(LANES))))

    return types.void(left, types.int64, packed, types.int64, out), build


@intrinsic
def gathered_block(
    _: Any, source: Any, starts: Any, taps: Any, weights: Any, out: Any, span: Any
) -> Any:
    """out[r, c] = sum_k source[starts[row + r] + taps[k] + (0, 1, 2, 3)] . weights[k, c].

    It is for BLOCK_ROWS of r and LANES of c. `span` is the row, and the range of k. The indices are
    int64, `source` is uint8, `weights` int8 and `out` int32. The sum of each quad's first two
    products saturates at 16 bits, and so does that of its last two.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = addresses(context, builder, signature, values)
        words, halves, quads = (
            ir.VectorType(t, n * LANES) for t, n in ((I32, 1), (I16, 2), (I8, 4))
        )
        row, first, last = cgutils.unpack_tuple(builder, values[5])
        origins = [at(0, builder.load(at(1, builder.add(row, I64(r))))) for r in range(BLOCK_ROWS)]
        totals = [cgutils.alloca_once_value(builder, ir.Constant(halves, None)) for _ in origins]
        with cgutils.for_range_slice(builder, first, last, I64(1)) as (index, _):
            tap, factors = builder.load(at(2, index)), load(builder, at(3, index, I64(0)), quads)
            for origin, total in zip(origins, totals, strict=True):
                quad = load(builder, builder.gep(origin, [tap]), I32)
                step = multiply_bytes(
                    builder, builder.bitcast(repeated(builder, quad, words), quads), factors
                )
                builder.store(saturated(builder, "sadd", builder.load(total), step), total)
        for r, total in enumerate(totals):
            sums = multiply_pairs(
                builder, builder.load(total), ir.Constant(halves, [1] * 2 * LANES)
            )
            store(builder, sums, at(4, I64(r), I64(0)))

    return types.void(source, starts, taps, weights, out, types.UniTuple(types.int64, 3)), build


@intrinsic
def best_product_block(_: Any, source: Any, start: Any, taps: Any, weights: Any, terms: Any) -> Any:
    """max_i LANES * sum_j weights[j] . source[start + taps[j], i] + i, for j in the range `terms`.

    `source` is (any, LANES, 2) and `weights` is (any, 2), both int16. `taps` are int32, and the
    count of terms is a multiple of CHAINS.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = addresses(context, builder, signature, values)
        sums, pairs, zero = ir.VectorType(I32, LANES), ir.VectorType(I16, 2 * LANES), I64(0)
        first, last = cgutils.unpack_tuple(builder, values[4])
        origin = builder.bitcast(at(0, values[1], zero, zero), pairs.as_pointer())
        totals = [
            cgutils.alloca_once_value(builder, ir.Constant(sums, None)) for _ in range(CHAINS)
        ]
        with cgutils.for_range_slice(builder, first, last, I64(CHAINS)) as (index, _):
            for n, total in enumerate(totals):
                term = builder.add(index, I64(n))
                read = load(builder, builder.gep(origin, [builder.load(at(2, term))]), pairs)
                both = repeated(builder, load(builder, at(3, term, zero), I32), sums)
                step = multiply_pairs(builder, builder.bitcast(both, pairs), read)
                builder.store(builder.add(builder.load(total), step), total)
        total = reduce(builder.add, map(builder.load, totals))
        keys = builder.mul(total, ir.Constant(sums, [LANES] * LANES))
        keys = builder.add(keys, ir.Constant(sums, list(range(LANES))))
        return builder.sext(_across(builder, partial(maximum, builder), keys), I64)

    pair = types.UniTuple(types.int64, 2)
    return types.int64(source, types.int64, taps, weights, pair), build
