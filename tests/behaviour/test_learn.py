import numpy as np
import pytest
from PIL import Image

import partwise
from partwise import _threads
from tests.behaviour.expectations import assert_finds, assert_same, confidence_at
from tests.drawing import Sheet, crop, grid, write_coco

LOOK_ALIKE = "valve with a stem"


def cut_out(label, hidden):
    """Black ink on a transparent ground, with `hidden` greys under the transparent pixels."""
    opacity = 255 - crop(label)
    grey = np.where(opacity > 0, 0, hidden).astype(np.uint8)
    return np.dstack([grey, grey, grey, opacity])


@pytest.fixture(scope="module")
def one_valve():
    return partwise.learn({"valve": [cut_out("valve", hidden=0)]})


def assert_same_model(model, expected):
    sheet = grid(["valve", LOOK_ALIKE, "cross", "flag"])
    assert_same(model.detect(sheet.pixels, 0), expected.detect(sheet.pixels, 0))


def test_one_example_is_enough(one_valve):
    sheet = grid(["valve", "circle", "valve", "E", "square", "valve", "L", "valve"])
    assert one_valve.labels == ["valve"]
    assert_finds(one_valve.detect(sheet.pixels), [t for t in sheet.truth if t[0] == "valve"])


def test_the_thread_count_does_not_change_what_is_learned(one_valve, set_num_threads):
    set_num_threads(1 if _threads._count > 1 else 3)
    assert_same_model(partwise.learn({"valve": [cut_out("valve", hidden=0)]}), one_valve)


def test_neither_hidden_colours_nor_examples_beyond_the_shots_have_any_effect(one_valve, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=crop("valve").shape)
    (tmp_path / "valve").mkdir()
    Image.fromarray(cut_out("valve", noise)).save(tmp_path / "valve" / "2.png")
    Image.fromarray(crop("flag")).save(tmp_path / "valve" / "10.png")
    assert_same_model(partwise.learn(tmp_path, shots=1), one_valve)


def assert_tells_valves_from_look_alikes(model, naive_model):
    sheet = grid(["valve", LOOK_ALIKE] * 3)
    # Unless the look-alike fools a model that never saw it, there is nothing to show.
    assert confidence_at(naive_model.detect(sheet.pixels), "valve", sheet.truth[1][1]) > 0
    assert_finds(model.detect(sheet.pixels), sheet.truth[::2])


@pytest.mark.slow
def test_what_the_background_shows_is_not_reported(one_valve):
    background = [grid([LOOK_ALIKE] * 12, seed=seed).pixels for seed in range(2)]
    model = partwise.learn({"valve": [crop("valve")]}, background=background)
    assert_tells_valves_from_look_alikes(model, one_valve)


@pytest.mark.slow
def test_what_completely_labelled_pages_leave_unlabelled_is_not_reported(one_valve, tmp_path):
    sheets = [grid(["valve", LOOK_ALIKE, LOOK_ALIKE] * 4, seed=seed) for seed in range(2)]
    path = write_coco(tmp_path, [(sheet, sheet.truth[::3]) for sheet in sheets])
    assert_tells_valves_from_look_alikes(partwise.learn(path, complete=True), one_valve)


@pytest.mark.slow
def test_instances_that_partly_labelled_pages_leave_unlabelled_are_still_found(tmp_path):
    sheets = [grid(["valve", "flag", "circle"] * 8, columns=5, seed=seed) for seed in range(3)]
    model = partwise.learn(write_coco(tmp_path, [(sheet, sheet.truth[:2]) for sheet in sheets]))

    assert model.labels == ["flag", "valve"]
    for sheet in (sheets[0], grid(["flag", "valve", "circle"] * 2)):
        assert_finds(model.detect(sheet.pixels), [t for t in sheet.truth if t[0] != "circle"])


@pytest.fixture(scope="module")
def varied():
    """Mirrored, from flags of 24 to 96 px, and searching down to 0.6 of the smallest."""
    flags = [crop("flag", size, seed=size) for size in (24, 50, 96)]
    return partwise.learn({"flag": flags}, mirror=True, scales=(0.6, 1))


def test_a_model_learned_with_mirror_finds_both_ways_round(varied):
    sheet = grid(["flag", "mirrored flag"] * 2)
    assert_finds(varied.detect(sheet.pixels), [("flag", box) for _, box in sheet.truth])


@pytest.mark.parametrize("size", [24, 35, 70, 96])
def test_objects_are_found_over_the_range_of_sizes_that_the_examples_show(varied, size):
    sheet = grid(["flag"] * 2, size)
    found = varied.detect(sheet.pixels)
    assert_finds(found, sheet.truth)
    np.testing.assert_allclose(found.scale, size / 50, rtol=0.15)


def test_the_scales_given_to_learn_are_the_default_for_detect(varied):
    sheet = grid(["flag"] * 2, 0.6 * 24)
    found = varied.detect(sheet.pixels)
    assert_finds(found, sheet.truth)
    assert_same(found, varied.detect(sheet.pixels, scales=(0.6, 1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shots": 0}, "shots .* 0"),
        ({"shots": 1.5}, "shots .* 1.5"),
        ({"seed": -1}, "seed .* -1"),
        ({"seed": "one"}, "seed .* 'one'"),
        ({"scales": (1.5, 0.5)}, "scales 1.5:0.5"),
        ({"scales": 1}, "scales .* 1"),
        ({"background": []}, "background has no images"),
        ({"background": "nowhere.png"}, "nowhere.png"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused_with_its_value(options, message):
    with pytest.raises(partwise.PartwiseError, match=message):
        partwise.learn({"cross": [crop("cross")]}, **options)


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ((300, 10, 340, 50), r"box \[300, 10, 40, 40\] of .*0\.png lies outside"),
        ((110, 70, 150, 110), r"box \[110, 70, 40, 40\] of .*0\.png is blank"),
        ((30, 30, 31, 70), r"box \[30, 30, 1, 40\] of .*0\.png is 1 x 40 px"),
    ],
)
def test_a_box_that_holds_no_shape_is_refused_by_name(tmp_path, box, message):
    sheet = Sheet(160, 120).put("cross", 40, 40)
    path = write_coco(tmp_path, [(sheet, [*sheet.truth, ("cross", box)])])
    with pytest.raises(partwise.PartwiseError, match=message):
        partwise.learn(path)
