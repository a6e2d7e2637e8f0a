"""Frozen layers and networks, and the dense and FFT paths."""

import pickle

import pytest
import torch
from torch import nn

from partwise import PartwiseError
from partwise.nn import GaussianConv2d, freeze
from partwise.nn._dense import Dense
from partwise.nn._fourier import Fourier
from tests.nn.reference import GEOMETRIES, describe, error, filters_of, naive_output, random_layer
from tests.triton_support import needs_cuda, needs_triton

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")


@pytest.mark.parametrize("kind", [Dense, Fourier])
@pytest.mark.parametrize("options", GEOMETRIES, ids=describe)
def test_each_path_equals_the_naive_sum_for_every_geometry(kind, options, device):
    layer = random_layer(**options).to(device)
    path = kind(filters_of(layer), torch.float32)
    for size in [(13, 19), (16, 9), (24, 25), (13, 19)]:
        input = torch.randn(2, layer.in_channels, *size, device=device)
        expected = naive_output(layer, input)
        assert error(path(input), expected) < 1e-5
        assert error(path(input.contiguous(memory_format=torch.channels_last)), expected) < 1e-5


@pytest.mark.parametrize("size", [(1, 1), (2, 23), (17, 3)])
@pytest.mark.parametrize(("dtype", "bound"), [(torch.float64, 1e-12), (torch.float16, 1e-3)])
def test_fft_takes_maps_smaller_than_its_window_in_any_precision(size, dtype, bound, device):
    layer = random_layer(15, padding=7).to(device, dtype)
    input = torch.randn(2, 3, *size, device=device, dtype=dtype)
    output = Fourier(filters_of(layer), dtype)(input)
    assert output.dtype == dtype
    assert error(output, naive_output(layer, input)) < bound


def test_a_frozen_network_is_an_independent_copy_for_inference(device):
    shared = random_layer(31, channels=(4, 4), padding=15)
    network = nn.Sequential(
        random_layer(5, channels=(3, 4)),
        nn.BatchNorm2d(4),
        nn.Sequential(shared, nn.ReLU()),
        shared,
    ).to(device)
    frozen = freeze(network)
    assert network.training
    assert all(parameter.requires_grad for parameter in network.parameters())
    assert not any(isinstance(m, GaussianConv2d) or m.training for m in frozen.modules())
    assert frozen[2][0] is frozen[3]

    input = torch.randn(2, 3, 40, 50, device=device)
    expected = network.eval()(input)
    for parameter in network.parameters():
        parameter.data.zero_()
    assert error(frozen(input), expected) < 1e-3
    assert not frozen(input).requires_grad


@pytest.mark.parametrize("kernel_size", [5, 31])
def test_a_frozen_layer_takes_what_the_layer_takes(kernel_size, device):
    layer = random_layer(kernel_size, padding="same").to(device)
    frozen, input = freeze(layer), torch.randn(2, 3, 40, 50, device=device)
    for view in (input, input[0], input.mT, input[..., :1, :1]):
        assert error(frozen(view), layer(view)) < 1e-3
    assert frozen(input[:0]).shape == (0, 2, 40, 50)
    with torch.autocast(device, torch.bfloat16):
        output = frozen(input)
    assert output.dtype == torch.bfloat16
    assert error(output, layer(input)) < 2e-2
    assert frozen(input).dtype == torch.float32


def test_a_frozen_layer_follows_its_state_through_loads_casts_and_pickles(device):
    first, second = random_layer(31, padding=15), random_layer(31, padding=15)
    frozen, input = freeze(first), torch.randn(1, 3, 40, 50)
    with torch.inference_mode():
        frozen(input)
    frozen.load_state_dict(freeze(second).state_dict())
    expected = second(input)
    assert error(frozen(input), expected) < 1e-3
    input = input.to(device, torch.float64)
    assert error(frozen.to(device, torch.float64)(input), expected) < 1e-5
    assert error(pickle.loads(pickle.dumps(frozen))(input), expected) < 1e-5


def test_gradients_and_compilers_pass_through_a_frozen_layer(device):
    layer = random_layer(15, padding=7).to(device)
    frozen, input = freeze(layer), torch.randn(1, 3, 20, 30, device=device)
    assert error(torch.compile(frozen, backend="eager", fullgraph=True)(input), layer(input)) < 1e-5
    input.requires_grad_()
    actual, expected = (
        torch.autograd.grad(f(input).square().sum(), input) for f in (frozen, layer)
    )
    assert error(*actual, *expected) < 1e-5


def test_a_layer_with_a_hook_or_its_own_forward_keeps_its_behaviour():
    class Negated(GaussianConv2d):
        def forward(self, input):
            return -super().forward(input)

    hooked, input = GaussianConv2d(3, 2, 7), torch.randn(1, 3, 9, 9)
    hooked.register_forward_hook(lambda module, inputs, output: 2 * output)
    for layer in (hooked, Negated(3, 2, 7)):
        torch.testing.assert_close(freeze(layer)(input), layer(input))


def test_bad_input_is_refused_and_quoted():
    frozen = freeze(random_layer(31, padding=15))
    with pytest.raises(PartwiseError, match=r"takes 3 .* \(1, 5, 9, 9\)"):
        frozen(torch.randn(1, 5, 9, 9))
    with pytest.raises(PartwiseError, match=r"input is torch\.float64 .* layer is torch\.float32"):
        frozen(torch.randn(1, 3, 9, 9, dtype=torch.float64))
    with pytest.raises(PartwiseError, match="not a dict"):
        freeze({})


def on_cuda(*values):
    return pytest.param("cuda", *values, marks=[needs_cuda, needs_triton])


@pytest.mark.parametrize(
    ("where", "options", "name"),
    [
        ("cpu", {"kernel_size": 3}, "dense"),
        ("cpu", {"kernel_size": 5}, "winograd"),
        ("cpu", {"kernel_size": 9}, "separable"),
        ("cpu", {"kernel_size": 31}, "separable"),
        ("cpu", {"kernel_size": 31, "sigmas": (3, 6)}, "fft"),
        on_cuda({"kernel_size": 5}, "dense"),
        on_cuda({"kernel_size": 15}, "separable"),
        on_cuda({"kernel_size": 31}, "separable"),
        on_cuda({"kernel_size": 63, "sigmas": (8, 12)}, "fft"),
    ],
)
def test_the_path_depends_on_the_filters_and_the_device(where, options, name):
    layer = random_layer(channels=(16, 16), padding="same", **options)
    assert freeze(layer).to(where).path(torch.empty(8, 16, 96, 128, device=where)).name == name


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"kernel_size": 5, "groups": 32}, "depthwise"),
        ({"kernel_size": 15, "groups": 32}, "separable"),
        ({"kernel_size": 5}, "winograd"),
        ({"kernel_size": 31, "sigmas": (3, 6)}, "fft"),
        ({"kernel_size": 1}, "dense"),
    ],
)
def test_a_frozen_layer_gives_back_the_layout_that_it_is_given(options, name):
    frozen = freeze(random_layer(channels=(32, 32), padding="same", **options))
    planar = torch.randn(4, 32, 32, 32)
    channels_last = planar.contiguous(memory_format=torch.channels_last)
    assert frozen.path(channels_last).name == name
    for input in (channels_last, planar, channels_last):
        assert frozen(input).stride() == input.stride()
    assert error(frozen(channels_last), frozen(planar)) < 1e-3


@needs_cuda
@needs_triton
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_separable_path_replays_in_a_cuda_graph_and_equals_the_cpu(dtype):
    layer = random_layer(15, channels=(16, 16), padding=7)
    frozen, input = freeze(layer).cuda(), torch.randn(8, 16, 96, 128, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.autocast("cuda", enabled=dtype == torch.float16):
        frozen(input)
        with torch.cuda.graph(graph):
            output = frozen(input)
    input.normal_()
    graph.replay()
    assert output.dtype == dtype
    assert error(output, layer(input.cpu())) < 1e-3
