"""Fitting Gaussian components to the filters of a trained dense network."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from partwise._errors import PartwiseError
from partwise.nn._gaussian import bounded_mean, bounded_sigma, dense_kernel, factors, mean_limit
from partwise.nn._geometry import Geometry, Pair, as_pair
from partwise.nn._layer import GaussianConv2d, with_components

# Each component starts with the best of these spreads, centred on the best tap.
_TRIED_SIGMAS = (0.5, 1.0, 2.0, 4.0)
# Adam's steps in fitting the means and spreads. More fit closer, and take longer.
_STEPS = 200
# Adam's initial learning rate, in pixels. Higher moves a component further, and less precisely.
_RATE = 0.1
# Keeps two components that coincide from taking huge weights of opposite signs.
_RIDGE = 1e-6
# Filters are fitted in chunks whose components have this many taps in all, to bound memory.
_TAPS_AT_ONCE = 2**23


class Conversion(NamedTuple):
    """`errors` has each converted layer's |fitted - dense| / |dense|, by the layer's name."""

    network: nn.Module
    errors: dict[str, float]


def convert(network: nn.Module, components: int | Sequence[int] = (2, 2)) -> Conversion:
    """A copy of a layer or network with a fitted `GaussianConv2d` for each `nn.Conv2d`.

    Means must stay clear of a window's edge, so each window grows by a tap on every side, and its
    padding with it. Outputs keep their size. 1 x 1 convolutions, subclasses and layers with hooks
    are copied as they are. Raises `PartwiseError` if that leaves nothing to convert.
    """
    if not isinstance(network, nn.Module):
        raise PartwiseError(f"convert takes a torch.nn.Module, not a {type(network).__name__}")
    count = math.prod(as_pair("components", components, 1))
    fitted, errors = {}, {}
    for name, layer in network.named_modules():
        hooked = layer._forward_hooks or layer._forward_pre_hooks
        if type(layer) is nn.Conv2d and max(layer.kernel_size) > 1 and not hooked:
            if not layer.weight.isfinite().all():
                raise PartwiseError(f"the weights of the layer {name!r} are not all finite")
            fitted[id(layer)], errors[name] = _converted(layer, count)
    if not errors:
        kind = type(network).__name__
        raise PartwiseError(f"this {kind} has no plain nn.Conv2d larger than 1 x 1 to convert")
    return Conversion(copy.deepcopy(network, fitted), errors)


@torch.inference_mode(False)
def _converted(dense: nn.Conv2d, count: int) -> tuple[GaussianConv2d, float]:
    geometry = Geometry.of(dense)
    down, across = (int(size > 1) for size in geometry.kernel_size)
    wanted = nn.functional.pad(dense.weight.detach().float(), (across, across, down, down))
    size, padding = (wanted.shape[2], wanted.shape[3]), geometry.padding
    if padding != "same":
        left, _, top, _ = geometry.margins
        padding = top + down * geometry.dilation[0], left + across * geometry.dilation[1]

    filters = wanted.flatten(0, 1).split(max(_TAPS_AT_ONCE // (count * math.prod(size)), 1))
    weight, mean, sigma = (
        torch.cat(parts).unflatten(0, wanted.shape[:2])
        for parts in zip(*(_fit(each, size, count) for each in filters), strict=True)
    )
    geometry = replace(geometry, kernel_size=size, padding=padding)
    layer = with_components(geometry, weight, mean, sigma, dense.bias).to(dense.weight.dtype)
    error = (layer.kernel().detach() - wanted).norm() / wanted.norm().clamp(min=1e-30)
    return layer.train(dense.training), float(error)


def _fit(filters: Tensor, size: Pair, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The weights, means and spreads of `count` components for each (kh, kw) filter."""
    lengths = filters.flatten(1).norm(dim=1, keepdim=True)
    wanted = filters.flatten(1) / lengths.clamp(min=1e-30)
    raw_mean, raw_sigma = (each.requires_grad_() for each in _matching_pursuit(wanted, size, count))
    optimiser = torch.optim.Adam([raw_mean, raw_sigma], betas=(0.8, 0.95))
    with torch.enable_grad():
        for step in range(_STEPS):
            optimiser.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS) ** 2
            optimiser.zero_grad()
            shapes = _shapes(bounded_mean(raw_mean, size), bounded_sigma(raw_sigma), size)
            # The weights solve a least-squares problem, so the error's gradient in them is zero.
            _residual(wanted, _best_weights(wanted, shapes), shapes).square().sum().backward()
            optimiser.step()
    mean, sigma = bounded_mean(raw_mean.detach(), size), bounded_sigma(raw_sigma.detach())
    return lengths * _best_weights(wanted, _shapes(mean, sigma, size)), mean, sigma


def _matching_pursuit(wanted: Tensor, size: Pair, count: int) -> tuple[Tensor, Tensor]:
    """Add, one at a time, the component that explains most of what the others leave."""
    axes = [torch.arange(2 * mean_limit(n) + 1) - mean_limit(n) for n in size]
    tried = torch.cartesian_prod(*axes, torch.tensor(_TRIED_SIGMAS)).to(wanted)
    shapes = _shapes(tried[:, :2], tried[:, 2], size)
    directions, residual = nn.functional.normalize(shapes), wanted
    chosen = wanted.new_empty((len(wanted), 0), dtype=torch.long)
    for _ in range(count):
        chosen = torch.cat([chosen, (residual @ directions.T).abs().argmax(1, keepdim=True)], dim=1)
        residual = _residual(wanted, _best_weights(wanted, shapes[chosen]), shapes[chosen])
    return tried[chosen, :2], tried[chosen, 2]


def _shapes(mean: Tensor, sigma: Tensor, size: Pair) -> Tensor:
    """(..., kh * kw): each component with a weight of 1."""
    vertical, horizontal = factors(torch.ones_like(sigma), mean, sigma, size)
    return dense_kernel(vertical.unsqueeze(-2), horizontal.unsqueeze(-2)).flatten(-2)


@torch.no_grad()
def _best_weights(wanted: Tensor, shapes: Tensor) -> Tensor:
    gram = shapes @ shapes.mT
    gram.diagonal(dim1=1, dim2=2).add_(_RIDGE)
    return torch.linalg.solve(gram, (shapes @ wanted.unsqueeze(2)).squeeze(2))


def _residual(wanted: Tensor, weight: Tensor, shapes: Tensor) -> Tensor:
    return wanted - (weight.unsqueeze(2) * shapes).sum(dim=1)
