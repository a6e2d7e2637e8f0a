from dataclasses import replace

import numpy as np
import pytest

from partwise._features.leaves import leaf_evidence
from partwise._features.pyramid import Pyramid, Window
from partwise._search.bottom_up import bottom_up
from partwise._search.plan import make_plan
from partwise._search.top_down import top_down
from partwise._training.templates.config import JointConfig
from partwise._training.templates.gradients import through_parses
from partwise._training.templates.mosaics import decoded, encoder_for
from partwise._training.templates.ranking_loss import Parses, ranking_loss
from tests.drawing import grid
from tests.naive.dynamic_program import places_within
from tests.naive.gradients import worth
from tests.naive.models import random_hierarchy, random_leaves


def differences(function, array, step=1e-5):
    slopes = np.empty(array.shape)
    for index in np.ndindex(array.shape):
        middle, ends = array[index], []
        for array[index] in (middle + step, middle - step):
            ends.append(function())
        array[index], slopes[index] = middle, (ends[0] - ends[1]) / (2 * step)
    return slopes


@pytest.mark.parametrize("seed", range(4))
def test_the_gradient_through_parses_equals_finite_differences(seed):
    rng = np.random.default_rng(seed)
    hierarchy = random_hierarchy(rng, [((2, 1), 1), ((2, 2), 1)], (2, 3), parts=3, misses=True)
    # Spreads whose costs are whole units, so that the passes round nothing.
    spreads = [rng.choice([0.5, 1], (size, 2)) for size in hierarchy.sizes[:-1]]
    pairs = zip(hierarchy.levels, spreads, strict=True)
    levels = [replace(level, spread=each[level.child].astype(np.float32)) for level, each in pairs]
    hierarchy = replace(hierarchy, levels=tuple(levels))
    values = {
        "filters": rng.integers(-2, 3, (hierarchy.leaves, 3)).astype(float),
        "spreads": [np.log(each) for each in spreads],
        "offsets": [level.offset.astype(float) for level in levels],
        "misses": [level.miss.astype(float) for level in levels],
    }
    # Without the first object, a plan numbers its links differently.
    plan = make_plan(hierarchy, np.arange(hierarchy.sizes[-1])[-2:])
    shape = (2 * -(-plan.margin // plan.steps[-1]) + 2) * plan.steps[-1]
    codes = rng.integers(-15, 15, (*shape, 3), np.int8)
    leaves = np.einsum("yxd,ld->lyx", codes, values["filters"]).astype(np.int8, order="C")
    places = np.array(places_within(plan.margin, plan.steps[-1], shape))
    planes = rng.integers(len(plan.parts[-1]), size=len(places))
    forest = top_down(plan, bottom_up(plan, leaves), planes, places)
    assert worth(hierarchy, plan, forest, codes, values)[0] == pytest.approx(forest[-1].evidence)

    weights = rng.normal(size=(2, len(places)))
    gradient = through_parses(hierarchy, plan, forest, codes, *weights)

    def total():
        return (weights * worth(hierarchy, plan, forest, codes, values)).sum()

    assert gradient.filters == pytest.approx(differences(total, values["filters"]), abs=1e-3)
    for name in ("spreads", "offsets", "misses"):
        for found, array in zip(getattr(gradient, name), values[name], strict=True):
            assert found == pytest.approx(differences(total, array), abs=1e-3)


def random_parses(rng, samples=4, each=5, peaks=6):
    kind, strength = rng.integers(3, size=(samples, each)), rng.normal(size=samples * each + peaks)
    kind[0] = 1  # a sample that no parse is well placed on
    negative, sure = np.arange(peaks) > 0, np.arange(peaks) < peaks / 2
    return Parses(None, None, strength, kind == 0, kind == 1, negative, sure)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_of_the_ranking_loss_equals_finite_differences(seed):
    parses = random_parses(np.random.default_rng(seed))
    expected = differences(
        lambda: ranking_loss(parses, 0.7, 0.3, JointConfig())[0], parses.strength
    )
    assert expected.any()
    assert ranking_loss(parses, 0.7, 0.3, JointConfig())[1] == pytest.approx(expected, abs=1e-6)


def test_a_strong_proposal_is_spared_only_where_it_may_lack_a_label():
    parses = random_parses(np.random.default_rng(0))
    parses.strength[-6:] = 1, 1, 0, 1, 1, 0
    pushed = ranking_loss(parses, 1, ceiling=0.5, config=JointConfig())[1][-6:] > 0
    assert pushed.tolist() == [False, True, True, False, False, True]


def test_codes_give_the_evidence_of_other_filters_too():
    rng = np.random.default_rng(0)
    leaves = random_leaves(rng)
    others = encoder_for(replace(leaves, filters=random_leaves(rng).filters))
    seen = Pyramid(grid(["valve", "E"]).pixels, 4), Window(4, 0, 0, 20, 32)
    encoder = encoder_for(leaves)
    codes = encoder.codes(leaf_evidence(encoder.leaves, *seen))
    expected = leaf_evidence(others.leaves, *seen).transpose(2, 0, 1).astype(int)
    assert expected.std() > 5
    assert np.abs(decoded(codes, others.filters, others.chance) - expected).max() <= 3
