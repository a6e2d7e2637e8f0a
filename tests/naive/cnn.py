"""Foveated crops and a CNN's layers, in double precision and without blocks."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from partwise._model.cnn import PIXELS, Layer
from partwise._scoring.foveated_crops import CURVE, LEAST_SPAN, REACH, SLOPE


def random_layer(rng, outputs, side, inputs, pool):
    weights = rng.normal(0, 1 / side / inputs**0.5, (outputs, side, side, inputs))
    return Layer(weights.astype(np.float32), rng.normal(0, 0.3, outputs).astype(np.float32), pool)


def activity(layer, below):
    side, pool = layer.weights.shape[1], layer.pool
    windows = sliding_window_view(below.astype(float), (side, side), axis=(1, 2))
    sums = np.einsum("nyxcij,oijc->nyxo", windows, layer.weights.astype(float)) + layer.bias
    count, wide, _, channels = sums.shape
    pools = sums.reshape(count, wide // pool, pool, wide // pool, pool, channels)
    return pools.max(axis=(2, 4)).clip(0)


def foveated_crop(image, xyxy):
    """Not rounded."""
    left, top, right, bottom = xyxy
    return _shares(top, bottom, image.shape[0]) @ image @ _shares(left, right, image.shape[1]).T


def _shares(low, high, length):
    """Of each of the image's pixels in each of the foveated crop's, along one axis."""
    u = np.linspace(-REACH, REACH, PIXELS + 1)
    edges = (low + high) / 2 + (high - low) / 2 * SLOPE * u / (1 - CURVE * u**2)
    middles, halves = (edges[1:] + edges[:-1]) / 2, np.maximum(np.diff(edges), LEAST_SPAN) / 2
    starts, ends = (middles - halves).clip(0, length - 1), (middles + halves).clip(1, length)
    pixels = np.arange(length)
    shares = np.minimum(ends[:, None], pixels + 1) - np.maximum(starts[:, None], pixels)
    return shares.clip(0) / (ends - starts)[:, None]


def resampled(pixels, ys, xs):
    u = np.linspace(-REACH, REACH, 20_001)
    points, places = SLOPE * u / (1 - CURVE * u**2), (u / REACH + 1) * PIXELS / 2 - 0.5
    where = [np.interp(each, points, places) for each in (ys, xs)]
    return ndimage.map_coordinates(pixels.astype(float), where, order=1, mode="nearest")
