"""Equations 1 to 6 of Yuille and Mottaghi, straight from parts as users write them."""

import math
from itertools import combinations, product

import numpy as np
from scipy import stats

from partwise._model.joint import CUT_OFF
from partwise._model.pixel_templates import INK, PAPER


def relation(offsets, spread, stride):
    """{children's (x, y): probability} under a parent at 0, by trying every placing nearby."""
    offsets, reach = np.array(offsets), stride + math.ceil(4 * spread) + 1
    along = []
    for axis in offsets.T:
        near = (
            range(each - reach, each + reach + 1)
            for each in np.rint(axis - axis.mean()).astype(int)
        )
        along.append(
            {
                places: np.var(places - axis) * len(axis) / (2 * spread**2)
                for places in product(*near)
                if math.floor(np.mean(places) + 0.5) // stride == 0
            }
        )
        along[-1] = {
            places: energy for places, energy in along[-1].items() if energy <= CUT_OFF + 1e-9
        }
    odds = {
        tuple(zip(xs, ys, strict=True)): math.exp(-across - down)
        for (xs, across), (ys, down) in product(along[0].items(), along[1].items())
        if across + down <= CUT_OFF + 1e-9
    }
    total = sum(odds.values())
    return {places: each / total for places, each in odds.items()}


def hidden_sets(part):
    """{the children that are hidden: probability}."""
    count = len(part.children)
    sizes = range(count - (part.least or count) + 1)
    odds = {some: math.exp(-part.miss * n) for n in sizes for some in combinations(range(count), n)}
    return {some: each / sum(odds.values()) for some, each in odds.items()}


def leaf_ratios(leaves, noise, clutter, image):
    """{(name, x, y): nats} for each leaf in each cell."""
    height, width = np.shape(next(iter(leaves.values())))

    def likelihood(ink, cell):
        grey = stats.norm(PAPER + (INK - PAPER) * np.array(ink), noise * (PAPER - INK))
        above = np.where(cell == 255, 1, grey.cdf(cell + 0.5))
        return np.prod(above - np.where(cell == 0, 0, grey.cdf(cell - 0.5)))

    ratios = {}
    for y, x in np.ndindex(len(image) // height, image.shape[1] // width):
        cell = image[y * height : (y + 1) * height, x * width : (x + 1) * width].astype(float)
        own = {name: likelihood(ink, cell) for name, ink in leaves.items()}
        background = (1 - clutter) * likelihood(0, cell) + clutter * np.mean(list(own.values()))
        ratios.update({(name, x, y): math.log(each / background) for name, each in own.items()})
    return ratios


def evidence(parts, stride, ratios):
    """Equation 8 as a function of (name, x, y), for parts with the joint relation."""
    known = dict(ratios)
    options = [
        (part, relation([at for _, at in part.children], part.spread, stride), hidden_sets(part))
        for part in parts
    ]

    def best(name, x, y):
        if (name, x, y) not in known:
            mixture = [each for each in options if each[0].name == name]
            known[name, x, y] = max(
                (
                    math.log(placed * hid * part.weight / sum(each[0].weight for each in mixture))
                    + sum(
                        best(child, stride * x + dx, stride * y + dy)
                        for i, ((child, _), (dx, dy)) in enumerate(
                            zip(part.children, places, strict=True)
                        )
                        if i not in hidden
                    )
                    for part, placings, hidings in mixture
                    for (places, placed), (hidden, hid) in product(
                        placings.items(), hidings.items()
                    )
                ),
                default=-math.inf,
            )
        return known[name, x, y]

    return best
