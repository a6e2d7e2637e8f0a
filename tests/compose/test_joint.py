"""Exactness of the paper's own relation, from the parts that users write to the two passes."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partwise._model.joint import configurations
from partwise.compose import Part, build, log_likelihood_ratio
from tests.behaviour.expectations import by_level
from tests.letters import CELL, LEAVES
from tests.naive import joint
from tests.naive.models import generators

# Each term is rounded to a sixteenth of a nat.
ROUNDING = 1 / 32


@settings(max_examples=25)
@given(generators, st.integers(1, 3), st.sampled_from([0.1, 0.4, 0.7]), st.integers(1, 3))
def test_the_configurations_are_those_of_equation_1(rng, children, spread, stride):
    offsets = rng.integers(-3, 4, (children, 2))

    places, priors = configurations(offsets[:, ::-1], np.full(2, spread), (stride, stride))

    listed = [tuple(map(tuple, each[:, ::-1].tolist())) for each in places]
    assert len(set(listed)) == len(listed)
    expected = joint.relation(offsets, spread, stride)
    assert dict(zip(listed, np.exp(priors), strict=True)) == pytest.approx(expected)


def random_parts(rng):
    def part(name, below):
        count = int(rng.integers(2, 4))
        children = [(str(rng.choice(below)), tuple(rng.integers(-1, 2, 2))) for _ in range(count)]
        rule = {"least": int(rng.integers(1, count + 1)), "miss": float(rng.choice([0.5, 2]))}
        return Part(name, children, spread=0.36, joint=True, weight=rng.uniform(1, 3), **rule)

    return [*(part(name, list(LEAVES)) for name in "aab"), part("A", ["a", "b"])]


@settings(max_examples=8)
@given(generators, st.integers(2, 3))
def test_the_passes_equal_equation_8_with_misses_and_mixtures(rng, stride):
    parts, step = random_parts(rng), stride**2
    model = build(LEAVES, parts, stride=stride, noise=0.6, clutter=0.1, least_visible=0)
    image = rng.integers(256, size=(2 * step * CELL, 2 * step * CELL + 1), dtype=np.uint8)
    exact = joint.evidence(parts, stride, joint.leaf_ratios(LEAVES, 0.6, 0.1, image))

    evidence = model.evidence(image, "A")[:: step * CELL, : -1 : step * CELL]

    expected = [[exact("A", x, y) for x in range(2)] for y in range(2)]
    np.testing.assert_allclose(evidence, expected, atol=13 * ROUNDING)
    parse = model.classify(image).parse
    assert parse.evidence >= evidence.max()
    cells = [leaf.xy for leaf in by_level(parse)[0] if leaf.visible]
    expected = parse.evidence - math.log(4) if len(set(cells)) == len(cells) else -math.inf
    assert log_likelihood_ratio(model, image, parse) == pytest.approx(expected)
