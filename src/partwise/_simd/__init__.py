"""Numba kernels, and explicit vector code for them where LLVM's auto-vectoriser falls short.

The vectors here are LLVM's own, so no instruction set is assumed: the back end splits or widens
them to what the machine has. Nothing checks bounds; the callers' shapes are the contract.
"""

from typing import Any

from numba import config

from partwise._simd.dispatch import Kernel


def _compiled(**options: Any) -> Any:
    # NumPy's error model drops the test for a zero divisor, which would keep loops from being
    # vectorised.
    options |= {"nopython": True, "error_model": "numpy"}
    return lambda function: function if config.DISABLE_JIT else Kernel(function, options)


# Kernels release the GIL, since threads share the work by tile.
kernel = _compiled(nogil=True)
# For one that allocates nothing, and returns no array. It counts no references, which makes its
# slices and calls free, and it compiles sooner.
bare_kernel = _compiled(nogil=True, _nrt=False)
# Likewise for the inside of a hot loop, where a real call would copy its many arguments.
inlined_kernel = _compiled(nogil=True, _nrt=False, forceinline=True)
# Also lets sums be reordered and fused. Infinities and NaN keep their meaning.
summing_kernel = _compiled(nogil=True, fastmath={"reassoc", "contract"})
# For numbers that are all finite, whose greatest can then be found a vector at a time.
finite_kernel = _compiled(nogil=True, fastmath={"reassoc", "contract", "nnan", "ninf", "nsz"})
