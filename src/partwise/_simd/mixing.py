"""Products of a small constant matrix with a column of vectors."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from partwise._simd.emitting import I64, addresses, load, store
from partwise._simd.reals import REALS, WIDTH, multiply_add


def mixer(matrix: NDArray[np.floating]) -> Any:
    """An intrinsic that multiplies by `matrix`, and spends nothing on its zeros."""
    factors = matrix.astype(np.float32).tolist()

    @intrinsic
    def mix(_: Any, source: Any, start: Any, step: Any, out: Any, to: Any, out_step: Any) -> Any:
        """The columns start at indices of contiguous arrays, and their steps count vectors."""

        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            at = addresses(context, builder, signature, values)

            def vector(array: int, number: int) -> Any:
                first = at(array, *cgutils.unpack_tuple(builder, values[array + 1]))
                return builder.gep(first, [builder.mul(values[array + 2], I64(number * WIDTH))])

            lines = [load(builder, vector(0, n), REALS) for n in range(len(factors[0]))]
            for number, row in enumerate(factors):
                (factor, line), *others = (
                    (ir.Constant(REALS, [factor] * WIDTH), line)
                    for factor, line in zip(row, lines, strict=True)
                    if factor
                )
                total = builder.fmul(factor, line)
                for factor, line in others:
                    total = multiply_add(builder, factor, line, total)
                store(builder, total, vector(3, number))

        read, written = (types.UniTuple(types.int64, array.ndim) for array in (source, out))
        return types.void(source, read, types.int64, out, written, types.int64), build

    return mix
