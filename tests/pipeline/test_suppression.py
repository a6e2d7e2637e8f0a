from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partwise._geometry.boxes import centres_of, ious, sides_of
from partwise._geometry.pose import Pose, turn_of
from partwise._pipeline.suppression import (
    _overlaps,
    across_classes,
    best_of_each_object,
    within_classes,
)
from partwise._search.candidates import Candidates
from partwise._search.config import SuppressionConfig
from tests.naive import suppression as naive
from tests.naive.models import generators

counts = st.integers(0, 60)
configs = st.sampled_from([SuppressionConfig(), SuppressionConfig(0.55, 0.2, 0.9, 3.0, 4.0, 3.5)])


def crowd(rng, count):
    """Whole numbers on a small field, so that boxes nest, touch and coincide, and odds tie."""
    corners = rng.integers(14, size=(count, 2))
    xyxy = np.hstack([corners, corners + rng.integers(2, 12, (count, 2))]).astype(float)
    return xyxy, rng.integers(3, size=count, dtype=np.int32), rng.integers(-6, 16, count) / 2


def turned(candidates, angle):
    """Each about its own centre."""
    return replace(candidates, pose=Pose.of(candidates.pose.centre, turn_of(angle)))


def odds_across_classes(*detections):
    xyxy, odds = zip(*detections, strict=True)
    return across_classes(
        Candidates.upright(np.array(xyxy, float), range(len(odds)), odds)
    ).tolist()


@given(generators, counts, configs)
def test_the_sweep_within_classes_equals_comparing_all_pairs(rng, count, config):
    columns = crowd(rng, count)
    expected = naive.within_classes(*columns, config)

    best, boxes = best_of_each_object(Candidates.upright(*columns), config)

    assert best.tolist() == list(expected)
    np.testing.assert_allclose(boxes, np.reshape(list(expected.values()), (-1, 4)))


@given(generators, counts, configs)
def test_the_sweep_across_classes_equals_comparing_all_pairs(rng, count, config):
    xyxy, label, odds = crowd(rng, count)
    columns = xyxy, label, np.sort(odds)[::-1]
    expected = naive.across_classes(*columns, config)
    assert across_classes(Candidates.upright(*columns), config).tolist() == expected


def test_a_box_is_the_mean_of_its_voters_as_worked_by_hand():
    # A nat behind is half a vote, and three nats behind are none.
    boxes = np.array([(3.0, 0, 33, 30), (0, 0, 30, 30), (0, 2, 30, 32)])
    kept = within_classes(Candidates.upright(boxes, 0, [4, 5, 2]))
    np.testing.assert_allclose(kept.xyxy, [(1, 0, 31, 30)])
    assert kept.odds.tolist() == [5]


def test_a_candidate_at_another_angle_is_suppressed_without_a_vote():
    candidates = Candidates.upright(np.array([(0.0, 0, 30, 30), (3, 0, 33, 30)]), 0, [5, 4])
    apart, alike = (within_classes(turned(candidates, [178, each])) for each in (88, -178))
    np.testing.assert_allclose([*apart.xyxy, *alike.xyxy], [(0, 0, 30, 30), (1, 0, 31, 30)])


@given(generators)
def test_the_table_of_overlaps_equals_taking_each_pair(rng):
    first, second = crowd(rng, 5)[0], crowd(rng, 7)[0]
    expected = [[naive.iou(one, other) for other in second] for one in first]
    np.testing.assert_allclose(ious(first, second), expected)


def test_a_suppressed_candidate_suppresses_no_other():
    chain = np.array([(0, 0, 10, 10), (4, 0, 14, 10), (8, 0, 18, 10)], float)
    best, _ = best_of_each_object(Candidates.upright(chain, 0, [3, 2, 1]))
    assert best.tolist() == [0, 2]


def test_a_likely_whole_beats_a_more_certain_piece():
    assert odds_across_classes(((0, 0, 4, 4), 5), ((0, 0, 10, 10), 1)) == [-1, 1]


def test_a_doubtful_whole_loses_to_a_sure_piece():
    assert odds_across_classes(((0, 0, 4, 4), 7), ((0, 0, 10, 10), 1)) == [7, -7]


def test_an_unlikely_whole_beats_nothing():
    assert odds_across_classes(((0, 0, 4, 4), 5), ((0, 0, 10, 10), -1)) == [5, -1]


@given(generators, counts, st.floats(-180, 180))
def test_turning_the_whole_page_changes_no_winner(rng, count, angle):
    xyxy, label, odds = crowd(rng, count)
    xyxy, odds = xyxy + rng.random(xyxy.shape) / 2, np.sort(odds + rng.random(count))[::-1]
    turn, config = turn_of(angle), SuppressionConfig()
    page = Candidates.of(Pose.of(centres_of(xyxy) * turn, turn), sides_of(xyxy), label, odds=odds)

    best, _ = best_of_each_object(page)

    assert best.tolist() == list(naive.within_classes(xyxy, label, odds, config))
    assert across_classes(page).tolist() == naive.across_classes(xyxy, label, odds, config)


def test_a_square_shares_an_octagon_with_itself_turned_by_45_degrees():
    squares = Candidates.upright(np.array([(0.0, 0, 2, 2)] * 2), 0, [1, 0])
    iou = _overlaps(turned(squares, [0, 45]), np.zeros(2, np.int32))[2]
    np.testing.assert_allclose(iou, [2**-0.5])


def test_bars_that_cross_or_lie_side_by_side_are_distinct():
    bars = np.array([(0.0, 0, 100, 8), (0, 0, 100, 8), (7, 7, 107, 15)])
    assert len(within_classes(turned(Candidates.upright(bars, 0, [0, 1, 2]), [45, -45, 45]))) == 3
