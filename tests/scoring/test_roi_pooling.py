import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._scoring.roi_pooling import RoiMaps, pooled, project, regressed, score
from tests.naive import roi_pooling as naive
from tests.naive.models import generators, random_linear_head

HEIGHT, WIDTH, BOXES = 20, 26, 6


def random_case(rng, rows=3, columns=4, depth=64):
    """Boxes from far smaller than their grid to larger than the maps, some beyond their bounds."""
    leaves = rng.integers(-128, 128, (HEIGHT, WIDTH, depth), np.int8)
    image = tuple(rng.uniform([-4, 15, -4, 20], [4, 25, 4, 30]).tolist())
    limit = rng.integers([0, 14, 0, 18], [6, HEIGHT + 1, 6, WIDTH + 1], (BOXES, 4))
    centres = rng.uniform(-2, (HEIGHT + 2, WIDTH + 2), (BOXES, 2))
    boxes = np.hstack([centres, np.exp(rng.uniform(0, 3.3, (BOXES, 2)))])
    return random_linear_head(rng, rows, columns, depth), RoiMaps(leaves, image, limit), boxes


def for_each_box(twin, linear_head, maps, boxes):
    pairs = zip(maps.limit, boxes, strict=True)
    return np.array([twin(linear_head, maps.leaves, maps.image, *pair) for pair in pairs])


@given(generators, st.integers(1, 5), st.integers(1, 5), st.sampled_from([64, 192]))
def test_pooling_takes_the_rectified_maximum_of_each_bin(rng, rows, columns, depth):
    case = random_case(rng, rows, columns, depth)
    expected = for_each_box(naive.pooled, *case).reshape(BOXES, -1)
    np.testing.assert_array_equal(pooled(*case), expected)


@given(generators)
def test_regression_moves_and_scales_each_box_within_bounds(rng):
    case = random_case(rng)
    expected = for_each_box(naive.regressed, *case)
    np.testing.assert_allclose(regressed(*case), expected, atol=1e-3)


@pytest.mark.parametrize("grid", [(3, 4), (7, 3), (3, 2)], ids=str)
@given(rng=generators)
def test_the_score_is_the_best_of_compensating_each_strip_for_occlusion(grid, rng):
    linear_head = random_linear_head(rng, *grid)
    features = rng.integers(128, size=(BOXES, *linear_head.typical.shape), dtype=np.int8)
    expected = [naive.outputs(linear_head, each)[0] for each in features]

    scores = score(linear_head, features.reshape(BOXES, -1))

    np.testing.assert_allclose(scores, expected, atol=1e-4)


@given(generators, st.integers(0, 9), st.integers(1, 300), st.integers(1, 5))
def test_projection_is_a_matrix_product(rng, count, depth, outputs):
    features = rng.integers(-128, 128, (count, depth), np.int8)
    weights = rng.normal(size=(outputs, depth)).astype(np.float32)
    expected = features @ weights.T.astype(float)
    np.testing.assert_allclose(project(features, weights), expected, atol=5e-3)


def test_a_projection_does_not_depend_on_its_batch_in_any_bit():
    rng = np.random.default_rng(0)
    features = rng.integers(128, size=(37, 1601), dtype=np.int8)
    weights = rng.normal(size=(4, 1601)).astype(np.float32)
    alone = np.vstack([project(row[None], weights) for row in features])
    np.testing.assert_array_equal(project(features, weights), alone)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 1e30])
@pytest.mark.parametrize("field", range(4))
def test_a_wild_box_reads_nothing_beyond_its_limit(wild, field):
    linear_head, maps, boxes = random_case(np.random.default_rng(0))
    maps.leaves[:] = 127
    maps.leaves[5:15, 5:20] = 1
    maps.limit[:] = 5, 15, 5, 20
    linear_head.typical[:] = 0
    boxes[:, field] = wild
    assert pooled(linear_head, maps, boxes).max() <= 1
