"""The Triton path: in the interpreter, on a GPU where there is one, and compiled ahead of time."""

import pytest
import torch

from partwise.nn import GaussianConv2d
from partwise.nn._terms import split_into_terms
from tests.nn.reference import GEOMETRIES, describe, error, filters_of, naive_output, random_layer
from tests.triton_support import compiled_for_hopper, interpreted, needs_cuda, needs_triton


def separable(layer, input):
    from partwise.nn._triton_separable import TritonSeparable

    path = TritonSeparable(filters_of(layer), input.dtype)
    if input.is_cuda:
        # Only the first launch goes through Triton's look-up. Check one that does not.
        path(input)
    return path(input)


@pytest.fixture(
    params=[
        pytest.param("interpreter", marks=[pytest.mark.triton, needs_triton]),
        pytest.param("cuda", marks=[needs_cuda, needs_triton]),
    ]
)
def convolve(request):
    if request.param == "cuda":
        return lambda layer, input: separable(layer.cuda(), input.cuda()).cpu()
    return lambda layer, input: interpreted(separable, layer, input)


@pytest.mark.parametrize("options", [g for g in GEOMETRIES if "stride" not in g], ids=describe)
def test_equals_the_naive_sum_for_every_geometry(convolve, options):
    layer = random_layer(**options)
    input = torch.randn(1, layer.in_channels, 11, 15)
    assert error(convolve(layer, input), naive_output(layer, input)) < 1e-3


@pytest.mark.parametrize("size", [(1, 1), (2, 67), (33, 3), (32, 32), (35, 37)])
def test_nothing_is_lost_at_borders_or_between_tiles(convolve, size):
    layer = random_layer(15, channels=(2, 1), padding=7)
    input = torch.randn(2, 2, *size)
    assert error(convolve(layer, input), naive_output(layer, input)) < 1e-3


@pytest.mark.parametrize("sigmas", [(0.5, 1.5), (2.0, 9.0)])
def test_narrow_and_wide_components_anywhere_in_a_large_window(convolve, sigmas):
    layer = random_layer((31, 37), channels=(2, 1), sigmas=sigmas, padding="same", bias=False)
    input = torch.rand(1, 2, 29, 31)
    assert error(convolve(layer, input), naive_output(layer, input)) < 1e-3


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float16, 1e-3), (torch.bfloat16, 1e-2)])
def test_half_precision_comes_back_in_its_own_dtype(convolve, dtype, bound):
    layer = random_layer(9, padding=4)
    input = torch.randn(1, 3, 11, 15).to(dtype)
    output = convolve(layer, input)
    assert output.dtype == dtype
    assert error(output, naive_output(layer, input)) < bound


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x.transpose(2, 3),
        lambda x: x[:, :, 1::2, 3:],
        lambda x: x[:, :1].expand(-1, 3, -1, -1),
    ],
    ids=["channels last", "transposed", "sliced", "expanded"],
)
def test_reads_any_memory_layout(convolve, view):
    layer = random_layer(7, padding=3)
    input = view(torch.randn(2, 3, 11, 15))
    assert error(convolve(layer, input), naive_output(layer, input)) < 1e-3


def test_each_image_keeps_its_precision_far_outside_the_range_of_float16(convolve):
    layer = random_layer(7, padding=3, bias=False)
    input = torch.randn(3, 3, 11, 15) * torch.tensor([1e20, 1e-20, 0.0]).view(3, 1, 1, 1)
    output, expected = convolve(layer, input), naive_output(layer, input)
    assert error(output[0], expected[0]) < 1e-3
    assert error(output[1], expected[1]) < 1e-3
    assert not output[2].any()


def test_weights_may_make_up_for_channels_of_very_different_sizes(convolve):
    layer = random_layer(7, padding=3, bias=False)
    sizes = torch.tensor([1e3, 1.0, 1e-3]).view(1, 3, 1)
    layer.weight.data /= sizes
    input = torch.randn(1, 3, 11, 15) * sizes.unsqueeze(-1)
    assert error(convolve(layer, input), naive_output(layer, input)) < 1e-3


def test_an_output_with_every_component_pruned_is_its_bias(convolve):
    layer = random_layer(7, padding=3)
    layer.weight.data[0] = 0
    bias = layer.bias[0].item()
    assert (convolve(layer, torch.randn(1, 3, 11, 15))[0, 0] == bias).all()


def test_pruned_components_and_tails_cost_nothing():
    weight = torch.tensor([[[1.0, 0.0, -2.0]]])
    mean = torch.tensor([[[[-20.0, 20.0], [0.0, 0.0], [5.0, -9.0]]]])
    layer = GaussianConv2d.from_components(weight, mean, torch.ones(1, 1, 3), 63)
    terms = split_into_terms(filters_of(layer), span=16, alignment=8)
    # A unit Gaussian has 1.3e-4 of its mass 4 pixels out, and 1.5e-6 beyond. The centre is tap 31.
    assert terms.top.tolist() == [31 - 20 - 4, 31 + 5 - 4]
    assert terms.left.tolist() == [40, 16]


def test_the_components_of_a_pair_share_one_read_in_a_small_window():
    layer = random_layer(15, channels=(4, 4))
    terms = split_into_terms(filters_of(layer), span=16, alignment=8)
    assert len(terms) == layer.weight.count_nonzero()
    assert terms.reads() == layer.weight.any(dim=2).sum()


@pytest.mark.triton
@needs_triton
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_compiles_for_hopper_onto_the_matrix_units(dtype):
    layer = random_layer(15, padding=7)
    stage, sum_terms = compiled_for_hopper(separable, layer, torch.randn(2, 3, 33, 47).to(dtype))
    assert stage.cubin
    assert sum_terms.cubin
    assert "mma.sync" in sum_terms.ptx
