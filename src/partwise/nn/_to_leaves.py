"""The first filters of a network, as plain arrays for a model's leaves."""

import os

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from partwise._errors import PartwiseError
from partwise._model.features import MAX_SIDE
from partwise.nn._layer import GaussianConv2d
from partwise.nn._network_file import load

__all__ = ["first_filters"]

# A filter is dead, or sees only brightness, if it is under this share of the longest.
_FAINTEST = 1e-3


@torch.no_grad()
def first_filters(network: object) -> NDArray[np.float64]:
    """As they act on grey images: (features, side, side), of zero sum and unit length."""
    name = "the network"
    if isinstance(network, str | os.PathLike):
        name, network = f"the network {os.fspath(network)}", load(network)
    if not isinstance(network, nn.Module):
        raise PartwiseError(f"leaves come from a network or its file, not {network!r}")
    layers = (each for each in network.modules() if isinstance(each, GaussianConv2d | nn.Conv2d))
    if (layer := next(layers, None)) is None:
        raise PartwiseError(f"{name} has no convolution to take leaves from")
    what = f"the first convolution of {name}"
    if layer.in_channels not in (1, 3):
        raise PartwiseError(f"{what} takes {layer.in_channels} channels, and images have 1 or 3")
    height, width = layer.kernel_size
    if not (height == width and height % 2 and 1 < height <= MAX_SIDE and max(layer.dilation) == 1):
        raise PartwiseError(
            f"{what} is {height} x {width} with dilation {max(layer.dilation)}; leaves need an odd "
            f"square from 3 to {MAX_SIDE}, with dilation 1"
        )
    kernel = layer.kernel() if isinstance(layer, GaussianConv2d) else layer.weight
    grey = kernel.cpu().double().sum(dim=1).numpy()
    if not np.isfinite(grey).all():
        raise PartwiseError(f"the weights of {what} are not all finite")
    filters = grey - grey.mean(axis=(1, 2), keepdims=True)
    lengths = np.linalg.norm(filters, axis=(1, 2))
    if not (live := lengths > _FAINTEST * np.linalg.norm(grey, axis=(1, 2)).max()).any():
        raise PartwiseError(f"no filter in {what} responds to a pattern of grey")
    return filters[live] / lengths[live, None, None]
