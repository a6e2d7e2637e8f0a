"""Samples follow the model. Each test is seeded, so it passes or fails for good."""

from collections import Counter
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from partwise import PartwiseError
from partwise._model.pixel_templates import INK, PAPER
from partwise.compose import Part, build
from tests.letters import CELL, ELL, LEAVES, TEE, cell_of
from tests.naive import joint
from tests.naive.suppression import iou

LEAST_P = 1e-3
APART = [("H", (-4, 0)), ("V", (4, 1))]


def parses(model, count=1500):
    return [each.parse for seed in range(count // 100) for each in model.sample(100, seed=seed)[1]]


def p_value(outcomes, probabilities):
    """Of a chi-squared test, with the rare outcomes pooled."""
    counts = Counter(outcomes)
    assert set(counts) <= set(probabilities)
    table = np.array([(counts[key], p * len(outcomes)) for key, p in probabilities.items()])
    rare = table[:, 1] < 5
    return stats.chisquare(*np.vstack([table[~rare], table[rare].sum(axis=0) + 1e-9]).T).pvalue


def placing(parse, stride):
    root = np.multiply(cell_of(parse, stride), stride)
    return tuple(tuple((cell_of(child) - root).tolist()) for child in parse.children)


def test_joint_configurations_follow_equation_1_and_not_a_wider_one():
    model = build(LEAVES, [Part("X", APART, spread=0.5, joint=True)], stride=3)
    seen, offsets = [placing(each, 3) for each in parses(model)], [at for _, at in APART]
    assert p_value(seen, joint.relation(offsets, 0.5, 3)) > LEAST_P
    assert p_value(seen, joint.relation(offsets, 0.6, 3)) < LEAST_P


def test_an_anchored_child_has_a_gaussian_about_the_middle_of_its_parents_cell():
    model = build(LEAVES, [Part("X", APART, spread=(1.0, 0.6))], stride=2)
    moves = list(product(range(-3, 5), repeat=2))
    odds = np.prod(stats.norm.pdf(moves, 0.5, (1.0, 0.6)), axis=1)
    expected = {(4 + x, 1 + y): p for (x, y), p in zip(moves, odds / odds.sum(), strict=True)}
    assert p_value([placing(each, 2)[1] for each in parses(model)], expected) > LEAST_P


def test_mixtures_and_hidden_children_come_as_often_as_their_weights_and_misses_say():
    parts = [replace(TEE, name="X", weight=3, least=2, miss=1), replace(ELL, name="X", least=3)]
    expected = {
        (part.children[0][0], hidden): part.weight / 4 * p
        for part in parts
        for hidden, p in joint.hidden_sets(part).items()
    }
    seen = [
        (each.children[0].part, tuple(i for i, c in enumerate(each.children) if not c.visible))
        for each in parses(build(LEAVES, parts))
    ]
    assert p_value(seen, expected) > LEAST_P


def test_a_root_is_anywhere_that_it_fits_with_equal_chances():
    model = build(LEAVES, [Part("X", [("H", (0, 0))], joint=True)], stride=2)
    seen = [
        cell_of(model.sample(size=(18, 12), seed=s)[1][0].parse.children[0]) for s in range(600)
    ]
    assert p_value(seen, dict.fromkeys(product(range(6), range(4)), 1 / 24)) > LEAST_P


def test_background_is_noise_with_stray_leaves_as_equation_3_says():
    image, truth = build(LEAVES, [TEE], noise=0.05, clutter=0.3).sample(0, size=(300, 150))

    cells = image.reshape(50, CELL, 100, CELL).transpose(0, 2, 1, 3).reshape(-1, 1, CELL, CELL)
    errors = cells - (PAPER + (INK - PAPER) * np.array([*LEAVES.values(), np.zeros((CELL, CELL))]))
    which = (errors**2).sum(axis=(2, 3)).argmin(axis=1)
    assert len(truth) == 0
    assert p_value(which.tolist(), dict(enumerate([0.1, 0.1, 0.1, 0.7]))) > LEAST_P
    noise = errors[np.arange(len(which)), which].ravel()
    unrounded = noise + np.random.default_rng(0).uniform(-0.5, 0.5, len(noise))
    assert stats.kstest(unrounded, "norm", (0, 0.05 * (PAPER - INK))).pvalue > LEAST_P


def test_objects_are_those_asked_for_and_do_not_overlap():
    model = build(LEAVES, [TEE, ELL])
    image, truth = model.sample(list("TLLTLLT"), size=(50, 40), seed=2)
    assert (image.shape, truth.labels) == ((40, 50), list("TLLTLLT"))
    assert not any(iou(*pair) for pair in combinations(truth.xyxy, 2))
    np.testing.assert_array_equal(model.sample(list("TLLTLLT"), size=(50, 40), seed=2)[0], image)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"objects": ["X"]}, "no class 'X'"),
        ({"objects": -1}, "count of objects"),
        ({"objects": 10**9}, "1,000 objects"),
        ({"objects": 9, "size": (20, 20)}, "do not fit"),
        ({"size": (4, 4)}, "do not fit"),
        ({"size": (10**5, 10**5)}, "pixels"),
        ({"size": 100}, "width and a height"),
    ],
)
def test_a_sample_that_cannot_be_drawn_is_refused(arguments, cause):
    with pytest.raises(PartwiseError, match=cause):
        build(LEAVES, [TEE]).sample(**arguments)
