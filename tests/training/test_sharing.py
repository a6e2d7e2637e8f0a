import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partwise._training.templates.sharing import ABSENT, share
from tests.naive import sharing as naive
from tests.naive.models import generators

PATTERNS = np.array([(1, 1, 1, 1), (1, 1, 0, 0), (1, 0, 1, 0), (1, 0, 0, 0)], bool)
counts, losses = st.integers(1, 30), st.sampled_from([0.0, 20.0, 60.0, 150.0])


def demands(rng, count):
    profiles = rng.integers(-50, 50, (count, 4, 4)).astype(np.float32)
    return profiles, PATTERNS[rng.choice(4, count, p=[0.7, 0.1, 0.1, 0.1])]


def shortfalls(profiles, filled, dictionary):
    """What each demand loses by taking its best shared part."""
    return [
        naive.best_fit(*demand) - max(naive.fit(*demand, part) for part in dictionary.children)
        for demand in zip(profiles, filled, strict=True)
    ]


@given(generators, counts, losses)
def test_a_fit_is_the_sum_over_the_children_of_a_part_with_the_same_slots(rng, count, loss):
    profiles, filled = demands(rng, count)
    children, fits = share(profiles, filled, loss)
    assert fits.tolist() == [
        [naive.fit(*demand, part) for part in children]
        for demand in zip(profiles, filled, strict=True)
    ]


@given(generators, counts, losses)
def test_demands_lose_no_more_than_is_allowed_on_average(rng, count, loss):
    # Refitting a part to its group may cost one member more, but never the group.
    profiles, filled = demands(rng, count)
    assert np.mean(shortfalls(profiles, filled, share(profiles, filled, loss))) <= loss


@given(generators, counts, losses)
def test_every_part_is_distinct_and_the_best_for_some_demand(rng, count, loss):
    children, fits = share(*demands(rng, count), loss)
    assert len(np.unique(children, axis=0)) == len(children)
    assert set(fits.argmax(axis=1)) == set(range(len(children)))


@given(generators)
def test_noisy_copies_of_three_parts_give_those_three(rng):
    parts = np.array([(0, 1, 2, 3), (4, 4, 0, 1), (2, 0, 5, 5)])
    profiles = 80 * np.eye(6)[parts[np.arange(30) % 3]] + rng.uniform(0, 20, (30, 4, 6))
    children, _ = share(profiles.astype(np.float32), np.ones((30, 4), bool), loss=45.0)
    assert sorted(children.tolist()) == sorted(parts.tolist())


def test_two_demands_share_the_child_that_is_second_best_for_each():
    profiles = np.array([[(10, 9, 5), (0, 0, 0)], [(5, 9, 10), (0, 0, 0)]], np.float32)
    children, fits = share(profiles, np.array([(True, False)] * 2), loss=6.0)
    assert (children.tolist(), fits.tolist()) == ([[1, ABSENT]], [[9], [9]])


@given(generators, counts, counts, losses)
def test_given_parts_stay_first_and_serve_their_own_demands_again(rng, old, new, loss):
    earlier = demands(rng, old)
    given = share(*earlier, 0.0).children
    profiles, filled = demands(rng, new)

    grown = share(profiles, filled, loss, given)

    assert grown.children[: len(given)].tolist() == given.tolist()
    assert np.mean(shortfalls(profiles, filled, grown)) <= loss
    assert share(*earlier, loss, given).children.tolist() == given.tolist()
