import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._training.scorers.regression import logistic, ridge
from tests.naive import linear as naive
from tests.naive.models import generators

depths, decays = st.integers(1, 40), st.sampled_from([1e-3, 1e-2, 1.0])


def problem(rng, depth, count=120):
    """Sparse features, and a noisy linear function of them."""
    features = rng.integers(-60, 96, (count, depth)).clip(0).astype(np.int8)
    signal = features @ rng.normal(size=depth)
    return features, (signal - signal.mean()) / signal.std() + rng.normal(0.5, 0.5, count)


@given(generators, depths, decays)
def test_ridge_solves_the_normal_equations(rng, depth, decay):
    features, target = problem(rng, depth)
    expected_weights, expected_bias = naive.ridge(features, target, decay)

    weights, bias = ridge(features, target, decay)

    np.testing.assert_allclose(weights, expected_weights, atol=1e-5)
    assert bias == pytest.approx(expected_bias, abs=1e-3)


def test_ridge_fits_a_constant_target_with_its_bias_alone():
    features, _ = problem(np.random.default_rng(0), 10)
    weights, bias = ridge(features, np.full(len(features), 2.0), 0.01)
    assert (weights.tolist(), bias) == ([0] * 10, 2)


@given(generators, depths, decays)
def test_logistic_regression_reaches_newtons_minimum(rng, depth, decay):
    features, target = problem(rng, depth)
    importance = rng.uniform(0.2, 3, len(target)) / len(target)
    task = features, target > 0, importance, decay
    least = naive.logistic_objective(*task, *naive.logistic(*task))

    reached = naive.logistic_objective(*task, *logistic(*task))

    assert reached == pytest.approx(least, abs=5e-3)
