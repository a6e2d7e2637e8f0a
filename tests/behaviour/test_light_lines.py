"""White lines on transparent, as pages and as crops."""

import numpy as np
import pytest

import partwise
from tests.drawing import crop, grid

SHEET = grid(["valve", "circle", "valve", "E"])
VALVES = np.array([box for label, box in SHEET.truth if label == "valve"])


def white_on_transparent(grey):
    return np.dstack([np.full_like(grey, 255)] * 3 + [255 - grey])


@pytest.mark.slow
@pytest.mark.parametrize("example", [crop("valve"), white_on_transparent(crop("valve"))])
def test_white_lines_on_a_transparent_page_are_found_from_a_dark_crop_or_a_white_one(example):
    model, page = partwise.learn({"valve": [example]}), white_on_transparent(SHEET.pixels)
    found = model.detect(page)
    np.testing.assert_allclose(sorted(found.xyxy.tolist()), VALVES, atol=6)
    taught = model.correct([(page, found[0], True)])
    assert len(taught.detect(page)) == 2


@pytest.mark.slow
def test_a_white_crop_on_transparent_is_still_found_on_a_dark_page():
    model = partwise.learn({"valve": [white_on_transparent(crop("valve"))]})
    found = model.detect(255 - SHEET.pixels)
    np.testing.assert_allclose(sorted(found.xyxy.tolist()), VALVES, atol=6)


@pytest.mark.slow
def test_a_white_crop_with_a_coloured_badge_is_found_on_a_dark_page():
    icon = white_on_transparent(crop("valve"))
    icon[:4, 28:32] = 0, 255, 255, 255
    found = partwise.learn({"valve": [icon]}).detect(255 - SHEET.pixels)
    np.testing.assert_allclose(sorted(found.xyxy.tolist()), VALVES, atol=6)


@pytest.mark.slow
def test_white_lines_on_transparent_are_classified_by_a_model_of_light_shapes():
    shapes = {label: crop(label) for label in ("valve", "circle", "E")}
    model = partwise.learn({label: [255 - each] for label, each in shapes.items()})
    named = model.classify(list(map(white_on_transparent, shapes.values())))
    assert [(each.label, each.confidence > 0.99) for each in named] == [(e, True) for e in shapes]
    assert model.classify(white_on_transparent(shapes["E"])).label == "E"


@pytest.mark.slow
@pytest.mark.parametrize("ink", [0, 200])
def test_silver_lines_on_a_transparent_page_are_found_from_a_black_crop_or_a_silver_one(ink):
    page = white_on_transparent(SHEET.pixels)
    page[:, :, :3] = 200
    example = np.interp(crop("valve"), (0, 255), (ink, 255)).astype(np.uint8)
    found = partwise.learn({"valve": [example]}).detect(page)
    np.testing.assert_allclose(sorted(found.xyxy.tolist()), VALVES, atol=6)
