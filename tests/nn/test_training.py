"""Gradients, bounds and optimisers."""

import numpy as np
import pytest
import torch
from torch import nn, optim

from partwise import PartwiseError
from partwise.nn import GaussianConv2d, parameter_groups
from tests.nn.reference import as_array, error, random_layer, window


def test_gradients_equal_the_closed_forms():
    layer = random_layer((5, 8)).double()
    input = torch.randn(2, 3, 9, 11, dtype=torch.float64, requires_grad=True)
    output_error = torch.randn(2, 2, 5, 4, dtype=torch.float64)
    layer(input).backward(output_error)

    patches = np.lib.stride_tricks.sliding_window_view(as_array(input), (5, 8), axis=(2, 3))
    kernel_error = np.einsum("noyx,niyxhw->oihw", as_array(output_error), patches)
    weight, mean, sigma = map(as_array, (layer.weight, layer.mean, layer.sigma))
    kernel = np.zeros_like(kernel_error)
    for k in np.ndindex(weight.shape):
        offset = window((5, 8)) - mean[k]
        g = np.exp(-(offset**2).sum(-1) / (2 * sigma[k] ** 2))
        kernel[k[:2]] += weight[k] * g / g.sum()
        assert layer.weight.grad[k] == pytest.approx((kernel_error[k[:2]] * g).sum() / g.sum())
        for gradient, dg in [
            (layer.raw_mean.grad[k][0], g * offset[..., 0] / sigma[k] ** 2),
            (layer.raw_mean.grad[k][1], g * offset[..., 1] / sigma[k] ** 2),
            (layer.raw_sigma.grad[k], g * (offset**2).sum(-1) / sigma[k] ** 3),
        ]:
            normalised = (dg * g.sum() - g * dg.sum()) / g.sum() ** 2
            assert gradient == pytest.approx(weight[k] * (kernel_error[k[:2]] * normalised).sum())

    # The error goes back through the filter turned by 180 degrees.
    turned = torch.tensor(kernel).flip(2, 3).transpose(0, 1)
    assert error(input.grad, nn.functional.conv2d(output_error, turned, padding=(4, 7))) < 1e-12


@pytest.mark.parametrize("beyond_the_bounds", [False, True])
def test_first_and_second_derivatives_equal_finite_differences(beyond_the_bounds):
    layer = random_layer((5, 6), channels=(2, 1), padding=1, stride=2).double()
    if beyond_the_bounds:
        layer.raw_mean.data *= 9
        layer.raw_sigma.data -= 1.5
    names, values = zip(*layer.named_parameters(), strict=True)

    def output(input, *values):
        return torch.func.functional_call(layer, dict(zip(names, values, strict=True)), input)

    arguments = (torch.randn(1, 2, 5, 6, dtype=torch.float64, requires_grad=True), *values)
    assert torch.autograd.gradcheck(output, arguments)
    assert torch.autograd.gradgradcheck(output, arguments, fast_mode=True)


def train(layer, optimiser, loss_of, steps):
    def closure():
        optimiser.zero_grad()
        loss = loss_of(layer)
        loss.backward()
        return loss

    for _ in range(steps):
        optimiser.step(closure)


OPTIMISERS = [optim.SGD, optim.Adam, optim.AdamW, optim.Adadelta, optim.RMSprop, optim.LBFGS]


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_a_huge_learning_rate_leaves_components_finite_and_in_bounds(optimiser):
    layer, target = GaussianConv2d(2, 2, (7, 10)), torch.randn(2, 2, 7, 10)
    moving = optimiser([layer.raw_mean, layer.raw_sigma], lr=1e4)
    train(layer, moving, lambda layer: (layer.kernel() * target).sum(), steps=5)
    assert (layer.mean.abs() <= torch.tensor([2.0, 3.5])).all()
    assert (layer.sigma >= 0.5).all()
    assert layer.kernel().isfinite().all()


@pytest.mark.parametrize("optimiser", [optim.SGD, optim.Adam])
def test_components_pushed_against_their_bounds_come_straight_back(optimiser):
    layer = GaussianConv2d(1, 1, 9, components=1)
    pushing = optimiser(layer.parameters(), lr=0.05)
    train(layer, pushing, lambda layer: layer.sigma.sum() - layer.mean.sum(), steps=150)
    assert (layer.mean > 2.8).all()
    assert layer.sigma < 0.7
    pulling = optimiser(layer.parameters(), lr=0.05)
    train(layer, pulling, lambda layer: layer.mean.sum() - layer.sigma.sum(), steps=20)
    assert (layer.mean < 2.1).all()
    assert layer.sigma > 1.4


def test_a_component_exactly_on_its_bounds_has_a_gradient():
    layer = GaussianConv2d.from_components([[[1.0]]], [[[[2.0, -2.0]]]], [[[0.5]]], 7)
    (layer.kernel() * torch.randn(7, 7)).sum().backward()
    assert layer.raw_mean.grad.all()
    assert layer.raw_sigma.grad.all()


@pytest.mark.parametrize("dtype", [None, torch.float16, torch.bfloat16])
def test_training_recovers_a_hidden_component_also_under_autocast(dtype, device):
    teacher = GaussianConv2d.from_components([[[1.5]]], [[[[1.2, -0.7]]]], [[[1.3]]], 9).to(device)
    student = GaussianConv2d(1, 1, 9, bias=False, components=1, device=device)
    nn.init.ones_(student.weight)
    optimiser = optim.Adam(
        parameter_groups(student, 0.04, mean_factor=2, sigma_factor=1), betas=(0.8, 0.99)
    )
    scaler = torch.amp.GradScaler(device, init_scale=1024, enabled=dtype == torch.float16)
    input = torch.randn(2, 1, 16, 16, device=device)
    target = teacher(input).detach()
    for _ in range(150):
        optimiser.zero_grad()
        with torch.autocast(device, dtype, enabled=dtype is not None):
            loss = nn.functional.mse_loss(student(input), target)
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
    for learned, hidden in zip(student.parameters(), teacher.parameters(), strict=True):
        torch.testing.assert_close(learned, hidden, atol=0.05, rtol=0)


def test_parameter_groups_spare_means_and_spreads_from_weight_decay():
    layer = GaussianConv2d(2, 2, 7)
    network = nn.Sequential(layer, nn.Conv2d(2, 2, 1), layer)
    groups = parameter_groups(network, 0.1, mean_factor=20, sigma_factor=3)
    optimiser = optim.AdamW(groups, weight_decay=0.5)
    assert [group["lr"] for group in optimiser.param_groups] == pytest.approx([0.1, 2.0, 0.3])
    before = {name: p.detach().clone() for name, p in network.named_parameters()}
    for parameter in network.parameters():
        parameter.grad = torch.zeros_like(parameter)
    optimiser.step()
    for name, parameter in network.named_parameters():
        torch.testing.assert_close(parameter, before[name] * (1 if "raw" in name else 0.95))


def test_parameter_groups_are_never_empty_and_refuse_a_negative_rate():
    assert len(parameter_groups(nn.Linear(2, 2), 0.1)) == 1
    with pytest.raises(PartwiseError, match=r"mean_factor .* not -1"):
        parameter_groups(nn.Linear(2, 2), 0.1, mean_factor=-1)
