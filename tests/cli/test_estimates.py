"""The table with which `learn` ends."""

import json

import pytest

import partwise
from partwise._cli.estimates import estimates
from tests.behaviour.expectations import assert_finds
from tests.drawing import crop, grid, write_coco


def said(**changes):
    shape = {"label": "pump", "examples": 10, "kind": "drawing", "precision": 0.95, "recall": 0.95}
    return list(estimates({"classes": [shape | changes]}))


def test_the_table_has_a_row_for_each_class_under_its_header():
    assert said(recall=0.912) == [
        "class   examples  precision  recall  what would help most",
        "'pump'        10       0.95    0.91  nothing",
    ]


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"recall": 0.6}, "more examples"),
        ({"precision": 0.6}, "marks on its false matches"),
        ({"precision": None}, "boxes on real pages"),
        ({"kind": "photograph", "recall": 0.6}, "--backbone facebook/dinov2-small"),
        ({"kind": "photograph", "recall": 0.6, "backbone": "a/b"}, "more examples"),
        ({"kind": "photograph"}, "nothing"),
    ],
)
def test_the_advice_follows_from_what_is_weak(changes, advice):
    assert advice in said(**changes)[1]


def test_of_many_classes_the_weakest_are_listed():
    classes = [
        {"label": f"c{n}", "examples": 5, "kind": "drawing", "recall": 1 - n / 50}
        for n in range(30)
    ]
    _, first, *others, last = estimates({"classes": classes})
    assert first.startswith("'c29'") and len(others) == 19 and last.startswith("and 10 more")


@pytest.mark.slow
def test_learn_estimates_each_class_and_names_the_box_with_the_wrong_label(run, tmp_path):
    sheets = [grid(["flag", "cross"] * 4, seed=n, wobble=0.04) for n in range(2)]
    labelled = [sheets[0].truth, [("flag", sheets[1].truth[1][1]), *sheets[1].truth[2:6]]]
    data, model = write_coco(tmp_path, list(zip(sheets, labelled, strict=True))), tmp_path / "model"
    left, top = sheets[1].truth[1][1][:2]

    lines = run("learn", data, "-o", model, "--shape", "deformable").err.splitlines()

    [named] = [line for line in lines if "check the label:" in line]
    assert f"[{round(left, 1):g}, {round(top, 1):g}, " in named
    assert named.endswith("of 1.png looks more like 'cross' than 'flag'")
    cross, flag = json.loads(run("show", model, "--json").out)["classes"]
    assert cross["recall"] > 0.8 and cross["suspects"] == []
    assert [each["like"] for each in flag["suspects"]] == ["cross"]
    assert any(f"{cross['precision']:.2f}" in line and "'cross'" in line for line in lines)


@pytest.mark.parametrize("stray", [0, 3])
def test_a_crop_in_the_wrong_folder_is_named_and_claims_nothing_for_a_rigid_class(stray):
    flags = [crop("cross" if n == stray else "flag", wobble=0) for n in range(5)]
    model = partwise.learn({"flag": flags, "cross": [crop("cross", wobble=0)] * 3})
    sheet = grid(["cross", "flag", "cross"], wobble=0)

    assert_finds(model.detect(sheet.pixels), sheet.truth)
    assert [each.like for each in model._data.classes[1].validation.suspects] == ["cross"]
