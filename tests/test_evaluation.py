import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._evaluation import Grouped, evaluate, overlapping
from partwise._geometry.boxes import ious
from partwise._io.boxes import Annotation
from tests.naive.coco_scores import coco_scores


def true(x, label="a", width=10, **marks):
    return Annotation(label, (x, 0, width, 10), **marks)


def ranked(*found):
    """Each is (x, score, label), for a 10 x 10 box."""
    boxes = np.array([(x, 0, x + 10, 10) for x, _, _ in found], float).reshape(-1, 4)
    return boxes, np.array([each[1] for each in found]), [each[2] for each in found]


def test_a_case_worked_by_hand():
    truth = [[true(0), true(100), true(200, "b")], [true(0)]]
    found = [
        ranked((1, 0.9, "a"), (2, 0.8, "a"), (200, 0.3, "b"), (100, 0.6, "b")),
        ranked((0, 0.7, "a")),
    ]
    result = evaluate(truth, found, ["a", "b"])
    # Class a is right, a duplicate, right, of three boxes. Of COCO's 101 levels of recall, the 34
    # up to 1/3 have precision 1 and the 33 up to 2/3 have 2/3. Class b is wrong, then right.
    assert result.per_class == pytest.approx({"a": (34 + 33 * 2 / 3) / 101, "b": 1 / 2})
    assert result.ap50 == pytest.approx((56 / 101 + 1 / 2) / 2)
    assert result.precision_and_recall(0.5) == (2 / 4, 2 / 4)
    assert result.precision_and_recall(0.3) == (3 / 5, 3 / 4)


@pytest.mark.parametrize(("shift", "ap50"), [(3.3, 1), (3.4, 0)])
def test_a_match_needs_an_overlap_of_one_half(shift, ap50):
    # (10 - shift) / (10 + shift) is one half at a shift of 10/3.
    result = evaluate([[true(0)]], [ranked((shift, 0.9, "a"))], ["a"])
    assert result.ap50 == pytest.approx(ap50)


def test_finding_nothing_scores_zero():
    result = evaluate([[true(0)]], [ranked()], ["a"])
    assert (result.ap50, *result.precision_and_recall(0.5)) == (0, 0, 0)


def test_detections_in_a_crowd_are_neither_right_nor_wrong():
    truth = [[true(0), true(100, width=100, crowd=True)]]
    result = evaluate(truth, [ranked((110, 0.9, "a"), (150, 0.8, "a"), (0, 0.7, "a"))], ["a"])
    assert (result.ap50, *result.precision_and_recall(0.5)) == pytest.approx((1, 1, 1))


def test_a_class_without_boxes_costs_precision_only_and_others_are_left_out():
    found = [ranked((0, 0.9, "a"), (50, 0.9, "no boxes"), (90, 0.9, "other"))]
    result = evaluate([[true(0), true(200, "other")]], found, ["a", "no boxes"])
    assert result.per_class == pytest.approx({"a": 1})
    assert result.precision_and_recall(0.5) == (1 / 2, 1)


def test_more_than_a_hundred_detections_in_an_image_all_count():
    places = range(0, 3000, 20)
    found = [ranked(*((x, 0.9, "a") for x in places))]
    assert evaluate([list(map(true, places))], found, ["a"]).ap50 == pytest.approx(1)


@given(st.lists(st.booleans(), max_size=7))
def test_ap_is_the_mean_best_precision_at_each_recall(hits):
    boxes = 7
    found = [(20 * i if hit else 900, 1 - i / 10, "a") for i, hit in enumerate(hits)]
    curve = [(sum(hits[:n]) / boxes, sum(hits[:n]) / n) for n in range(1, len(hits) + 1)]
    best = [max((p for r, p in curve if r >= level / 100), default=0) for level in range(101)]
    result = evaluate([[true(20 * i) for i in range(boxes)]], [ranked(*found)], ["a"])
    assert result.ap50 == pytest.approx(np.mean(best))


def test_a_difficult_box_excuses_only_the_detections_that_match_it():
    truth = [[true(0), true(100, difficult=True), true(200, width=100, difficult=True)]]
    found = [ranked((100, 0.9, "a"), (101, 0.8, "a"), (240, 0.7, "a"), (0, 0.6, "a"))]
    result = evaluate(truth, found, ["a"])
    assert (result.scores.tolist(), result.correct.tolist()) == ([0.7, 0.6], [False, True])
    assert (result.instances, result.ap50) == (1, pytest.approx(1 / 2))


@pytest.mark.parametrize(("places", "correct"), [([2], []), ([1], [True]), ([0, 1], [True, False])])
def test_a_detection_is_excused_only_if_its_best_overlap_is_with_a_difficult_box(places, correct):
    found = [ranked(*((x, 0.9, "a") for x in places))]
    assert evaluate([[true(0), true(3, difficult=True)]], found, ["a"]).correct.tolist() == correct


def scattered(rng, count, sides):
    """Whole numbers in a small space, so that there are ties, and overlaps of exactly a half."""
    return np.hstack([rng.integers(0, 5, (count, 2)), rng.integers(*sides, (count, 2))]) * 3.0


@pytest.mark.parametrize("seed", range(25))
def test_the_figures_are_those_of_pycocotools(seed):
    rng, labels, truth, found = np.random.default_rng(seed), ["a", "b", "c"], [], []
    for _ in range(5):
        boxes = scattered(rng, rng.integers(1, 12), (2, 8))
        truth.append([Annotation(rng.choice(labels), (*e,), rng.random() < 0.15) for e in boxes])
        boxes = scattered(rng, count := rng.integers(30), (0, 8))
        boxes[:, 2:] += boxes[:, :2]
        found.append((boxes, rng.integers(1, 9, count) / 8, list(rng.choice(labels, count))))
    result, (per_class, outcomes) = (
        evaluate(truth, found, labels),
        coco_scores(truth, found, labels),
    )
    assert result.per_class == pytest.approx(per_class, abs=1e-12)
    assert sorted(zip(result.scores, result.correct, strict=True)) == sorted(outcomes)


@pytest.mark.parametrize("least", [0.1, 0.5])
def test_the_pairs_that_overlap_are_those_of_comparing_all(least):
    rng = np.random.default_rng(0)
    xywh = np.hstack([rng.uniform(0, 60, (400, 2)), 2 ** rng.uniform(1, 6, (400, 2))])
    boxes = Grouped(rng.integers(2, size=400), xywh)
    xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
    expected = (ious(xyxy, xyxy) >= least) & (boxes.groups[:, None] == boxes.groups)
    pairs = sorted([a, b] for a, b, _ in overlapping(boxes, boxes, least))
    assert pairs == np.argwhere(expected).tolist()
