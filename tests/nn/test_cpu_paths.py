"""The CPU's own kernels, against the naive sum."""

import math
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given

from partwise.nn import GaussianConv2d, prune
from partwise.nn._depthwise import Depthwise
from partwise.nn._separable import Separable
from partwise.nn._winograd import Winograd
from tests.nn.reference import (
    convolutions,
    describe,
    error,
    filters_of,
    naive_output,
    random_layer,
)

LAYOUTS = torch.contiguous_format, torch.channels_last
# Only the separable path cuts tails.
BOUNDS = {Separable: 1e-3, Winograd: 2e-5, Depthwise: 2e-6}


def path_of(layer, kind=Separable):
    return kind(filters_of(layer), torch.float32)


def depthwise_layer(kernel_size, channels, **options):
    return random_layer(kernel_size, channels=(channels, channels), groups=channels, **options)


def check(kind, layer, input):
    """Both layouts give the same values, which are the naive sum's."""
    path = path_of(layer, kind)
    planar, channels_last = (path(input.contiguous(memory_format=each)) for each in LAYOUTS)
    assert error(planar, naive_output(layer, input)) < BOUNDS[kind]
    assert torch.equal(planar, channels_last)


@given(convolutions())
def test_separable_equals_the_naive_sum_for_any_geometry(case):
    check(Separable, *case)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 5, "bias": False},
        {"kernel_size": 5, "padding": 9, "channels": (17, 13)},
        {"kernel_size": (9, 4), "padding": "same", "padding_mode": "reflect"},
        {"kernel_size": (1, 3), "padding": (0, 1), "dilation": 2},
        {"kernel_size": (6, 1), "dilation": (2, 1), "groups": 2, "channels": (10, 6)},
    ],
    ids=describe,
)
def test_winograd_equals_the_naive_sum_for_narrow_windows(options):
    layer = random_layer(**options)
    check(Winograd, layer, torch.randn(2, layer.in_channels, 14, 23))


@pytest.mark.parametrize("kind", [Separable, Depthwise])
@pytest.mark.parametrize(
    "options",
    [
        *({"kernel_size": size, "channels": 19, "padding": "same"} for size in range(1, 8)),
        {"kernel_size": 15, "channels": 32, "padding": 7, "bias": False},
        {"kernel_size": (4, 9), "channels": 37},
        {"kernel_size": 5, "channels": 3, "padding": 9},
        {"kernel_size": 5, "channels": 8, "padding": (1, 5), "dilation": (2, 3)},
        {"kernel_size": 7, "channels": 6, "padding": 3, "padding_mode": "circular"},
    ],
    ids=describe,
)
def test_depthwise_layers_equal_the_naive_sum_with_any_count_of_channels(kind, options):
    check(kind, depthwise_layer(**options), torch.randn(2, options["channels"], 11, 13))


@pytest.mark.parametrize(
    ("kind", "stride"), [(Separable, 1), (Separable, (2, 3)), (Winograd, 1), (Depthwise, 1)]
)
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 2, 67), (1, 195, 3), (3, 61, 78)])
def test_nothing_is_lost_at_the_borders_or_between_tiles(shape, kind, stride):
    layer = depthwise_layer(5, 5, padding=2, stride=stride)
    check(kind, layer, torch.randn(shape[0], 5, *shape[1:]))


@pytest.mark.parametrize("kind", [Separable, Winograd, Depthwise])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_nan_reaches_neither_another_image_nor_the_next_call(kind, layout):
    path = path_of(depthwise_layer(5, 6, padding=2), kind)
    input = torch.randn(3, 6, 9, 10).contiguous(memory_format=layout)
    expected, spoilt = path(input), input.clone()
    spoilt[::2] = math.nan
    assert torch.equal(path(spoilt)[1], expected[1])
    assert torch.equal(path(input), expected)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Winograd, {"kernel_size": 6}),
        (Winograd, {"kernel_size": 5, "dilation": 2}),
        (Winograd, {"kernel_size": 5, "stride": 2}),
        (Depthwise, {"kernel_size": 5}),
        (Depthwise, {"kernel_size": 5, "groups": 3, "channels": (3, 6)}),
        (Depthwise, {"kernel_size": 5, "groups": 3, "channels": (3, 3), "stride": (1, 2)}),
    ],
)
def test_a_path_rules_itself_out_for_a_layer_that_it_cannot_run(kind, options):
    assert path_of(random_layer(**options), kind).cost(1, 20, 20) == math.inf


@pytest.mark.parametrize("options", [{"sigmas": (0.5, 8)}, {"dilation": (1, 17)}])
def test_components_of_more_taps_than_the_registers_hold_take_several_sweeps(options):
    layer, input = random_layer((31, 5), padding="same", **options), torch.randn(1, 3, 35, 41)
    assert error(path_of(layer)(input), naive_output(layer, input)) < 1e-3


@pytest.mark.parametrize("kind", [Separable, Winograd, Depthwise])
def test_reads_any_layout_and_gives_half_precision_back(kind):
    layer, input = depthwise_layer(5, 3, padding=2), torch.randn(2, 3, 20, 42)
    path = path_of(layer, kind)
    views = input.contiguous(memory_format=torch.channels_last), input.mT, input[..., 1::2]
    for view in (*views, views[0][:, :, 3:, ::2], input[:1].expand(3, -1, -1, -1)):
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


@pytest.mark.parametrize("kind", [Separable, Winograd, Depthwise])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_output_is_the_same_on_any_number_of_threads(kind, layout, threads):
    path = path_of(depthwise_layer(5, 18, padding=2), kind)
    input = torch.randn(3, 18, 21, 51).contiguous(memory_format=layout)
    outputs = [threads(count) or path(input) for count in (1, 3)]
    assert torch.equal(*outputs)


def test_the_kernels_also_run_on_a_cpu_without_wide_vectors():
    script = """
import torch
from partwise._simd.reals import WIDTH, multiply
from tests.nn.test_cpu_paths import error, naive_output, path_of, random_layer
layer, input = random_layer(5, padding=2), torch.randn(1, 3, 9, 21)
left, right, out = torch.randn(7, 5), torch.randn(5, 15), torch.empty(7, 15)
multiply(left.numpy(), right.numpy(), out.numpy())
print(WIDTH, error(out, left @ right) < 1e-5)
print(error(path_of(layer)(input), naive_output(layer, input)) < 1e-3)
"""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | plain)
    assert printed.split() == [b"4", b"True", b"True"]
