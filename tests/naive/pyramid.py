"""Halving and resampling."""

import numpy as np

from partwise._features.pyramid import MIN_RADIUS


def halved(image):
    """The rounded mean of each 2 x 2 block. An odd side repeats its last line."""
    even = np.pad(image, [(0, length % 2) for length in image.shape], "edge")
    blocks = even.reshape(len(even) // 2, 2, -1, 2)
    return np.floor(blocks.mean(axis=(1, 3)) + 0.5).astype(np.uint8)


def sample_step(pyramid_level):
    """Pixels from one sample to the next."""
    return 2 ** (pyramid_level / 2) / 2


def samples(image, pyramid_level, rows, columns):
    """The samples with these numbers, through a triangle filter. The border goes on outside."""
    step = sample_step(pyramid_level)
    while step > 2:
        image, step = halved(image), step / 2
    return _filter(rows, step, image.shape[0]) @ image @ _filter(columns, step, image.shape[1]).T


def _filter(numbers, step, length):
    radius = max(step, MIN_RADIUS)
    matrix = np.zeros((len(numbers), length))
    for row, number in zip(matrix, numbers, strict=True):
        centre = number * step
        for pixel in range(int(centre) - 5, int(centre) + 6):
            row[np.clip(pixel, 0, length - 1)] += max(0, 1 - abs(pixel + 0.5 - centre) / radius)
    return matrix / matrix.sum(axis=1, keepdims=True)
