"""Files of format 1, read as raw JSON and tensors, against the models that they open as.

Format 1 scored a class with a linear head ("verifier") as

    first = score + verifier.trust * strength + proportions.trust * box prior - pose costs
    final = head.deference * first + head.trust * CNN

and any other class by its outline, with weights that were constants of the program.
"""

import numpy as np
import pytest

from partwise._io.model_file import read_model
from partwise._model.scorers import Calibration, OutlineFit, PosePrior, Score
from tests.io.model_files import SAVED, contents, mended

BY_OUTLINE = Calibration(bias=0, outline=1, pose_prior=1)


def old_and_new(kind):
    header, tensors = contents(SAVED / f"{kind}-1.partwise")
    return header["model"], tensors, read_model(SAVED / f"{kind}-1.partwise")


def test_each_old_weight_becomes_the_weight_of_its_scorer(tmp_path):
    header, tensors = contents(SAVED / "cnn-1.partwise")
    [old] = header["model"]["classes"]
    old["verifier"] |= {"trust": 1.1, "forgiveness": 0.4}
    old["proportions"]["trust"] = 0.2
    old["head"] |= {"trust": 0.3, "deference": 0.6}

    [shape] = read_model(mended(tmp_path / "model", header, tensors)).classes

    assert not shape.rigid
    assert shape.calibration == Calibration(
        proposal=1.1, linear=1, box_prior=0.2, truncation=15 * 0.4, cnn=0.3, before_cnn=0.6
    )
    assert shape.linear_head.occlusion_compensation == 0.4


@pytest.mark.parametrize("kind", ["learned", "discovered", "mixed", "turned"])
def test_a_class_without_a_cnn_keeps_its_odds_as_they_are(kind):
    shape = old_and_new(kind)[2].classes[0]
    assert not shape.rigid
    assert shape.calibration == Calibration(proposal=1.25, linear=1, box_prior=0.75, before_cnn=1)


@pytest.mark.parametrize("kind", ["posed", "mixed"])
def test_a_class_without_a_linear_head_is_rigid_and_scored_by_its_outline(kind):
    shape = old_and_new(kind)[2].classes[-1]
    assert shape.rigid and shape.calibration == BY_OUTLINE
    assert shape.outline == OutlineFit(perfect=7, missing=20, stray=10, bending=1, faint=12)
    assert shape.pose_prior == PosePrior(
        half_turn=0.5, mirrored=0.25, turned=0, beyond_angles=2, beyond_sizes=4
    )


@pytest.mark.parametrize("kind", ["cnn", "turned"])
def test_every_mark_is_kept_whole(kind):
    model, tensors, detector = old_and_new(kind)
    olds, marks = model["classes"][0]["marks"], detector.classes[0].marks
    assert len(olds) == 2 and any(len(mark.features) for mark in marks)
    for old, mark in zip(olds, marks, strict=True):
        assert (mark.right, mark.image) == (old["right"], old["image"])
        left, top, right, bottom = tensors[old["xyxy"]].T
        for array, expected in [
            (mark.place, tensors[old["place"]]),
            (mark.exemplar.grey, tensors[old["portrait"]["grey"]]),
            (mark.foveated_crop, tensors[old["glimpse"]]),
            (mark.features, tensors[old["features"]]),
            (mark.sides, np.column_stack([bottom - top, right - left])),
            (mark.scores[:, Score.PROPOSAL], tensors[old["strength"]]),
        ]:
            np.testing.assert_array_equal(array, expected, strict=True)
        assert not np.delete(mark.scores, Score.PROPOSAL, axis=1).any()


@pytest.mark.parametrize("kind", ["cnn", "mixed", "posed"])
def test_templates_keep_their_columns_and_a_trained_ones_zoom_was_its_component(kind):
    model, tensors, detector = old_and_new(kind)
    new, columns = detector.templates, model["objects"]
    renamed = {"portrait": "exemplar", "floor": "threshold", "tail": "baseline"}
    for key in columns.keys() - {"kind", "patterns", "zoom"}:
        np.testing.assert_array_equal(getattr(new, renamed.get(key, key)), tensors[columns[key]])
    zoom, posed = tensors[columns["zoom"]], tensors[columns["posed"]]
    np.testing.assert_array_equal(new.zoom, np.where(posed, zoom, 0))
    np.testing.assert_array_equal(new.component, np.where(posed, 0, zoom))
