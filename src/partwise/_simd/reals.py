"""Vectors of float32 that are as wide as this machine's registers, and matrix products of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic
from numpy.typing import NDArray

from partwise._simd import kernel
from partwise._simd.emitting import I32, I64, addresses, load, pointer, repeated, store

Reals = NDArray[np.float32]


def _register_lanes() -> int:
    # The same features key Numba's disk cache, so code of another width is never loaded.
    chosen = config.CPU_FEATURES
    features = (get_host_cpu_features() if chosen is None else chosen).split(",")
    return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


# These kernels count their registers, so a vector must be one register and not two or four.
WIDTH = _register_lanes()
REALS = ir.VectorType(ir.FloatType(), WIDTH)
# Rows of a product that are summed at once. At two vectors a row, they fill 12 of AVX2's 16.
PRODUCT_ROWS = 6


def multiply_add(builder: Any, first: Any, second: Any, addend: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{WIDTH}f32", REALS, first, second, addend)


def prefetch(builder: Any, address: Any) -> None:
    """Ask for the cache line of an address, which need not be valid."""
    for_reading, keep_near, data = I32(0), I32(3), I32(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep_near, data)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


class Lanes:
    """Reads and writes whole vectors, or just their first `count` lanes."""

    def __init__(self, builder: Any, count: Any = None) -> None:
        self._builder, self._mask = builder, None
        if count is not None:
            lanes = ir.Constant(ir.VectorType(I32, WIDTH), list(range(WIDTH)))
            counts = repeated(builder, builder.trunc(count, I32), lanes.type)
            self._mask = builder.icmp_signed("<", lanes, counts)

    def read(self, address: Any) -> Any:
        if self._mask is None:
            return load(self._builder, address, REALS)
        name, zero = f"llvm.masked.load.v{WIDTH}f32.p0", ir.Constant(REALS, None)
        return _call(self._builder, name, REALS, address, I32(4), self._mask, zero)

    def write(self, value: Any, address: Any) -> None:
        if self._mask is None:
            store(self._builder, value, address)
        else:
            name = f"llvm.masked.store.v{WIDTH}f32.p0"
            _call(self._builder, name, ir.VoidType(), value, address, I32(4), self._mask)


def _along_runs(
    builder: Any, count: Any, reads: list[Any], writes: list[Any], compute: Callable[..., list[Any]]
) -> None:
    """Map runs of `count` values at the addresses `reads` to runs at `writes`."""

    def step(lanes: Lanes, offset: Any) -> None:
        results = compute(*(lanes.read(builder.gep(each, [offset])) for each in reads))
        for result, each in zip(results, writes, strict=True):
            lanes.write(result, builder.gep(each, [offset]))

    whole = builder.and_(count, I64(-WIDTH))
    with cgutils.for_range_slice(builder, I64(0), whole, I64(WIDTH)) as (offset, _):
        step(Lanes(builder), offset)
    with builder.if_then(builder.icmp_signed("<", whole, count)):
        step(Lanes(builder, builder.sub(count, whole)), whole)


def _start(context: Any, builder: Any, signature: Any, values: Any, array: int, index: int) -> Any:
    """The address that the tuple in argument `index` has in argument `array`."""
    parts = cgutils.unpack_tuple(builder, values[index])
    return pointer(context, builder, signature.args[array], values[array], *parts)


@intrinsic
def butterfly(
    _: Any, source: Any, first: Any, second: Any, out: Any, plus: Any, minus: Any, count: Any
) -> Any:
    """Write the sum and the difference of two runs of `count` values. Runs start at indices."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = partial(_start, context, builder, signature, values)
        reads, writes = [at(0, 1), at(0, 2)], [at(3, 4), at(3, 5)]
        _along_runs(
            builder, values[6], reads, writes, lambda a, b: [builder.fadd(a, b), builder.fsub(a, b)]
        )

    read, written = (types.UniTuple(types.int64, array.ndim) for array in (source, out))
    return types.void(source, read, read, out, written, written, types.int64), build


@intrinsic
def scaled_copy(_: Any, source: Any, start: Any, factor: Any, out: Any, to: Any, count: Any) -> Any:
    """Write `factor` times a run of `count` values. Runs start at indices."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = partial(_start, context, builder, signature, values)
        factors = repeated(builder, values[2], REALS)
        _along_runs(
            builder, values[5], [at(0, 1)], [at(3, 4)], lambda a: [builder.fmul(a, factors)]
        )

    read, written = (types.UniTuple(types.int64, array.ndim) for array in (source, out))
    return types.void(source, read, types.float32, out, written, types.int64), build


def _product_block(vectors: int, ragged: bool) -> Any:
    @intrinsic
    def block(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
        """Write PRODUCT_ROWS rows and `vectors` vectors of `left @ right`, from (row, column) on.

        Rows past the end repeat the last. Only a `ragged` block stops at the last column.
        """

        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            at = addresses(context, builder, signature, values)

            def shape(argument: int) -> list[Any]:
                array = context.make_array(signature.args[argument])
                return cgutils.unpack_tuple(
                    builder, array(context, builder, values[argument]).shape
                )

            def vector(argument: int, row: Any, number: int) -> Any:
                offset = builder.add(values[4], I64(number * WIDTH))
                return builder.gep(at(argument, row, I64(0)), [offset])

            (height, depth), zero = shape(0), ir.Constant(REALS, None)
            lanes = Lanes(builder, builder.sub(shape(2)[1], values[4]) if ragged else None)
            last = builder.sub(height, I64(1))
            rows = [builder.add(values[3], I64(r)) for r in range(PRODUCT_ROWS)]
            rows = [builder.select(builder.icmp_signed("<", r, last), r, last) for r in rows]
            totals = [
                [cgutils.alloca_once_value(builder, zero) for _ in range(vectors)] for _ in rows
            ]
            with cgutils.for_range(builder, depth) as loop:
                lines = [lanes.read(vector(1, loop.index, v)) for v in range(vectors)]
                for r, sums in zip(rows, totals, strict=True):
                    factor = repeated(builder, builder.load(at(0, r, loop.index)), REALS)
                    for line, total in zip(lines, sums, strict=True):
                        step = multiply_add(builder, factor, line, builder.load(total))
                        builder.store(step, total)
            for r, sums in zip(rows, totals, strict=True):
                for v, total in enumerate(sums):
                    lanes.write(builder.load(total), vector(2, r, v))

        return types.void(left, right, out, types.int64, types.int64), build

    return block


_double_block = _product_block(2, False)
_single_block = _product_block(1, False)
_ragged_block = _product_block(1, True)


@kernel
def multiply(left: Reals, right: Reals, out: Reals) -> None:
    """`out = left @ right`, for small matrices. The rows of `right` and `out` are contiguous."""
    height, width = out.shape
    column = 0
    while column + 2 * WIDTH <= width:
        for row in range(0, height, PRODUCT_ROWS):
            _double_block(left, right, out, row, column)
        column += 2 * WIDTH
    if column + WIDTH <= width:
        for row in range(0, height, PRODUCT_ROWS):
            _single_block(left, right, out, row, column)
        column += WIDTH
    if column < width:
        for row in range(0, height, PRODUCT_ROWS):
            _ragged_block(left, right, out, row, column)
