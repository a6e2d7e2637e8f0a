"""Merging components that overlap, and dropping those that hardly count.

Two Gaussians at a distance d have the squared Hellinger distance

    H^2 = 1 - 2 s1 s2 / (s1^2 + s2^2) exp(-d^2 / (4 (s1^2 + s2^2)))

Their merger keeps their total weight, their centre of mass and their mean squared radius.
"""

import copy
from numbers import Real
from typing import TypeVar

import torch
from torch import Tensor, nn

from partwise._errors import PartwiseError
from partwise.nn._layer import GaussianConv2d

Network = TypeVar("Network", bound=nn.Module)

# Components within this Hellinger distance are merged. It is the authors' value: at equal spreads,
# means that are 0.72 sigma apart.
_MERGE_DISTANCE = 0.25
_LEARNED = {"weight", "raw_mean", "raw_sigma"}


def prune(network: Network, threshold: float = 0.02) -> Network:
    """A copy of a layer or network with fewer components.

    Within each pair of channels, components of one sign that overlap are merged, closest first.
    Then those under `threshold` times their layer's largest weight are dropped. A layer keeps as
    many components a pair as its fullest pair needs; the spare ones have a zero weight.
    """
    if not isinstance(network, nn.Module):
        raise PartwiseError(f"prune takes a torch.nn.Module, not a {type(network).__name__}")
    if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise PartwiseError(f"the threshold must lie between 0 and 1, not {threshold!r}")
    for name, layer in network.named_modules():
        if isinstance(layer, GaussianConv2d) and (derived := _LEARNED - layer._parameters.keys()):
            raise PartwiseError(
                f"cannot prune the layer {name!r}: its {min(derived)} is computed by a "
                "parametrization or a mask; remove that first"
            )
    smaller = copy.deepcopy(network)
    for layer in smaller.modules():
        if isinstance(layer, GaussianConv2d):
            _prune_in_place(layer, threshold)
    return smaller


@torch.no_grad()
def _prune_in_place(layer: GaussianConv2d, threshold: float) -> None:
    weight, mean, sigma = (
        values.flatten(0, 1).to("cpu", torch.float64, copy=True)
        for values in (layer.weight, layer.mean, layer.sigma)
    )
    for _ in range(weight.shape[1] - 1):
        if not _merge_closest(weight, mean, sigma):
            break
    weight[weight.abs() < threshold * weight.abs().max()] = 0

    count = max(int(weight.count_nonzero(dim=1).max()), 1)
    live_first = (weight == 0).byte().argsort(dim=1, stable=True)[:, :count]
    kept = torch.arange(len(weight)).unsqueeze(1), live_first
    for name, values in (("weight", weight), ("raw_mean", mean), ("raw_sigma", sigma)):
        old = getattr(layer, name)
        new = values[kept].unflatten(0, old.shape[:2]).to(old)
        setattr(layer, name, nn.Parameter(new, old.requires_grad))
    if count < weight.shape[1]:
        layer.components = (1, count)


def _merge_closest(weight: Tensor, mean: Tensor, sigma: Tensor) -> bool:
    """In each row of (pairs, n) components, merge the closest two in place if they overlap.

    Returns whether any were merged.
    """
    count = weight.shape[1]
    variances = sigma[:, :, None] ** 2 + sigma[:, None] ** 2
    gaps = (mean[:, :, None] - mean[:, None]).square().sum(dim=-1)
    overlap = 2 * sigma[:, :, None] * sigma[:, None] / variances * (-gaps / (4 * variances)).exp()
    alike = weight.sign()[:, :, None] * weight.sign()[:, None] > 0
    most, where = (overlap * alike).triu(1).flatten(1).max(dim=1)
    pair = (1 - most < _MERGE_DISTANCE**2).nonzero()[:, 0]
    i, j = where[pair] // count, where[pair] % count

    total = weight[pair, i] + weight[pair, j]
    share = weight[pair, j] / total
    variance = torch.lerp(sigma[pair, i] ** 2, sigma[pair, j] ** 2, share)
    sigma[pair, i] = (variance + share * (1 - share) * gaps[pair, i, j] / 2).sqrt()
    mean[pair, i] = torch.lerp(mean[pair, i], mean[pair, j], share.unsqueeze(1))
    weight[pair, i], weight[pair, j] = total, 0
    return len(pair) > 0
