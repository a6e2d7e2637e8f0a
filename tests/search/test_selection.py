import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partwise._search.dense import select
from tests.naive import proposals as naive
from tests.naive.models import generators


def selected(*arguments):
    index, place, strength = select(*arguments)
    return list(zip(index, *place.T, strength, strict=True))


def peaks_of(rows):
    """Of one template with a threshold of 2, inside a border of zeros."""
    evidence = np.pad(np.array(rows, np.int16), 1)
    core = (1, evidence.shape[0] - 1, 1, evidence.shape[1] - 1)
    one = np.ones(1, np.float32)
    found = selected(evidence[None], np.zeros(1, np.int32), 2 * one, one, core)
    return [(y - 1, x - 1) for _, y, x, _ in found]


@given(generators, st.integers(1, 6), st.sampled_from([4, 1000]))
def test_selection_equals_a_search_of_every_place(rng, count, values):
    evidence = rng.integers(-values, values, (count, 9, 21), np.int16)
    label = np.sort(rng.integers(3, size=count, dtype=np.int32))
    threshold = rng.integers(-1, values, count).astype(np.float32)
    gain = rng.choice([0.5, 1, 2], count).astype(np.float32)
    core = tuple(rng.integers([1, 6, 1, 15], [4, 9, 5, 21]).tolist())

    arguments = evidence, label, threshold, gain, core
    assert selected(*arguments) == naive.select(*arguments)


def test_a_level_ridge_is_proposed_once():
    assert peaks_of([[0, 5, 5, 5], [0, 5, 5, 5]]) == [(0, 1)]


def test_a_peak_must_exceed_its_threshold():
    assert peaks_of([[2, 0, 3, 0, 1]]) == [(0, 2)]
