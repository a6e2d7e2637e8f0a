"""Maps of ink by SciPy's filters, by Qhull and by counting pixels."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull


def smoothed(levels):
    binomial = np.outer([1, 2, 1], [1, 2, 1]) / 16
    return ndimage.correlate(levels.astype(float), binomial, mode="nearest")


def dilated(levels):
    return ndimage.maximum_filter(levels, 3, mode="nearest")


def beyond_hull(inked):
    """How far each pixel is outside the furthest side of the convex hull; negative inside."""
    sides = ConvexHull(np.argwhere(inked)).equations
    return (np.moveaxis(np.indices(inked.shape), 0, -1) @ sides[:, :2].T + sides[:, 2]).max(axis=-1)


def shared_ink(own, other, reach=0):
    """The share of one mask's pixels that are within `reach` of the other's."""
    return (ndimage.distance_transform_edt(~other)[own] <= reach).mean()


def peaks(window, offsets, weights, side):
    """The local maxima of a sparse correlation, as {x + iy from the middle: its value}."""
    kernel = np.zeros(offsets.max(axis=0) + 1)
    np.add.at(kernel, tuple(offsets.T), weights)
    views = np.lib.stride_tricks.sliding_window_view(window, kernel.shape)[:side, :side]
    response = (views * kernel).sum(axis=(2, 3))
    places = np.argwhere((response == ndimage.maximum_filter(response, 3))[1:-1, 1:-1]) + 1
    return {complex(x - side // 2, y - side // 2): response[y, x] for y, x in places}
