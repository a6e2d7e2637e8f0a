"""A file of each format version, saved when that version was current. None is ever rewritten."""

from pathlib import Path

import numpy as np
import pytest

import partwise
from partwise._io.model_file import FORMAT_VERSION
from tests import lamps
from tests.behaviour.expectations import assert_finds
from tests.drawing import grid
from tests.letters import TEE, page, written

SAVED = Path(__file__).parent / "saved"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", ["learned", "network-leaves"])
def test_a_learned_model_of_each_version_still_finds_its_shape(kind, version):
    model = partwise.load(SAVED / f"{kind}-{version}.partwise")
    sheet = grid(["valve", "circle", "valve", "E"])

    found = model.detect(sheet.pixels)

    assert_finds(found, sheet.truth[::2])
    assert found[0].parse.children


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_an_inspected_and_corrected_model_of_each_version_keeps_its_network_and_its_marks(version):
    model = partwise.load(SAVED / f"inspected-{version}.partwise")
    sheet, _ = lamps.page(99, columns=4, rows=2)

    assert_finds(model.detect(sheet.pixels[:260]), sheet.truth)
    assert [mark.right for mark in model._data.classes[0].marks] == [True, False]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_model_of_variants_of_each_version_still_finds_its_shape_turned(version):
    model = partwise.load(SAVED / f"posed-{version}.partwise")
    found = model.detect(np.rot90(grid(["flag", "circle"]).pixels))
    assert found.labels == ["flag"]
    assert found.angle == pytest.approx([90], abs=3)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_hand_built_model_of_each_version_still_finds_its_shape(version):
    model = partwise.load(SAVED / f"built-{version}.partwise")
    assert_finds(model.detect(page(9, 9, *written(TEE, 2, 1))), [("T", (6, 3, 15, 9))])


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_discovered_model_of_each_version_keeps_its_class_its_count_and_its_levels(version):
    model = partwise.load(SAVED / f"discovered-{version}.partwise")
    sheet = grid(["valve", "circle"])

    assert_finds(model.detect(sheet.pixels), sheet.truth[:1])
    assert model.counts == {"valve": 8}
    assert len(model.detect(sheet.pixels, level=3)) > 0 and len(model.parts) > 4


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_model_without_classes_of_each_version_still_opens(version):
    assert partwise.load(SAVED / f"classless-{version}.partwise").labels == []
