"""Merging and pruning."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from partwise import PartwiseError
from partwise.nn import GaussianConv2d, prune
from tests.nn.reference import convolutions, error, random_layer


def one_pair(*components):
    """A layer of one channel, from (weight, dy, dx, sigma) rows."""
    rows = torch.tensor(components, dtype=torch.float32)[None, None]
    return GaussianConv2d.from_components(rows[..., 0], rows[..., 1:3], rows[..., 3], 15)


def test_a_merger_worked_by_hand():
    merged = prune(one_pair((-3, 1, 2, 1.0), (5, -4, 0, 0.7), (-1, 1, 2.4, 1.2)))
    assert merged.weight.flatten().tolist() == [-4, 5]
    assert merged.mean.flatten().tolist() == pytest.approx([1, 2.1, -4, 0])
    # 3/4 (1 + 0.1^2 / 2) + 1/4 (1.44 + 0.3^2 / 2)
    assert merged.sigma.flatten().tolist() == pytest.approx([math.sqrt(1.125), 0.7])


@pytest.mark.parametrize(
    ("second", "left"),
    [
        ((1, 0, 0.70, 1), 1),  # 1 - exp(-0.70^2 / 8) = 0.244^2
        ((1, 0, 0.74, 1), 2),  # 0.257^2
        ((1, 0, 0, 1.4), 1),  # 1 - 2.8 / 2.96 = 0.232^2
        ((1, 0, 0, 1.5), 2),  # 0.277^2
        ((-1, 0, 0, 1), 2),
    ],
)
def test_only_those_of_one_sign_within_a_hellinger_distance_of_a_quarter_merge(second, left):
    assert prune(one_pair((1, 0, 0, 1), second)).weight.count_nonzero() == left


def test_weak_components_that_are_strong_together_stay():
    pruned = prune(one_pair((100, 5, 5, 1), (1.9, -5, 5, 1), *[(0.8, 0, 0, 1)] * 3))
    assert pruned.weight.flatten().tolist() == pytest.approx([100, 2.4])


@given(convolutions(), st.floats(0, 1))
def test_what_is_left_is_strong_and_in_bounds_and_pruning_it_again_changes_nothing(case, threshold):
    layer, input = case
    pruned = prune(layer, threshold)
    strengths = pruned.weight[pruned.weight != 0].abs()
    assert 0 < len(strengths) <= layer.weight.count_nonzero()
    assert strengths.min() >= 0.9999 * threshold * strengths.max()
    torch.testing.assert_close((pruned.mean, pruned.sigma), (pruned.raw_mean, pruned.raw_sigma))
    torch.testing.assert_close(prune(pruned, 0)(input), pruned(input))
    torch.testing.assert_close(prune(layer, 0).weight.sum(-1), layer.weight.sum(-1))


def test_each_layer_has_its_own_threshold_and_the_original_is_untouched():
    strong, weak = one_pair((100, 0, 0, 1), (1, 4, 4, 1)), one_pair((1, 0, 0, 1), (1, 4, 4, 1))
    weak.raw_mean.requires_grad_(False)
    pruned = prune(nn.Sequential(strong, nn.ReLU(), weak, strong).double().eval())
    assert [pruned[n].weight.numel() for n in (0, 2)] == [1, 2]
    assert strong.weight.flatten().tolist() == [100, 1]
    assert pruned[0] is pruned[3]
    assert (pruned[0].weight.dtype, pruned[0].training) == (torch.float64, False)
    assert (pruned[2].weight.requires_grad, pruned[2].raw_mean.requires_grad) == (True, False)


def test_a_pruned_state_loads_into_the_network_as_it_is_first_built():
    pruned, fresh = prune(random_layer(9), 0.7), GaussianConv2d(3, 2, 9)
    state = pruned.state_dict()
    fresh.load_state_dict(state)
    assert state["weight"].shape[2] < 4
    input = torch.randn(1, 3, 12, 12)
    assert error(fresh(input), pruned(input)) < 1e-6


@pytest.mark.parametrize("threshold", [-0.1, 2, math.nan, "0.1"])
def test_a_bad_threshold_is_quoted(threshold):
    with pytest.raises(PartwiseError, match=f"not {threshold!r}"):
        prune(random_layer(5), threshold)


def test_a_layer_whose_weight_is_computed_is_refused_by_name():
    network = nn.Sequential(nn.utils.parametrizations.weight_norm(GaussianConv2d(2, 2, 7)))
    with pytest.raises(PartwiseError, match="layer '0': its weight is computed"):
        prune(network)
