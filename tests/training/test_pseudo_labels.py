import numpy as np
import pytest
from hypothesis import given

from partwise._search.candidates import Candidates
from partwise._training.data.scenes import Kind
from partwise._training.scorers.config import ScorerConfig, SelfTrainingConfig
from partwise._training.scorers.mining import Status
from partwise._training.scorers.pseudo_labels import pseudo_labelled, surest
from tests.naive.models import generators
from tests.training.tables import held_out_of, in_a_row, mined_of, training_set_of

# The box at each place has that place's number as its grey level.
PAGE = np.tile(np.arange(40, dtype=np.uint8).repeat(20), (10, 1))


def sure_of(labels, places, instances, share=1, scene=0):
    ranked = Candidates.upright(in_a_row(places), labels, 0)
    return surest(ranked, np.full(len(ranked), scene), np.array(instances), share).tolist()


@given(generators)
def test_each_class_takes_its_share_of_its_own_instances_from_the_top(rng):
    labels, instances = rng.integers(3, size=30).tolist(), rng.integers(12, size=3)
    expected = [labels[:n].count(each) < instances[each] / 2 for n, each in enumerate(labels)]
    assert sure_of(labels, range(30), instances, share=0.5) == expected


def test_a_place_goes_to_the_class_that_ranks_it_higher():
    assert sure_of([1, 0, 0], [0, 0, 1], [2, 1]) == [True, False, True]
    assert sure_of([1, 0, 0], [0, 0, 1], [2, 1], scene=[1, 0, 0]) == [True, True, True]


def test_a_claim_counts_if_it_may_be_an_instance_even_if_it_gets_no_pseudo_label():
    assert sure_of([1, 1, 0], [5, 0, 0], [2, 2], share=0.5) == [True, False, False]
    assert sure_of([1, 1, 0], [5, 0, 0], [2, 1], share=0.5) == [True, False, True]


def places_labelled(least=-np.inf, instances=20, **rule):
    """Of 30 unlabelled objects. Those further right are likelier: their log odds are the place."""
    config = ScorerConfig(self_training=SelfTrainingConfig(**{"pseudo_labelled": 0.5} | rule))
    data = training_set_of([Kind.PARTLY_LABELLED], config, PAGE)
    mined = mined_of([Status.UNLABELLED] * 30 + [Status.WRONG], odds=np.arange(31))
    held = held_out_of(mined, np.arange(31), instances=instances)
    [examples] = pseudo_labelled(data, [mined], [held], [least])
    assert all(each.sides == pytest.approx([10, 10]) for each in examples)
    return [each.grey.octaves[0][tuple(each.centre.astype(int))] for each in examples]


def test_the_surest_are_cut_from_their_page_as_examples():
    assert places_labelled() == list(range(29, 19, -1))
    assert places_labelled(instances=0) == []


def test_a_calibrated_class_takes_none_that_it_doubted():
    assert places_labelled(least=26.5) == [29, 28, 27]


def test_too_many_are_thinned_out_evenly_so_that_the_odd_ones_stay():
    assert places_labelled(max_pseudo_labels=4) == [29, 26, 23, 20]
