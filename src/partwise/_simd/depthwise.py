"""The inner loop of a depthwise convolution, with a channel in each lane."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from partwise._simd.emitting import I64, addresses, load
from partwise._simd.reals import REALS, WIDTH, Lanes
from partwise._simd.separable import BLOCK, SWEEP, correlated, each_size


@intrinsic
def filter_row(
    _: Any, ring: Any, reads: Any, live: Any, taps: Any, biases: Any, bundle: Any, out: Any, at: Any
) -> Any:
    """Write one `bundle` of WIDTH channels to the row `at` of a (row, x, channel) `out`.

    out[x] = biases + sum_n sum_k taps[n, k] * ring[reads[n] + x + k], for n in the range `live`.
    `ring`, `taps` and `biases` have the bundle as their first axis, and the lane as their last.
    There are at most SWEEP of k. The ring must have room for whole blocks of x.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, own = addresses(context, builder, signature, values), values[5]
        first, last = cgutils.unpack_tuple(builder, values[2])
        (_, _, count, _), (_, width, channels) = (
            cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, value).shape)
            for kind, value in ((taps, values[3]), (out, values[6]))
        )
        channel = builder.mul(own, I64(WIDTH))
        remaining = builder.sub(channels, channel)
        totals = [cgutils.alloca_once(builder, REALS) for _ in range(BLOCK)]

        def add_runs(x: Any, size: int) -> None:
            with cgutils.for_range_slice(builder, first, last, I64(1)) as (n, _):
                start = address(0, own, builder.add(builder.load(address(1, n)), x), I64(0))
                inputs = [builder.gep(start, [I64(k * WIDTH)]) for k in range(BLOCK + size - 1)]
                run = address(3, own, n, I64(0), I64(0))
                weights = [
                    load(builder, builder.gep(run, [I64(k * WIDTH)]), REALS) for k in range(size)
                ]
                sums = correlated(builder, weights, inputs, [*map(builder.load, totals)])
                for line, total in zip(sums, totals, strict=True):
                    builder.store(line, total)

        def write(x: Any, lanes: Lanes) -> None:
            for n, total in enumerate(totals):
                column = builder.add(x, I64(n))
                with builder.if_then(builder.icmp_signed("<", column, width), likely=True):
                    lanes.write(builder.load(total), address(6, values[7], column, channel))

        with cgutils.for_range_slice(builder, I64(0), width, I64(BLOCK)) as (x, _):
            for total in totals:
                builder.store(load(builder, address(4, own, I64(0)), REALS), total)
            for size in each_size(builder, count, range(1, SWEEP + 1)):
                add_runs(x, size)
            with builder.if_else(builder.icmp_signed("<", remaining, I64(WIDTH))) as (part, whole):
                with part:
                    write(x, Lanes(builder, remaining))
                with whole:
                    write(x, Lanes(builder))

    pair = types.UniTuple(types.int64, 2)
    return types.void(ring, reads, pair, taps, biases, types.int64, out, types.int64), build
