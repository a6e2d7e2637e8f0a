import re

import numpy as np
import pytest

import partwise
from partwise import PartwiseError
from partwise._pipeline.detect import Pipeline, pyramid_for, tiles_of
from partwise._pipeline.region import searched_near
from partwise._search import tiles
from partwise._search.candidates import Candidates
from tests.behaviour.expectations import assert_same
from tests.drawing import grid
from tests.io.model_files import SAVED
from tests.io.recordings import SCENES

KINDS = "built", "cnn", "discovered", "mixed", "posed", "turned"


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "TILE", 40)


def within(found, region):
    left, top, right, bottom = region
    centres = (((e.xyxy[0] + e.xyxy[2]) / 2, (e.xyxy[1] + e.xyxy[3]) / 2) for e in found)
    return found[[left <= x < right and top <= y < bottom for x, y in centres]]


@pytest.mark.parametrize("threshold", [0, 0.5])
@pytest.mark.parametrize("kind", KINDS)
def test_a_region_only_cuts_the_list(kind, threshold):
    model = partwise.load(SAVED / f"{kind}-2.partwise")
    page = np.tile(next(e for e in SCENES if e.model == f"{kind}-2").pixels(), (1, 2))
    options = {"threshold": threshold, "mirror": kind in ("cnn", "posed")}
    everything = model.detect(page, **options)
    # Its edges pass through the best detection, just beyond the centre.
    region = -5, -5, *(everything.xyxy[0, :2] + everything.xyxy[0, 2:]) / 2 + 0.5
    expected = within(everything, region)
    assert len(expected) < len(everything)
    assert_same(model.detect(page, region=region, **options), expected)


@pytest.mark.parametrize(("side", "exact"), [(1500, True), (9000, False)])
def test_a_small_region_takes_a_small_share_of_the_work(side, exact, monkeypatch):
    model, page = partwise.load(SAVED / "mixed-2.partwise"), np.full((side, side), 255, np.uint8)
    page[700:792, 700:792] = grid(["cross"]).pixels
    searched, scored = [], Pipeline.scored
    monkeypatch.setattr(Pipeline, "scored", lambda *a: searched.append(a) or scored(*a))
    assert model.detect(page, region=(700, 700, 800, 800), exact=exact).labels == ["cross"]
    near = len(searched)
    model.detect(page, exact=exact)
    assert near < (len(searched) - near) / 4


def test_a_chain_of_overlapping_candidates_is_followed_as_far_as_it_goes():
    detector = partwise.load(SAVED / "mixed-2.partwise")._data
    searches = Pipeline(detector).searches[:1]
    image = pyramid_for(np.zeros((40, 6000), np.uint8), searches)
    work = tiles_of(image, searches)
    lefts = np.r_[0:3000:20, 3200:6000:20]
    boxes = np.column_stack([lefts, 0 * lefts, lefts + 40, 0 * lefts + 40.0])
    shares = {id(t): boxes[lefts * len(work) // 6000 == n] for n, t in enumerate(work)}

    def search(some):
        return [Candidates.upright(shares[id(tile)], 0, 0) for tile in some]

    found = searched_near((0, 0, 50, 40), image, work, search)
    assert 3000 < Candidates.concatenate(found).xyxy.max() < 4000


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ((50, 60, 20, 30), "the region 50,60,20,30 is empty"),
        ((0, 100, 50, 150), "the region 0,100,50,150 lies outside the image, which is 200 x 100"),
        ((0, 0, 50), "four numbers: left, top, right, bottom; not (0, 0, 50)"),
        ((0, 0, 50, np.nan), "four numbers"),
        ("1234", "four numbers"),
    ],
)
def test_a_bad_region_is_refused(region, message):
    with pytest.raises(PartwiseError, match=re.escape(message)):
        partwise.load(SAVED / "mixed-2.partwise").detect(np.zeros((100, 200)), region=region)
