"""The CPU's separable path, against the naive sum."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given

from partwise.nn import GaussianConv2d, freeze, prune
from partwise.nn._separable import Separable
from tests.nn.reference import convolutions, error, filters_of, naive_output, random_layer


def path_of(layer):
    return Separable(filters_of(layer), torch.float32)


@given(convolutions())
def test_equals_the_naive_sum_for_any_geometry(case):
    layer, input = case
    assert error(path_of(layer)(input), naive_output(layer, input)) < 1e-3


@pytest.mark.parametrize("stride", [1, (2, 3)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 2, 67), (1, 195, 3), (4, 99, 259)])
def test_nothing_is_lost_at_the_borders_or_between_tiles(shape, stride):
    layer = random_layer(5, channels=(2, 2), padding=2, stride=stride)
    input = torch.randn(shape[0], 2, *shape[1:])
    assert error(path_of(layer)(input), naive_output(layer, input)) < 1e-3


@pytest.mark.parametrize("options", [{"sigmas": (0.5, 8)}, {"dilation": (1, 17)}])
def test_components_wider_than_the_kernel_holds_are_cut_into_squares(options):
    layer, input = random_layer((31, 5), padding="same", **options), torch.randn(1, 3, 35, 41)
    assert error(path_of(layer)(input), naive_output(layer, input)) < 1e-3


def test_reads_any_layout_and_gives_half_precision_back():
    layer, input = random_layer(7, padding=3), torch.randn(2, 3, 20, 42)
    path = path_of(layer)
    views = input.contiguous(memory_format=torch.channels_last), input.mT, input[..., 1::2]
    for view in (*views, input[:1].expand(3, -1, -1, -1)):
        assert torch.equal(path(view), path(view.contiguous()))
    output = path(input.half())
    assert output.dtype == torch.float16
    assert error(output, naive_output(layer, input)) < 2e-3


def test_an_edge_filter_ignores_a_bright_flat_image_though_its_tails_are_cut():
    mean = [[[[0.3, -2.0], [-0.4, 1.7]]]]
    layer = GaussianConv2d.from_components([[[1.0, -1.0]]], mean, [[[0.6, 1.5]]], 21)
    assert path_of(layer)(torch.full((1, 1, 25, 25), 255.0)).abs().max() < 1e-3


def test_a_layer_with_every_component_pruned_gives_its_bias():
    layer = random_layer(9, padding=4)
    layer.weight.data.zero_()
    output = path_of(layer)(torch.randn(1, 3, 4, 5))
    assert torch.equal(output, layer.bias[None, :, None, None].expand(1, 2, 4, 5))


def test_pruning_shrinks_the_work_and_a_larger_window_adds_none():
    layer = random_layer(15, channels=(8, 8), sigmas=(0.5, 1.0), padding=7)
    values = layer.weight, layer.mean / 2, layer.sigma
    small, large = (GaussianConv2d.from_components(*values, k, padding="same") for k in (15, 63))
    whole = path_of(small).cost(8, 96, 128)
    assert path_of(large).cost(8, 96, 128) < 1.2 * whole
    assert path_of(prune(small, 0.3)).cost(8, 96, 128) < 0.7 * whole


def test_the_output_is_the_same_on_any_number_of_threads(threads):
    frozen, input = freeze(random_layer(15, padding=7)), torch.randn(3, 3, 100, 150)
    assert frozen.path(input).name == "separable"
    outputs = [threads(count) or frozen(input) for count in (1, 3)]
    assert torch.equal(*outputs)


def test_the_kernels_also_run_on_a_cpu_without_wide_vectors():
    script = """
import torch
from partwise._simd.reals import WIDTH, multiply
from tests.nn.test_cpu_separable import error, naive_output, path_of, random_layer
layer, input = random_layer(5, padding=2), torch.randn(1, 3, 9, 21)
left, right, out = torch.randn(7, 5), torch.randn(5, 15), torch.empty(7, 15)
multiply(left.numpy(), right.numpy(), out.numpy())
print(WIDTH, error(out, left @ right) < 1e-5)
print(error(path_of(layer)(input), naive_output(layer, input)) < 1e-3)
"""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | plain)
    assert printed.split() == [b"4", b"True", b"True"]
