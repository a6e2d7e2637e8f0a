"""`find PAGE --box`, and a whole page given without it."""

import numpy as np
import pytest
from PIL import Image

from tests.drawing import grid
from tests.lights import LAMPS

FIRST, SECOND = grid(["cross", "F", "cross"]), grid(["F", "circle", "F"])


@pytest.fixture(autouse=True)
def plans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (Image.fromarray(each.pixels) for each in (FIRST, SECOND))
    first.save("plans.pdf", save_all=True, append_images=[second], resolution=100, quality=95)
    first.save("first.png")


def test_a_box_on_a_page_is_found_in_all_of_its_file_at_one_resolution(run):
    box = ", ".join(f"{2 * each:.1f}" for each in SECOND.truth[0][1])
    ran = run("find", "plans.pdf", "--box", box, "--page", 2, "--dpi", 200, "--threshold", 0.9)
    found = sorted((row["page"], *row["bbox"][:2]) for row in ran.records())
    truth = (1, FIRST.truth[1][1]), (2, SECOND.truth[0][1]), (2, SECOND.truth[2][1])
    np.testing.assert_allclose(found, [(n, 2 * x, 2 * y) for n, (x, y, *_) in truth], atol=4)
    assert {row["label"] for row in ran.records()} == {"plans"}


def test_only_the_inputs_are_searched_if_there_are_any_and_in_colour(run):
    LAMPS.save("lamps.png")
    LAMPS.save("panel.pdf")
    LAMPS.convert("L").save("grey.png")
    ran = run("find", "lamps.png", "panel.pdf", "grey.png", "--box", "20 20 60 60", "--color")
    found = sorted((row["file_name"], row["bbox"][0] // 80) for row in ran.records())
    assert found == [("panel.pdf", 0), ("panel.pdf", 4)]
    assert "warning: grey.png has no colour" in ran.err and ran.status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("first.png --box 300,0,340,40", "300,0,340,40 lies outside first.png, which is 276 x 92"),
        ("first.png --box 60,60,40,40", "--box 60,60,40,40 is empty"),
        ("first.png --box 0,0,9,9", "the box 0,0,9,9 of first.png is blank"),
        ("first.png --box 40,20,41,70", "the box 40,20,41,70 of first.png is 1 x 50 px"),
        ("first.png --box 20,20,70,70 --page 2", "no page 2 in first.png, which has only page 1"),
        ("plans.pdf --box 20,20,70,70 --page 0", "no page 0 in plans.pdf, which has pages 1 to 2"),
        (
            "first.png first.png --page 2",
            "there is no --box; to search only that page, give --pages",
        ),
        (". first.png --box 20,20,70,70", ". is a folder"),
        ("absent.png first.png --box 20,20,70,70", "cannot read absent.png"),
        ("first.png --box 20,20,70,70 --threshold valve=0.8", "no such class; there is 'first'"),
        ("plans.pdf first.png", "plans.pdf is a PDF, and not a crop of one shape"),
        ("plans.pdf", "partwise find PAGE --box LEFT,TOP,RIGHT,BOTTOM"),
    ],
)
def test_a_bad_example_is_named_with_its_cause(run, arguments, cause):
    run("find", *arguments.split()).assert_refused(cause)


def test_a_crop_needs_an_input(run):
    ran = run("find", "first.png")
    assert ran.status == 2 and "give the images to search, or --box" in ran.err


def test_a_whole_page_is_refused_with_a_pointer_to_box(run):
    Image.fromarray(np.tile(FIRST.pixels, (8, 5))).save("sheet.png")
    run("find", "sheet.png", "first.png").assert_refused("sheet.png is a whole page", "--box")
