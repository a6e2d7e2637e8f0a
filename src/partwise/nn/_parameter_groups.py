"""Optimiser settings for means and spreads, which are in pixels and not weights."""

import math
from typing import Any

from torch import nn

from partwise._errors import PartwiseError
from partwise.nn._layer import GaussianConv2d


def parameter_groups(
    network: nn.Module, lr: float, *, mean_factor: float = 50.0, sigma_factor: float = 5.0
) -> list[dict[str, Any]]:
    """Parameter groups for any `torch.optim` optimiser: ordinary parameters, means, spreads.

    The first group has the rate `lr` and the optimiser's own weight decay. The others have `lr`
    times their factor and no decay, which would pull every component to the window's centre.
    Empty groups are left out. The default factors are the authors' for their first layer.
    """
    rates = {"lr": lr, "mean_factor": mean_factor, "sigma_factor": sigma_factor}
    for name, rate in rates.items():
        if not 0 <= rate < math.inf:
            raise PartwiseError(f"{name} must be finite and not negative, not {rate!r}")
    layers = [module for module in network.modules() if isinstance(module, GaussianConv2d)]
    means = {layer.raw_mean for layer in layers}
    sigmas = {layer.raw_sigma for layer in layers}
    every = list(network.parameters())
    groups: list[dict[str, Any]] = [
        {"params": [p for p in every if p not in means and p not in sigmas], "lr": lr},
        {"params": [p for p in every if p in means], "lr": lr * mean_factor, "weight_decay": 0.0},
        {"params": [p for p in every if p in sigmas], "lr": lr * sigma_factor, "weight_decay": 0.0},
    ]
    return [group for group in groups if group["params"]]
