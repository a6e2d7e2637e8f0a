import numba
import numpy as np

from partwise._progress import compiling
from partwise._simd import kernel


def test_code_that_a_kernel_has_linked_still_serves_a_user_s_own_functions():
    def halved(values):
        return np.sort(values).cumsum()[-1] / 2

    values, begun = np.arange(9, dtype=np.uint16)[::-1].copy(), compiling.begun
    ours = kernel(halved)
    ours._cache._store = None  # so that it is compiled now
    assert ours(values) == 18
    assert (compiling.begun, compiling.is_busy) == (begun + 1, False)
    assert numba.njit(halved)(values) == 18
