"""Images and models that are small enough for the interpreter."""

from dataclasses import replace

import numpy as np

from partwise._model.detector import Detector, Proportions, ShapeClass
from partwise._model.hierarchy import Hierarchy
from partwise._model.poses import Ranges
from tests.naive.models import PORTRAIT, level, objects_of, random_leaves, random_verifier


def scribble(rng, height, width):
    """Grey patches that reach the borders, with grain on some and blank paper between."""
    image = np.full((height, width), 240)
    for _ in range(3 + height * width // 150):
        y, x = rng.integers(-2, height), rng.integers(-2, width)
        patch = image[max(y, 0) : y + rng.integers(3, 9), max(x, 0) : x + rng.integers(3, 9)]
        patch[:] = rng.integers(200) + rng.integers(rng.choice([1, 50]), size=patch.shape)
    return image.astype(np.uint8)


def small_detector(floor=-165, mirror=False):
    """Two classes of about 20 pixels, with two objects and one, over shared parts."""
    rng = np.random.default_rng(5)
    first = [[(3, 0, 0), (40, 0, 2), (9, 2, 1)], [(40, 0, 0), (63, 2, 0)], [(9, 1, 1)]]
    second = [[(0, -1, -2), (1, 0, 1)], [(1, -1, 0), (2, 0, -2), (0, 0, 0)], [(2, 0, 0), (0, 0, 1)]]
    levels = (
        level(first, (2, 1), spread=0.7, spare=1, miss=2.0),
        level(second, (1, 2), spread=1.3, spare=1, miss=7.0),
    )
    sides = [(5.2, 4.9), (4.3, 6.1), (7.3, 6.9)]
    objects = objects_of([0, 0, 1], floor, [0.03, 0.02, 0.04], sides, (0.5, -0.5))
    proportions = Proportions(np.float32([3, 0]), np.float32([0.3, 0.3]), 0.5)
    classes = tuple(
        ShapeClass(
            name,
            20.0,
            20.0,
            20.0,
            False,
            proportions,
            replace(random_verifier(rng, *grid), trust=1.0),
            (PORTRAIT,),
            2,
        )
        for name, grid in (("first", (3, 2)), ("second", (2, 4)))
    )
    return Detector(
        random_leaves(rng),
        Hierarchy(64, levels),
        objects,
        classes,
        Ranges((0.9, 1.1), mirror=mirror),
    )
