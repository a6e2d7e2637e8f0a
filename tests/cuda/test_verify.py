"""Placing, correcting and scoring boxes, against the naive linear head."""

from dataclasses import replace

import numpy as np

from tests.cuda import launches
from tests.naive import roi_pooling as naive
from tests.naive.models import random_linear_head, templates_of

STEP, MARGIN = (2, 3), (6, 6)
# It ends inside the map, so some bins are unseen.
IMAGE = (4.0, 17.3, -2.0, 19.6)
ABSENT, HIDDEN = (-1, 99, 99, 99, 99, 99, 99, 99), (1, 99, 99, 0, 0, 0, 0, 0)


def test_equals_the_naive_linear_head_at_the_limits_of_image_and_sight(run):
    count = 192  # of leaves, and no power of two
    rng = np.random.default_rng(count)
    stack = rng.integers(-128, 128, (2, 24, 27, count), np.int8)
    linear_heads = [random_linear_head(rng, *grid, count) for grid in [(1, 1), (7, 5), (3, 4)]]
    linear_heads[2] = replace(
        linear_heads[2], weights=linear_heads[2].weights * 30
    )  # to be clipped
    linear_heads.insert(1, None)  # an outlined class
    # Bins of under one cell, of several, and beyond the margin.
    sides = [(3.3, 2.1), (2.7, 3.1), (9.2, 7.7), (25.1, 19.3)]
    templates = templates_of([0, 2, 2, 3], [5, 7, 9, 11], [1, 0.1, 0.2, 0.3], sides, (0.4, -0.9))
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
    found = run(launches.verify, linear_heads, templates, stack, IMAGE, STEP, MARGIN, forest)

    for (o, y, x, evidence, *_), verdict in zip(roots, found, strict=True):
        linear_head, leaves, y = linear_heads[templates.label[o]], stack[y // 12], y % 12
        limit = (2 * y - 6, 2 * y + 2 + 6, 3 * x - 6, 3 * x + 3 + 6)
        # The two leaves put the root at (+1, +1) and (0, +2), and a cell's middle is half more.
        origin = np.array([2 * y + 0.5, 3 * x + 1.5]) + 0.5
        box = (*(origin + templates.centre[o]), *templates.sides[o].astype(float))
        box = naive.corrected(linear_head, leaves, IMAGE, limit, box)
        score = naive.outputs(linear_head, naive.pooled(linear_head, leaves, IMAGE, limit, box))[0]
        strength = (evidence - templates.threshold[o]) * templates.gain[o]
        np.testing.assert_allclose(verdict, [*box, score + linear_head.trust * strength], atol=1e-4)
