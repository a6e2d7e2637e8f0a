"""Detections in other libraries' types."""

import sys
from pathlib import Path

import numpy as np
import pytest
import supervision

import partwise
from tests.letters import ELL, TEE, page, written


@pytest.fixture(scope="module")
def model():
    return partwise.load(Path(__file__).parent / "saved" / "built-1.partwise")


@pytest.fixture(scope="module")
def found(model):
    return model.detect(page(9, 18, *written(TEE, 2, 1), *written(ELL, 2, 10)))


def test_a_data_frame_has_a_row_for_each_detection(found):
    table = found.to_pandas().set_index("label")
    assert table.loc["T", ["left", "top", "right", "bottom"]].tolist() == [6, 3, 15, 9]
    assert list(table.index) == found.labels and table.mirrored.dtype == bool
    np.testing.assert_array_equal(table.confidence, found.confidence)


def test_supervision_gets_the_models_class_numbers_and_can_filter(model, found):
    converted = found.to_supervision()
    assert isinstance(converted, supervision.Detections) and sorted(found.labels) == ["L", "T"]
    assert [model.labels[number] for number in converted.class_id] == found.labels
    tee = converted[converted["class_name"] == "T"]
    assert tee.xyxy.tolist() == [[6, 3, 15, 9]] and tee["xyxyxyxy"].shape == (1, 4, 2)


def test_nothing_found_converts_too(model, found):
    nothing = model.detect(page(9, 9))
    assert len(nothing.to_supervision()) == len(nothing.to_pandas()) == 0
    assert nothing.to_pandas().dtypes.equals(found.to_pandas().dtypes)


@pytest.mark.parametrize("library", ["pandas", "supervision"])
def test_a_missing_library_is_named_with_its_command(found, monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(partwise.PartwiseError, match=f"pip install {library}"):
        getattr(found, f"to_{library}")()
