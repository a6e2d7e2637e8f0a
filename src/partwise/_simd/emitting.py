"""Helpers that emit LLVM IR, for the intrinsics of this package."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

# The lanes of a portable vector. LLVM splits or merges it to fit the registers.
LANES = 16

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))


def pointer(context: Any, builder: Any, array_type: Any, value: Any, *index: Any) -> Any:
    array = context.make_array(array_type)(context, builder, value)
    return cgutils.get_item_pointer(context, builder, array_type, array, list(index))


def addresses(context: Any, builder: Any, signature: Any, values: Any) -> Callable[..., Any]:
    """A function `at(n, *index)`: the address of an element of an intrinsic's nth argument."""
    return lambda n, *index: pointer(context, builder, signature.args[n], values[n], *index)


def load(builder: Any, address: Any, value_type: Any) -> Any:
    return builder.load(builder.bitcast(address, value_type.as_pointer()), align=1)


def store(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def prefetch(builder: Any, address: Any) -> None:
    """Any address will do: it is only a hint."""
    kind = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, I8.as_pointer()), I32(0), I32(3), I32(1)])


def shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(I32, len(order)), list(order))
    return builder.shuffle_vector(first, second, mask)


def repeated(builder: Any, value: Any, line: Any) -> Any:
    one = builder.insert_element(ir.Constant(line, None), value, I32(0))
    return shuffle(builder, one, one, [0] * line.count)


def maximum(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed(">", first, second), first, second)


def multiply_pairs(builder: Any, first: Any, second: Any) -> Any:
    """Products of 16-bit lanes, added in pairs: one instruction on x86, and two on Arm."""
    wide = ir.VectorType(I32, 2 * LANES)
    product = builder.mul(builder.sext(first, wide), builder.sext(second, wide))
    even = shuffle(builder, product, product, range(0, 2 * LANES, 2))
    odd = shuffle(builder, product, product, range(1, 2 * LANES, 2))
    return builder.add(even, odd)


def multiply_bytes(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Products of 8-bit lanes, added in pairs and saturated to 16 bits: one instruction on x86."""
    count = unsigned.type.count // 2
    wide = ir.VectorType(I32, count)
    even, odd = (
        builder.mul(
            builder.zext(shuffle(builder, unsigned, unsigned, range(n, 2 * count, 2)), wide),
            builder.sext(shuffle(builder, signed, signed, range(n, 2 * count, 2)), wide),
        )
        for n in (0, 1)
    )
    total = maximum(builder, builder.add(even, odd), ir.Constant(wide, [-(2**15)] * count))
    most = ir.Constant(wide, [2**15 - 1] * count)
    total = builder.select(builder.icmp_signed("<", total, most), total, most)
    return builder.trunc(total, ir.VectorType(I16, count))


def saturated(builder: Any, operation: str, first: Any, second: Any) -> Any:
    """LLVM's `sadd`, `usub` or the like, which stops at the ends of the lanes' range."""
    line = first.type
    name = f"llvm.{operation}.sat.v{line.count}i{line.element.width}"
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(line, [line] * 2), name
    )
    return builder.call(function, [first, second])
