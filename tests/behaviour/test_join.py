"""Models as values: joined, given thresholds, read, and copied."""

import copy
import pickle

import numpy as np
import pytest

import partwise
from partwise import PartwiseError
from tests.behaviour.expectations import assert_finds, assert_same
from tests.drawing import crop, grid
from tests.io.model_files import SAVED
from tests.io.recordings import SCENES


def learned(label, **options):
    return partwise.learn({label: crop(label, wobble=0)}, **options)


def saved(kind):
    return partwise.load(SAVED / f"{kind}-2.partwise")


def test_each_joined_class_keeps_its_own_ranges_in_its_file(tmp_path):
    models = [
        learned("flag", quarter_turns=True),
        learned("F"),
        learned("cross", scales=(1.8, 2.2)),
    ]
    partwise.join(models).save(tmp_path / "all")
    joined = partwise.load(tmp_path / "all")
    upright = grid(["flag", "F", "cross", "circle"], wobble=0).pixels
    large = grid(["cross", "F"], size=80, wobble=0).pixels
    page = np.vstack([upright, np.rot90(upright, 2), large])

    found = joined.detect(page)

    assert joined.labels == ["flag", "F", "cross"]
    assert sorted(found.labels) == ["F", "cross", "flag", "flag"]
    for model, label in zip(models, joined.labels, strict=True):
        own, alone = found[np.equal(found.labels, label)], model.detect(page)
        assert joined.settings(label) == model.settings(label)
        assert sorted(own.xyxy.ravel()) == pytest.approx(sorted(alone.xyxy.ravel()), abs=0.5)
    assert joined.detect(page, rotate=180).labels.count("F") == 2
    assert joined.detect(page, region=(0, 92, 368, 184)).labels == ["flag"]


def test_joined_classes_yield_to_each_other_and_keep_their_marks():
    sheet = grid(["valve", "valve with a stem", "cross"], seed=1)
    joined = partwise.join([learned("valve with a stem", mirror=True), SAVED / "mixed-2.partwise"])
    assert_finds(joined.detect(sheet.pixels), sheet.truth)
    assert [len(each.marks) for each in joined._data.classes] == [0, 0, 2]


def test_a_trained_model_is_joined_in_any_place_and_finds_what_it_did():
    sheet, trained = grid(["valve", "flag"], wobble=0), saved("learned")
    joined = partwise.join([learned("flag", rotate=180), trained])
    found = joined.detect(sheet.pixels)
    assert joined.labels == ["flag", "valve"]
    assert_finds(found, sheet.truth)
    assert (
        found.confidence[found.labels.index("valve")] == trained.detect(sheet.pixels)[0].confidence
    )


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (lambda: [], "no models"),
        (lambda: saved("mixed"), "a list of models"),
        (lambda: [saved("mixed"), 3], "a model or its file, not 3"),
        (lambda: [saved("mixed"), saved("built")], "model 2 has no learned"),
        (lambda: [saved("learned"), saved("turned")], "class 'F'.*deformable"),
        (lambda: [learned("E"), learned("F", either_polarity=True)], "class 'F'.*polarity"),
    ],
)
def test_what_cannot_be_joined_is_refused(models, message):
    with pytest.raises(PartwiseError, match=message):
        partwise.join(models())


def test_a_models_own_thresholds_serve_unless_others_are_given(tmp_path):
    saved("mixed").with_thresholds({"valve": 1}).save(tmp_path / "strict")
    model, page = partwise.load(tmp_path / "strict"), grid(["valve", "cross"], seed=1).pixels

    assert model.detect(page).labels == ["cross"]
    assert model.detect(page, {"cross": 1}).labels == []
    assert len(model.detect(page, {"valve": 0.5})) == len(model.detect(page, 0.5)) == 2
    assert [model.settings(each)["threshold"] for each in ("cross", "valve")] == [0.5, 1]
    for bad, message in (
        ({"pump": 0.5}, "no such class"),
        ({"valve": 2}, "0 to 1"),
        (0.5, "by label"),
    ):
        with pytest.raises(PartwiseError, match=message):
            model.with_thresholds(bad)


def test_a_models_ranges_can_be_widened_and_narrowed():
    upright = grid(["flag", "mirrored flag"], wobble=0).pixels
    page = np.vstack([upright, np.rot90(upright, 2)])
    wide = learned("flag", scales=(0.9, 1.1)).with_ranges(quarter_turns=True, mirror=True)
    copies = wide, wide.with_ranges(mirror=False), wide.with_ranges(rotate=0, mirror=False)
    assert [len(each.detect(page)) for each in copies] == [4, 2, 1]
    assert {each.settings("flag")["scales"] for each in copies} == {(0.9, 1.1)}


def test_examples_come_back_with_their_colour_and_their_transparency():
    ink = crop("valve") < 128
    given = np.where(ink[..., None], (200, 0, 0, 255), 255).astype(np.uint8)
    given[:6, 18:30, 3] = 0
    [picture] = partwise.learn({"valve": given}, color=True).examples("valve")
    np.testing.assert_allclose(picture, given, atol=3)
    with pytest.raises(PartwiseError, match="no class 'pump'"):
        saved("mixed").examples("pump")


@pytest.mark.parametrize("kind", ["built", "cnn", "discovered", "mixed"])
def test_a_used_model_and_its_detections_can_be_pickled_and_copied(kind):
    model, page = saved(kind), next(e for e in SCENES if e.model == f"{kind}-2").pixels()
    found = model.detect(page)
    for copied in (lambda each: pickle.loads(pickle.dumps(each)), copy.deepcopy, copy.copy):
        assert_same(copied(model).detect(page), found)
        assert_same(copied(found), found)
        assert copied(found)[0].parse == copied(found[0]).parse == found[0].parse


@pytest.mark.parametrize("kind", ["built", "mixed"])
def test_a_classification_can_be_pickled(kind):
    named = saved(kind).classify(crop("valve"))
    again = pickle.loads(pickle.dumps(named))
    assert (again.label, again.confidence, again.parse) == (
        named.label,
        named.confidence,
        named.parse,
    )
