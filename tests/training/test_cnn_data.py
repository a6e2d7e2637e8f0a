import numpy as np

from partwise._model.cnn import PIXELS
from partwise._training.scorers.cnn_data import SPARED, SPARED_A_PAGE, Cases, joined


def row_of(label, odds, unlabelled=False, start=0):
    """Cases of one page, side by side."""
    xyxy = np.array([0, 0, 10, 10]) + np.outer(start + np.arange(len(odds)), [20, 0, 20, 0])
    blank = np.zeros((len(odds), PIXELS, PIXELS), np.uint8)
    return Cases.of(label, 0, xyxy, blank, np.array(odds, float), unlabelled)


def test_the_best_unlabelled_cases_are_matches_and_the_next_are_not_mistakes():
    cases = joined([row_of(0, -np.arange(40), unlabelled=True)], np.array([10.0]))
    roles = cases.roles(cases.odds, adopted=0.5)
    assert np.flatnonzero(roles.match).tolist() == [0, 1, 2, 3, 4]
    assert np.flatnonzero(roles.mistake).tolist() == list(
        range(int(10 * SPARED) + SPARED_A_PAGE, 40)
    )


def test_a_place_that_two_classes_claim_is_a_match_of_the_likelier_alone():
    cases = joined([row_of(0, [1], True), row_of(1, [2], True)], np.array([1.0, 1.0]))
    roles = cases.roles(cases.odds, adopted=1)
    assert roles.match.tolist() == [False, True] and not roles.mistake.any()


def test_a_mistake_on_another_class_s_example_says_nothing_of_that_class():
    cases = joined([row_of(0, [np.inf]), row_of(1, [3, 3])], np.zeros(2))
    roles = cases.roles(cases.odds, adopted=1)
    assert roles.mistake.tolist() == [False, True, True]
    assert roles.known.tolist() == [[True, True], [False, True], [True, True]]


def test_a_wrong_mark_is_a_mistake_even_beside_a_likely_instance():
    cases = joined([row_of(0, [5], True), row_of(0, [-np.inf])], np.array([1.0]))
    assert cases.roles(cases.odds, adopted=1).mistake.tolist() == [False, True]
