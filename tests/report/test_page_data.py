"""The tables and tiles from which the report's page draws."""

import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise._io.batches import Source
from partwise._report import matches, tiles
from partwise._report.parses import parse_table
from partwise._report.steps import score_text
from partwise.compose import Part, build
from tests.drawing import Sheet, crop


def trees_of(table, origins):
    """Nested (part, x, y, evidence, visible, children), read a row at a time."""
    names = "part", "x", "y", "evidence", "visible", "children"
    columns = (np.frombuffer(base64.b64decode(table[k][1]), f"<{table[k][0]}") for k in names)
    rows = zip(*(each.tolist() for each in columns), strict=True)
    trees = []
    queue = [(trees, origin) for origin in origins]
    for (siblings, (left, top)), row in zip(queue, rows, strict=True):
        part, x, y, evidence, seen, count = row
        place = left + x / 10, top + y / 10
        siblings.append((table["names"][part], *place, evidence / 10, seen, []))
        queue += [(siblings[-1][-1], (left, top))] * count
    return trees


def assert_same(tree, parse, label):
    part, x, y, evidence, visible, children = tree
    while part == "":
        [(part, x, y, _, visible, children)] = children
    assert (part or label, visible) == (parse.part, parse.visible)
    assert (x, y, evidence) == pytest.approx((*parse.xy, parse.evidence), abs=0.051)
    for ours, theirs in zip(children, parse.children, strict=True):
        assert_same(ours, theirs, label)


def assert_tabled(found):
    assert len(found) > 1
    origins = found.xyxy[:, :2].astype(int)
    for tree, each in zip(trees_of(parse_table(found, origins), origins), found, strict=True):
        assert_same(tree, each.parse, each.label)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"level": 0, "max_count": 50}, {"level": 2}])
def test_the_table_has_the_parses_of_a_learned_model_in_any_pose_and_tile(options):
    model = partwise.learn({each: [crop(each)] for each in ("flag", "E")}, mirror=True)
    sheet = Sheet(2400, 130).put("flag", 12, 60).put("mirrored flag", 900, 60).put("E", 2300, 60)
    sheet.cover((2300, 30, 2330, 50))
    assert_tabled(model.detect(sheet.pixels, threshold=0.001, **options))


def test_the_table_has_the_parses_of_a_hand_built_model():
    leaves = {"full": np.ones((4, 4)), "top": np.repeat([[1] * 4, [0] * 4], 2, axis=0)}
    pair = Part("pair", [("full", (0, 0)), ("top", (4, 0))], spread=0.5)
    whole = Part("whole", [("pair", (0, 0)), ("pair", (0, 8))], spread=0.5)
    model = build(leaves, [pair, whole], stride=1)
    image = (np.random.default_rng(0).random((60, 90)) > 0.5).astype(np.uint8) * 255
    assert_tabled(model.detect(image, threshold=0))


def picture(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("L"))


@pytest.fixture
def plan():
    grey = np.full((600, 4500), 255, np.uint8)
    grey[100:110, 3000:3001] = 0
    return grey


def test_a_large_plan_keeps_each_of_its_pixels(plan):
    made = tiles.tiled(plan, np.zeros((0, 3), int))
    assert made["halvings"] == 2 and list(made["tiles"]) == ["2 0 0", "2 1 0", "2 2 0"]
    assert [len(each) for each in made["spare"]] == [5, 18]
    assert (picture(made["spare"][1]["0 5 0"]) == plan[:514, 2560:3074]).all()


def test_without_room_only_the_tiles_under_the_close_ups_are_sharp(plan, monkeypatch):
    monkeypatch.setattr(tiles, "MAX_SPARE_BYTES", 100)
    made = tiles.tiled(plan, np.array([[-10, -10, 40], [3050, 80, 60], [4000, 300, 120]]))
    sharp = sorted(key for key in made["tiles"] if key[0] != "2")
    assert sharp == ["0 0 0", "0 5 0", "0 6 0", "1 3 0", "1 4 0"] and made["spare"] == []


def test_a_photograph_keeps_its_fine_shades():
    grey = (np.arange(200) / 4 + np.random.default_rng(0).normal(90, 1, (50, 200))).astype(np.uint8)
    [url] = tiles.tiled(grey, np.zeros((0, 3), int))["tiles"].values()
    assert np.abs(picture(url) - grey.astype(int)).mean() < 1.5


def test_a_large_run_gives_up_sharpness_before_it_gives_up_images(monkeypatch):
    sizes = [matches._Size(100, [10, 50]), matches._Size(100, [40, 200]), matches._Size(100, [])]
    kept = {}
    for most in (550, 549, 350, 300, 299):
        monkeypatch.setattr(matches, "MAX_BYTES", most)
        kept[most] = matches._within_budget(sizes)
    assert [list(kept[most].values()) for most in (550, 549, 350, 300)] == [
        [2, 2, 0],
        [2, 1, 0],
        [1, 1, 0],
        [0, 0, 0],
    ]
    assert len(kept[299]) == 2


@pytest.mark.parametrize("count", [1, 7, 5000])
def test_a_run_of_any_length_has_the_same_allowance_of_ink(count):
    shares = matches.choose_pictured([Source(1, "a.png", Path("a.png"))] * count)
    explained = [each for _, each in shares]
    assert sum(explained) == matches.EXPLAINED and max(explained) - min(explained) <= 1


def test_a_score_reads_as_the_highest_threshold_that_shows_it():
    texts = [f"{n // 100}.{n % 100:02}" for n in range(101)]
    assert [score_text(float(each)) for each in texts] == texts
    assert [score_text(np.nextafter(float(each), 0)) for each in texts[1:]] == texts[:-1]
