"""Overlap of xyxy boxes."""

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]  # (n, 4) as xyxy


def areas(boxes: Boxes) -> NDArray[np.float64]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersections(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return (high - low).clip(0).prod(axis=2)


def ious(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """Intersection over union, as (len(first), len(second))."""
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared)
