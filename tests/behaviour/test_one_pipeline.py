"""Neither the count of classes, nor the ranges, nor the kind of picture switches the method."""

import numpy as np
import pytest
from scipy import ndimage

import partwise
from partwise._report.summary import settings
from tests import photographs
from tests.behaviour.expectations import assert_finds, by_level, confidence_at, log_odds
from tests.drawing import Sheet, crop, grid, posed, scribble
from tests.scribbles import HANDS, Instance, assert_posed, sheet

pytestmark = pytest.mark.slow


def described(model):
    """How each class is found, by its label."""
    return {each["label"]: each for each in settings(model)["classes"]}


def best_at(found, instances, centres):
    """The best detection of each instance's class, within 6 px of its centre."""
    seen = found.corners.mean(axis=1) @ (1, 1j)
    rows = [
        np.flatnonzero((np.abs(seen - centre) < 6) & np.equal(found.labels, str(each.number)))
        for each, centre in zip(instances, centres, strict=True)
    ]
    assert all(map(len, rows)), "an instance was never proposed"
    return [each[0] for each in rows]


def test_objects_in_clutter_are_learned_from_a_few_photographs():
    model = partwise.learn({"jug": [photographs.crop(seed) for seed in range(5)]})
    shelf = photographs.shelf(6)

    assert_finds(model.detect(shelf.pixels), shelf.truth)
    jug = described(model)["jug"]
    assert (jug["kind"], jug["shape"]) == ("photograph", "deformable")


def test_drawings_are_rigid_if_they_fit_each_other_or_are_print_and_deformable_if_they_vary():
    examples = {
        "printed": [crop("flag", size, wobble=0) for size in (38, 42)],
        "two styles": [crop(label, wobble=0) for label in ("E", "circle")],
        "varied": [crop("valve", seed=seed, wobble=0.3) for seed in range(3)],
    }
    shapes = {label: each["shape"] for label, each in described(partwise.learn(examples)).items()}
    assert shapes == {"printed": "rigid", "two styles": "rigid", "varied": "deformable"}


def test_the_shape_that_is_given_overrides_the_choice(deformable):
    rigid = partwise.learn({"varied": [crop("E"), crop("circle")]}, shape="rigid")
    page = grid(["E", "flag", "circle"])

    assert described(rigid)["varied"]["shape"] == "rigid"
    assert_finds(rigid.detect(page.pixels), [("varied", box) for _, box in page.truth[::2]])
    assert described(deformable)["0"]["shape"] == "deformable"


def test_a_deformable_class_learned_with_rotate_is_found_turned():
    model = partwise.learn(HANDS, shape="deformable", rotate=180)
    instances = [Instance(0, 3), Instance(0, 100, 1.1), Instance(0, -141, 0.9), Instance(0, 52)]
    image, centres = sheet([*instances, Instance(5, 30)])

    assert_posed(model.detect(image), instances, centres[:4], 5, 0.1, 4)
    assert "linear" in described(model)["0"]["scorers"]


@pytest.mark.parametrize("shape", ["rigid", "deformable"])
def test_a_degree_of_rotation_gives_about_the_upright_result(shape, deformable):
    upright = deformable if shape == "deformable" else partwise.learn(HANDS, shape=shape)
    instances = [Instance(0, 0, scale) for scale in (0.85, 1, 1.1, 1.2)]
    image, centres = sheet([*instances, Instance(5), Instance(6)])
    expected = upright.detect(image)

    learned = partwise.learn(HANDS, shape=shape, rotate=1)

    assert described(learned)["0"]["scorers"].keys() == described(upright)["0"]["scorers"].keys()
    for found in (learned.detect(image), upright.detect(image, rotate=1)):
        assert len(found) == len(expected) == len(instances)
        mine, theirs = (best_at(each, instances, centres[:4]) for each in (found, expected))
        np.testing.assert_allclose(found.xyxy[mine], expected.xyxy[theirs], atol=2)
        odds = log_odds(found.confidence[mine]), log_odds(expected.confidence[theirs])
        np.testing.assert_allclose(*odds, atol=0.5)


@pytest.mark.parametrize(("count", "hands"), [(16, (1, 2)), (100, (0,))], ids=["16", "100"])
def test_one_more_class_leaves_the_others_scores_alike(count, hands):
    fewer, more = (
        partwise.learn({str(n): [scribble(n, hand) for hand in hands] for n in range(classes)})
        for classes in (count, count + 1)
    )
    instances = [Instance(n, 0, 0.9 + n % 5 / 20) for n in range(0, count, count // 16)]
    image, centres = sheet(instances)

    found = [model.detect(image) for model in (fewer, more)]

    assert described(fewer).items() <= described(more).items()
    for each in found:
        assert_posed(each, instances, centres, 0, 0.05, 2)
    odds = [log_odds(each.confidence[best_at(each, instances, centres)]) for each in found]
    np.testing.assert_allclose(*odds, atol=0.5)


@pytest.mark.parametrize("angle", [0, 37, 90, 180, -115])
def test_a_model_learned_with_rotate_classifies_turned_glyphs(turning, angle):
    glyphs = [posed(scribble(n, shake=3), (120, 140), 75 + 58j, angle) for n in range(4)]

    results = turning.classify(glyphs)

    assert [each.label for each in results] == ["0", "1", "2", "3"]
    for each, glyph in zip(results, glyphs, strict=True):
        assert each.confidence > 0.5
        # The leaves lie evenly about the ink. The root need not, since its children differ in size.
        leaves = np.mean([leaf.xy for leaf in by_level(each.parse)[0]], axis=0)
        assert leaves == pytest.approx(
            np.add(ndimage.center_of_mass(255 - glyph)[::-1], 0.5), abs=4
        )


def test_a_model_learned_upright_tells_a_glyph_from_the_same_one_turned():
    model = partwise.learn({"up": [crop("triangle")], "down": [crop("triangle")[::-1]]})
    glyph = Sheet(90, 90, seed=4).put("triangle", 40, 50, 50).pixels
    assert [each.label for each in model.classify([glyph, np.rot90(glyph, 2)])] == ["up", "down"]


@pytest.mark.parametrize("shape", ["rigid", "deformable"])
def test_more_examples_of_a_class_add_their_style_and_keep_the_old_one(shape):
    old = partwise.learn({"mark": [crop("flag")], "valve": [crop("valve")]}, shape=shape)
    page = grid(["flag", "circle", "valve", "E"])
    (_, flag), (_, circle), valve = page.truth[:3]
    before = old.detect(page.pixels)
    assert_finds(before, [("mark", flag), valve])

    new = partwise.learn({"mark": [crop("circle")]}, add_to=old, shape=shape)

    after = new.detect(page.pixels)
    assert new.labels == old.labels and described(new)["mark"]["examples"] == 2
    assert_finds(after, [("mark", flag), ("mark", circle), valve])
    assert confidence_at(after, *valve) == pytest.approx(confidence_at(before, *valve))
