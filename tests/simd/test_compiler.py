"""The lean compiler and its arrays, against Python running the same function."""

import numpy as np
import pytest

from partwise._simd import kernel
from partwise._simd.arrays import empty, flat, zeros


def shuffled(source, out, a, b):
    for i in range(-len(source), len(source)):
        out[i, -1 - i % 2, np.uint8(1)] = source[i] * a - source[np.uint64(i % 3)] ** 2 / b
        out[i, 0, 0] += (i // a << 2) + (source[i] > b)
    out[1, 1], out[2, 2, 0], out[3, 2, 0] = source[-1], max(a, b, source[1]), min(*(a, 7))
    return out[-1, -2, 1] + out[0][1, 1] + source[::-2][1]


@pytest.mark.parametrize(("given", "made"), [(np.int16, np.float64), (np.float32, np.complex128)])
def test_indexing_and_arithmetic_are_pythons(given, made):
    source, (ours, theirs) = np.array([3, -5, 8, 2], given), np.ones((2, 4, 3, 2), made)

    assert kernel(shuffled)(source, ours, -3, 0.5) == shuffled(source, theirs, -3, 0.5)
    np.testing.assert_array_equal(ours, theirs)


@kernel
def allocated(rows, like):
    cleared, filled = zeros((rows, np.int32(3), 2), like.dtype), empty(rows, np.bool_)
    for i in range(rows):
        flat(cleared)[6 * i + 3], filled[i] = i + 1, i % 2
    return cleared, filled


@pytest.mark.parametrize("dtype", [np.uint8, np.complex128])
@pytest.mark.parametrize("rows", [0, 5])
def test_arrays_that_a_kernel_makes_are_numpys(rows, dtype):
    expected = np.zeros((rows, 3, 2), dtype)
    expected[:, 1, 1] = np.arange(rows) + 1

    cleared, filled = allocated(rows, expected)

    np.testing.assert_array_equal(cleared, expected, strict=True)
    np.testing.assert_array_equal(filled, np.arange(rows) % 2 == 1, strict=True)
