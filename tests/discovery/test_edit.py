"""Renaming, merging and dropping classes."""

import pytest

import partwise
from partwise import PartwiseError
from tests.behaviour.expectations import assert_finds
from tests.drawing import crop


def test_merged_classes_are_one_everywhere(named, sheet):
    merged = named.rename({"E": "flag"})

    found = merged.detect(sheet.pixels)

    assert_finds(found, [(label.replace("E", "flag"), box) for label, box in sheet.truth])
    assert merged.counts == {"valve": 30, "flag": 30}
    assert merged.classify(crop("E")).label == "flag"
    assert set(named.detect(merged.sample(["flag"] * 8)[0]).labels) == {"E", "flag"}
    assert named.labels == ["valve", "flag", "E"]


def test_a_dropped_class_is_not_found_and_the_others_are(named, sheet):
    found = named.drop("flag").detect(sheet.pixels)
    assert_finds(found, [each for each in sheet.truth if each[0] != "flag"])


def test_names_can_be_swapped(named):
    assert named.rename({"E": "flag", "flag": "E"}).counts == {"valve": 30, "E": 20, "flag": 10}


def test_the_command_edits_a_file_in_place(run, named, tmp_path):
    named.rename({"valve": "a=b"}).save(path := tmp_path / "m.partwise")
    ran = run("edit", path, "-o", path, "--rename", "a=b=c=d", "--drop", "flag")
    assert ran.status == 0
    assert partwise.load(path).counts == {"c=d": 30, "E": 10}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "nothing to change"),
        (("--rename", "shape 1"), "OLD=NEW"),
        (("--rename", "shape 9=x"), "'shape 9'"),
        (("--rename", "shape 1="), "cannot be called"),
        (("--rename", "shape 1=x", "--drop", "shape 1"), "two ways"),
    ],
)
def test_a_bad_edit_is_refused_and_writes_nothing(run, discovery, tmp_path, options, words):
    run("edit", discovery[0], "-o", tmp_path / "m.partwise", *options).assert_refused(words)
    assert not list(tmp_path.iterdir())


def test_the_last_class_cannot_be_dropped(model):
    with pytest.raises(PartwiseError, match="every class"):
        model.drop(model.labels)
