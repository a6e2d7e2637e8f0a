"""A class is rigid if the outline of one of its examples fits another."""

from dataclasses import replace

import numpy as np
import pytest

from partwise._model.examples import Picture
from partwise._model.poses import Ranges
from partwise._training.classes import held_out_fit, new_class
from partwise._training.config import TrainConfig
from partwise._training.data.examples import exemplar_of, from_crop
from tests.drawing import crop

RIGID = TrainConfig().rigid_odds
UPRIGHT = Ranges((0.8, 1.25))
FLAG = crop("flag", wobble=0)


def fit_of(crops, signed=True, **ranges):
    examples = [from_crop(0, Picture(np.ascontiguousarray(each), None)) for each in crops]
    shape = new_class("", examples, tuple(map(exemplar_of, examples)))
    return held_out_fit(shape, replace(UPRIGHT, **ranges), signed)


def test_one_example_is_rigid():
    assert fit_of([FLAG]) == np.inf


@pytest.mark.parametrize("label", ["valve", "E", "circle"])
def test_prints_of_one_symbol_fit_each_other_at_any_size(label):
    assert fit_of([crop(label, size, wobble=0) for size in (30, 40, 130)]) > RIGID + 1


def test_the_fit_falls_as_the_hand_shakes():
    steady, shaky, wild = (
        fit_of([crop("valve", seed=seed, wobble=wobble) for seed in range(3)])
        for wobble in (0, 0.1, 0.3)
    )
    assert steady > shaky > wild and wild < RIGID - 1


def test_no_example_is_fitted_by_its_own_outline():
    assert fit_of([crop(label) for label in ("valve", "E", "circle")]) < 0


def test_one_odd_example_does_not_make_a_class_deformable():
    assert fit_of([FLAG, crop("circle"), FLAG, FLAG]) > RIGID + 1


def test_more_examples_than_have_posed_templates_are_all_fitted():
    assert fit_of([crop("flag", size, wobble=0) for size in range(30, 55)]) > RIGID + 1


@pytest.mark.parametrize(
    ("other", "ranges"), [(np.rot90(FLAG), {"rotate": 90}), (FLAG[:, ::-1], {"mirror": True})]
)
def test_examples_may_differ_by_a_pose_only_if_that_is_searched(other, ranges):
    assert fit_of([FLAG, other]) < RIGID - 1
    assert fit_of([FLAG, other], **ranges) > RIGID + 1
