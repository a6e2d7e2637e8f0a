"""The kernels of training on a CPU, against PyTorch's own operations."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd import forward_ad

from partwise._simd.reals import multiply
from partwise.nn._pooling import rectified_pool
from partwise.nn._spectral import spectral_convolution
from tests.nn.reference import convolutions, error, random_layer


def output_and_gradients(output, inputs):
    output_error = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return output, *torch.autograd.grad(output, inputs, output_error)


def directly(layer, input):
    return layer._geometry.convolve(input, layer.kernel(), layer.bias)


@given(st.integers(1, 14), st.integers(1, 9), st.integers(1, 70))
def test_a_product_of_any_size_writes_its_entries_and_no_others(rows, depth, columns):
    left, right = torch.randn(depth, rows).T, torch.randn(depth, columns)
    out = torch.full((rows + 1, columns), 7.0)
    multiply(left.numpy(), right.numpy(), out[:rows].numpy())
    torch.testing.assert_close(out[:rows], left @ right)
    assert (out[rows] == 7).all()


@given(convolutions(groups=[1]))
def test_the_output_and_its_gradients_equal_those_of_conv2d(case):
    layer, input = case
    kernel = torch.randn_like(layer.kernel(), requires_grad=True)
    arguments = layer._geometry, input.requires_grad_(), kernel, layer.bias
    leaves = [each for each in arguments[1:] if each is not None]
    actual = output_and_gradients(spectral_convolution(*arguments), leaves)
    expected = output_and_gradients(layer._geometry.convolve(*arguments[1:]), leaves)
    assert max(map(error, actual, expected)) < 1e-5


@pytest.fixture
def large():
    """A layer and an input for which the layer itself goes through waves."""
    layer = random_layer(21, channels=(17, 19), padding=10)
    input = torch.randn(4, 17, 22, 26, requires_grad=True)
    assert "_Convolution" in layer(input).grad_fn.name()
    return layer, input


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_large_layer_keeps_the_layout_and_may_be_changed_in_place(large, layout):
    layer, input = large
    leaves, laid_out = [input, *layer.parameters()], input.contiguous(memory_format=layout)
    # Two calls before a backward pass, as with a layer that is used twice.
    output, _ = layer(laid_out).mul_(2), layer(2 * laid_out)
    assert output.is_contiguous(memory_format=layout)
    expected = output_and_gradients(2 * directly(layer, input), leaves)
    assert max(map(error, output_and_gradients(output, leaves), expected)) < 1e-4


def test_a_large_layer_has_second_forward_and_batched_derivatives(large):
    layer, input = large

    def derivatives(function):
        output = function(input)
        (slope,) = torch.autograd.grad(output.square().sum(), input, create_graph=True)
        errors = torch.stack([output.detach(), output.detach().cos()])
        batched = torch.autograd.grad(output, input, errors, True, is_grads_batched=True)
        with forward_ad.dual_level():
            change = forward_ad.unpack_dual(function(forward_ad.make_dual(input, input.sin())))[1]
        mapped = torch.vmap(function)(input[None])
        return *torch.autograd.grad(slope.square().sum(), layer.raw_mean), *batched, change, mapped

    assert max(map(error, derivatives(layer), derivatives(lambda x: directly(layer, x)))) < 1e-4


@given(
    st.tuples(st.sampled_from([3, 16, 32]), st.integers(4, 9), st.integers(4, 9)),
    st.integers(1, 4),
    st.integers(1, 4),
)
def test_pooling_and_its_gradient_equal_those_of_relu_and_max_pool(shape, size, stride):
    pool = nn.MaxPool2d(size, stride, ceil_mode=True)
    # Whole numbers, so that windows have ties.
    input = torch.randint(-4, 3, (2, *shape)).float().requires_grad_()
    actual = output_and_gradients(rectified_pool(pool, input), input)
    torch.testing.assert_close(actual, output_and_gradients(pool(input.relu()), input))


def test_pooling_does_not_hide_a_nan():
    input = torch.randn(1, 16, 3, 3)
    input[0, 5, 1, 1] = torch.nan
    pooled = rectified_pool(nn.MaxPool2d(3, 1, ceil_mode=True), input)
    assert pooled.isnan().flatten().tolist() == [channel == 5 for channel in range(16)]
