import os
import pickle
import re

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import partwise
from partwise import PartwiseError
from tests.drawing import grid
from tests.io.model_files import SAVED, contents, mended, rewrite


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    header, tensors = contents(SAVED / "learned-1.partwise")
    header["model"]["classes"][0]["label"] = "Ventil 弁"
    return partwise.load(mended(tmp_path_factory.mktemp("old") / "valve.partwise", header, tensors))


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "valve.partwise"
    model.save(path)
    return path


def assert_refused(path, cause):
    with pytest.raises(PartwiseError, match=f"{re.escape(str(path))}.*{cause}"):
        partwise.load(path)


def test_a_loaded_model_detects_and_parses_the_same(model, saved):
    sheet = grid(["valve", "circle", "E", "valve", "flag", "valve"]).pixels
    before, after = (each.detect(sheet, threshold=0) for each in (model, partwise.load(saved)))
    assert set(after.labels) == {"Ventil 弁"}
    np.testing.assert_array_equal(after.xyxy, before.xyxy)
    np.testing.assert_array_equal(after.confidence, before.confidence)
    assert after[0].parse == before[0].parse


def test_saving_a_loaded_model_gives_the_same_bytes(saved, tmp_path):
    partwise.load(saved).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_failed_save_leaves_the_earlier_file(model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "valve.partwise"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(PartwiseError, match=r"valve\.partwise: No space left"):
        model.save(path)
    assert path.read_bytes() == b"earlier"
    assert list(tmp_path.iterdir()) == [path]


@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_refused(saved, share):
    data, path = saved.read_bytes(), saved.with_name("cut.partwise")
    path.write_bytes(data[: int(share * len(data))])
    assert_refused(path, "damaged")


@given(st.booleans(), st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_a_flipped_bit_never_gives_another_model(saved, in_header, share, bit):
    data, path = bytearray(saved.read_bytes()), saved.with_name("flipped.partwise")
    span = 8 + int.from_bytes(data[:8], "little") if in_header else len(data)
    data[int(share * span)] ^= 1 << bit
    path.write_bytes(data)
    try:
        partwise.load(path).save(path)
    except PartwiseError as error:
        assert str(path) in str(error)
    else:
        assert path.read_bytes() == saved.read_bytes()


def test_a_changed_description_is_refused(saved, tmp_path):
    header, tensors = contents(saved)
    header["model"]["classes"][0]["label"] = "pump"
    assert_refused(rewrite(tmp_path / "changed", header, tensors), "checksum")


def test_a_newer_file_asks_for_an_upgrade(saved, tmp_path):
    header, tensors = contents(saved)
    newer = {"format_version": header["format_version"] + 1}
    assert_refused(rewrite(tmp_path / "newer", newer, tensors), "newer.*upgrade partwise")


def test_foreign_files_are_refused(tmp_path):
    safetensors.numpy.save_file({"weight": np.ones(3)}, tmp_path / "net.safetensors")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"weight": [1, 2, 3]}))
    (tmp_path / "boxes.json").write_text('{"images": []}')
    for name in ("net.safetensors", "model.pkl", "boxes.json"):
        assert_refused(tmp_path / name, "not a partwise model")


def test_a_missing_file_and_a_folder_are_told_apart(tmp_path):
    assert_refused(tmp_path / "absent", "no such file")
    assert_refused(tmp_path, "it is a folder")


def test_a_model_past_a_limit_is_refused_before_it_is_built(saved, monkeypatch):
    monkeypatch.setenv("PARTWISE_MAX_CLASSES", "1")
    assert_refused(SAVED / "built-1.partwise", "2 classes")
    monkeypatch.setenv("PARTWISE_MAX_MODEL_BYTES", str(saved.stat().st_size))
    partwise.load(saved)
    monkeypatch.setenv("PARTWISE_MAX_MODEL_BYTES", str(saved.stat().st_size - 1))
    monkeypatch.delattr(safetensors, "safe_open")
    assert_refused(saved, "set PARTWISE_MAX_MODEL_BYTES")
