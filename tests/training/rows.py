"""A row of shapes, each at its own angle, whose detections are known by their place in the row."""

import numpy as np

from tests.drawing import Sheet, posed

PITCH = 100


def tiled(labels, angles, seed=0, wobble=0.015):
    rng, tiles = np.random.default_rng(seed), []
    for label, angle in zip(labels, angles, strict=True):
        drawn = Sheet(70, 70, rng.integers(2**32)).put(label, 35, 35, wobble=wobble).pixels
        centre = (PITCH / 2 + rng.uniform(-4, 4, 2)) @ (1, 1j)
        tiles.append(posed(drawn, (PITCH, PITCH), centre, angle))
    return np.hstack(tiles)


def at(found, place):
    """The best detection in the middle of a place, if any."""
    away = np.abs(found.corners.mean(axis=1) @ (1, 1j) - PITCH * (place + 0.5 + 0.5j))
    return next((found[n] for n in np.flatnonzero(away < 12).tolist()), None)


def places(model, page, **options):
    """Of all that is detected."""
    return sorted((model.detect(page, **options).corners[..., 0].mean(axis=1) // PITCH).tolist())
