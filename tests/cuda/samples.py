"""Images and models that are small enough for the interpreter."""

from pathlib import Path

import numpy as np

import partwise
from partwise._model.edges import ANGLES, STRENGTHS, Edges
from partwise._search.plan import make_plan
from tests.naive.models import random_hierarchy, random_maps

SAVED = Path(__file__).parents[1] / "io" / "saved"


def saved(name):
    """One of the models that are kept to test the file format, which spares learning it."""
    return partwise.load(SAVED / f"{name}-1.partwise")._data


def scribble(rng, height, width):
    """Grey patches that reach the borders, with grain on some and blank paper between."""
    image = np.full((height, width), 240)
    for _ in range(3 + height * width // 150):
        y, x = rng.integers(-2, height), rng.integers(-2, width)
        patch = image[max(y, 0) : y + rng.integers(3, 9), max(x, 0) : x + rng.integers(3, 9)]
        patch[:] = rng.integers(200) + rng.integers(rng.choice([1, 50]), size=patch.shape)
    return image.astype(np.uint8)


def random_edges():
    """Strong gradients along the boundary are likelier on it than off it."""
    strength, angle = np.indices((STRENGTHS, ANGLES))
    on = np.exp(strength / 4 * np.cos(2 * np.pi * angle / ANGLES))
    off = np.exp(-strength[:, 0] / 3)
    return Edges(np.float32(on / on.sum()), np.float32(off / off.sum()))


def random_pass(lattices, misses=False, mixed=False, wide=False, roots=(5, 7)):
    """A hierarchy, its plan, and leaves whose outermost roots touch the margin.

    `lattices` has each level's (stride, reach). `wide` leaves have 32 bits, and need them.
    """
    rng = np.random.default_rng(0)
    while True:  # until every level has the misses and the mixtures that were asked for
        hierarchy = random_hierarchy(rng, lattices, (1, 5), parts=3, misses=misses, mixed=mixed)
        plan = make_plan(hierarchy, np.arange(hierarchy.sizes[-1]))
        drawn = {(each.spare.any(), len(each.prior) > len(each.parts)) for each in plan.stages}
        if drawn == {(misses, mixed)}:
            break
    step = plan.steps[-1]
    leaves = random_maps(rng, hierarchy.leaves, (2 * -(-plan.margin // step) + roots) * step)
    return hierarchy, plan, leaves * np.int32(999) if wide else leaves
