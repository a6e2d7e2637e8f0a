"""Classes with a backbone go through the one pipeline: they have parses, and marks teach them."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import partwise
from partwise import PartwiseError, _threads
from partwise._backbone import network
from partwise._model.examples import LabelledImage, Picture, in_memory
from partwise._model.poses import Ranges
from partwise._options import DEFAULT_SCALES
from partwise._training.data.training_set import Options
from partwise._training.fit import learn_detector
from tests.backbones import tiny_resnet
from tests.behaviour.expectations import assert_finds, assert_same, by_level, confidence_at
from tests.naive.suppression import iou
from tests.photographs import LABEL, shelf
from tests.training.specimens import BRIEF

pytestmark = pytest.mark.slow

SIZE = 72  # large enough for the backbone to propose
SHELF = shelf(3, SIZE, seed=7)


def page(seed):
    scene = shelf(3, SIZE, seed=seed)
    boxes = np.array([box for _, box in scene.truth])
    return LabelledImage(f"{seed}.png", in_memory(Picture(scene.pixels)), (LABEL,) * 3, boxes)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_resnet(tmp_path_factory.mktemp("network") / "tiny")


@pytest.fixture(scope="module")
def model(folder):
    options = Options(0, Ranges(DEFAULT_SCALES), rigid=False, backbone=str(folder), config=BRIEF)
    return partwise.Model(learn_detector([page(1), page(2)], [], options))


def test_it_finds_other_jugs_with_their_parses_on_any_threads_and_from_its_file(
    model, folder, tmp_path, monkeypatch
):
    model.save(tmp_path / "model")
    monkeypatch.setattr(_threads, "_count", 1)
    found = model.detect(SHELF.pixels)
    monkeypatch.setattr(_threads, "_count", 3)

    assert_finds(found, SHELF.truth)
    assert_same(partwise.load(tmp_path / "model").detect(SHELF.pixels), found)
    assert model.settings(LABEL)["backbone"] == str(folder)


def test_what_the_parts_never_propose_is_proposed_by_the_backbone_and_parsed(model):
    templates = model._data.templates
    deaf = replace(templates, threshold=templates.threshold + 20 / templates.gain)

    every = model._data.template_set._replace(templates=deaf)
    found = partwise.Model(replace(model._data, template_set=every)).detect(SHELF.pixels, 0)[:3]

    # The network's weights are random, so it is a poor judge.
    right = [each for each in found if any(iou(each.xyxy, box) > 0.5 for _, box in SHELF.truth)]
    assert len(right) >= 2
    for each in right:
        middle = np.mean([leaf.xy for leaf in by_level(each.parse)[0]], axis=0)
        assert middle == pytest.approx(np.reshape(each.xyxy, (2, 2)).mean(axis=0), abs=SIZE / 3)


def test_a_wrong_mark_holds_and_spares_the_other_matches(model):
    first, *others = model.detect(SHELF.pixels)
    marks = [(SHELF.pixels, first, False), *((SHELF.pixels, each, True) for each in others)]

    found = model.correct(marks).detect(SHELF.pixels, 0)

    assert confidence_at(found, LABEL, first.xyxy) < 0.5
    assert min(confidence_at(found, LABEL, each.xyxy) for each in others) > 0.5


def test_a_model_whose_backbone_has_gone_loads_and_then_says_so(model, folder, tmp_path):
    model.save(tmp_path / "model")
    network.cache_clear()
    away = folder.rename(tmp_path / "away")
    try:
        loaded = partwise.load(tmp_path / "model")
        with pytest.raises(PartwiseError, match="tiny is no folder"):
            loaded.detect(SHELF.pixels)
    finally:
        away.rename(folder)


def test_without_a_backbone_neither_pytorch_nor_the_hub_is_imported():
    script = (
        "import sys, partwise; from tests.drawing import crop, grid\n"
        "partwise.find(crop('flag'), grid(['flag']).pixels)\n"
        "print({'torch', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
