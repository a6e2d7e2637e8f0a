"""Pre-training from co-occurrence: a discovered hierarchy, as a network's first weights.

The two have one form, with (max, +) in the first and (+, x) in the second. So each dictionary
becomes a layer: a link to a child is a component, its offset is the mean, and the child's freedom
to move is max pooling.
"""

import math
import os
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from partwise._api import Model, model_data
from partwise._errors import PartwiseError
from partwise._features.leaves import leaf_evidence, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise._model.built import HandBuilt
from partwise._model.discovery import Discovery
from partwise._model.hierarchy import Level
from partwise._model.resolution import cell_size
from partwise._options import checked_count
from partwise.nn._classifier import Centre
from partwise.nn._gaussian import MARGIN, MIN_SIGMA
from partwise.nn._layer import GaussianConv2d
from partwise.nn._root import Root
from partwise.nn._workers import repeatable

# Channels kept in each layer. Twice as many gain about a point of accuracy, and the last layer
# costs four times as much.
FEATURES = 32
# The first layer's gradient directions. More resolve orientation finer, and cost more channels.
_DIRECTIONS = 16
# The blur of those gradients, in pixels. More resists noise, and loses thin lines.
_EDGE_SIGMA = 0.7
# Where the ReLUs of the leaves and of the parts start to fire, in standard deviations above each
# feature's mean. Higher is sparser, like detection, and passes less information on.
THRESHOLDS = (0.0, -0.5)
# The ridge penalty of the leaves' regression, as a share of the mean variance. Less fits the leaves
# closer, with filters that amplify noise.
_RIDGE = 0.1
# Images are subsampled to about this many cells in all. More take longer, and change little.
_MAX_CELLS = 100_000
# An image's least side, in cells. A part is about this long.
_MIN_CELLS = 6


@torch.no_grad()
def from_parts(
    model: Model | str | os.PathLike[str], images: Tensor, features: int = FEATURES
) -> nn.Sequential:
    """Three Gaussian layers that start as a discovered model's edges, leaves and first parts.

    Args:
        model: From `partwise.discover`, or its file.
        images: (count, 1, height, width) in [0, 1], at the scale of the model's own images. They
            need no labels, and some dozens are enough. They set each feature's gain and bias, and
            decide which are kept.
        features: The most leaves that are kept, and the most parts.

    Returns:
        A trainable network on the CPU, from such images to the maps of the parts.

    Raises:
        PartwiseError: If the model was not discovered, or the images are blank, too small, or of
            another shape or range.
    """
    discovery, features = _discovery_of(model), checked_count("features", features, 1)
    cell = cell_size(discovery.pyramid_level)
    # Edges are found on about two pixels to a cell, and then averaged over about a cell.
    shrink = max(1, round(cell / 2))
    stride = max(1, round(cell / shrink))
    step = shrink * stride
    images = _subsample(images, step)
    with repeatable():
        network = nn.Sequential(Centre(images.mean(), 1 / images.std()))
        if shrink > 1:
            network.append(nn.AvgPool2d(shrink))
        edges, maps = _edges(), network(images)
        edges.weight.div_(edges(maps).std().clamp(min=1e-6))
        network.extend([edges, nn.ReLU(), nn.AvgPool2d(stride), Root()])
        maps = network(images)

        taps = _square(-1, 0, 1) * cell / step
        weight = _leaf_weights(discovery, images, maps, taps, step)
        spread = nn.MaxPool2d(3, 2, ceil_mode=True)
        leaves, maps, mixing = _stage(weight, taps, spread, maps, THRESHOLDS[0], features)
        weight, offsets = _links(discovery.hierarchy.levels[0], len(mixing))
        weight = torch.einsum("pcn,ck->pkn", weight, mixing)
        mean, average = offsets * cell / (2 * step), nn.AvgPool2d(2, ceil_mode=True)
        parts, _, _ = _stage(weight, mean, average, maps, THRESHOLDS[1], features)
    return network.extend([*leaves, *parts])


def _discovery_of(model: Any) -> Discovery:
    data = model_data(model, "parts come from")
    if isinstance(data, HandBuilt) or not data.discovery:
        name = "the model" if isinstance(model, Model) else f"the model {model}"
        raise PartwiseError(f"{name} has no discovered parts; they come from 'partwise discover'")
    return data.discovery


def _subsample(images: Any, step: int) -> Tensor:
    if not (isinstance(images, Tensor) and images.ndim == 4 and images.shape[1] == 1):
        given = tuple(images.shape) if isinstance(images, Tensor) else type(images).__name__
        raise PartwiseError(f"images must be a (count, 1, height, width) tensor, not {given}")
    count, _, height, width = images.shape
    if not count or min(height, width) < _MIN_CELLS * step:
        raise PartwiseError(
            f"these parts need images of {_MIN_CELLS * step} px or more each way, and there are "
            f"{count} of {width} x {height}"
        )
    every = math.ceil(count * height * width / (_MAX_CELLS * step**2))
    images = images[::every].to("cpu", torch.float32)
    if not 0 <= images.min() <= images.max() <= 1:
        raise PartwiseError(f"images must be in [0, 1], not [{images.min():g}, {images.max():g}]")
    if images.min() == images.max():
        raise PartwiseError("the images are blank")
    return images


def _square(*places: float) -> Tensor:
    along = torch.tensor(places, dtype=torch.float32)
    return torch.cartesian_prod(along, along)


def _layer(
    weight: Tensor, mean: Tensor, sigma: float = MIN_SIGMA, padding_mode: str = "zeros"
) -> GaussianConv2d:
    """A layer whose channel pairs all have these (n, 2) means, in the least window that fits."""
    radius = math.ceil(float(mean.abs().max()) + MARGIN - 0.5)
    return GaussianConv2d.from_components(
        weight,
        mean.expand(*weight.shape, 2),
        torch.full_like(weight, sigma),
        2 * radius + 1,
        padding=radius,
        bias=weight.new_zeros(len(weight)),
        padding_mode=padding_mode,
    )


def _edges() -> GaussianConv2d:
    """Directional derivatives at the centre of each 2 x 2 block, like the detector's gradients."""
    angle, corners = torch.arange(_DIRECTIONS) * 2 * math.pi / _DIRECTIONS, _square(-0.5, 0.5)
    weight = torch.stack([angle.sin(), angle.cos()], dim=1) @ corners.T
    return _layer(weight[:, None], corners, _EDGE_SIGMA, "replicate")


def _leaf_weights(
    discovery: Discovery, images: Tensor, edges: Tensor, taps: Tensor, step: int
) -> Tensor:
    """(leaves, directions, taps): the regression of each leaf's evidence on the edges around it.

    A leaf's own filter would not do, as it expects normalised cells of sharply tuned orientations.
    """
    filters, pyramid_level = prepare(discovery.leaves), discovery.pyramid_level
    rows, columns = (
        ((np.arange(length) + 0.5) * step / cell_size(pyramid_level)).astype(int)
        for length in edges.shape[2:]
    )
    window = Window(pyramid_level, 0, 0, int(rows[-1]) + 1, int(columns[-1]) + 1)
    evidence = [
        leaf_evidence(filters, Pyramid(grey, pyramid_level), window)[np.ix_(rows, columns)]
        for grey in (255 * images[:, 0]).round().byte().numpy()
    ]
    wanted = torch.from_numpy(np.stack(evidence)).flatten(0, 2).float()
    around = _layer(torch.eye(len(taps))[:, None], taps)(edges.flatten(0, 1)[:, None])
    seen = around.reshape(len(edges), -1, *edges.shape[2:]).movedim(1, -1).flatten(0, 2)
    seen = seen - seen.mean(dim=0)
    weight = torch.linalg.solve(_ridged(seen.T @ seen, _RIDGE), (seen.T @ wanted).double())
    return weight.T.float().reshape(-1, _DIRECTIONS, len(taps))


def _links(level: Level, children: int) -> tuple[Tensor, Tensor]:
    """A weight of 1 for each link, as (parts, children, offsets), and the centred offsets."""
    offsets, slot = np.unique(level.offset, axis=0, return_inverse=True)
    weight = np.zeros((len(level), children, len(offsets)), np.float32)
    weight[level.parent, level.child, slot.ravel()] = 1
    return torch.from_numpy(weight), torch.from_numpy(offsets - offsets.mean(axis=0)).float()


def _stage(
    weight: Tensor, mean: Tensor, pool: nn.Module, maps: Tensor, threshold: float, features: int
) -> tuple[list[nn.Module], Tensor, Tensor]:
    """Convolution, ReLU, pooling and root for the most useful `features` parts of a dictionary.

    Returns those layers, their output on `maps`, and the blends from `_representatives`.
    """
    every, rest = _layer(weight, mean), [nn.ReLU(), pool, Root()]
    maps = nn.Sequential(*rest)(standardise(every, maps, threshold))
    kept, mixing = _representatives(maps, features)
    layer = _layer(every.weight[kept], mean)
    assert layer.bias is not None and every.bias is not None
    layer.bias.copy_(every.bias[kept])
    return [layer, *rest], maps[:, kept], mixing


@torch.no_grad()
def standardise(layer: GaussianConv2d, maps: Tensor, threshold: float) -> Tensor:
    """Rescale `layer` in place, so that each output on `maps` has std 1 and mean -threshold.

    Returns those outputs.
    """
    assert layer.bias is not None
    outputs = layer(maps)
    deviation, mean = torch.std_mean(outputs, dim=(0, 2, 3), correction=0)
    gain = 1 / deviation.clamp(min=1e-3 * float(deviation.max()) + 1e-9)
    layer.weight.mul_(gain[:, None, None])
    layer.bias.copy_((layer.bias - mean) * gain - threshold)
    return outputs.sub_(mean[:, None, None]).mul_(gain[:, None, None]).sub_(threshold)


def _representatives(maps: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Greedily pick the `count` features that explain most of the variance of all.

    Also returns each feature as a linear blend of the kept ones, as (all, kept), by which a part
    can still use a child that was dropped.
    """
    values = maps.movedim(1, 0).flatten(1)
    values = values - values.mean(dim=1, keepdim=True)
    left = covariance = _ridged(values @ values.T, 1e-3)
    chosen: list[int] = []
    for _ in range(min(count, len(left))):
        explained = left.square().sum(dim=0) / left.diagonal()
        explained[chosen] = -1
        chosen.append(int(explained.argmax()))
        column = left[:, chosen[-1]]
        left = left - torch.outer(column, column) / column[chosen[-1]]
    kept = torch.tensor(sorted(chosen))
    return kept, torch.linalg.solve(covariance[kept][:, kept], covariance[kept]).T.float()


def _ridged(gram: Tensor, share: float) -> Tensor:
    return gram.double() + (share * gram.diagonal().mean() + 1e-9) * torch.eye(len(gram))
