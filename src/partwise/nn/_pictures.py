"""Pictures of a network: its filters with their components, its reconstructions, its training."""

import io
import math
from typing import Any

import numpy as np
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from torch import nn

from partwise._progress import tracked
from partwise.nn._chain import LayerChain
from partwise.nn._checkpoints import Curves
from partwise.nn._layer import GaussianConv2d, kernel_of
from partwise.nn._reconstruct import reconstruction

WIDTH = 1200  # of every picture, in pixels
_DPI = 100
_LEFT, _TOP, _EDGE = 90, 74, 12  # margins, for the labels and the title
_LARGEST_TILE = 140
_SIGNED = "RdBu_r"
_POSITIVE, _NEGATIVE = (0.45, 0.0, 0.05), (0.0, 0.12, 0.4)
# Filters use only the paler part of the colour scale, so that the circles show on them.
_HEADROOM = 1.7
# Boundaries are scaled to the strongest one, but to no less than this share of the blobs' peak
# for each pixel. Lower shows fainter boundaries, and more noise.
_FAINT_SLOPE = 0.01
_FEATURES_A_ROW = 8
# About how many samples a reconstruction has a side. More are smoother, and slow the minimum cut.
_SAMPLES = 64
# A training curve is averaged down to this many points. Fewer are smoother.
_CURVE_POINTS = 100


def filters_picture(layer: GaussianConv2d | nn.Conv2d, title: str) -> bytes:
    """A PNG with a column for each feature and a row for each input channel."""
    kernel = kernel_of(layer).numpy(force=True)
    features, inputs, height, width = kernel.shape
    peaks = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True)
    mosaic = _mosaic((kernel / np.maximum(peaks, 1e-30)).swapaxes(0, 1), 1)
    figure, axes = _figure(mosaic.shape, features, title)
    axes.imshow(mosaic, cmap=_SIGNED, vmin=-_HEADROOM, vmax=_HEADROOM, interpolation="nearest")
    axes.set_xticks(np.arange(features) * (width + 1) + (width - 1) / 2, map(str, range(features)))
    axes.set_yticks(np.arange(inputs) * (height + 1) + (height - 1) / 2, map(str, range(inputs)))
    axes.set(xlabel="feature", ylabel="input")
    if isinstance(layer, GaussianConv2d):
        _draw_components(axes, layer)
    return _png(figure)


def _draw_components(axes: Any, layer: GaussianConv2d) -> None:
    weight, mean, sigma = (
        each.numpy(force=True) for each in (layer.weight, layer.mean, layer.sigma)
    )
    live = feature, member, _ = weight.nonzero()
    size = np.array(layer.kernel_size)
    centres = np.stack([member, feature], axis=1) * (size + 1) + (size - 1) / 2 + mean[live]
    strength = np.abs(weight[live]) / np.abs(weight).max(axis=(1, 2))[feature]
    hues = np.where(weight[live][:, None] > 0, _POSITIVE, _NEGATIVE)
    colours = np.column_stack([hues, 0.25 + 0.75 * strength])
    place: dict[str, Any] = {
        "units": "xy",
        "offsets": centres[:, ::-1],
        "offset_transform": axes.transData,
    }
    for diameter, face in ((2 * sigma[live], "none"), (0.4, colours)):
        style: dict[str, Any] = {"facecolors": face, "edgecolors": colours, "linewidths": 0.6}
        axes.add_collection(EllipseCollection(diameter, diameter, 0, **place, **style), False)


def reconstructions_picture(chain: LayerChain, title: str) -> bytes:
    """A PNG in which each feature's boundaries stand above its blob map."""
    features, zoom = chain.layers[-1][0].out_channels, math.ceil(_SAMPLES / max(chain.field))
    columns = min(features, _FEATURES_A_ROW * math.ceil(features / 16), 2 * _FEATURES_A_ROW)
    height, width = (zoom * side for side in chain.field)
    tiles = np.full((2, 2 * math.ceil(features / columns), columns, height, width), np.nan)
    for feature in tracked(range(features), features, "Reconstructing"):
        row, column = divmod(feature, columns)
        blobs, boundaries = reconstruction(chain, feature, zoom)
        peak = max(np.abs(blobs).max(), 1e-300)
        tiles[0, 2 * row, column] = boundaries / max(boundaries.max(), _FAINT_SLOPE * peak / zoom)
        tiles[1, 2 * row + 1, column] = blobs / peak
    gap = max(width // 12, 1)
    edges, blobs = (_mosaic(each, gap) for each in tiles)
    figure, axes = _figure(edges.shape, columns, title)
    axes.imshow(edges, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.imshow(blobs, cmap=_SIGNED, vmin=-1, vmax=1, interpolation="nearest")
    for feature in range(features):
        row, column = divmod(feature, columns)
        place = column * (width + gap) + 1, 2 * row * (height + gap) + 1
        axes.text(*place, str(feature), color="white", size=9, va="top")
    rows = np.arange(tiles.shape[1])
    axes.set_yticks(rows * (height + gap) + height / 2, ["boundaries", "blobs"] * (len(rows) // 2))
    axes.set_xticks([])
    return _png(figure)


def curves_picture(curves: Curves) -> bytes:
    """A PNG of the loss and the accuracy against the iteration."""
    figure = Figure((WIDTH / _DPI, 4.2), _DPI, layout="constrained")
    stretches = np.array_split(np.array(curves.training), min(len(curves.training), _CURVE_POINTS))
    lines = {"training batches": np.array([each.mean(axis=0) for each in stretches])}
    if curves.validation:
        lines["held out"] = np.array(curves.validation)
    for column, name in enumerate(("loss", "accuracy"), start=1):
        axes = figure.add_subplot(1, 2, column)
        for label, points in lines.items():
            axes.plot(
                points[:, 0], points[:, column], ".-" if len(points) <= 20 else "-", label=label
            )
        axes.set(xlabel="iteration", ylabel=name, ylim=(0, 1.02 if name == "accuracy" else None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.3)
        axes.legend()
    return _png(figure)


def _mosaic(tiles: NDArray[Any], gap: int) -> NDArray[Any]:
    """Lay (rows, columns, height, width) tiles side by side, with NaN between them."""
    spaced = np.pad(tiles, [(0, 0), (0, 0), (0, gap), (0, gap)], constant_values=np.nan)
    return np.hstack(list(np.hstack(list(spaced))))[:-gap, :-gap]


def _figure(shape: tuple[int, ...], columns: int, title: str) -> tuple[Figure, Any]:
    """A titled figure with bare axes that fit a mosaic of this shape."""
    width = min(WIDTH - _LEFT - _EDGE, columns * _LARGEST_TILE)
    height = width * shape[0] / shape[1]
    total = round(height + _TOP + _EDGE)
    figure = Figure((WIDTH / _DPI, total / _DPI), _DPI)
    figure.text(_EDGE / WIDTH, 1 - _EDGE / total, title, size=13, va="top")
    axes = figure.add_axes((_LEFT / WIDTH, _EDGE / total, width / WIDTH, height / total))
    axes.set_frame_on(False)
    axes.tick_params(length=0, labelsize=9, labeltop=True, labelbottom=False)
    axes.xaxis.set_label_position("top")
    return figure, axes


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=_DPI)
    return file.getvalue()
