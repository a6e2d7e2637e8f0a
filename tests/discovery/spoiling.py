"""Uneven light and specks, for pages that are dark on white. Each takes a page and a generator."""

from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage


def _across(page, rng):
    """From -1 to 1 across the page, in a random direction."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in page.shape), indexing="ij")
    angle = rng.uniform(0, 2 * np.pi)
    distance = x * np.cos(angle) + y * np.sin(angle)
    return distance / distance.max()


def gradient(page, rng):
    return page * (0.65 + 0.35 * _across(page, rng))


def vignette(page, rng):
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in page.shape), indexing="ij")
    return page * (1 - 0.35 * (x**2 + y**2))


def shadow(page, rng, edge=0.0):
    """A hard one. It covers half of the page, or less with a higher `edge`."""
    return page * np.where(_across(page, rng) > edge, 0.45, 1)


def grain(page, rng):
    return page + rng.normal(0, 4, page.shape)


def pencil(page, rng):
    return 140 + 0.4 * page


def salt_and_pepper(page, rng, share):
    """On grey paper, so that both show."""
    lot = rng.random(page.shape)
    return np.select([lot < share, lot > 1 - share], [0, 255], 0.8 * page)


def toner(page, rng):
    return page * ~ndimage.maximum_filter(rng.random(page.shape) < 0.001, 2)


def dust(page, rng):
    """Grains of 1 to 5 px, and of any darkness."""
    image = Image.new("L", (4 * page.shape[1], 4 * page.shape[0]), 255)
    for _ in range(page.size // 500):
        centre, radii = rng.random(2) * image.size, rng.uniform(2, 10, 2)
        ImageDraw.Draw(image).ellipse(
            [*(centre - radii), *(centre + radii)], int(rng.integers(120))
        )
    return np.minimum(page, image.reduce(4))


corner_shadow = partial(shadow, edge=0.3)
sparse = partial(salt_and_pepper, share=0.003)
dense = partial(salt_and_pepper, share=0.02)


def spoiled(pages, *faults):
    rng, pile = np.random.default_rng(0), []
    for page in pages:
        levels = page.astype(float)
        for fault in faults:
            levels = fault(levels, rng)
        pile.append(np.rint(levels).clip(0, 255).astype(np.uint8))
    return pile
