"""The paper's two networks, their dense twins, and the settings that train them.

`docs/network.md` says which values are the paper's and which are ours.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from partwise._errors import PartwiseError
from partwise.nn._classifier import Centre, Classifier
from partwise.nn._data import Examples
from partwise.nn._layer import GaussianConv2d, kernel_of

_WINDOWS = (7, 9)  # of the two Gaussian layers
_DENSE_WINDOW = 5  # of both layers of the dense twin
_POOLING = 3  # the window of the max pooling after each layer
_POOLING_STRIDES = (1, 2)
# Centred pixels are multiplied by this. Larger learns faster at first, and then ends noisier.
_GAIN = 8.0


@dataclass(frozen=True)
class Settings:
    """How to train any `Classifier`, with AdaDelta. Rates are those of `torch.optim.Adadelta`."""

    batch_size: int
    iterations: int
    rate: float = 1.0
    linear_rate: float = 0.1
    # Multipliers of `rate` for (means, spreads): in the first Gaussian layer, and in later ones.
    factors: tuple[tuple[float, float], tuple[float, float]] = ((50, 5), (500, 50))
    rho: float = 0.8
    # The final share of the iterations, over which the learning rates decay linearly to zero.
    cooling: float = 0.5
    # L1 decay: each step moves the Gaussian weights this far towards zero, and less as the learning
    # rate decays. It drives unused weights low enough for `prune` to drop them.
    shrinkage: float = 0.0


@dataclass(frozen=True)
class Recipe:
    features: int
    side: int  # larger images are shrunk to this many pixels along their longer side
    colour: bool
    settings: Settings


RECIPES = {
    "cifar10": Recipe(32, 32, True, Settings(batch_size=100, iterations=5000)),
    "pacman": Recipe(16, 48, False, Settings(batch_size=32, iterations=500, shrinkage=3e-4)),
}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise PartwiseError(f"the recipe must be {' or '.join(map(repr, RECIPES))}, not {name!r}")
    return RECIPES[name]


def build(recipe: Recipe, examples: Examples, dense: bool, seed: int) -> Classifier:
    """The recipe's network for these examples, untrained."""
    _, channels, height, width = examples.images.shape
    totals = examples.images.numpy().sum(axis=(0, 2, 3), dtype="int64")
    mean = torch.tensor(totals / (255 * len(examples) * height * width), dtype=torch.float32)
    layers: list[nn.Module] = [Centre(mean, torch.tensor(_GAIN))]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        inputs = channels
        for window, stride in zip(_WINDOWS, _POOLING_STRIDES, strict=True):
            kind, size = (nn.Conv2d, _DENSE_WINDOW) if dense else (GaussianConv2d, window)
            layers.append(kind(inputs, recipe.features, size, padding=size // 2))
            layers += [nn.ReLU(), nn.MaxPool2d(_POOLING, stride, ceil_mode=True)]
            inputs = recipe.features
        _initialise_as_edge_filters(layers[1])
        layers.append(nn.Flatten())
        pooled = nn.Sequential(*layers)(torch.zeros(1, channels, height, width)).shape[1]
        layers.append(nn.Linear(pooled, len(examples.labels)))
    return Classifier.of(layers, examples.labels, (channels, height, width))


@torch.no_grad()
def _initialise_as_edge_filters(layer: Any) -> None:
    """Give each filter a zero sum in every channel, and unit length.

    Brightness is most of an image's variance and a Gaussian passes little else, so a first layer
    that starts as random blobs is slow to find edges.
    """
    weight = layer.weight.flatten(2)
    weight -= weight.mean(dim=2, keepdim=True)
    weight /= kernel_of(layer).flatten(1).norm(dim=1)[:, None, None]
    layer.bias.zero_()
