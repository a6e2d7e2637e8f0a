"""Drawings at known angles, in the upright boxes that a person would draw around them."""

import numpy as np

from partwise._model.examples import LabelledImage, Picture, in_memory
from tests.drawing import crop, posed

SIDE = 120


def turned_page(label, angle, mirrored=False, seed=0, rotated=False):
    """With `rotated`, its label is a rotated box."""
    pixels = crop(label, 48, seed, wobble=0.03)
    grey = posed(pixels, (SIDE, SIDE), SIDE * (0.5 + 0.5j), angle, mirrored=mirrored)
    y, x = np.nonzero(grey < 128)
    box = np.array([[x.min(), y.min(), x.max() + 1, y.max() + 1]], float)
    if rotated:
        box = SIDE / 2 + np.array([[-40.0, -40, 40, 40]])
    stated = np.array([[*pixels.shape, angle]], float) if rotated else None
    return LabelledImage(f"{seed}.png", in_memory(Picture(grey)), (label,), box, rotated=stated)
