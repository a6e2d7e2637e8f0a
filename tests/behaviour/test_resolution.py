"""Pages and examples whose files state their resolutions. All shapes are a fifth of an inch."""

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise import Crop, PartwiseError
from partwise._cli.settings import described
from partwise._discovery.mosaic import at_one_resolution
from partwise._io.datasets import pages_of
from partwise._report.summary import settings
from tests.behaviour.expectations import assert_finds, assert_same
from tests.drawing import Sheet, crop, grid

SHAPES = ["valve", "circle", "valve", "flag"]


@pytest.fixture
def saved(tmp_path):
    def save(pixels, dpi):
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.png"
        Image.fromarray(pixels).save(file, **({"dpi": (dpi, dpi)} if dpi else {}))
        return file

    return save


def drawn(dpi, shapes=SHAPES):
    return grid(shapes, size=dpi / 5, wobble=0)


def example(label, dpi):
    return crop(label, dpi / 5, wobble=0)


@pytest.fixture
def valves(saved):
    return partwise.learn({"valve": saved(example("valve", 300), 300)})


def leaves_of(parse):
    return [xy for each in parse.children for xy in leaves_of(each)] or [parse.xy]


@pytest.mark.parametrize("dpi", [150, 200, 600])
def test_a_page_of_another_resolution_gives_results_in_its_own_pixels(valves, saved, dpi):
    sheet = drawn(dpi)
    page = saved(sheet.pixels, dpi)
    found = valves.detect(page)

    assert_finds(found, sheet.truth[::2])
    assert found.scale == pytest.approx(1, abs=0.05)
    for each in found:
        middle = np.reshape(each.xyxy, (2, 2)).mean(axis=0)
        assert np.abs(leaves_of(each.parse) - middle).max() == pytest.approx(dpi / 9, rel=0.3)
        assert valves.explain(page, each).matched > 0.9
    assert_finds(valves.detect(page, region=sheet.truth[2][1]), sheet.truth[2:3])
    evidence = valves.evidence(page, "valve")
    y, x = np.unravel_index(evidence.argmax(), sheet.pixels.shape)
    assert evidence.shape == sheet.pixels.shape
    assert any(a < x < c and b < y < d for _, (a, b, c, d) in sheet.truth[::2])
    parts = valves.detect(page, threshold=0, level=2)
    assert 0.6 < parts.xyxy[:, 2].max() / sheet.pixels.shape[1] <= 1


def test_size_is_compared_on_the_paper(valves, saved):
    sheet = Sheet(500, 220).put("valve", 120, 110, 132, 0).put("valve", 380, 110, 60, 0)
    found = valves.detect(saved(sheet.pixels, 600))
    assert_finds(found, sheet.truth[:1])
    assert found.scale == pytest.approx([1.1], abs=0.03)


@pytest.mark.parametrize("stated", [None, 72, 96, 304, 20, 9000])
def test_no_resolution_a_near_one_or_an_absurd_one_changes_nothing(valves, saved, stated):
    pixels = drawn(300).pixels
    assert_same(valves.detect(saved(pixels, stated), 0), valves.detect(pixels, 0))


def test_a_page_that_would_grow_past_the_limit_is_refused(valves, saved, monkeypatch):
    pixels = drawn(150).pixels
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", str(2 * pixels.size))
    with pytest.raises(PartwiseError, match=r"at the examples' 300 dpi.*PARTWISE_MAX_PIXELS"):
        valves.detect(saved(pixels, 150))


def test_a_crop_that_states_a_false_resolution_is_still_found_and_corrected(valves, saved):
    sheet = drawn(300, ["valve", "valve with a nub", "valve", "flag"])
    page = saved(sheet.pixels, 150)
    found = valves.detect(page)
    nub = found[int(np.argsort(found.xyxy[:, 0])[1])]

    assert len(found) == 3 and found.scale == pytest.approx(1, abs=0.05)
    assert len(valves.detect(page, region=sheet.truth[2][1])) == 1
    assert_finds(valves.correct([(page, nub, False)]).detect(page), sheet.truth[::2])


def test_a_look_alike_at_a_false_resolution_does_not_hide_the_true_copies(valves, saved):
    sheet = Sheet(500, 120).put("valve", 80, 60, 60, 0).put("valve", 220, 60, 60, 0)
    sheet.put("valve with a nub", 400, 60, 40, 0)
    assert len(valves.detect(saved(sheet.pixels[:, 300:], 200))) == 1
    assert_finds(valves.detect(saved(sheet.pixels, 200)), sheet.truth[:2])


@pytest.mark.parametrize("false", [150, 600])
def test_a_boxed_class_is_found_on_a_page_that_states_a_false_resolution(saved, false):
    sheet = drawn(300)
    model = partwise.learn({"valve": Crop(saved(sheet.pixels, 300), sheet.truth[0][1])})
    found = model.detect(page := saved(sheet.pixels, false))
    assert_finds(found, sheet.truth[::2])
    assert_finds(model.correct([(page, found[0], True)]).detect(page), sheet.truth[::2])
    assert not model.detect(saved(drawn(300, ["circle", "flag"]).pixels, false))


def test_a_threshold_does_not_change_which_resolution_is_believed(valves, saved):
    sheet = Sheet(500, 220).put("valve with a nub", 120, 110, 120, 0).put("valve", 380, 110, 60, 0)
    page = saved(sheet.pixels, 600)
    every = valves.detect(page, threshold=0)
    for threshold in (0.5, 0.999, 0.9999):
        assert_same(valves.detect(page, threshold), every[every.confidence >= threshold])


def test_one_page_among_many_can_contradict_the_resolutions_of_all_classes(saved):
    sheet = drawn(300)
    usual, odd = saved(sheet.pixels, 300), saved(sheet.pixels, 240)
    valves = [Crop(page, sheet.truth[0][1]) for page in [usual] * 7 + [odd]]
    model = partwise.learn({"valve": valves, "flag": Crop(odd, sheet.truth[3][1])}, shape="rigid")
    assert [model.settings(each)["dpi"] for each in model.labels] == [None, None]


def test_a_region_does_not_change_which_resolution_is_believed(valves, saved):
    sheet = Sheet(1500, 220).put("valve", 120, 110, 120, 0).put("valve", 1380, 110, 60, 0)
    assert not valves.detect(saved(sheet.pixels, 600), region=(1300, 0, 1500, 220))


def test_classes_of_different_resolutions_keep_them_in_their_file(valves, saved, tmp_path):
    more = {"flag": saved(example("flag", 150), 150), "circle": example("circle", 200)}
    partwise.learn(more, add_to=valves).save(tmp_path / "model")
    model, sheet = partwise.load(tmp_path / "model"), drawn(200)

    assert [model.settings(each)["dpi"] for each in model.labels] == [300, None, 150]
    assert_finds(model.detect(saved(sheet.pixels, 200)), sheet.truth)
    assert "'flag': rigid, from 1 drawing at 150 dpi" in "\n".join(described(settings(model)))


def test_the_examples_of_one_class_are_brought_to_one_resolution(valves, saved):
    crops = [saved(example("valve", dpi), dpi) for dpi in (150, 600)]
    sheet = drawn(200)
    for model in (
        partwise.learn({"valve": crops}),
        partwise.learn({"valve": crops}, add_to=valves),
    ):
        side = model.settings("valve")["dpi"] / 5
        for each in model.examples("valve"):
            assert np.sqrt(each.width * each.height) == pytest.approx(side, rel=0.04)
        assert_finds(model.detect(saved(sheet.pixels, 200)), sheet.truth[::2])


def test_resolutions_that_the_examples_contradict_state_nothing(saved):
    model = partwise.learn({"valve": [saved(example("valve", 300), dpi) for dpi in (150, 300)]})
    assert model.settings("valve")["dpi"] is None
    assert len({each.size for each in model.examples("valve")}) == 1


@pytest.mark.filterwarnings("error")
def test_marks_on_a_page_of_another_resolution_hold_at_every_one(valves, saved):
    shapes = ["valve", "valve with a nub", "valve", "flag"]
    page = saved(drawn(600, shapes).pixels, 600)
    right, wrong, _ = sorted(valves.detect(page), key=lambda each: each.xyxy)
    model = valves.correct([(page, right, True), (page, wrong, False)])

    assert model._data.classes[0].largest == pytest.approx(60, rel=0.04)
    for dpi in (300, 600):
        sheet = drawn(dpi, shapes)
        assert_finds(model.detect(saved(sheet.pixels, dpi)), sheet.truth[::2])


@pytest.mark.slow
def test_a_deformable_class_is_trained_on_pages_of_several_resolutions(saved):
    sheets = {dpi: grid(SHAPES, size=dpi / 5, seed=dpi) for dpi in (200, 400, 300)}
    pages = {dpi: saved(each.pixels, dpi) for dpi, each in sheets.items()}
    crops = [Crop(pages[dpi], sheets[dpi].truth[n][1]) for dpi, n in ((200, 0), (200, 2), (400, 0))]
    model = partwise.learn({"valve": crops}, shape="deformable")

    assert model.settings("valve")["dpi"] == 200
    assert model._data.classes[0].largest == pytest.approx(40, rel=0.04)
    assert_finds(model.detect(pages[300]), sheets[300].truth[::2])
    assert_finds(model.detect(saved(sheets[200].pixels, 600)), sheets[200].truth[::2])


def test_a_pile_of_drawings_is_read_at_its_commonest_resolution(saved):
    files = [saved(drawn(dpi).pixels, dpi) for dpi in (200, 400, 200)]
    pile = at_one_resolution(pages_of([*files, drawn(400).pixels], "the pile"))
    pictures = [each.read() for each in pile]
    assert [each.grey.shape[1] for each in pictures] == pytest.approx([368, 368, 368, 736], abs=1)
    assert [each.dpi for each in pictures[:3]] == pytest.approx([200] * 3, abs=0.1)
