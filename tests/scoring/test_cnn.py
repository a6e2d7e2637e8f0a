"""The CNN rescorer of a saved model, so that nothing here depends on a training run."""

from dataclasses import replace

import numpy as np
import pytest

import partwise
from partwise import PartwiseError, _threads
from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._io.model_file import read_model
from partwise._model.scorers import Calibration, Score
from partwise._scoring.cnn import CnnScorer
from partwise._scoring.scorer import FeaturePyramid
from partwise._search.candidates import Candidates
from partwise._search.config import DEFAULT
from tests.behaviour.expectations import assert_same
from tests.drawing import Sheet
from tests.io.model_files import SAVED
from tests.lamps import page

SHEET, _ = page(99, columns=4, rows=2)
# Nothing in this is symmetric, and the box at OFF is 4 px to the right of the circle.
LOPSIDED = Sheet(200, 200, 0).put("circle", 100, 100, 30).put("flag", 135, 100, 40).pixels
OFF = 104 + 100j


@pytest.fixture(scope="module")
def detector():
    """Of lamps."""
    return read_model(SAVED / "cnn-1.partwise")


@pytest.fixture(scope="module")
def model(detector):
    return partwise.Model(detector)


def rescored(detector, pixels, centre, angle=0, mirrored=False, odds=1, pose_prior=0):
    """A box of 30 px."""
    pose = Pose.of(centre, turn_of(angle), mirrored)
    found = Candidates.of(pose, np.full((1, 2), 30.0), 0, odds=odds)
    image = FeaturePyramid(Pyramid(np.ascontiguousarray(pixels), 4))
    return CnnScorer(detector, DEFAULT)(image, found.scored(Score.POSE_PRIOR, pose_prior))


def saying(detector, outputs, rigid=False):
    """With a CNN that gives these outputs whatever it sees."""
    [shape] = detector.classes
    head = replace(shape.cnn_head, weights=0 * shape.cnn_head.weights, bias=np.float32(outputs))
    weights = Calibration(cnn=0.5, before_cnn=0.25)
    shape = replace(shape, rigid=rigid, cnn_head=head, calibration=weights)
    return replace(detector, classes=(shape,))


@pytest.mark.parametrize(("quarters", "mirrored"), [(0, True), (1, False), (2, False), (3, True)])
def test_a_posed_candidate_is_rescored_as_it_would_be_upright(detector, quarters, mirrored):
    pose = Pose.of(100 + 100j, turn_of(90 * quarters), mirrored)
    pixels = np.rot90(LOPSIDED[:, ::-1] if mirrored else LOPSIDED, quarters)
    centre = pose.to_image(np.array([OFF - (100 + 100j)]))[0]

    upright = rescored(detector, LOPSIDED, OFF)
    twin = rescored(detector, pixels, centre, 90 * quarters, mirrored)

    expected = pose.to_image(upright.pose.centre - (100 + 100j))
    assert twin.pose.centre == pytest.approx(expected, abs=0.05)
    assert twin.sides == pytest.approx(upright.sides, abs=0.05)
    assert twin.odds == pytest.approx(upright.odds, abs=0.05)
    # Neither holds for want of a move, or for a CNN that is blind to the pose.
    assert abs(upright.pose.centre[0] - 100 - 100j) < 3.5
    blind = rescored(detector, pixels, centre)
    assert np.abs(np.append(blind.xyxy - twin.xyxy, blind.odds - twin.odds)).max() > 0.1


def test_the_blend_leaves_the_pose_prior_its_whole_weight(detector):
    found = rescored(saying(detector, [6, 0, 0, 0, 0]), LOPSIDED, OFF, odds=1, pose_prior=-3)
    assert found.odds == pytest.approx([-3 + 0.25 * 4 + 0.5 * 6])


def test_a_candidate_under_the_gate_gains_nothing(detector):
    assert rescored(saying(detector, [50, 0, 0, 0, 0]), LOPSIDED, OFF, odds=-7).odds <= -7


@pytest.mark.parametrize(("rigid", "move"), [(False, -3j), (True, 0)])
def test_only_a_deformable_class_s_box_is_moved_and_in_its_own_frame(detector, rigid, move):
    found = rescored(saying(detector, [0, 0, 0.2, 0, 0], rigid), LOPSIDED, OFF, angle=90)
    assert found.pose.centre == pytest.approx([OFF + move])


def test_a_drawing_that_the_border_cuts_keeps_its_linear_heads_box_and_odds(detector):
    pixels = Sheet(200, 200, 0).put("circle", 100, 100, 30).pixels
    assert rescored(detector, pixels, 100 + 100j).odds < 0

    found = rescored(detector, pixels[:, 90:], 10 + 100j)
    assert (found.xyxy.tolist(), found.odds.tolist()) == ([[-5, 85, 25, 115]], [1])


@pytest.mark.parametrize("threshold", [1e-6, 0.01, 0.5])
def test_a_threshold_only_cuts_the_list(model, threshold):
    every, some = model.detect(SHEET.pixels, 0), model.detect(SHEET.pixels, threshold)
    kept = every.confidence >= threshold
    assert np.array_equal(some.xyxy, every.xyxy[kept]) and len(some) >= len(SHEET.truth)
    assert np.array_equal(some.confidence, every.confidence[kept])


def test_results_outlast_a_file_and_ignore_the_thread_count(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    expected = model.detect(SHEET.pixels, 0)
    monkeypatch.setattr(_threads, "_count", 3)
    assert_same(partwise.load(tmp_path / "model").detect(SHEET.pixels, 0), expected)


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (40, 40)])
def test_a_blank_image_has_nothing(model, shape):
    assert len(model.detect(np.full(shape, 255, np.uint8), 0.01)) == 0


def test_a_cnn_whose_pieces_do_not_fit_is_refused(detector):
    (cnn,), (shape,) = detector.cnns, detector.classes
    (first, second, third), head = cnn.layers, shape.cnn_head
    narrow = replace(shape, cnn_head=replace(head, weights=head.weights[:, 1:].copy()))
    for whole, changes, message in [
        (detector, {"cnns": ()}, "has no CNN"),
        (detector, {"classes": (narrow,)}, "for another CNN"),
        (cnn, {"layers": (first, first)}, "other channels"),
        (cnn, {"layers": (first, second)}, "one place"),
        (cnn, {"layers": (first, second, replace(third, pool=2))}, "does not fit"),
        (first, {"pool": 3}, "pool 3"),
        (head, {"examples": head.examples[:0]}, "no examples"),
    ]:
        with pytest.raises(PartwiseError, match=message):
            replace(whole, **changes)
