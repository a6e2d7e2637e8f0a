"""Slow, obvious twins of the layer and its fast paths, in NumPy and float64, and their inputs."""

import numpy as np
import torch
from hypothesis import strategies as st

from partwise.nn import GaussianConv2d
from partwise.nn._filters import Filters
from partwise.nn._gaussian import factors

_NUMPY_PADDING = {
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}

# Keywords of `random_layer`: each of nn.Conv2d's arguments, alone and with others.
GEOMETRIES = [
    {"kernel_size": 7},
    {"kernel_size": 7, "padding": 3, "bias": False},
    {"kernel_size": (4, 9), "padding": (1, 5)},
    {"kernel_size": (6, 4), "padding": "same", "dilation": (1, 3)},
    {"kernel_size": (1, 7), "padding": "valid"},
    {"kernel_size": 5, "padding": 9},
    {"kernel_size": 5, "padding": 4, "dilation": 2},
    {"kernel_size": 5, "padding": 2, "groups": 2, "channels": (4, 6)},
    {"kernel_size": 5, "padding": 2, "groups": 3, "channels": (3, 6)},
    {"kernel_size": 7, "padding": (3, 2), "padding_mode": "reflect"},
    {"kernel_size": 6, "padding": "same", "padding_mode": "replicate"},
    {"kernel_size": 7, "padding": 3, "padding_mode": "circular"},
    {"kernel_size": 7, "padding": 3, "stride": 2},
    {"kernel_size": 5, "padding": 2, "stride": (3, 2), "dilation": 2, "padding_mode": "reflect"},
]


@st.composite
def convolutions(draw, groups=(1, 2, 3)):
    """A random layer of any geometry, and a batch that it takes."""

    def pair(least, most):
        return draw(st.tuples(st.integers(least, most), st.integers(least, most)))

    torch.manual_seed(draw(st.integers(0, 2**16)))
    count = draw(st.sampled_from(groups))
    layer = random_layer(
        pair(1, 9),
        channels=tuple(count * each for each in pair(1, 3)),
        sigmas=(0.5, draw(st.sampled_from([0.6, 1.5, 4]))),
        bias=draw(st.booleans()),
        groups=count,
        stride=pair(1, 3),
        padding=pair(0, 6),
        dilation=pair(1, 3),
        padding_mode=draw(st.sampled_from(list(_NUMPY_PADDING))),
    )
    layer.weight.data[0, 0, 0] = 1
    size = np.maximum(layer._geometry.extent, 7) + pair(0, 25)
    return layer, torch.randn(draw(st.integers(1, 3)), layer.in_channels, *size)


def describe(options):
    return ",".join(f"{name}={value}" for name, value in options.items()).replace(" ", "")


def random_layer(kernel_size, channels=(3, 2), sigmas=(0.5, 1.5), bias=True, groups=1, **options):
    """A layer with components anywhere within the bounds, of which about 40% are pruned."""
    shape = (channels[1], channels[0] // groups, 4)
    weight = torch.randn(shape) * (torch.rand(shape) < 0.6)
    limits = (torch.tensor(kernel_size) / 2 - 1.5).clamp(min=0)
    return GaussianConv2d.from_components(
        weight,
        (2 * torch.rand(*shape, 2) - 1) * limits,
        torch.empty(shape).uniform_(*sigmas),
        kernel_size,
        groups=groups,
        bias=torch.randn(channels[1]) if bias else None,
        **options,
    )


@torch.no_grad()
def filters_of(layer):
    taps = factors(layer.weight, layer.mean, layer.sigma, layer.kernel_size)
    return Filters(layer._geometry, *taps, None if layer.bias is None else layer.bias.detach())


def as_array(tensor):
    return tensor.detach().cpu().double().numpy()


def window(kernel_size):
    """(kh, kw, 2): each tap's (dy, dx) from the centre."""
    return np.moveaxis(np.indices(kernel_size), 0, -1) - (np.array(kernel_size) - 1) / 2


def naive_kernel(weight, mean, sigma, kernel_size):
    weight, mean, sigma = as_array(weight), as_array(mean), as_array(sigma)
    kernel = np.zeros((*weight.shape[:2], *kernel_size))
    for k in np.ndindex(weight.shape):
        g = np.exp(-((window(kernel_size) - mean[k]) ** 2).sum(-1) / (2 * sigma[k] ** 2))
        kernel[k[:2]] += weight[k] * g / g.sum()
    return kernel


def naive_output(layer, input):
    """What the layer should make of a (batch, in, height, width) input, one tap at a time."""
    kernel = naive_kernel(layer.weight, layer.mean, layer.sigma, layer.kernel_size)
    reach = (np.array(layer.kernel_size) - 1) * layer.dilation
    if layer.padding == "same":
        margins = [(total // 2, total - total // 2) for total in reach]
    else:
        margins = [(0, 0)] * 2 if layer.padding == "valid" else [(p, p) for p in layer.padding]
    padded = np.pad(as_array(input), [(0, 0), (0, 0), *margins], _NUMPY_PADDING[layer.padding_mode])
    height, width = padded.shape[2:] - reach
    output = np.zeros((len(padded), layer.out_channels, height, width))
    for target, member, row, column in np.ndindex(kernel.shape):
        source = target // (layer.out_channels // layer.groups) * kernel.shape[1] + member
        y, x = row * layer.dilation[0], column * layer.dilation[1]
        shifted = padded[:, source, y : y + height, x : x + width]
        output[:, target] += kernel[target, member, row, column] * shifted
    if layer.bias is not None:
        output += as_array(layer.bias)[:, None, None]
    return torch.from_numpy(output[..., :: layer.stride[0], :: layer.stride[1]].copy())


def error(actual, expected):
    """The largest difference, over the largest expected magnitude. NaN fails every comparison."""
    assert actual.shape == expected.shape
    return np.abs(as_array(actual) - as_array(expected)).max() / np.abs(as_array(expected)).max()
