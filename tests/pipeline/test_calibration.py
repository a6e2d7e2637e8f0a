"""The log odds are the weighted sum that each class's calibration states."""

from dataclasses import replace

import numpy as np
import pytest

from partwise._io.model_file import read_model
from partwise._model.scorers import Calibration, Score
from partwise._pipeline.detect import Pipeline, pyramid_for, tiles_of
from partwise._search.candidates import Candidates
from tests.drawing import grid, posed, scribble
from tests.io.model_files import SAVED

NAMES = "proposal", "outline", "linear", "box_prior", "truncation", "pose_prior"


@pytest.fixture(scope="module")
def detector():
    """One deformable class, and many rigid ones."""
    return read_model(SAVED / "mixed-1.partwise")


@pytest.fixture(scope="module")
def page():
    """The border cuts its valve."""
    scribbles = [posed(scribble(n), (92, 92), 46 + 46j, scale=1 + 0.2 * n) for n in range(3)]
    return np.hstack([grid(["valve"]).pixels[:, 28:], *scribbles])


def scored(detector, page, calibrations):
    pairs = zip(detector.classes, calibrations, strict=True)
    classes = tuple(replace(each, calibration=calibration) for each, calibration in pairs)
    pipeline = Pipeline(replace(detector, classes=classes))
    image = pyramid_for(page, pipeline.searches)
    tiles = tiles_of(image, pipeline.searches)
    return Candidates.concatenate([pipeline.scored(image, tile) for tile in tiles])


def random_calibrations(seed, count):
    rng = np.random.default_rng(seed)
    return [Calibration(rng.normal(), *rng.uniform(0.1, 2, 8)) for _ in range(count)]


def test_each_weight_of_each_class_goes_with_the_score_of_its_name(detector, page):
    calibrations = random_calibrations(0, len(detector.classes))

    found = scored(detector, page, calibrations)

    expected = [
        own.bias + sum(getattr(own, name) * scores[Score[name.upper()]] for name in NAMES)
        for own, scores in zip((calibrations[n] for n in found.label), found.scores, strict=True)
    ]
    np.testing.assert_allclose(found.odds, expected, atol=1e-9)
    assert found.scores[:, : len(NAMES)].any(axis=0).all() and len(set(found.label)) > 2


def test_calibration_changes_no_score_and_no_box(detector, page):
    count = len(detector.classes)
    first, second = (scored(detector, page, random_calibrations(seed, count)) for seed in (1, 2))
    np.testing.assert_array_equal(first.scores, second.scores)
    np.testing.assert_array_equal(first.xyxy, second.xyxy)


def test_with_no_weights_the_odds_are_the_bias(detector, page):
    calibrations = [Calibration(bias=-1.5, pose_prior=0)] * len(detector.classes)
    assert set(scored(detector, page, calibrations).odds) == {-1.5}
