"""Fitting components to dense filters."""

import pytest
import torch
from torch import nn

from partwise import PartwiseError
from partwise.nn import GaussianConv2d, convert
from tests.nn.reference import error


def test_hidden_components_are_recovered():
    mean = torch.tensor([[[[-2.3, 1.6], [1.4, -2.2]]]])
    hidden = GaussianConv2d.from_components([[[2.0, -1.0]]], mean, [[[0.7, 1.3]]], 15)
    dense = nn.Conv2d(1, 1, 15)
    dense.weight.data = hidden.kernel().detach()
    with torch.inference_mode():
        layer, errors = convert(dense, components=(1, 2))
    assert errors[""] < 1e-3
    for name in ("weight", "mean", "sigma"):
        torch.testing.assert_close(getattr(layer, name), getattr(hidden, name), atol=0.01, rtol=0)
    assert torch.equal(layer.bias, dense.bias)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 3, "stride": 2, "groups": 2},
        {"kernel_size": (1, 4), "padding": "same", "dilation": 2, "bias": False},
        {"kernel_size": 3, "padding": (1, 2), "dilation": (2, 1), "padding_mode": "reflect"},
    ],
)
def test_with_enough_components_the_outputs_agree_in_size_and_nearly_in_value(options):
    dense, input = nn.Conv2d(2, 2, **options), torch.randn(1, 2, 12, 13)
    assert error(convert(dense, components=3).network(input), dense(input)) < 0.3


def test_the_reported_error_is_the_true_one_and_falls_with_more_components():
    network = nn.Sequential(nn.Conv2d(2, 3, 5), nn.ReLU(), nn.Conv2d(3, 1, 1))
    network[0].weight.data[0, 0] = 0
    few, many = convert(network, 1), convert(network, 3)
    assert [type(layer) for layer in many.network] == [GaussianConv2d, nn.ReLU, nn.Conv2d]
    assert type(network[0]) is nn.Conv2d
    wanted = nn.functional.pad(network[0].weight, (1, 1, 1, 1)).detach()
    true = (many.network[0].kernel().detach() - wanted).norm() / wanted.norm()
    assert many.errors == {"0": pytest.approx(float(true))}
    assert many.errors["0"] < 0.7 * few.errors["0"] < 0.7


def test_a_network_with_nothing_to_convert_is_refused():
    with pytest.raises(PartwiseError, match=r"this Linear has no plain nn\.Conv2d"):
        convert(nn.Linear(2, 2))
