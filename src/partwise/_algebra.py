"""Small linear systems, inside kernels; and evenly spread shares."""

import numpy as np
from numpy.typing import NDArray

from partwise._simd import summing_kernel

Floats = NDArray[np.float32]


def even_shares(first: int, count: int) -> NDArray[np.floating]:
    """Multiples of the golden ratio, modulo 1. They thin a list evenly, whatever period it has."""
    return np.arange(first, first + count) * 0.6180339887 % 1


@summing_kernel
def solved(lower: Floats, right: Floats) -> Floats:
    """Solve A x = right by Cholesky factorisation, where `lower` holds the lower triangle of A.

    A is positive definite. Both arguments are overwritten, and `right` is returned as x.
    """
    for i in range(len(right)):
        for j in range(i + 1):
            rest = lower[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = rest / lower[j, j] if j < i else np.sqrt(max(rest, np.float32(1e-12)))
            if j < i:
                right[i] -= lower[i, j] * right[j]
        right[i] /= lower[i, i]
    for i in range(len(right) - 1, -1, -1):
        right[i] /= lower[i, i]
        for j in range(i):
            right[j] -= lower[i, j] * right[i]
    return right
