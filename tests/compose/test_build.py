import math
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import partwise
from partwise import Parse, PartwiseError
from partwise.compose import Part, build, log_likelihood_ratio
from tests.behaviour.expectations import assert_finds, assert_same, by_level
from tests.letters import BAR, CELL, ELL, LEAVES, TEE, cell_of, page, written
from tests.naive import joint

PAIR = Part("pair", [("T", (0, 0)), ("L", (2, 0))], spread=0.5)
SHEET = page(21, 12, *written(TEE, 2, 1), *written(ELL, 8, 1), *written(ELL, 14, 7), ("D", 3, 9))
TRUTH = [("T", (6, 3, 15, 9)), ("L", (24, 3, 33, 12)), ("L", (42, 21, 51, 30))]


@pytest.fixture(scope="module")
def letters():
    return build(LEAVES, [TEE, ELL], stride=3)


def test_the_t_and_the_l_are_found_and_parsed_as_they_were_written(letters):
    found = letters.detect(SHEET)

    assert_finds(found, TRUTH, least_iou=1)
    tee = found[found.labels.index("T")].parse
    assert [(leaf.part, *cell_of(leaf)) for leaf in tee.children] == written(TEE, 2, 1)
    # The mean of its children is (3, 1.25), which rounds into the second cell of three.
    assert cell_of(tee, 3) == (1, 0)


@pytest.mark.parametrize("joint", [True, False])
@pytest.mark.parametrize("stride", [1, 3, (3, 2), [3, 1]], ids=str)
def test_a_model_finds_its_own_samples_with_either_relation_on_any_lattice(joint, stride):
    apart = [
        replace(p, children=[(n, (3 * x, 3 * y)) for n, (x, y) in p.children]) for p in (TEE, ELL)
    ]
    pair = replace(PAIR, children=[("T", (0, 0)), ("L", (12, 0))])
    model = build(LEAVES, [replace(part, joint=joint) for part in (*apart, pair)], stride=stride)
    image, truth = model.sample(3, seed=1)
    assert_finds(model.detect(image), [(each.label, each.xyxy) for each in truth], least_iou=0.9)


def test_each_level_is_searched_on_request():
    model = build(LEAVES, [PAIR, TEE, ELL], stride=3)

    assert model.parts == [["H", "V", "D"], ["T", "L"], ["pair"]]
    assert_finds(model.detect(SHEET, level=2), [("pair", (6, 3, 33, 12))], least_iou=1)
    assert_finds(model.detect(SHEET, level=1), TRUTH, least_iou=1)
    leaves = model.detect(SHEET, threshold=0.1, level=0)
    assert sorted(leaves.labels) == ["D", *"H" * 7, *"V" * 5]
    assert leaves[leaves.labels.index("D")].parse.xy == (10.5, 28.5)
    with pytest.raises(PartwiseError, match="levels 0 to 2, and no level 3"):
        model.detect(SHEET, level=3)


def test_the_evidence_map_peaks_on_the_part(letters):
    evidence = letters.evidence(SHEET, "T")
    assert evidence.shape == SHEET.shape
    assert np.argwhere(evidence == evidence.max())[[0, -1]].tolist() == [[0, 9], [8, 17]]
    with pytest.raises(PartwiseError, match="no part or class 'X'"):
        letters.evidence(SHEET, "X")


def test_the_rule_finds_a_part_with_a_child_missing_and_marks_it():
    three = page(9, 9, *written(TEE, 2, 3)[1:])
    assert len(build(LEAVES, [TEE]).detect(three)) == 0

    (found,) = build(LEAVES, [replace(TEE, least=3)]).detect(three)

    assert [child.visible for child in found.parse.children] == [False, True, True, True]
    assert (cell_of(found.parse.children[0]), found.parse.children[0].evidence) == ((2, 3), -2)
    assert len(build(LEAVES, [replace(TEE, least=3)], least_visible=0.8).detect(three)) == 0


def test_parts_of_one_name_are_a_mixture_with_their_weights():
    model = build(LEAVES, [replace(TEE, name="X", weight=3), replace(ELL, name="X")], stride=3)
    alone = build(LEAVES, [TEE, ELL], stride=3)
    mixed, plain = (
        sorted((each.xyxy, each.parse.evidence) for each in m.detect(SHEET)) for m in (model, alone)
    )
    lost = [first[1] - second[1] for first, second in zip(mixed, plain, strict=True)]
    assert lost == pytest.approx(np.log([0.75, 0.25, 0.25]), abs=1 / 16)


@pytest.mark.parametrize("at", [(0, 0), (-4, 3), (7, -2)], ids=str)
def test_an_upper_part_takes_evidence_straight_from_the_image(at):
    model = build(LEAVES, [TEE, ELL, replace(PAIR, direct=[("D", at)])], stride=3)
    letters, mark = [*written(TEE, 11, 10), *written(ELL, 17, 10)], (13 + at[0], 13 + at[1])

    (found,) = model.detect(page(27, 27, *letters, ("D", *mark)))

    assert [child.part for child in found.parse.children] == ["T", "L", "D"]
    assert cell_of(found.parse.children[2]) == mark
    assert len(model.detect(page(27, 27, *letters, ("D", mark[0], mark[1] + 1)))) == 0
    assert model.parts[1] == ["T", "L"]
    image, truth = model.sample(seed=3)
    assert log_likelihood_ratio(model, image, truth[0].parse) > 0


def test_one_leaf_is_not_counted_for_two_children():
    model = build(LEAVES, [Part("two", [("H", (0, 0)), ("H", (1, 0))], spread=2)], stride=1)
    assert len(model.detect(page(9, 9, ("H", 4, 4), ("H", 5, 4)))) == 1
    assert len(model.detect(page(9, 9, ("H", 4, 4)))) == 0


def test_another_class_that_counts_a_leaf_twice_does_not_displace_the_true_object():
    parts = [
        Part("HH", [("H", (0, 0)), ("H", (1, 0))], spread=1),
        Part("T", [("H", (0, 0)), ("V", (0, 1))], spread=1),
    ]
    model = build(LEAVES, parts, stride=1)
    image = page(6, 6, ("H", 2, 2), ("V", 3, 4))
    assert model.classify(image).label == "T"
    assert model.detect(image, threshold=0).labels == ["T"]
    (twice,) = model.detect(page(6, 6, ("H", 2, 2)), threshold=0)
    assert log_likelihood_ratio(model, image, twice.parse) == -math.inf


def test_an_object_is_found_though_its_root_is_outside_the_image():
    model = build(LEAVES, [Part("X", [("H", (9, 9)), ("V", (9, 11))])], stride=1)
    assert model.detect(page(5, 5, ("H", 1, 1), ("V", 1, 3))).labels == ["X"]


def test_equation_6_for_a_configuration_made_by_hand():
    part = Part("T", [("H", (0, 0)), ("V", (0, 1))], spread=0.5, joint=True)
    model = build(LEAVES, [part], stride=3, noise=0.5, clutter=0.05)
    image = np.random.default_rng(0).integers(256, size=(6 * CELL, 9 * CELL), dtype=np.uint8)

    def ratio(*cells):
        places = (np.array(cells) + 0.5) * CELL
        leaves = tuple(
            Parse(name, tuple(xy), 0, True, ()) for name, xy in zip("HV", places, strict=True)
        )
        return log_likelihood_ratio(model, image, Parse("T", (13.5, 4.5), 0, True, leaves))

    leaves, placings = (
        joint.leaf_ratios(LEAVES, 0.5, 0.05, image),
        joint.relation([(0, 0), (0, 1)], 0.5, 3),
    )
    expected = leaves["H", 4, 0] + leaves["V", 5, 1] + math.log(placings[(1, 0), (2, 1)] / 6)
    assert ratio((4, 0), (5, 1)) == pytest.approx(expected, abs=3 / 32)
    assert ratio((4, 0), (4, 5)) == ratio((1, 0), (1, 1)) == -math.inf


def test_classification_is_model_selection(letters):
    results = letters.classify([page(9, 9, *written(part, 4, 2)) for part in (ELL, TEE)])
    assert [(each.label, round(each.confidence, 3)) for each in results] == [("L", 1), ("T", 1)]
    assert [cell_of(leaf) for leaf in by_level(results[1].parse)[0]][-1] == (5, 3)


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (7, 5)], ids=str)
def test_an_image_too_small_for_an_object_has_none(letters, shape):
    image = np.full(shape, 215, np.uint8)
    assert len(letters.detect(image, threshold=0)) == 0
    assert letters.evidence(image, "T").shape == shape
    assert letters.classify(image).confidence == 0


def test_seams_between_tiles_change_nothing(letters, monkeypatch):
    image, truth = letters.sample(40, size=(400, 400))
    whole = letters.detect(image)
    monkeypatch.setattr("partwise._search.tiles.TILE", 20)
    assert_same(letters.detect(image), whole)
    assert len(whole) == len(truth)


def test_a_saved_model_is_the_same(letters, tmp_path):
    letters.save(tmp_path / "letters")
    assert_same(partwise.load(tmp_path / "letters").detect(SHEET), letters.detect(SHEET))


@pytest.mark.parametrize("option", [{"scales": (1, 2)}, {"rotate": 9}, {"mirror": True}], ids=str)
def test_a_search_that_it_cannot_make_is_refused(letters, option):
    with pytest.raises(PartwiseError, match=f"hand-built.*{next(iter(option))}"):
        letters.detect(SHEET, **option)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"children": [("X", (0, 0))]}, "unknown child 'X'"),
        ({"children": [("T", (0, 0)), ("H", (1, 0))]}, "skips a level.*'T'.*'H'"),
        ({"children": [("bad", (0, 0))]}, "made of itself"),
        ({"children": []}, "0 children"),
        ({"children": ["T", "L"]}, r"not a list of \(name, \(x, y\)\)"),
        ({"children": [("T", (0.5, 0))]}, "whole numbers"),
        ({"spread": 0}, "spread must be above zero"),
        ({"spread": (1, math.nan)}, "spread must be above zero"),
        ({"spread": 9, "joint": True, "children": [("T", (0, 0))] * 6}, "configurations"),
        ({"least": 3}, "least must be from 1 to its 2"),
        ({"miss": -1}, "miss"),
        ({"weight": 0}, "weight"),
        ({"direct": [("T", (0, 0))]}, "'T' is not a leaf"),
    ],
)
def test_an_invalid_part_is_refused_by_name(change, cause):
    with pytest.raises(PartwiseError, match=f"part 'bad'.*{cause}"):
        build(LEAVES, [TEE, ELL, replace(PAIR, name="bad", **change)])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"leaves": {**LEAVES, "X": BAR[:2]}}, r"leaf 'X' has shape \(2, 3\)"),
        ({"leaves": {**LEAVES, "X": 255 * BAR}}, "leaf 'X' is not from 0 to 1"),
        ({"leaves": {**LEAVES, "T": BAR}}, "part 'T': a leaf has that name"),
        ({"parts": []}, "at least one part"),
        ({"stride": 0}, "stride"),
        ({"stride": [2, 2]}, "2 strides for 1 level"),
        ({"noise": 0}, "noise"),
        ({"clutter": 1}, "clutter"),
    ],
)
def test_other_invalid_arguments_are_refused(change, cause):
    with pytest.raises(PartwiseError, match=cause):
        build(**{"leaves": LEAVES, "parts": [TEE], **change})


def test_the_example_finds_what_it_draws(tmp_path, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "letters.py"))["main"](tmp_path)
    printed = capsys.readouterr().out
    assert "found ['L', 'L', 'T', 'T']" in printed and "found ['A', 'A', 'B', 'B']" in printed
    assert (tmp_path / "shared.png").exists()
