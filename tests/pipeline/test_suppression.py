import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partwise._geometry.boxes import boxes_about, centres_of, ious
from partwise._pipeline.suppression import _overlaps, after_rivalry, one_for_each_object
from tests.naive import suppression as naive
from tests.naive.models import generators

counts = st.integers(0, 60)


def crowd(rng, count):
    """Whole numbers on a small field, so that boxes nest, touch and coincide, and odds tie."""
    corners = rng.integers(14, size=(count, 2))
    xyxy = np.hstack([corners, corners + rng.integers(2, 12, (count, 2))]).astype(float)
    return xyxy, rng.integers(3, size=count, dtype=np.int32), rng.integers(-6, 16, count) / 2


def rivalry(*detections):
    xyxy, odds = zip(*detections, strict=True)
    labels = np.arange(len(odds), dtype=np.int32)
    return after_rivalry(np.array(xyxy, float), labels, np.array(odds, float)).tolist()


@given(generators, counts)
def test_the_sweep_keeps_the_objects_that_comparing_all_pairs_does(rng, count):
    candidates = crowd(rng, count)
    expected = naive.one_for_each_object(*candidates)

    best, boxes = one_for_each_object(*candidates)

    assert best.tolist() == list(expected)
    np.testing.assert_allclose(boxes, np.reshape(list(expected.values()), (-1, 4)))


@given(generators, counts)
def test_the_sweep_finds_the_rivals_that_comparing_all_pairs_does(rng, count):
    xyxy, label, odds = crowd(rng, count)
    detections = xyxy, label, np.sort(odds)[::-1]
    assert after_rivalry(*detections).tolist() == naive.after_rivalry(*detections)


@given(generators)
def test_the_table_of_overlaps_equals_taking_each_pair(rng):
    first, second = crowd(rng, 5)[0], crowd(rng, 7)[0]
    expected = [[naive.iou(one, other) for other in second] for one in first]
    np.testing.assert_allclose(ious(first, second), expected)


def test_a_suppressed_candidate_suppresses_no_other():
    chain = np.array([(0, 0, 10, 10), (4, 0, 14, 10), (8, 0, 18, 10)], float)
    best, _ = one_for_each_object(chain, np.zeros(3, np.int32), np.array([3.0, 2, 1]))
    assert best.tolist() == [0, 2]


def test_a_likely_whole_beats_a_more_certain_piece():
    assert rivalry(((0, 0, 4, 4), 5), ((0, 0, 10, 10), 1)) == [-1, 1]


def test_a_doubtful_whole_loses_to_a_sure_piece():
    assert rivalry(((0, 0, 4, 4), 7), ((0, 0, 10, 10), 1)) == [7, -7]


def test_an_unlikely_whole_beats_nothing():
    assert rivalry(((0, 0, 4, 4), 5), ((0, 0, 10, 10), -1)) == [5, -1]


@given(generators, counts, st.floats(-180, 180))
def test_turning_the_whole_page_changes_no_winner(rng, count, angle):
    xyxy, label, odds = crowd(rng, count)
    xyxy, odds = xyxy + rng.random(xyxy.shape) / 2, np.sort(odds + rng.random(count))[::-1]
    centres = centres_of(xyxy) * np.exp(-1j * np.radians(angle))
    turned = boxes_about(centres, xyxy[:, :1:-1] - xyxy[:, 1::-1]), label, odds, angle

    assert one_for_each_object(*turned)[0].tolist() == list(
        naive.one_for_each_object(xyxy, label, odds)
    )
    assert after_rivalry(*turned).tolist() == naive.after_rivalry(xyxy, label, odds)


def test_a_square_shares_an_octagon_with_itself_turned_by_45_degrees():
    iou = _overlaps(np.array([(0.0, 0, 2, 2)] * 2), np.array([0, 45.0]))[2]
    np.testing.assert_allclose(iou, [2**-0.5])


def test_bars_that_cross_or_lie_side_by_side_are_distinct():
    bars = np.array([(0.0, 0, 100, 8), (0, 0, 100, 8), (7, 7, 107, 15)])
    angle = np.array([45.0, -45, 45])
    assert len(one_for_each_object(bars, np.zeros(3, np.int32), np.arange(3.0), angle)[0]) == 3
