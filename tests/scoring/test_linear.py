"""Reading a tile's maps in place is only a shortcut for rectifying at an angle of zero."""

from dataclasses import replace

import numpy as np
import pytest

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._io.model_file import read_model
from partwise._model.scorers import REGRESSION, Score
from partwise._pipeline.detect import Pipeline, pyramid_for, tiles_of
from partwise._scoring.linear import LinearScorer, _layout
from partwise._scoring.scorer import FeaturePyramid
from partwise._search.backend import CPU
from partwise._search.candidates import Candidates
from partwise._search.config import DEFAULT
from partwise._search.dense import propose_dense
from partwise._search.tiles import tiles
from tests.drawing import Sheet, grid
from tests.io.model_files import SAVED
from tests.naive.suppression import iou

SHEET = grid(["valve", "valve with a stem", "cross", "valve", "triangle", "valve"] * 2, wobble=0.03)


@pytest.fixture(scope="module")
def detector():
    return read_model(SAVED / "learned-1.partwise")


@pytest.fixture(scope="module")
def in_place(detector):
    pipeline = Pipeline(detector)
    image = pyramid_for(SHEET.pixels, pipeline.searches)
    work = tiles_of(image, pipeline.searches)
    return best_on_each(Candidates.concatenate([pipeline.scored(image, each) for each in work]))


def best_on_each(found, sheet=SHEET):
    """For each valve of either kind."""
    boxes = [box for label, box in sheet.truth if "valve" in label]
    on = np.array([[iou(box, each) > 0.5 for each in found.xyxy] for box in boxes])
    assert on.any(axis=1).all()
    return found[np.where(on, found.scores[:, Score.LINEAR], -np.inf).argmax(axis=1)]


def rectified(detector, pixels, candidates):
    image = Pyramid(np.ascontiguousarray(pixels), 6)
    return LinearScorer(detector, DEFAULT)(FeaturePyramid(image), candidates)


@pytest.mark.parametrize("rigid", [False, True])
def test_a_mosaic_on_the_image_s_own_lattice_gives_what_is_read_in_place(detector, rigid):
    _, size, (height, width), search = _layout(detector, 0)
    sheet, centres = Sheet(5 * width, height), (np.arange(5) + 0.5) * width + 0.5j * height
    for n, centre in enumerate(centres):
        sheet.put("valve with a stem" if n % 2 else "valve", centre.real + n, centre.imag, size)
    image, scorer = Pyramid(sheet.pixels, 6), LinearScorer(detector, DEFAULT)
    [tile] = tiles(image, search)
    proposals, maps = propose_dense(CPU, detector, image, tile)
    expected = best_on_each(scorer(FeaturePyramid(image, maps=maps), proposals), sheet)
    given = Candidates.of(Pose.of(centres), np.full((5, 2), size), 0)
    if rigid:  # whose boxes are scored as they are given
        given = replace(given, sides=given.sides * [0.8, 1.25])
        [shape] = detector.classes
        weights, bias = shape.head.weights.copy(), shape.head.bias.copy()
        weights[REGRESSION], bias[REGRESSION] = 0, 0
        shape = replace(shape, linear_head=replace(shape.head, weights=weights, bias=bias))
        scorer = LinearScorer(replace(detector, classes=(shape,)), DEFAULT)
        expected = scorer(FeaturePyramid(image, maps=maps), given)
        detector = replace(detector, classes=(replace(shape, rigid=True),))

    found = best_on_each(rectified(detector, sheet.pixels, given), sheet)

    np.testing.assert_allclose(found.scores, expected.scores, atol=0.01)
    np.testing.assert_allclose(found.xyxy, expected.xyxy, atol=0.01)


def test_a_mosaic_on_another_lattice_scores_no_higher_or_lower_on_the_whole(detector, in_place):
    again = best_on_each(rectified(detector, SHEET.pixels, in_place))
    np.testing.assert_allclose(again.scores.mean(axis=0), in_place.scores.mean(axis=0), atol=0.4)


@pytest.mark.parametrize("rigid", [False, True])
@pytest.mark.parametrize(("quarters", "mirrored"), [(1, False), (2, True)])
def test_a_posed_candidate_scores_as_it_does_upright(detector, in_place, rigid, quarters, mirrored):
    detector = replace(detector, classes=(replace(detector.classes[0], rigid=rigid),))
    pixels = np.rot90(SHEET.pixels[:, ::-1] if mirrored else SHEET.pixels, quarters)
    middle, turned_middle = (complex(*each.shape[::-1]) / 2 for each in (SHEET.pixels, pixels))
    frame = Pose.of(turned_middle, turn_of(90 * quarters), mirrored)
    pose = Pose.of(frame.to_image(in_place.pose.centre - middle), frame.turn[0], mirrored)

    upright = rectified(detector, SHEET.pixels, in_place)
    twins = rectified(detector, pixels, replace(in_place, pose=pose))

    np.testing.assert_allclose(twins.scores, upright.scores, atol=0.2)
    expected = frame.to_image(upright.pose.centre - middle)
    np.testing.assert_allclose(twins.pose.centre, expected, atol=0.1)
