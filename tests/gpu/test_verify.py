"""Placing, correcting and scoring boxes, against the naive verifier."""

from dataclasses import replace

import numpy as np

from tests.gpu import launches
from tests.naive import verify as naive
from tests.naive.models import objects_of, random_verifier

STEP, MARGIN = (2, 3), (6, 6)
# It ends inside the map, so some bins are unseen.
IMAGE = (4.0, 17.3, -2.0, 19.6)
ABSENT, HIDDEN = (-1, 99, 99, 99, 99, 99, 99, 99), (1, 99, 99, 0, 0, 0, 0, 0)


def test_equals_the_naive_verifier_at_the_limits_of_image_and_sight(run):
    count = 192  # of leaves, and no power of two
    rng = np.random.default_rng(count)
    stack = rng.integers(-128, 128, (2, 24, 27, count), np.int8)
    verifiers = [random_verifier(rng, *grid, count) for grid in [(1, 1), (7, 5), (3, 4)]]
    verifiers[2] = replace(verifiers[2], weights=verifiers[2].weights * 30)  # to be clipped
    verifiers.insert(1, None)  # an outlined class
    # Bins of under one cell, of several, and beyond the margin.
    sides = [(3.3, 2.1), (2.7, 3.1), (9.2, 7.7), (25.1, 19.3)]
    objects = objects_of([0, 2, 2, 3], [5, 7, 9, 11], [1, 0.1, 0.2, 0.3], sides, (0.4, -0.9))
    # The second root is in the second image.
    roots = [(o, y, x, 30 + o, 0, 0, 1, 0) for o in range(4) for y, x in [(3, 2), (12 + 7, 6)]]
    tips = [
        [
            (5, 2 * y + 3, 3 * x, 0, 2, -1, 1, 0),
            ABSENT,
            HIDDEN,
            (0, 2 * y - 1, 3 * x + 4, 0, -1, 2, 1, 0),
        ]
        for _, y, x, *_ in roots
    ]
    forest = [tips, [[root] for root in roots]]
    found = run(launches.verify, verifiers, objects, stack, IMAGE, STEP, MARGIN, forest)

    for (o, y, x, evidence, *_), verdict in zip(roots, found, strict=True):
        verifier, leaves, y = verifiers[objects.label[o]], stack[y // 12], y % 12
        limit = (2 * y - 6, 2 * y + 2 + 6, 3 * x - 6, 3 * x + 3 + 6)
        # The two leaves put the root at (+1, +1) and (0, +2), and a cell's middle is half more.
        origin = np.array([2 * y + 0.5, 3 * x + 1.5]) + 0.5
        box = (*(origin + objects.centre[o]), *objects.sides[o].astype(float))
        box = naive.corrected(verifier, leaves, IMAGE, limit, box)
        score = naive.outputs(verifier, naive.pooled(verifier, leaves, IMAGE, limit, box))[0]
        strength = (evidence - objects.floor[o]) * objects.gain[o]
        np.testing.assert_allclose(verdict, [*box, score + verifier.trust * strength], atol=1e-4)
