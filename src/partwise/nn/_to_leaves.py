"""A network's first filters as plain arrays, to take the place of gradients under the leaves."""

import math
import os

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from partwise._errors import PartwiseError
from partwise._model.leaves import ORIENTATIONS, WIDEST_FEATURE
from partwise.nn._layer import GaussianConv2d, kernel_of
from partwise.nn._network_file import load

Filters = NDArray[np.float64]  # (count, height, width)

# Filters are shrunk by this factor, to the samples of which a cell has two a side. Less blurs the
# image's fine detail; more loses the filters' shapes.
_TAPS_A_SAMPLE = 3
# A filter is dropped if it lies this close to a multiple of a chosen one, as a share of the largest
# norm. Lower keeps more near-duplicates.
_MIN_RESIDUAL = 1e-3


def first_features(network: object) -> Filters:
    """Up to ORIENTATIONS filters of grey samples, of zero sum and unit length, best first."""
    name = "the network"
    if isinstance(network, str | os.PathLike):
        name, network = f"the network {os.fspath(network)}", load(network)
    if not isinstance(network, nn.Module):
        raise PartwiseError(f"leaves come from a network or its file, not {network!r}")
    layers = (each for each in network.modules() if isinstance(each, GaussianConv2d | nn.Conv2d))
    if (layer := next(layers, None)) is None:
        raise PartwiseError(f"{name} has no convolution to take leaves from")
    what = f"the first convolution of {name}"
    grey = _grey_filters(layer, what)
    least = _MIN_RESIDUAL * np.linalg.norm(grey, axis=(1, 2)).max()
    chosen = _most_distinct(np.stack([_downsampled(each) for each in grey]), least)
    if not len(chosen):
        raise PartwiseError(f"no filter in {what} responds to a pattern of grey")
    return chosen


@torch.no_grad()
def _grey_filters(layer: GaussianConv2d | nn.Conv2d, what: str) -> Filters:
    if layer.weight.is_meta or nn.parameter.is_lazy(layer.weight):
        raise PartwiseError(f"{what} has no weights yet")
    if layer.in_channels not in (1, 3):
        raise PartwiseError(f"{what} takes {layer.in_channels} channels, and images have 1 or 3")
    (height, width), widest = layer.kernel_size, _TAPS_A_SAMPLE * (WIDEST_FEATURE - 1) + 1
    if max(height, width) > widest or max(layer.dilation) > 1:
        raise PartwiseError(
            f"{what} is {height} x {width} with dilation {max(layer.dilation)}; leaves need at "
            f"most {widest} x {widest}, with dilation 1"
        )
    grey: Filters = kernel_of(layer).cpu().double().sum(dim=1).numpy()
    if not np.isfinite(grey).all():
        raise PartwiseError(f"the weights of {what} are not all finite")
    return grey


def _downsampled(taps: NDArray[np.float64]) -> NDArray[np.float64]:
    """Shrunk to an even square, and centred: a shifted copy of a filter is not a new one."""
    taps = taps - taps.mean()
    side = 2 * math.ceil(((max(taps.shape) - 1) / _TAPS_A_SAMPLE + 1) / 2)
    places, shares = np.arange(side) - (side - 1) / 2, []
    for energy in (np.square(taps).sum(axis=1), np.square(taps).sum(axis=0)):
        along = np.arange(len(energy))
        middle = along @ energy / (energy.sum() or 1)
        shares.append(
            np.maximum(0, 1 - np.abs(places[:, None] - (along - middle) / _TAPS_A_SAMPLE))
        )
    shrunk: NDArray[np.float64] = shares[0] @ taps @ shares[1].T
    return shrunk - shrunk.mean()


def _most_distinct(filters: Filters, least: float) -> Filters:
    """Unit filters, picked greedily: each is the furthest from any multiple of an earlier one."""
    flat = filters.reshape(len(filters), -1)
    gaps, units = np.linalg.norm(flat, axis=1), list[NDArray[np.float64]]()
    while len(units) < ORIENTATIONS and gaps.max() > least:
        unit = flat[gaps.argmax()] / np.linalg.norm(flat[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(flat - np.outer(flat @ unit, unit), axis=1))
        units.append(unit)
    return np.reshape(units, (-1, *filters.shape[1:]))
