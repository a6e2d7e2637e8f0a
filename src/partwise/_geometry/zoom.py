"""Resampling a whole image by one factor."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def zoomed_planes(planes: NDArray[np.uint8], zoom: float) -> NDArray[np.uint8]:
    """An image, or a stack of them. A point goes to exactly `zoom` times its coordinates."""
    if planes.ndim > 2:
        return np.array([zoomed_planes(each, zoom) for each in planes])
    sides = np.array(planes.shape[::-1])
    # What is left of a pixel at the right and at the bottom is dropped.
    width, height = size = np.maximum(1, np.floor(sides * zoom + 1e-6)).astype(int)
    right, bottom = np.minimum(size / zoom, sides)
    box = 0, 0, right, bottom
    return np.array(Image.fromarray(planes).resize((width, height), Image.Resampling.LANCZOS, box))


def unzoomed(
    values: NDArray[np.float32], zoom: float, shape: tuple[int, ...]
) -> NDArray[np.float32]:
    """A map of a zoomed image, on the image's own pixels. Each takes the value at its centre."""
    if zoom == 1:
        return values
    rows, columns = (
        ((np.arange(own) + 0.5) * zoom).astype(np.intp).clip(0, length - 1)
        for own, length in zip(shape, values.shape, strict=True)
    )
    return values[rows[:, None], columns]
