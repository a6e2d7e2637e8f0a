import numpy as np

from partwise._model.cnn import PIXELS
from partwise._search.candidates import Candidates
from partwise._training.scorers.cnn_data import Cases


def row_of(label, odds, unlabelled=False):
    """Cases of one page, side by side."""
    xyxy = np.array([0.0, 0, 10, 10]) + np.outer(np.arange(len(odds)), [20, 0, 20, 0])
    blank = np.zeros((len(odds), PIXELS, PIXELS), np.uint8)
    return Cases.of(Candidates.upright(xyxy, label, odds), 0, blank, unlabelled)


def roles_of(rows, instances, share=1):
    cases = Cases.concatenate(rows)
    return cases.roles(cases.candidates.odds, np.array(instances, float), share)


def test_the_best_unlabelled_cases_are_matches_and_the_next_are_not_mistakes():
    roles = roles_of([row_of(0, -np.arange(40), unlabelled=True)], [10], share=0.5)
    assert np.flatnonzero(roles.match).tolist() == [0, 1, 2, 3, 4]
    # Half as many again as the instances are spared, and six for the page.
    assert np.flatnonzero(roles.mistake).tolist() == list(range(21, 40))


def test_a_place_that_two_classes_claim_is_a_match_of_the_likelier_alone():
    roles = roles_of([row_of(0, [1], True), row_of(1, [2], True)], [1, 1])
    assert roles.match.tolist() == [False, True] and not roles.mistake.any()


def test_a_mistake_on_another_class_s_example_says_nothing_of_that_class():
    roles = roles_of([row_of(0, [np.inf]), row_of(1, [3, 3])], [0, 0])
    assert roles.mistake.tolist() == [False, True, True]
    assert roles.known.tolist() == [[True, True], [False, True], [True, True]]


def test_a_wrong_mark_is_a_mistake_even_beside_a_likely_instance():
    roles = roles_of([row_of(0, [5], True), row_of(0, [-np.inf])], [1])
    assert roles.mistake.tolist() == [False, True]
