"""The rectified maximum of a window of (y, x, channel) float32 maps, and its gradient."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import I8, I32, I64, load, pointer, repeated, store
from partwise._simd.reals import REALS, WIDTH

# The position of a window's maximum, counted from 1, is stored in a byte.
MAX_WINDOW_AREA = 255

_PLACES, _BYTES = ir.VectorType(I32, WIDTH), ir.VectorType(I8, WIDTH)
_WINDOW, _INDEX = types.UniTuple(types.int64, 4), types.UniTuple(types.int64, 3)


def _pooled(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The addresses in `pooled` and in `winners`."""
    index = cgutils.unpack_tuple(builder, values[4])
    return [pointer(context, builder, signature.args[n], values[n], *index) for n in (2, 3)]


@contextmanager
def _each_place(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    """Loop over the window, giving an address in `maps` and its place in every lane."""
    top, bottom, left, right = cgutils.unpack_tuple(builder, values[1])
    channel, place = builder.extract_value(values[4], 2), cgutils.alloca_once_value(builder, I64(0))
    with (
        cgutils.for_range(builder, bottom, start=top) as y,
        cgutils.for_range(builder, right, start=left) as x,
    ):
        builder.store(builder.add(builder.load(place), I64(1)), place)
        address = pointer(context, builder, signature.args[0], values[0], y.index, x.index, channel)
        yield address, repeated(builder, builder.trunc(builder.load(place), I32), _PLACES)


@intrinsic
def pool_block(_: Any, maps: Any, window: Any, pooled: Any, winners: Any, index: Any) -> Any:
    """Write max(0, maps[window]) for WIDTH channels at `index`, which is (y, x, channel).

    `window` is (top, bottom, left, right), ends excluded. The uint8 `winners` get the place of the
    first maximum, or 0 if nothing is positive. NaN beats everything.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        best = cgutils.alloca_once_value(builder, ir.Constant(REALS, None))
        winner = cgutils.alloca_once_value(builder, ir.Constant(_PLACES, None))
        with _each_place(context, builder, signature, values) as (address, place):
            value = load(builder, address, REALS)
            wins = builder.or_(
                builder.fcmp_ordered(">", value, builder.load(best)),
                builder.fcmp_unordered("!=", value, value),
            )
            builder.store(builder.select(wins, value, builder.load(best)), best)
            builder.store(builder.select(wins, place, builder.load(winner)), winner)
        value_address, winner_address = _pooled(context, builder, signature, values)
        store(builder, builder.load(best), value_address)
        store(builder, builder.trunc(builder.load(winner), _BYTES), winner_address)

    return types.void(maps, _WINDOW, pooled, winners, _INDEX), build


@intrinsic
def unpool_block(_: Any, maps: Any, window: Any, pooled: Any, winners: Any, index: Any) -> Any:
    """Add WIDTH channels of `pooled` to `maps`, each at its winner's place."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value_address, winner_address = _pooled(context, builder, signature, values)
        value, zero = load(builder, value_address, REALS), ir.Constant(REALS, None)
        winner = builder.zext(load(builder, winner_address, _BYTES), _PLACES)
        with _each_place(context, builder, signature, values) as (address, place):
            share = builder.select(builder.icmp_signed("==", winner, place), value, zero)
            store(builder, builder.fadd(load(builder, address, REALS), share), address)

    return types.void(maps, _WINDOW, pooled, winners, _INDEX), build
