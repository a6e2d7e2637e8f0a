"""Marks teach a rigid class at once, and go on holding."""

import json

import numpy as np
import pytest
from PIL import Image

import partwise
from tests.behaviour.expectations import assert_finds, assert_same
from tests.figures import (
    AMPLIFIER,
    BRACKET,
    HOOK,
    METER,
    TANK,
    Page,
    corners,
    disc,
    figure,
    line,
    loop,
    photographed,
    ring,
)

# A mark that does not hold is a failure, except where a test expects the warning.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

BOX = figure(44, 44, loop(*corners(40, 40)), ring(9))
# One crop cannot rule this out: it may be an instance with a label.
LETTERED = BOX.plus(line(-16 - 15j, -16 - 11j, width=1.5), line(-11 - 15j, -11 - 11j, width=1.5))
OTHER_STYLE = figure(44, 44, ring(20), disc(7), line(-20, 20))


def learned(shape=BOX, **options):
    return partwise.learn({"example": [shape.crop(4)]}, **options)


@pytest.fixture
def mark(tmp_path):
    """Corrects a model by (page, the number of a figure on it, whether it is an instance)."""

    def mark(model, *marks):
        records = []
        for page, number, right in marks:
            Image.fromarray(page.pixels).save(path := tmp_path / f"{id(page)}.png")
            left, top, *end = page.box(number, 4)
            box = [left, top, end[0] - left, end[1] - top]
            records.append(
                {"file_name": str(path), "label": "example", "bbox": box, "correct": right}
            )
        (tmp_path / "marks.json").write_text(json.dumps(records))
        return model.correct(tmp_path / "marks.json")

    return mark


def two_rows(first, second, label="example"):
    return Page(320, 200).row([first] * 3, 50).row([second] * 3, 150, label=label)


def assert_counts(model, page, labels=("example",)):
    assert_finds(model.detect(page.pixels), [each for each in page.truth if each[0] in labels])


def assert_fooled(model, page):
    assert len(model.detect(page.pixels)) == len(page.placed), "the test needs a closer look-alike"


@pytest.mark.parametrize("style", [OTHER_STYLE, AMPLIFIER], ids=["akin", "unlike"])
def test_a_right_mark_on_a_second_style_finds_the_others_of_both(style, mark):
    model, page = learned(), two_rows(BOX, style)
    assert len(model.detect(page.pixels)) == 3
    assert_counts(mark(model, (page, 3, True)), page)


def test_a_second_style_is_found_at_other_angles_than_its_mark(mark):
    marked, page = two_rows(BOX, METER), Page(420, 120)
    for n, angle in enumerate((20, 90, -135, 180)):
        page.put(METER, 60 + 100 * n + 60j, angle)
    assert_counts(mark(learned(rotate=180), (marked, 3, True)), page)


@pytest.mark.parametrize(
    ("shape", "scale"),
    [(BOX.toned(200), 1), (BOX, 1.6), (BOX._replace(layers=BOX.layers[:1]), 1)],
    ids=["faded", "too large", "incomplete"],
)
def test_a_right_mark_on_a_missed_place_finds_those_like_it(shape, scale, mark):
    model, page = learned(), Page(320, 200).row([BOX] * 3, 50).row([shape] * 3, 150, scale=scale)
    assert len(model.detect(page.pixels)) == 3
    assert_counts(mark(model, (page, 4, True)), page)


def test_a_right_mark_lets_no_other_symbol_in(mark):
    model = mark(learned(), (two_rows(BOX, OTHER_STYLE), 3, True))
    others = [METER, TANK, figure(44, 44, ring(20))]
    assert_counts(model, Page(420, 200).row([BOX, OTHER_STYLE], 50).row(others, 150, label=None))


@pytest.mark.parametrize(
    ("shape", "scale"),
    [(LETTERED, 1), (BOX.toned(90), 1), (BOX, 0.86)],
    ids=["lettered", "greyer", "smaller"],
)
def test_a_wrong_mark_rejects_its_look_alikes_elsewhere_and_keeps_the_true_ones(shape, scale, mark):
    marked = Page(120, 120).put(shape, 60.4 + 59.8j, scale=scale)
    page = Page(320, 200).row([BOX] * 3, 50).row([shape] * 3, 150, scale=scale, label="other")
    assert_fooled(model := learned(), page)
    assert_counts(mark(model, (marked, 0, False)), page)


@pytest.mark.parametrize("first", [0, 90, 37])
def test_a_wrong_mark_holds_at_every_pose_that_the_example_s_symmetry_allows(first):
    page = Page(620, 300)
    for n, angle in enumerate((0, 90, 180, -90, 25, -110)):
        page.put(BOX, 60 + 100 * n + 50j, angle)
        for flip in (False, True):
            page.put(LETTERED, 60.3 + 100 * n + 150j + 100j * flip, angle, 1, flip, "other")
    model = learned(rotate=180, mirror=True)
    marked = Page(120, 120).put(LETTERED, 60 + 60j, first).pixels
    [wrong] = model.detect(marked)
    assert_counts(model.correct([(marked, wrong, False)]), page)


def test_a_wrong_mark_on_a_crossed_look_alike_does_not_reject_crossed_instances(mark):
    page = two_rows(BOX, LETTERED, "other").rule(74, 74 + 200j)
    assert_counts(mark(learned(), (page, 3, False)), page)


def test_a_wrong_mark_on_blank_paper_or_another_symbol_costs_nothing(mark):
    page = Page(320, 200).row([BOX] * 3, 50).row([figure(44, 44), METER], 150, label="other")
    assert_counts(mark(learned(), (page, 3, False), (page, 4, False)), page)


@pytest.fixture
def taught(mark):
    """A model with a mark of each kind, and a page that needs both."""
    page = Page(320, 300).row([BOX] * 3, 50).row([OTHER_STYLE] * 3, 150)
    page.row([LETTERED] * 3, 250, label="other")
    return mark(learned(), (page, 3, True), (page, 6, False)), page


def test_marks_hold_after_saving_and_loading(taught, tmp_path):
    model, page = taught
    model.save(tmp_path / "model")
    loaded = partwise.load(tmp_path / "model")
    assert_counts(loaded, page)
    assert_same(loaded.detect(page.pixels), model.detect(page.pixels))


def test_marks_hold_after_a_second_correction(taught, mark):
    model, page = taught
    more = two_rows(BOX, AMPLIFIER)
    model = mark(model, (more, 3, True))
    assert_counts(model, page)
    assert_counts(model, more)


def test_marks_hold_in_a_wider_search(taught):
    model, page = taught
    assert_finds(model.detect(page.pixels, rotate=180, mirror=True), page.truth[:6])


@pytest.mark.parametrize(
    "more", [{"hook": [HOOK.crop(2)]}, {"example": [BOX.crop(3)]}], ids=["a class", "an example"]
)
def test_marks_hold_after_adding(taught, more):
    model, page = taught
    assert_counts(partwise.learn(more, add_to=model), page)


def test_a_mark_that_is_flipped_is_forgotten(taught, mark):
    model, page = taught
    found = mark(model, (page, 3, False), (page, 6, True)).detect(page.pixels)
    assert_finds(found, [("example", box) for _, box in page.truth[:3] + page.truth[6:]])


def test_correcting_leaves_the_first_model_as_it_was(mark):
    model, page = learned(), two_rows(BOX, LETTERED, "other")
    before = model.detect(page.pixels)
    mark(model, (page, 3, False))
    assert_same(model.detect(page.pixels), before)


def test_a_wrong_mark_on_an_exact_copy_is_reported_and_spoils_nothing(mark):
    page = two_rows(BOX, BOX)
    with pytest.warns(UserWarning, match="record 2 .* does not hold: .*too like") as caught:
        model = mark(learned(), (page, 0, True), (page, 4, False))
    assert len(caught) == 1
    assert_counts(model, page)


def test_of_two_marks_that_contradict_each_other_one_is_reported(mark):
    page = two_rows(BOX, OTHER_STYLE)
    with pytest.warns(UserWarning, match="does not hold") as caught:
        model = mark(learned(), (page, 3, True), (page, 4, False))
    found = len(model.detect(page.pixels))
    assert len(caught) == 1
    assert (found, str(caught[0].message)[:8]) in [(6, "record 2"), (3, "record 1")]


def test_a_right_mark_on_another_class_s_instance_holds_or_names_that_class(mark, recwarn):
    page = two_rows(BOX, METER)
    model = partwise.learn({"example": [BOX.crop(4)], "meter": [METER.crop(4)]})
    found = mark(model, (page, 3, True)).detect(page.pixels, region=page.box(3))
    told = ["'meter'" in str(each.message) for each in recwarn]
    assert (found.labels, told) in [(["example"], []), (["meter"], [True])]


def test_a_right_mark_with_a_sloppy_box_does_not_move_the_others(mark):
    page, sloppy = two_rows(BOX, BOX), two_rows(BOX, BOX)
    sloppy.placed[0] = sloppy.placed[0]._replace(xyxy=np.add(page.box(0), (1, -4, 5, 2)))
    found = mark(learned(), (sloppy, 0, True)).detect(page.pixels)
    assert_finds(found, [("example", page.box(n, 4)) for n in range(6)], 0.95)


def test_marks_hold_on_a_photograph_for_parts_at_other_angles():
    """The look-alike has a chip out of its edge."""
    chipped, page = BRACKET.plus(disc(5, 5 - 28j), tone=200), Page(440, 300, 200)
    for n, angle in enumerate((0, 33, -71, 128, -160, 90)):
        shape, label = (chipped, "other") if n >= 3 else (BRACKET, "example")
        page.put(shape, 80 + 140.3 * (n % 3) + 80j + 140.4j * (n // 3), angle, label=label)
    model = partwise.learn({"example": [photographed(page).cut(0, 5)]}, rotate=180)
    [wrong] = model.detect(page.pixels, 1e-4, region=page.box(3, -30), max_count=1)
    assert_counts(model.correct([(page.pixels, wrong, False)]), page)


def test_a_wrong_mark_holds_in_a_poor_scan_and_keeps_the_true_ones(mark):
    page = photographed(Page(620, 200).row([BOX] * 6, 50).row([LETTERED] * 6, 150, label="other"))
    model = partwise.learn({"example": [page.cut(0, 4)]})
    assert_counts(mark(model, (page, 8, False)), page)
