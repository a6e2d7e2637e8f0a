"""Mean reconstruction: what a feature looks for, from the model alone.

A path from the feature down to the pixels takes one component a layer, and ends in a Gaussian:

    offset   = sum_l step_l mean_l          step_l is the product of the strides below layer l
    variance = sum_l (step_l sigma_l)^2
    weight   = prod_l weight_l              above the first layer, only positive components count

The paths multiply with depth, so they are never listed. Offsets and variances add when Fourier
transforms multiply, and so the sum over paths is one pass down the layers at each frequency.
"""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from partwise._errors import PartwiseError
from partwise.nn._boundaries import boundaries
from partwise.nn._chain import LayerChain, layer_chain
from partwise.nn._geometry import Pair
from partwise.nn._layer import GaussianConv2d

Map = NDArray[np.float64]

# Gaussians and their transforms are cut off at this many standard deviations, or 2e-8 of the peak.
_DEVIATIONS = 6.0


class Reconstruction(NamedTuple):
    """Two (height, width) maps of a feature's receptive field, in input pixels.

    `blobs` is positive where the feature asks for brightness, and negative where for darkness.
    `boundaries` is zero but beside the cut between the two, where it is the step across the cut.
    """

    blobs: Map
    boundaries: Map


def reconstruct(network: nn.Module, layer: int, feature: int) -> Reconstruction:
    """Follow the components of one output channel of a Gaussian layer down to the pixels.

    `layer` counts the network's Gaussian layers from 0. Colour channels are summed. Raises
    `PartwiseError` if there is no such feature, or if the way down branches or meets a dense layer.
    """
    return reconstruction(layer_chain(network, layer), feature, 1)


def reconstruction(chain: LayerChain, feature: int, zoom: int) -> Reconstruction:
    """`reconstruct` for the last layer of a chain, at `zoom` times the resolution of the image."""
    features = chain.layers[-1][0].out_channels
    if not (isinstance(feature, Integral) and 0 <= feature < features):
        raise PartwiseError(
            f"there is no feature {feature!r}: the layer has {features}, counted from 0"
        )
    axes = [_axis(chain, axis, zoom) for axis in (0, 1)]
    frequencies = [axis.frequencies for axis in axes]
    spectra = {int(feature): np.ones([len(each) for each in frequencies], complex)}
    for layer, step in reversed(chain.layers[1:]):
        spectra = _descend(spectra, layer, step, frequencies, 1)

    def mass(sign: int) -> Map:
        pixels = _descend(spectra, *chain.layers[0], frequencies, sign)
        total = sum(pixels.values(), np.zeros([len(each) for each in frequencies]))
        return (axes[0].inverse @ total @ axes[1].inverse.T).real.clip(min=0)

    positive, negative = mass(1), mass(-1)
    return Reconstruction(positive - negative, boundaries(positive, negative))


class _Axis(NamedTuple):
    frequencies: Map
    inverse: NDArray[Any]  # (samples, frequencies)


def _axis(chain: LayerChain, axis: int, zoom: int) -> _Axis:
    """Frequencies high enough for the narrowest path, and dense enough that no path wraps round."""
    sigmas = []
    for layer, step in chain.layers:
        live = _values(layer.sigma)[_values(layer.weight) != 0]
        sigmas.append(step[axis] * layer.dilation[axis] * (live if live.size else np.ones(1)))
    narrowest, widest = (math.hypot(*map(pick, sigmas)) for pick in (np.min, np.max))
    # A spread far beyond the field is all but zero within it, wrapped round or not.
    period = chain.field[axis] + _DEVIATIONS * min(widest, 2 * chain.field[axis])
    last = math.ceil(_DEVIATIONS / narrowest * period / (2 * np.pi))
    frequencies = 2 * np.pi / period * np.arange(-last, last + 1, dtype=np.float64)
    positions = (np.arange(chain.field[axis] * zoom) + 0.5) / zoom - chain.field[axis] / 2
    return _Axis(frequencies, np.exp(1j * np.outer(positions, frequencies)) / period)


def _descend(
    spectra: dict[int, NDArray[np.complex128]],
    layer: GaussianConv2d,
    step: Pair,
    frequencies: list[Map],
    sign: int,
) -> dict[int, NDArray[np.complex128]]:
    """From transforms by output channel to those by input channel, along components of one sign."""
    weight = (sign * _values(layer.weight)).clip(min=0)
    mean, sigma = _values(layer.mean), _values(layer.sigma)
    below: dict[int, NDArray[np.complex128]] = {}
    for target, spectrum in spectra.items():
        first = target // (layer.out_channels // layer.groups) * weight.shape[1]
        for member in np.flatnonzero(weight[target].any(axis=1)).tolist():
            pair, factors = (target, member), []
            for axis in (0, 1):
                scaled = (step[axis] * layer.dilation[axis] * frequencies[axis])[:, None]
                phase = scaled * mean[pair][:, axis]
                factors.append(np.exp(-0.5 * (scaled * sigma[pair]) ** 2 - 1j * phase))
            share = spectrum * ((factors[0] * weight[pair]) @ factors[1].T)
            below[first + member] = below.get(first + member, 0) + share
    return below


def _values(tensor: Tensor) -> Map:
    return tensor.detach().cpu().double().numpy()
