"""A new mark replaces every older one on its place, whichever of the others are styles."""

import json

import pytest
from PIL import Image

import partwise
from tests.behaviour.expectations import assert_finds
from tests.figures import Page, corners, disc, figure, line, loop, ring

BOX = figure(44, 44, loop(*corners(40, 40)), ring(9))
OTHER_STYLE = figure(44, 44, ring(20), disc(7), line(-20, 20))


def test_one_mark_may_replace_two_that_were_made_before_a_style(tmp_path):
    page = Page(320, 200).row([BOX] * 3, 50).row([OTHER_STYLE] * 3, 150, label="example")
    Image.fromarray(page.pixels).save(path := tmp_path / "page.png")

    def marked(model, *marks):
        records = []
        for number, shift, right in marks:
            left, top, *end = page.box(number, 4)
            box = [left + shift, top, end[0] - left, end[1] - top]
            records.append(
                {"file_name": str(path), "label": "example", "bbox": box, "correct": right}
            )
        (tmp_path / "marks.json").write_text(json.dumps(records))
        return model.correct(tmp_path / "marks.json")

    model = partwise.learn({"example": [BOX.crop(4)]})
    # Two boxes beside the second instance, which both overlap it and hardly one another.
    with pytest.warns(UserWarning, match="does not hold"):
        model = marked(model, (1, -13, False), (1, 13, False), (3, 0, True))
    model = marked(model, (1, 0, True))
    assert_finds(model.detect(page.pixels), [("example", *each[1:]) for each in page.truth])
