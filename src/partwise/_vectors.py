"""Explicit vector code for Numba kernels, where LLVM's auto-vectoriser falls short.

The vectors here are LLVM's own, so no instruction set is assumed: the back end splits or widens
them to what the machine has. Nothing checks bounds; the callers' shapes are the contract.

Numba's disk cache does not notice edits to this file: delete `__pycache__` after one.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

# The block of a matrix product that stays in registers: 12 of AVX2's 16.
BLOCK_ROWS = 6
LANES = 16
# The values that a block of a spread writes.
RUN = 2 * LANES
# The sums that a block of the index compares, which is the bits of its result.
WIDE_RUN = 64
# A long sum is kept in this many parts, so that no addition waits for the last.
CHAINS = 4

_I8, _I16, _I32, _I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))

# Kernels release the GIL, since threads share the work by tile. NumPy's error model drops the
# test for a zero divisor, which would keep loops from being vectorised.
kernel = njit(cache=True, nogil=True, error_model="numpy")
# For the inside of a hot loop: a call would count references to its arrays.
inlined_kernel = njit(inline="always", error_model="numpy")
# Also lets sums be reordered and fused. Infinities and NaN keep their meaning.
summing_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


def pack_pairs(matrix: NDArray[np.int16]) -> NDArray[np.int16]:
    """Lay a (depth, columns) matrix out for `multiply_block`, padding it with zero columns."""
    depth, columns = matrix.shape
    padded = np.pad(matrix, ((0, 0), (0, -columns % LANES)))
    blocks = padded.reshape(depth // 2, 2, -1, LANES).transpose(2, 0, 3, 1)
    return np.ascontiguousarray(blocks).reshape(-1, depth // 2, 2 * LANES)


def _pointer(context: Any, builder: Any, array_type: Any, value: Any, *index: Any) -> Any:
    array = context.make_array(array_type)(context, builder, value)
    return cgutils.get_item_pointer(context, builder, array_type, array, list(index))


def _load(builder: Any, pointer: Any, value_type: Any) -> Any:
    return builder.load(builder.bitcast(pointer, value_type.as_pointer()), align=1)


def _store(builder: Any, value: Any, pointer: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def _shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(order)), list(order))
    return builder.shuffle_vector(first, second, mask)


def _maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed(">", first, second), first, second)


def _multiply_pairs(builder: Any, first: Any, second: Any) -> Any:
    """Products of 16-bit lanes, added in pairs: one instruction on x86, and two on Arm."""
    wide = ir.VectorType(_I32, 2 * LANES)
    product = builder.mul(builder.sext(first, wide), builder.sext(second, wide))
    even = _shuffle(builder, product, product, range(0, 2 * LANES, 2))
    odd = _shuffle(builder, product, product, range(1, 2 * LANES, 2))
    return builder.add(even, odd)


@intrinsic
def multiply_block(_: Any, left: Any, row: Any, packed: Any, block: Any, out: Any) -> Any:
    """Compute BLOCK_ROWS x LANES entries of `out = left @ matrix`, from `row` and in `block`.

    `left` is int16, `packed` is `pack_pairs(matrix)`, and `out` is int32; all are C-contiguous.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def at(argument: int, *index: Any) -> Any:
            return _pointer(context, builder, signature.args[argument], values[argument], *index)

        sums, pairs = ir.VectorType(_I32, LANES), ir.VectorType(_I16, 2 * LANES)
        rows = [builder.add(values[1], _I64(r)) for r in range(BLOCK_ROWS)]
        totals = [cgutils.alloca_once_value(builder, ir.Constant(sums, None)) for _ in rows]
        shape = context.make_array(signature.args[2])(context, builder, values[2]).shape
        with cgutils.for_range(builder, builder.extract_value(shape, 1)) as loop:
            weights = _load(builder, at(2, values[3], loop.index, _I64(0)), pairs)
            for r, total in zip(rows, totals, strict=True):
                pair = _load(builder, at(0, r, builder.shl(loop.index, _I64(1))), _I32)
                repeated = builder.bitcast(_repeated(builder, pair, sums), pairs)
                step = _multiply_pairs(builder, repeated, weights)
                builder.store(builder.add(builder.load(total), step), total)
        for r, total in zip(rows, totals, strict=True):
            _store(builder, builder.load(total), at(4, r, builder.mul(values[3], _I64(LANES))))

    return types.void(left, types.int64, packed, types.int64, out), build


@intrinsic
def transpose_block(_: Any, source: Any, row: Any, column: Any, out: Any) -> Any:
    """Copy the LANES x LANES block at (row, column) of an int8 matrix to (column, row) of `out`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def at(argument: int, row: Any, step: int, column: Any) -> Any:
            index = builder.add(row, _I64(step)), column
            return _pointer(context, builder, signature.args[argument], values[argument], *index)

        half, line = LANES // 2, ir.VectorType(_I8, LANES)
        lines = [_load(builder, at(0, values[1], r, values[2]), line) for r in range(LANES)]
        zipped = [lane + side for lane in range(LANES) for side in (0, LANES)]
        # Zipping line i with line i + 8 rotates the bits of an entry's (row, column) by one.
        for _ in range(half.bit_length()):
            lines = [
                _shuffle(builder, lines[r], lines[r + half], order)
                for r in range(half)
                for order in (zipped[:LANES], zipped[LANES:])
            ]
        for r, value in enumerate(lines):
            _store(builder, value, at(3, values[2], r, values[1]))

    return types.void(source, types.int64, types.int64, out), build


@intrinsic
def maximum_block(_: Any, maps: Any, window: Any, channel: Any, out: Any, start: Any) -> Any:
    """Write the maxima of 4 * LANES channels of (y, x, channel) int8 `maps` to `out[start:]`.

    `window` is (top, bottom, left, right), ends excluded. No maximum is below zero.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        line = ir.VectorType(_I8, 4 * LANES)
        best = cgutils.alloca_once_value(builder, ir.Constant(line, None))
        top, bottom, left, right = cgutils.unpack_tuple(builder, values[1])
        with (
            cgutils.for_range(builder, bottom, start=top) as y,
            cgutils.for_range(builder, right, start=left) as x,
        ):
            index = y.index, x.index, values[2]
            at = _pointer(context, builder, signature.args[0], values[0], *index)
            builder.store(_maximum(builder, _load(builder, at, line), builder.load(best)), best)
        target = _pointer(context, builder, signature.args[3], values[3], values[4])
        _store(builder, builder.load(best), target)

    return types.void(maps, types.UniTuple(types.int64, 4), types.int64, out, types.int64), build


def _repeated(builder: Any, value: Any, line: Any) -> Any:
    one = builder.insert_element(ir.Constant(line, None), value, _I32(0))
    return _shuffle(builder, one, one, [0] * line.count)


@intrinsic
def exceeding_block(
    _: Any, source: Any, taps: Any, links: Any, start: Any, least: Any, bar: Any, out: Any
) -> Any:
    """out[i] = sum_j source[taps[j] + start + i] - least[1], for WIDE_RUN of i, all in int16.

    j runs over the range `links`. Bit i of the result says whether the sum is above least[0], and
    out[i] above bar[start + i].
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def at(argument: int, index: Any) -> Any:
            return _pointer(context, builder, signature.args[argument], values[argument], index)

        line, (first, last) = (
            ir.VectorType(_I16, WIDE_RUN),
            cgutils.unpack_tuple(builder, values[2]),
        )
        total = cgutils.alloca_once_value(builder, ir.Constant(line, None))
        with cgutils.for_range(builder, last, start=first) as link:
            index = builder.add(builder.load(at(1, link.index)), values[3])
            term = _load(builder, at(0, index), line)
            builder.store(builder.add(builder.load(total), term), total)
        floor, tail = (
            _repeated(builder, v, line) for v in cgutils.unpack_tuple(builder, values[4])
        )
        strength = builder.sub(builder.load(total), tail)
        _store(builder, strength, at(6, _I64(0)))
        stronger = builder.icmp_signed(">", strength, _load(builder, at(5, values[3]), line))
        above = builder.icmp_signed(">", builder.load(total), floor)
        return builder.bitcast(builder.and_(above, stronger), _I64)

    pair = types.UniTuple(types.int64, 2)
    return types.uint64(source, taps, pair, types.int64, least, bar, out), build


@intrinsic
def best_product_block(_: Any, source: Any, start: Any, taps: Any, weights: Any, terms: Any) -> Any:
    """max_i LANES * sum_j weights[j] . source[start + taps[j], i] + i, for j in the range `terms`.

    `source` is (any, LANES, 2) and `weights` is (any, 2), both int16. `taps` are int32, and the
    count of terms is a multiple of CHAINS.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def at(argument: int, *index: Any) -> Any:
            return _pointer(context, builder, signature.args[argument], values[argument], *index)

        sums, pairs, zero = ir.VectorType(_I32, LANES), ir.VectorType(_I16, 2 * LANES), _I64(0)
        first, last = cgutils.unpack_tuple(builder, values[4])
        origin = builder.bitcast(at(0, values[1], zero, zero), pairs.as_pointer())
        totals = [
            cgutils.alloca_once_value(builder, ir.Constant(sums, None)) for _ in range(CHAINS)
        ]
        with cgutils.for_range_slice(builder, first, last, _I64(CHAINS)) as (index, _):
            for n, total in enumerate(totals):
                term = builder.add(index, _I64(n))
                read = _load(builder, builder.gep(origin, [builder.load(at(2, term))]), pairs)
                both = _repeated(builder, _load(builder, at(3, term, zero), _I32), sums)
                step = _multiply_pairs(builder, builder.bitcast(both, pairs), read)
                builder.store(builder.add(builder.load(total), step), total)
        total = reduce(builder.add, map(builder.load, totals))
        keys = builder.mul(total, ir.Constant(sums, [LANES] * LANES))
        keys = builder.add(keys, ir.Constant(sums, list(range(LANES))))
        for half in (8, 4, 2, 1):
            keys = _maximum(
                builder, keys, _shuffle(builder, keys, keys, [i ^ half for i in range(LANES)])
            )
        return builder.sext(builder.extract_element(keys, _I32(0)), _I64)

    pair = types.UniTuple(types.int64, 2)
    return types.int64(source, types.int64, taps, weights, pair), build


@intrinsic
def bilinear_block(_: Any, image: Any, xs: Any, ys: Any, start: Any, out: Any) -> Any:
    """LANES float32 levels from `start` on, of a uint8 image of at least 2 x 2.

    A place outside the image reads its border, and NaN its first pixel.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def at(argument: int, *index: Any) -> Any:
            return _pointer(context, builder, signature.args[argument], values[argument], *index)

        reals, wholes = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I64, LANES)
        zero, half, one = (ir.Constant(reals, [value] * LANES) for value in (0.0, 0.5, 1.0))
        shape = context.make_array(signature.args[0])(context, builder, values[0]).shape
        height, width = cgutils.unpack_tuple(builder, shape)

        def split(argument: int, length: Any) -> tuple[Any, Any]:
            place = builder.fsub(_load(builder, at(argument, values[3]), reals), half)
            place = builder.select(builder.fcmp_ordered(">", place, zero), place, zero)
            last = builder.fsub(
                _repeated(builder, builder.sitofp(length, reals.element), reals), one
            )
            place = builder.select(builder.fcmp_ordered("<", place, last), place, last)
            whole = builder.sext(builder.fptosi(place, ir.VectorType(_I32, LANES)), wholes)
            most = _repeated(builder, builder.sub(length, _I64(2)), wholes)
            whole = builder.select(builder.icmp_signed("<", whole, most), whole, most)
            narrow = builder.trunc(whole, ir.VectorType(_I32, LANES))
            return whole, builder.fsub(place, builder.sitofp(narrow, reals))

        def between(first: Any, second: Any, share: Any) -> Any:
            return builder.fadd(first, builder.fmul(share, builder.fsub(second, first)))

        (column, across), (row, down), lines = split(1, width), split(2, height), []
        index = builder.add(builder.mul(row, _repeated(builder, width, wholes)), column)
        for origin in (at(0, _I64(0), _I64(0)), at(0, _I64(1), _I64(0))):
            pairs = ir.Constant(ir.VectorType(_I16, LANES), None)
            for lane in map(_I32, range(LANES)):
                pixel = builder.gep(origin, [builder.extract_element(index, lane)])
                pairs = builder.insert_element(pairs, _load(builder, pixel, _I16), lane)
            both = builder.bitcast(pairs, ir.VectorType(_I8, 2 * LANES))
            sides = (_shuffle(builder, both, both, range(n, 2 * LANES, 2)) for n in (0, 1))
            left, right = (builder.uitofp(each, reals) for each in sides)
            lines.append(between(left, right, across))
        _store(builder, between(lines[0], lines[1], down), at(4, values[3]))

    return types.void(image, xs, ys, types.int64, out), build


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
                read = _load(builder, _pointer(context, builder, source, values[0], index), narrow)
                every = _repeated(builder, builder.sext(cost, wide.element), wide)
                terms.append(builder.sub(builder.sext(read, wide), every))
            best = reduce(partial(_maximum, builder), terms)
            place = cgutils.unpack_tuple(builder, values[5])
            kept = _shuffle(builder, best, best, range(0, wide.count, stride))
            _store(builder, kept, _pointer(context, builder, out, values[4], *place))

        whole = types.int64
        four = types.UniTuple(whole, 4)
        return types.void(source, whole, four, costs, out, types.UniTuple(whole, 2)), build

    return block


spread_block, halving_spread_block = _spreading(1), _spreading(2)
