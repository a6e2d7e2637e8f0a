"""Mean reconstruction, and the minimum cut that gives its boundaries."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from partwise import PartwiseError
from partwise.nn import GaussianConv2d, reconstruct
from partwise.nn._boundaries import positive_side
from tests.nn.reference import as_array, random_layer, window


def blob(size, weight, mean, variance):
    """A Gaussian of this mass. `variance` is one value, or (vertical, horizontal)."""
    variance = np.broadcast_to(variance, 2)
    density = np.exp(-((window(size) - mean) ** 2 / (2 * variance)).sum(-1))
    return weight * density / (2 * np.pi * np.sqrt(variance.prod()))


def edge_and_corner():
    edge = GaussianConv2d.from_components([[[2, -2]]], [[[[0, -1], [0, 1]]]], [[[0.6, 0.6]]], 7)
    means = [[[[1, 2], [-2, 0], [0, 0]]]]
    return edge, GaussianConv2d.from_components([[[3, 0.5, -9]]], means, [[[0.5, 1, 1]]], 9)


def test_two_layers_with_pooling_worked_by_hand():
    edge, corner = edge_and_corner()
    network = nn.Sequential(edge, nn.ReLU(), nn.MaxPool2d(3, 2), corner, nn.Flatten())
    # The field is 7 + 2 + 2 * 8. The upper layer's offsets and spreads count double, and its
    # negative component not at all.
    paths = [(6, (2, 3), 1.36), (-6, (2, 5), 1.36), (1, (-4, -1), 4.36), (-1, (-4, 1), 4.36)]
    expected = sum(blob((25, 25), *path) for path in paths)
    assert reconstruct(network, layer=1, feature=0).blobs == pytest.approx(expected, abs=1e-7)


def test_the_boundary_runs_between_the_two_blobs_of_an_edge_with_the_step_across_it():
    layer = GaussianConv2d.from_components([[[1, -1]]], [[[[0, -1], [0, 1]]]], [[[1, 1]]], (5, 6))
    blobs, boundaries = reconstruct(layer, 0, 0)
    expected = np.zeros((5, 6))
    expected[:, 2] = expected[:, 3] = blobs[:, 2] - blobs[:, 3]
    assert (expected[:, 2] > 0.005).all()
    assert boundaries == pytest.approx(expected)


def every_path(layers, steps, channel):
    """The (weight, mean, variance) of each way down from a channel of the last layer."""
    if not layers:
        yield 1.0, np.zeros(2), np.zeros(2)
        return
    layer, scale = layers[-1], np.multiply(steps[-1], layers[-1].dilation)
    weight, mean, sigma = (
        as_array(each[channel]) for each in (layer.weight, layer.mean, layer.sigma)
    )
    first = channel // (layer.out_channels // layer.groups) * len(weight)
    for k in np.ndindex(weight.shape):
        if weight[k] > 0 or len(layers) == 1:
            for w, m, v in every_path(layers[:-1], steps[:-1], first + k[0]):
                yield w * weight[k], m + scale * mean[k], v + (scale * sigma[k]) ** 2


@pytest.mark.parametrize("seed", range(3))
def test_three_layers_with_strides_groups_and_dilation_equal_the_sum_over_every_path(seed):
    torch.manual_seed(seed)
    layers = [
        random_layer((5, 6), channels=(3, 4), stride=(1, 2)),
        random_layer(5, channels=(4, 6), groups=2, dilation=(2, 1)),
        random_layer(4, channels=(6, 2), stride=3),
    ]
    network = nn.Sequential(layers[0], nn.BatchNorm2d(4), layers[1], nn.AvgPool2d(2), layers[2])
    size = 5 + 8 + 1 + 2 * 3, 6 + 2 * 4 + 2 + 4 * 3
    expected = sum(blob(size, *path) for path in every_path(layers, [1, (1, 2), (2, 4)], 1))
    assert reconstruct(network, 2, 1).blobs == pytest.approx(expected, abs=1e-6)
    assert network[1].num_batches_tracked == 0


class Custom(nn.Module):
    def __init__(self, between):
        super().__init__()
        self.corner, self.edge = reversed(edge_and_corner())
        self.between = between

    def forward(self, input):
        return self.corner(self.between(self.edge(input - 0.5)))


def test_the_order_and_the_pooling_are_those_of_the_forward_method():
    custom = Custom(lambda maps: functional.max_pool2d(functional.relu(maps).tanh(), 3, stride=2))
    plain = nn.Sequential(custom.edge, nn.MaxPool2d(3, 2), custom.corner)
    assert np.array_equal(reconstruct(custom, 1, 0).blobs, reconstruct(plain, 1, 0).blobs)


def test_a_feature_with_only_negative_components_is_blank():
    edge, corner = edge_and_corner()
    corner.weight.data = -corner.weight.abs()
    assert not np.any(reconstruct(nn.Sequential(edge, corner), 1, 0))


@pytest.mark.parametrize(
    ("between", "where", "quoted"),
    [
        (nn.ReLU(), (2, 0), "no layer 2: the network has 2"),
        (nn.ReLU(), (1, 5), "no feature 5: the layer has 1"),
        (nn.Conv2d(1, 1, 1), (1, 0), "through a Conv2d"),
        (nn.Upsample(scale_factor=2), (1, 0), "through a Upsample"),
        (lambda maps: maps + maps.relu(), (1, 0), "joins branches"),
        (lambda maps: maps if maps.sum() else -maps, (1, 0), "cannot follow the forward"),
    ],
)
def test_what_cannot_be_reconstructed_is_refused_by_name(between, where, quoted):
    with pytest.raises(PartwiseError, match=quoted):
        reconstruct(Custom(between), *where)


@given(st.integers(0, 2**16))
def test_no_labelling_costs_less_than_the_cut(seed):
    positive, negative = masses = np.random.default_rng(seed).random((2, 3, 3)) ** 2
    masses /= masses.max()
    blobs = positive - negative

    def cost(side):
        across = (blobs[1:] + blobs[:-1])[side[1:] != side[:-1]]
        along = (blobs[:, 1:] + blobs[:, :-1])[side[:, 1:] != side[:, :-1]]
        return np.where(side, negative, positive).sum() + (across @ across + along @ along) / 4

    least = min(cost(np.reshape(each, (3, 3))) for each in itertools.product([0, 1], repeat=9))
    assert cost(positive_side(positive, negative)) == pytest.approx(least, abs=1e-6)
