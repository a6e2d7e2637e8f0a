"""Images and models that are small enough for the interpreter."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import partwise
from partwise._model.detector import BoxPrior, ClassModel, Detector
from partwise._model.edges import ANGLES, STRENGTHS, Edges
from partwise._model.examples import Picture
from partwise._model.hierarchy import Hierarchy
from partwise._model.patterns import Patterns
from partwise._model.poses import Ranges
from partwise._scoring.outlines import outlines_of
from partwise._search.index import NOBODY
from partwise._training.data.examples import exemplar_of, from_crop
from tests.drawing import crop
from tests.naive.models import EXEMPLAR, level, random_leaves, random_linear_head, templates_of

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


def shortlisting(rng, twins):
    """Patterns, two images' cells and top-k, and labels. `twins` have equal patterns."""
    first = np.arange(0, 8 * 3 + 1, 3, dtype=np.int32)
    sparse = rng.integers(256, size=(first[-1], 12)) * (rng.random((first[-1], 12)) < 0.2)
    sites = rng.integers(-2, 3, (first[-1], 2), np.int8)
    if twins:
        sparse[12:], sites[12:] = sparse[:12], sites[:12]
    found = np.full((2, 7, 8, 5), NOBODY, np.int32)
    for image, y, x in np.ndindex(2, 5, 5):
        some = rng.permutation(8)[: rng.integers(6)]
        found[image, y + 1, x + 1, : len(some)] = some
    grids = rng.integers(400, size=(2, 28, 32, 12), dtype=np.int16)
    return Patterns(first, sites, np.uint8(sparse)), grids, found, np.int32(np.arange(8) // 3)


def outlines():
    crops = crop("flag", 40, wobble=0), crop("E", 9, wobble=0)
    return outlines_of([exemplar_of(from_crop(0, Picture(each))) for each in crops])


def small_detector(threshold=-165, mirror=False, spare=1):
    """Two classes of about 20 pixels, with two objects and one, over shared parts."""
    rng = np.random.default_rng(5)
    first = [[(3, 0, 0), (40, 0, 2), (9, 2, 1)], [(40, 0, 0), (63, 2, 0)], [(9, 1, 1)]]
    second = [[(0, -1, -2), (1, 0, 1)], [(1, -1, 0), (2, 0, -2), (0, 0, 0)], [(2, 0, 0), (0, 0, 1)]]
    levels = (
        level(first, (2, 1), spread=0.7, spare=spare, miss=2.0),
        level(second, (1, 2), spread=1.3, spare=spare, miss=7.0),
    )
    sides = [(5.2, 4.9), (4.3, 6.1), (7.3, 6.9)]
    templates = templates_of([0, 0, 1], threshold, [0.03, 0.02, 0.04], sides, (0.5, -0.5))
    proportions = BoxPrior(np.float32([3, 0]), np.float32([0.3, 0.3]), 0.5)
    classes = tuple(
        ClassModel(
            name,
            20.0,
            20.0,
            20.0,
            False,
            proportions,
            replace(random_linear_head(rng, *grid), trust=1.0),
            (EXEMPLAR,),
            2,
        )
        for name, grid in (("first", (3, 2)), ("second", (2, 4)))
    )
    return Detector(
        random_leaves(rng),
        Hierarchy(64, levels),
        templates,
        classes,
        Ranges((0.9, 1.1), mirror=mirror),
    )
