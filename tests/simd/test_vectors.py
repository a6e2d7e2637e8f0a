"""Each intrinsic against NumPy. Outputs start as UNTOUCHED, so that stray writes show."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from partwise._simd.emitting import LANES
from partwise._simd.maps import maximum_block
from partwise._simd.passes import RUN, TALL, halving_spread_block, spread_block, transpose_block
from partwise._simd.products import BLOCK_ROWS, multiply_block, pack_pairs
from tests.naive.models import generators

UNTOUCHED = 99


@njit
def multiply(left, row, packed, block, out):
    multiply_block(left, row, packed, block, out)


@njit
def transpose(source, row, column, out):
    transpose_block(source, row, column, out)


@njit
def maximum(maps, window, channel, out, start):
    maximum_block(maps, window, channel, out, start)


@njit
def spread(stride, source, start, pitch, costs, out, at):
    if stride == 1:
        spread_block(source, start, pitch, costs, out, at)
    else:
        halving_spread_block(source, start, pitch, costs, out, at)


@given(generators, st.integers(1, 20), st.integers(1, 3 * LANES))
def test_a_block_of_a_product_equals_that_of_the_integer_product(rng, pairs, columns):
    left = rng.integers(-7000, 7000, (BLOCK_ROWS + 4, 2 * pairs), np.int16)
    matrix = rng.integers(-7000, 7000, (2 * pairs, columns), np.int16)
    row, block = int(rng.integers(5)), int(rng.integers(columns)) // LANES
    out = np.full((len(left), 3 * LANES), UNTOUCHED, np.int32)
    expected = out.copy()
    product = np.pad(left.astype(int) @ matrix, ((0, 0), (0, LANES)))
    written = np.s_[row : row + BLOCK_ROWS, block * LANES : (block + 1) * LANES]
    expected[written] = product[written]

    multiply(left, row, pack_pairs(matrix), block, out)

    np.testing.assert_array_equal(out, expected)


@given(generators, st.integers(0, 5), st.integers(0, 9))
def test_a_transposed_block_lands_at_the_mirrored_place(rng, row, column):
    source = rng.integers(-128, 128, (TALL + 5, LANES + 9), np.int8)
    out = np.full(source.T.shape, UNTOUCHED, np.int8)
    expected = out.copy()
    written = np.s_[column : column + LANES, row : row + TALL]
    expected[written] = source.T[written]

    transpose(source, row, column, out)

    np.testing.assert_array_equal(out, expected)


@given(generators, st.integers(0, 3), st.integers(0, 3))
def test_a_block_of_maxima_is_rectified_and_zero_for_an_empty_window(rng, height, width):
    count = 4 * LANES
    maps = rng.integers(-128, 128, (6, 7, count + 3), np.int8)
    top, left, channel, start = rng.integers(4, size=4).tolist()
    out = np.full(count + 8, UNTOUCHED, np.int8)
    expected = out.copy()
    seen = maps[top : top + height, left : left + width, channel : channel + count]
    expected[start : start + count] = seen.max(axis=(0, 1), initial=0)

    maximum(maps, (top, top + height, left, left + width), channel, out, start)

    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(("dtype", "most"), [(np.int8, 128), (np.int16, 30000)])
@given(rng=generators)
def test_a_block_of_a_spread_takes_the_best_tap_less_its_cost(stride, dtype, most, rng):
    source, pitch = rng.integers(-most, most, 2 * RUN + 60, dtype), int(rng.integers(1, 9))
    costs = rng.choice([5, 127, 128, 200, 254, 255, 256, 1024], stride * rng.integers(1, 4))
    costs[rng.integers(len(costs))], pitch = 0, pitch if stride == 1 else 1
    start, x = rng.integers(3, size=2).tolist()
    out = np.full(RUN + 4, UNTOUCHED, dtype)
    expected = out.copy()
    for i in range(RUN):
        expected[x + i] = max(source[start + i * stride + pitch * np.arange(len(costs))] - costs)

    spread(stride, source, start, pitch, costs.astype(np.int16), out, x)

    np.testing.assert_array_equal(out, expected)
