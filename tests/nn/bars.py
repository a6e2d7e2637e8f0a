"""A data set that a network learns in a few steps: an upright or a level bar, on noise."""

import numpy as np
from PIL import Image

LABELS = ("<i>level&", "upright")


def bar_image(random, upright, size=(12, 14)):
    image = random.integers(0, 60, size, dtype=np.uint8)
    place = random.integers(2, min(size) - 3)
    (image.T if upright else image)[place : place + 2] = 230
    return image


def write_bars(folder, count=10, seed=0, labels=LABELS):
    random = np.random.default_rng(seed)
    for upright, label in enumerate(labels):
        (folder / label).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(bar_image(random, upright)).save(folder / label / f"{number}.png")
    return folder
