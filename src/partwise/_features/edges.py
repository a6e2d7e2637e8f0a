"""The evidence for edge leaves: each gradient is binned, and its ratios are looked up."""

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid, Window
from partwise._model.edges import ANGLES, DIRECTIONS, STRENGTHS, Edges
from partwise._model.hierarchy import in_units
from partwise._model.resolution import cell_size

# At this pyramid level there is one gradient to a pixel.
PIXEL_PYRAMID_LEVEL = 2


def gradient_bins(pyramid: Pyramid, window: Window) -> NDArray[np.intp]:
    """strength * ANGLES + angle, for two gradients to a cell each way; 0 outside the image.

    The angle is that of the line of equal grey, counter-clockwise from the horizontal.
    """
    samples = pyramid.samples(window.grown(1))
    falling = samples[3:-1, 3:-1] - samples[2:-2, 2:-2]
    rising = samples[2:-2, 3:-1] - samples[3:-1, 2:-2]
    across, down = falling + rising, falling - rising
    strength = np.minimum(2 * np.log2(1 + np.hypot(across, down) / 2), STRENGTHS - 1)
    angle = np.rint(np.arctan2(across, down) * (ANGLES / np.pi)).astype(np.intp) % ANGLES
    inside = []
    for start, count, length in zip(window[1:3], window[3:], pyramid.shape, strict=True):
        places = 2 * start + np.arange(2 * count)
        inside.append((places >= 0) & (places < 2 * length / cell_size(window.pyramid_level)))
    return (strength.astype(np.intp) * ANGLES + angle) * np.outer(*inside)


def pixel_bins(pyramid: Pyramid, top: int, left: int, height: int, width: int) -> NDArray[np.intp]:
    """`gradient_bins` of a rectangle of pixels."""
    window = Window(PIXEL_PYRAMID_LEVEL, top // 2, left // 2, height // 2 + 1, width // 2 + 1)
    return gradient_bins(pyramid, window)[top % 2 :, left % 2 :][:height, :width]


def edge_table(edges: Edges) -> NDArray[np.int8]:
    """For each bin, the evidence for an edge of each direction, and then for its absence."""
    ratios = in_units(edges.ratios().reshape(-1, DIRECTIONS)).clip(-127, 127)
    return np.hstack([ratios, -ratios]).astype(np.int8)


def edge_evidence(table: NDArray[np.int8], pyramid: Pyramid, window: Window) -> NDArray[np.int8]:
    """The leaves of a learned model, as (height, width, leaves)."""
    bins = gradient_bins(pyramid, window).reshape(window.height, 2, window.width, 2)
    return np.take(table, bins.transpose(0, 2, 1, 3), 0).reshape(window.height, window.width, -1)
