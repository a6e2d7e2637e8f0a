"""GaussianConv2d as a drop-in for nn.Conv2d."""

import copy
import math
import re
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from partwise import PartwiseError
from partwise.nn import GaussianConv2d
from tests.nn.reference import GEOMETRIES, describe, error, naive_kernel, naive_output, random_layer

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")


def test_a_kernel_worked_by_hand():
    # At this sigma, taps 1, 2 and 3 pixels from the mean are 1/2, 1/16 and 1/512 of the peak.
    sigma = 1 / math.sqrt(2 * math.log(2))
    layer = GaussianConv2d.from_components([[[-3.0]]], [[[[0.0, 1.0]]]], [[[sigma]]], (3, 5))
    rows, columns = torch.tensor([1, 2, 1]) / 4, torch.tensor([1, 32, 256, 512, 256]) / 1057
    torch.testing.assert_close(layer.kernel()[0, 0], -3 * torch.outer(rows, columns))


@pytest.mark.parametrize("size", [(7, 7), (4, 9), (1, 31)])
def test_the_kernel_is_the_sum_of_normalised_gaussians(size):
    weight, sigma = torch.randn(2, 3, 5), 0.5 + 3 * torch.rand(2, 3, 5)
    mean = (torch.rand(2, 3, 5, 2) - 0.5) * (torch.tensor(size) - 3).clamp(min=0)
    layer = GaussianConv2d.from_components(weight, mean, sigma, size)
    assert error(layer.kernel(), torch.tensor(naive_kernel(weight, mean, sigma, size))) < 1e-6
    assert torch.equal(layer.mean, mean)
    assert torch.equal(layer.sigma, sigma)


@pytest.mark.parametrize("options", GEOMETRIES, ids=describe)
def test_every_argument_means_what_it_does_in_conv2d(options, device):
    layer = random_layer(**options).to(device)
    names = [
        "in_channels",
        "out_channels",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "groups",
    ]
    arguments = (*(getattr(layer, n) for n in names), layer.bias is not None, layer.padding_mode)
    twin = nn.Conv2d(*arguments, device)
    twin.weight, twin.bias = nn.Parameter(layer.kernel()), layer.bias
    input = torch.randn(3, layer.in_channels, 13, 19, device=device)
    torch.testing.assert_close(layer(input), twin(input))
    torch.testing.assert_close(layer(input[0]), twin(input[0]))
    assert error(layer(input), naive_output(layer, input)) < 1e-5
    assert GaussianConv2d(*arguments, device, components=1)(input).shape == twin(input).shape


@pytest.mark.parametrize("shape", [(1, 5, 1, 1), (7, 5, 2, 23), (2, 5, 17, 3)])
def test_takes_any_shape_and_memory_layout(shape, device):
    layer = random_layer(9, channels=(5, 3), padding=4).to(device)
    input = torch.randn(shape, device=device)
    for view in (input, input.mT, input.contiguous(memory_format=torch.channels_last)):
        assert error(layer(view), naive_output(layer, view)) < 1e-5
    assert layer(input[:0]).shape == (0, 3, *shape[2:])


def test_components_start_on_a_regular_grid():
    layer = GaussianConv2d(4, 6, (7, 9), groups=2, components=(2, 3))
    assert layer.weight.shape == (6, 2, 6)
    grid = torch.tensor([(y, x) for y in (-1.0, 1.0) for x in (-2.0, 0.0, 2.0)])
    torch.testing.assert_close(layer.mean, grid.expand(6, 2, 6, 2))
    torch.testing.assert_close(layer.sigma, torch.full((6, 2, 6), 0.8))


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float16, 5e-3), (torch.bfloat16, 4e-2)])
def test_half_precision_and_autocast_stay_close_to_float32(dtype, bound, device):
    layer = random_layer(9, padding=4).to(device)
    input = torch.randn(2, 3, 13, 19, device=device)
    expected, kernel = layer(input), layer.kernel()
    with torch.autocast(device, dtype):
        mixed = layer(input)
        assert torch.equal(layer.kernel(), kernel)
    for output in (mixed, layer.to(dtype)(input.to(dtype))):
        assert output.dtype == dtype
        assert error(output, expected) < bound


def test_the_kernel_has_no_subnormal_taps():
    kernel = random_layer(31).kernel()
    assert (kernel[kernel != 0].abs() >= torch.finfo(torch.float32).tiny).all()


def test_the_next_call_uses_weights_that_changed():
    layer, input = random_layer(7).eval(), torch.randn(1, 3, 13, 19)
    with torch.inference_mode():
        layer(input)
    for parameter in layer.parameters():
        parameter.data.mul_(1.1)
        with torch.inference_mode():
            assert error(layer(input), naive_output(layer, input)) < 1e-5


def test_a_pruned_network_gives_the_same_outputs_in_a_new_process(tmp_path):
    network, input = nn.Sequential(random_layer(7), nn.ReLU()), torch.randn(1, 3, 13, 19)
    save_file(network.state_dict(), tmp_path / "network")
    save_file({"input": input}, tmp_path / "input")
    script = """
from safetensors.torch import load_file, save_file
from torch import nn
from partwise.nn import GaussianConv2d

network = nn.Sequential(GaussianConv2d(3, 2, 7), nn.ReLU())
network.load_state_dict(load_file(folder + "/network"))
save_file({"output": network(load_file(folder + "/input")["input"])}, folder + "/output")
"""
    subprocess.run([sys.executable, "-c", f"folder = {str(tmp_path)!r}{script}"], check=True)
    torch.testing.assert_close(load_file(tmp_path / "output")["output"], network(input))


def test_copies_builds_on_meta_and_compiles_to_one_graph():
    layer, input = random_layer(7, padding=3, padding_mode="reflect"), torch.randn(2, 3, 13, 19)
    late = GaussianConv2d(3, 2, 7, padding=3, padding_mode="reflect", device="meta")
    assert late(input.to("meta")).shape == (2, 2, 13, 19)
    late.to_empty(device="cpu").load_state_dict(layer.state_dict())
    for other in (
        copy.deepcopy(layer),
        late,
        torch.compile(layer, backend="eager", fullgraph=True),
    ):
        torch.testing.assert_close(other(input), layer(input))


def test_from_components_copies_its_arguments_and_draws_no_random_numbers():
    weight, state = torch.ones(1, 1, 1, dtype=torch.float64), torch.get_rng_state()
    layer = GaussianConv2d.from_components(weight, torch.zeros(1, 1, 1, 2), weight, 5)
    weight += 1
    assert layer.kernel().dtype == torch.float64
    assert layer.kernel().sum().item() == pytest.approx(1)
    assert layer.bias is None
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("junk", [0.0, 99.0, math.nan])
def test_a_pruned_component_may_have_any_mean_and_spread(junk):
    padded = GaussianConv2d.from_components([[[2, 0]]], [[[[1, 0], [junk] * 2]]], [[[1, junk]]], 7)
    alone = GaussianConv2d.from_components([[[2]]], [[[[1, 0]]]], [[[1]]], 7)
    torch.testing.assert_close(padded.kernel(), alone.kernel())


@pytest.mark.parametrize(
    ("options", "quoted"),
    [
        ({"kernel_size": 3}, "kernel_size=(3, 3) is too small for components=(2, 2)"),
        ({"components": (1, 6)}, "6 in a line need a window of 8, not 7"),
        ({"components": 0}, "components must be one or two integers of at least 1, not 0"),
        ({"kernel_size": (7, 7, 7)}, "not (7, 7, 7)"),
        ({"kernel_size": 7.5}, "not 7.5"),
        ({"out_channels": 0}, "out_channels must be a positive integer, not 0"),
        ({"groups": 3}, "in_channels=4 is not divisible by groups=3"),
        ({"groups": 0}, "groups must be a positive integer, not 0"),
        ({"padding": -1}, "not -1"),
        ({"padding": "full"}, "not 'full'"),
        ({"padding": "same", "stride": 2}, "needs a stride of 1, not 2"),
        ({"padding_mode": "mirror"}, "not 'mirror'"),
    ],
)
def test_bad_arguments_are_refused_and_quoted(options, quoted):
    with pytest.raises(PartwiseError, match=re.escape(quoted)):
        GaussianConv2d(**{"in_channels": 4, "out_channels": 6, "kernel_size": 7, **options})


@pytest.mark.parametrize(
    ("change", "quoted"),
    [
        ({"weight": [1.0]}, "not (1,)"),
        ({"weight": [[[math.inf]]]}, "weight must be finite, not inf"),
        ({"mean": [[[0.0]]]}, "mean must have shape (1, 1, 1, 2)"),
        ({"mean": [[[[0.0, -2.5]]]]}, "a mean of (0, -2.5) is too far out for kernel_size=(7, 7)"),
        ({"sigma": [[[0.25]]]}, "sigma must be at least 0.5, not 0.25"),
        ({"bias": [1.0, 2.0]}, "bias must have shape (1,)"),
    ],
)
def test_bad_components_are_refused_and_quoted(change, quoted):
    components = {"weight": [[[1.0]]], "mean": [[[[0.0, 0.0]]]], "sigma": [[[1.0]]], **change}
    with pytest.raises(PartwiseError, match=re.escape(quoted)):
        GaussianConv2d.from_components(**components, kernel_size=7)


@pytest.mark.parametrize(
    ("shape", "quoted"),
    [((1, 5, 9, 9), r"takes 3 .* \(1, 5, 9, 9\)"), ((9, 9), r"\(9, 9\)"), ((3, 6, 9), "6 x 9")],
)
def test_an_input_of_the_wrong_shape_is_refused_and_quoted(shape, quoted):
    with pytest.raises(PartwiseError, match=quoted):
        GaussianConv2d(3, 2, 7)(torch.randn(shape))
