"""Explicit vector code for Numba kernels, where LLVM's auto-vectoriser falls short.

The vectors here are LLVM's own, so no instruction set is assumed: the back end splits or widens
them to what the machine has. Nothing checks bounds; the callers' shapes are the contract.

Numba's disk cache does not notice edits to this package: delete `__pycache__` after one.
"""

from typing import Any

from numba import njit


def _cached(**options: Any) -> Any:
    def compiled(function: Any) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # neither the install nor the user's cache can be written to
            return njit(**options)(function)

    return compiled


# Kernels release the GIL, since threads share the work by tile. NumPy's error model drops the
# test for a zero divisor, which would keep loops from being vectorised.
kernel = _cached(nogil=True, error_model="numpy")
# For the inside of a hot loop, where a real call would update its arrays' reference counts.
inlined_kernel = njit(inline="always", error_model="numpy")
# Also lets sums be reordered and fused. Infinities and NaN keep their meaning.
summing_kernel = _cached(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
