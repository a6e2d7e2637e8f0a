from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageColor

from partwise import Parse
from partwise._report.canvas import TEXT, Canvas, colour
from partwise._report.overview import draw_boxes, overview
from partwise._report.trees import draw_parse_on_ink, nodes

WHITE = (255, 255, 255)
PAPER = Image.new("L", (100, 100), 255)


def part(name, xy, *children, visible=True):
    return Parse(name, xy, 1.0, visible, children)


TREE = part(
    "valve",
    (50, 50),
    part("1:0", (30, 50), part("0:0", (30, 30)), part("0:1", (30, 70)), part("0:2", (20, 50))),
    part("1:1", (70, 50), part("0:3", (70, 70)), visible=False),
)


def detection(xyxy=(10, 10, 90, 90), label="valve"):
    return SimpleNamespace(label=label, xyxy=xyxy, confidence=0.9, parse=TREE)


def has_colour(picture, ink):
    return (np.asarray(picture) == ImageColor.getrgb(ink)).all(axis=2).any()


def test_a_diagram_spaces_leaves_evenly_and_gives_each_branch_a_colour():
    laid_out = [(node.parse.part, node.depth, node.across, node.colour) for node in nodes(TREE)]
    assert laid_out == [
        ("valve", 0, 4 / 8, TEXT),
        ("1:0", 1, 3 / 8, colour(0)),
        ("0:0", 2, 1 / 8, colour(0)),
        ("0:1", 2, 3 / 8, colour(0)),
        ("0:2", 2, 5 / 8, colour(0)),
        ("1:1", 1, 7 / 8, colour(1)),
        ("0:3", 2, 7 / 8, colour(1)),
    ]


def test_a_box_lies_where_its_detection_does():
    canvas = Canvas(240, 240)
    draw_boxes(canvas, (10, 30), 2, PAPER, [detection((20, 40, 60, 70))], {"valve": "#ff0000"})
    picture = canvas.finished()
    edges = (50, 140), (129, 140), (90, 110), (90, 169)
    assert {picture.getpixel(each) for each in edges} == {(255, 0, 0)}
    assert {picture.getpixel(each) for each in [(90, 140), (47, 140), (90, 173)]} == {WHITE}


def test_parts_are_drawn_where_they_were_found_and_hidden_ones_are_hollow():
    canvas = Canvas(200, 200)
    draw_parse_on_ink(canvas, (0, 0), 200, PAPER, detection())  # all of the image, doubled
    picture = canvas.finished()
    assert picture.getpixel((100, 100)) == ImageColor.getrgb(TEXT)
    assert picture.getpixel((60, 60)) == ImageColor.getrgb(colour(0))
    assert picture.getpixel((140, 140)) == ImageColor.getrgb(colour(1))
    assert picture.getpixel((140, 100)) == WHITE


def test_ink_takes_the_colour_of_its_part_but_only_within_the_box():
    image = PAPER.copy()
    image.paste(0, (0, 80, 100, 86))
    canvas = Canvas(200, 200)
    draw_parse_on_ink(canvas, (0, 0), 200, image, detection())
    outside, left, right = (canvas.finished().getpixel((x, 166)) for x in (8, 60, 140))
    assert (np.argmax(left), np.argmax(right)) == (2, 0)  # blue, then orange
    assert np.ptp(outside) < 12


@pytest.mark.parametrize("found", [[], [detection((0, 0, 12, 9), "two\nlines 弁")]])
def test_an_overview_shows_a_tree_only_for_what_was_found(found):
    picture = overview({"two\nlines 弁": [PAPER]}, Image.new("L", (400, 60), 255), found)
    assert has_colour(picture, colour(0))
    assert has_colour(picture, colour(1)) == bool(found)
