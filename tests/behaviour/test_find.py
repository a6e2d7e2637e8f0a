"""`partwise.find`, and cutting detections."""

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise import PartwiseError
from tests.behaviour.expectations import assert_finds, assert_same
from tests.drawing import crop, grid
from tests.lights import LAMPS

SHEET = grid(["flag", "cross", "flag", "flag"])


@pytest.fixture
def found(rigid_symbols, page):
    return rigid_symbols.detect(page.pixels)


def test_find_is_learn_and_detect_with_the_options_of_each(tmp_path):
    Image.fromarray(crop("flag")).save(file := tmp_path / "my flag.png")
    turned = np.rot90(SHEET.pixels)
    found = partwise.find(file, turned, quarter_turns=True, seed=3, max_count=2, threshold=0.6)
    model = partwise.learn({"my flag": [file]}, quarter_turns=True, seed=3)
    assert_same(found, model.detect(turned), 2)
    assert found.angle.tolist() == [90, 90]


def test_find_takes_a_box_on_a_page():
    found = partwise.find(SHEET.pixels, SHEET.pixels, box=SHEET.truth[0][1])
    assert_finds(found, [("example", box) for label, box in SHEET.truth if label == "flag"], 0.8)


def test_a_whole_page_is_no_example():
    sheet = np.tile(SHEET.pixels, (8, 4))
    with pytest.raises(PartwiseError, match=r"image 1 of class 'example' is a whole page.*--box"):
        partwise.find(sheet, sheet)
    with pytest.raises(PartwiseError, match="whole page of 1472 x 736 px"):
        partwise.learn({"flag": [crop("flag"), sheet]})


@pytest.mark.parametrize(
    ("index", "rows"),
    [
        (slice(2), [0, 1]),
        (slice(None, None, -6), [13, 7, 1]),
        ([2, 0, -1], [2, 0, 13]),
        ((1, 3), [1, 3]),
        (np.arange(14) % 5 == 4, [4, 9]),
        ([n == 6 for n in range(14)], [6]),
        ([], []),
    ],
)
def test_some_detections_are_detections_again(found, index, rows):
    some = found[index]
    assert isinstance(some, partwise.Detections) and some.xyxy.shape == (len(rows), 4)
    for mine, row in zip(some, rows, strict=True):
        assert repr(mine) == repr(found[np.int64(row)]) and mine.parse == found[row].parse
    assert some.to_supervision().class_id.tolist() == found.to_supervision().class_id[rows].tolist()


@pytest.mark.parametrize("index", [14, [0, 14], [True, False]])
def test_an_index_must_fit(found, index):
    with pytest.raises(IndexError):
        found[index]


def test_classes_without_their_own_threshold_keep_the_default(rigid_symbols, page):
    ranked = rigid_symbols.detect(page.pixels, threshold=0)
    kept = [e.label == "L" or (e.label != "E" and e.confidence >= 0.5) for e in ranked]
    found = rigid_symbols.detect(page.pixels, threshold={"L": 0, "E": 1})
    assert_same(found, ranked[kept])
    assert found.labels.count("L") > 2 and "E" not in found.labels


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threshold": {"G": 0.5}}, "a threshold for 'G', but no such class"),
        ({"threshold": {"E": "high"}}, "the threshold for 'E' must be from 0 to 1, not 'high'"),
        ({"max_count": 2.5}, "max_count must be a whole number from 1 up, not 2.5"),
    ],
)
def test_a_bad_cut_is_refused(rigid_symbols, page, options, cause):
    with pytest.raises(PartwiseError, match=cause):
        rigid_symbols.detect(page.pixels, **options)


def test_pages_can_be_read_in_colour(tmp_path):
    LAMPS.save(tmp_path / "a.tif", save_all=True, append_images=[LAMPS.convert("L")])
    coloured, grey = partwise.read_pages(tmp_path / "a.tif", color=True)
    np.testing.assert_allclose(coloured, np.array(LAMPS, int), atol=4)
    np.testing.assert_array_equal(grey, LAMPS.convert("L").convert("RGB"))
