"""`Model.explain`, on drawings whose strokes' lengths give the shares."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageColor

import partwise
from partwise._explanation.painting import COLOURS, CONTEXT, IGNORED
from tests import photographs
from tests.drawing import Sheet, grid, posed
from tests.io.model_files import SAVED
from tests.io.recordings import SCENES
from tests.letters import TEE, page, written

# An E of strokes 3 px wide, in a box from (70, 60) to (130, 140).
STEM, TOP, MIDDLE, FOOT = (
    [(76, 66), (76, 134)],
    [(76, 66), (124, 66)],
    [(76, 100), (110, 100)],
    [(76, 134), (124, 134)],
)
E, LENGTH = [STEM, TOP, MIDDLE, FOOT], 68 + 48 + 34 + 48
WITH_EXAMPLES = [s for s in SCENES if not (s.is_real or s.model.startswith(("built", "classless")))]


def drawn(*strokes):
    sheet = Sheet(200, 200)
    for stroke in strokes:
        sheet.stroke(stroke, 3)
    return sheet.pixels


def cropped(*strokes):
    return drawn(*strokes)[60:140, 70:130]


@pytest.fixture(scope="module")
def model():
    return partwise.learn({"E": [cropped(*E)]}, rotate=180, mirror=True)


@pytest.fixture(scope="module")
def place(model):
    return model.detect(drawn(*E))[0]


def painted_as(explanation, found, x, y):
    """The name of the colour at a point of the image."""
    left, top, right, bottom = found.xyxy
    width = explanation.picture.width
    zoom = width / (CONTEXT * max(right - left, bottom - top))
    at = width / 2 + zoom * (x - (left + right) / 2), width / 2 + zoom * (y - (top + bottom) / 2)
    pixel = explanation.picture.getpixel(at)
    colours = COLOURS | {"ignored": IGNORED, "paper": "white"}
    return min(
        colours, key=lambda n: np.abs(np.subtract(ImageColor.getrgb(colours[n]), pixel)).sum()
    )


def shares(explanation):
    return explanation.matched, explanation.missing, explanation.extra


def test_a_lost_stroke_is_missing_by_its_share_of_the_length(model, place):
    why = model.explain(drawn(STEM, TOP, MIDDLE), place)
    assert shares(why) == pytest.approx((1 - 48 / LENGTH, 48 / LENGTH, 0), abs=0.03)
    assert [painted_as(why, place, 105, y) for y in (66, 85, 134)] == [
        "matched",
        "paper",
        "missing",
    ]


def test_a_further_stroke_is_extra_by_its_share_of_the_length(model, place):
    why = model.explain(drawn(*E, [(95, 66), (95, 100)]), place)
    assert shares(why) == pytest.approx((1, 0, 31 / LENGTH), abs=0.03)
    assert painted_as(why, place, 95, 83) == "extra"


def test_a_passing_line_and_a_neighbour_are_grey_and_count_for_nothing(model, place):
    why = model.explain(drawn(*E, [(0, 117), (200, 117)], [(145, 70), (145, 90)]), place)
    assert shares(why) == pytest.approx((1, 0, 0), abs=0.02)
    assert painted_as(why, place, 100, 117) == painted_as(why, place, 145, 80) == "ignored"


@pytest.mark.parametrize(("angle", "mirrored"), [(90, False), (-35, False), (150, True)])
def test_the_colours_lie_on_a_turned_match_as_it_stands_far_into_a_page(model, angle, mirrored):
    # An E is its own mirror image, turned, so only the place of the gap tells them apart.
    centre, pose = 700 + 500j, {"angle": angle, "scale": 1.15, "mirrored": mirrored}
    found = model.detect(posed(drawn(*E), (640, 840), centre, **pose))[0]
    why = model.explain(posed(drawn(STEM, TOP, MIDDLE), (640, 840), centre, **pose), found)
    along = -10 if mirrored else 10
    top, foot = centre + 1.15 * np.exp(-1j * np.radians(angle)) * (along + np.array([-34j, 34j]))
    assert painted_as(why, found, top.real, top.imag) == "matched"
    assert painted_as(why, found, foot.real, foot.imag) == "missing"


def test_light_ink_on_a_dark_ground_is_explained_alike(place):
    model = partwise.learn({"E": [255 - cropped(*E)]})
    why = model.explain(255 - drawn(STEM, TOP, MIDDLE), place)
    assert [painted_as(why, place, 105, y) for y in (66, 85, 134)] == [
        "matched",
        "paper",
        "missing",
    ]


def test_a_class_of_two_styles_is_explained_by_the_nearer(place):
    closed = [*E, [(124, 66), (124, 134)]]
    model = partwise.learn({"E": [cropped(*E), cropped(*closed)]}, shape="rigid")
    for strokes in (E, closed):
        assert shares(model.explain(drawn(*strokes), place)) == pytest.approx((1, 0, 0), abs=0.02)


def test_what_lies_outside_the_image_is_not_missing(model, place):
    assert model.explain(drawn(*E)[:120], place).missing < 0.03


def test_a_deformable_class_excuses_a_bend_but_not_a_lost_stroke():
    model = partwise.load(SAVED / "learned-1.partwise")
    assert not model._data.classes[0].rigid
    sheet = grid(["valve"], wobble=0.03)
    [found] = model.detect(sheet.pixels)
    assert model.explain(sheet.pixels, found).matched > 0.9
    left, top, right, bottom = found.xyxy
    sheet.cover(((left + right) / 2, top - 5, right + 5, bottom + 5))
    assert model.explain(sheet.pixels, found).missing == pytest.approx(0.45, abs=0.12)


def test_a_photograph_lacks_the_edges_that_are_covered():
    scene = photographs.Photograph(200, 200).put(100, 100, 64).pixels
    model = partwise.learn({"jug": [scene[68:132, 62:138]]})
    found = model.detect(scene)[0]
    assert model.explain(scene // 2 + 60, found).matched > 0.95
    scene[:, 100:] = 128
    why = model.explain(scene, found)
    assert why.missing == pytest.approx(0.5, abs=0.15)
    picture = np.array(why.picture)[: why.picture.width]
    columns = np.nonzero((picture == ImageColor.getrgb(COLOURS["missing"])).all(axis=2))[1]
    assert np.mean(columns > why.picture.width / 2) > 0.95


@pytest.mark.parametrize("scene", WITH_EXAMPLES, ids=lambda each: each.name)
def test_a_saved_model_explains_its_best_match_better_than_blank_paper(scene):
    model, pixels = partwise.load(scene.model_file), scene.pixels()
    found = model.detect(pixels, threshold=0)
    blank = model.explain(np.full_like(pixels, 255), found[0])
    assert model.explain(pixels, found[0]).matched > 0.6 and blank.matched < 0.05
    assert all(np.isfinite(shares(model.explain(pixels, each))).all() for each in found[-5:])


def test_what_cannot_be_explained_is_refused_with_the_cause(model, place):
    image = drawn(*E)
    with pytest.raises(partwise.PartwiseError, match=r"found\[0\], not a Detections"):
        model.explain(image, model.detect(image))
    with pytest.raises(partwise.PartwiseError, match="no class 'F'"):
        model.explain(image, replace(place, label="F"))
    with pytest.raises(partwise.PartwiseError, match="outside the image, which is 40 x 50 px"):
        model.explain(image[:50, :40], place)
    built, letter = partwise.load(SAVED / "built-2.partwise"), page(9, 9, *written(TEE, 2, 1))
    with pytest.raises(partwise.PartwiseError, match="only learned and discovered classes"):
        built.explain(letter, built.detect(letter)[0])
