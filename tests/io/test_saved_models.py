"""A file of each format version, saved when that version was current. None is ever rewritten."""

import numpy as np
import pytest

import partwise
from partwise._io.model_file import FORMAT_VERSION
from tests import lamps, photographs
from tests.behaviour.expectations import assert_finds
from tests.drawing import grid
from tests.io.fixtures import MODELS
from tests.io.model_files import SAVED, contents
from tests.letters import TEE, page, written


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("kind", ["learned", "network-leaves"])
def test_a_learned_model_of_each_version_still_finds_its_shape(kind, version):
    model = partwise.load(SAVED / f"{kind}-{version}.partwise")
    sheet = grid(["valve", "circle", "valve", "E"])

    found = model.detect(sheet.pixels)

    assert_finds(found, sheet.truth[::2])
    assert found[0].parse.children


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_corrected_model_of_each_version_keeps_its_cnn_and_its_marks(version):
    model = partwise.load(SAVED / f"cnn-{version}.partwise")
    sheet, _ = lamps.page(99, columns=4, rows=2)

    assert_finds(model.detect(sheet.pixels[:260]), sheet.truth)
    assert [mark.right for mark in model._data.classes[0].marks] == [True, False]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_rigid_model_of_each_version_still_finds_its_shape_turned(version):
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


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_model_of_photographs_of_each_version_still_finds_its_objects(version):
    model, shelf = partwise.load(SAVED / f"photographs-{version}.partwise"), photographs.shelf(5)
    assert_finds(model.detect(shelf.pixels), shelf.truth)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_deformable_model_of_each_version_still_finds_its_shape_turned(version):
    model = partwise.load(SAVED / f"turned-{version}.partwise")
    found = model.detect(np.rot90(grid(["F", "circle"]).pixels))
    assert found.labels == ["F"]
    assert found.angle == pytest.approx([90], abs=8)


def test_a_corrected_rigid_class_keeps_its_marks_and_what_they_taught():
    model = partwise.load(SAVED / "mixed-2.partwise")
    sheet = grid(["valve", "valve with a stem", "cross"], seed=1)

    assert_finds(model.detect(sheet.pixels), sheet.truth[::2])
    assert [[m.right for m in each.marks] for each in model._data.classes] == [[], [True, False]]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_version_has_a_file_of_each_kind(version):
    for kind in MODELS:
        assert contents(SAVED / f"{kind}-{version}.partwise")[0]["format_version"] == version


@pytest.mark.parametrize("kind", MODELS)
def test_the_current_version_is_written_as_its_saved_files_have_it(kind, tmp_path):
    file = SAVED / f"{kind}-{FORMAT_VERSION}.partwise"
    partwise.load(file).save(tmp_path / "again")
    # The header has a checksum of the tensors.
    assert contents(tmp_path / "again")[0] == contents(file)[0]
