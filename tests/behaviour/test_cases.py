"""Faults that template matchers are known for. Nearly all use the default threshold."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise._search import tiles
from tests.behaviour.expectations import assert_finds, assert_same, by_level, confidence_at
from tests.drawing import Sheet, crop, grid


def test_a_transparent_example_is_found_on_paper_of_any_grey(oddities):
    sheet = grid(["flag"] * 2)
    for paper in (1.0, 0.5):
        assert_finds(oddities.detect(sheet.pixels / 255 * paper), sheet.truth)


def test_a_transparent_example_is_found_with_a_line_behind_it(oddities):
    sheet = Sheet(120, 120).put("flag", 60, 60)
    sheet.stroke([(0, 72), (120, 72)], 1.25)
    assert_finds(oddities.detect(sheet.pixels), sheet.truth)


@pytest.mark.parametrize("colour", [(255, 255, 255, 255), (0, 0, 0, 255), (200, 30, 30, 255), 0])
def test_an_example_of_one_colour_is_refused_by_name(tmp_path, colour):
    (tmp_path / "cross").mkdir()
    Image.fromarray(crop("cross")).save(tmp_path / "cross" / "good.png")
    Image.new("RGBA", (40, 40), colour).save(tmp_path / "cross" / "plain.png")
    with pytest.raises(partwise.PartwiseError, match=r"plain\.png is blank"):
        partwise.learn(tmp_path)


@pytest.mark.parametrize("grey", [0, 128, 255])
def test_a_blank_image_has_no_detections(symbols, oddities, grey):
    blank = np.full((300, 400), grey, np.uint8)
    for model in (symbols, oddities):
        assert_finds(model.detect(blank), [])
        ranked = model.detect(blank, threshold=0)
        assert np.isfinite(ranked.confidence).all() and np.isfinite(ranked.xyxy).all()


def test_an_image_of_other_shapes_has_no_detections(symbols):
    sheet = grid(["triangle", "ruler", "triangle"])
    sheet.stroke([(0, 5), (276, 9)])
    assert_finds(symbols.detect(sheet.pixels), [])


def test_noise_has_no_detections(symbols):
    noise = np.random.default_rng(0).integers(256, size=(300, 300), dtype=np.uint8)
    assert_finds(symbols.detect(noise), [])


@pytest.mark.parametrize("bits", [12, 16])
def test_a_deep_scan_has_the_detections_of_its_8_bit_copy(symbols, page, tmp_path, bits):
    deep = np.rint(page.pixels / 255 * (2**bits - 1)).astype(np.uint16)
    Image.fromarray(deep).save(tmp_path / "deep.png")
    assert_same(symbols.detect(tmp_path / "deep.png"), symbols.detect(page.pixels))


def test_light_on_dark_is_found_when_either_polarity_is_asked_for():
    examples = {label: [crop(label)] for label in ("flag", "circle")}
    model = partwise.learn(examples, either_polarity=True)
    sheet = grid(["flag", "circle"] * 2)
    assert_finds(model.detect(sheet.pixels), sheet.truth)
    assert_finds(model.detect(255 - sheet.pixels), sheet.truth)


@pytest.mark.parametrize("label", ["circle", "cross", "flag"])
def test_one_object_is_one_detection_wherever_it_falls_on_the_lattice(symbols, label):
    for shift in range(0, 16, 3):
        sheet = Sheet(120, 120, seed=shift).put(label, 50 + shift, 66 - 1.3 * shift)
        assert_finds(symbols.detect(sheet.pixels), sheet.truth, least_iou=0.7)


@pytest.mark.parametrize("pair", [("circle", "circle"), ("cross", "circle"), ("flag", "flag")])
def test_two_objects_that_touch_are_two_detections(symbols, pair):
    sheet = Sheet(120, 160).put(pair[0], 60, 60).put(pair[1], 60, 100)
    assert_finds(symbols.detect(sheet.pixels), sheet.truth)


@pytest.mark.parametrize("centre", [(10, 60), (110, 60), (60, 10), (60, 110)], ids=str)
def test_an_object_cut_by_the_border_is_found_with_its_hidden_parts_marked(symbols, centre):
    sheet = Sheet(120, 120).put("circle", *centre)

    found = symbols.detect(sheet.pixels)

    assert_finds(found, [("circle", tuple(np.clip(sheet.truth[0][1], 0, 120)))])
    assert found.xyxy.min() >= 0 and found.xyxy.max() <= 120
    leaves = by_level(found[0].parse)[0]
    outside = [leaf for leaf in leaves if min(leaf.xy) < 0 or max(leaf.xy) > 120]
    assert not any(leaf.visible for leaf in outside)
    hidden = np.mean([leaf.xy for leaf in leaves if not leaf.visible], axis=0)
    assert np.dot(hidden - centre, np.subtract(centre, 60)) > 0, "not on the side of the cut"
    assert sum(leaf.visible for leaf in leaves) > len(leaves) / 2


def partly_covered_circle(grey=255):
    sheet = Sheet(120, 120).put("circle", 60, 60)
    sheet.cover((62, 30, 90, 58), grey)
    return sheet


@pytest.mark.slow
def test_a_partly_covered_object_is_found(deformable_symbols):
    sheet = Sheet(120, 120).put("circle", 60, 60)
    sheet.cover((68, 30, 90, 56))
    assert_finds(deformable_symbols.detect(sheet.pixels), sheet.truth)


@pytest.mark.slow
def test_an_object_with_a_quarter_covered_is_still_the_only_likely_one(deformable_symbols):
    """A deformable class leaves it at about even odds, on either side by the seed."""
    sheet = partly_covered_circle()
    assert_finds(deformable_symbols.detect(sheet.pixels, threshold=0.1), sheet.truth)


@pytest.mark.parametrize("grey", [0, 128])
def test_print_with_a_quarter_under_a_solid_cover_is_found(rigid_symbols, grey):
    sheet = partly_covered_circle(grey)
    assert_finds(rigid_symbols.detect(sheet.pixels), sheet.truth)


def test_print_under_blank_paper_is_doubted_but_listed_first_at_a_low_threshold(rigid_symbols):
    """Such a cover cannot be told from a stroke that is missing."""
    sheet = partly_covered_circle()
    assert_finds(rigid_symbols.detect(sheet.pixels), [])
    assert_finds(rigid_symbols.detect(sheet.pixels, threshold=0.01)[:1], sheet.truth)


def test_the_covered_parts_of_an_object_are_marked_in_its_parse(symbols):
    found = symbols.detect(partly_covered_circle().pixels, threshold=0)

    leaves = by_level(found[found.labels.index("circle")].parse)[0]

    hidden = [leaf.xy for leaf in leaves if not leaf.visible]
    assert hidden, "every leaf is marked visible"
    x, y = np.mean(hidden, axis=0)
    assert x > 60 > y


@pytest.mark.parametrize("label", ["E", "F", "square", "L"])
def test_of_a_symbol_and_one_that_it_contains_only_the_true_one_is_reported(symbols, label):
    sheet = grid([label] * 4)
    assert_finds(symbols.detect(sheet.pixels), sheet.truth)


@pytest.mark.parametrize("texture", [Sheet.hatch, Sheet.write])
@pytest.mark.parametrize("label", ["circle", "cross"])
def test_dense_texture_does_not_outscore_a_simple_shape_in_it(symbols, label, texture):
    sheet = Sheet(300, 300)
    texture(sheet, (0, 0, 300, 300))
    sheet.cover((126, 116, 174, 164))
    sheet.put(label, 150, 140)
    assert_finds(symbols.detect(sheet.pixels), sheet.truth)


@pytest.mark.parametrize("label", ["circle", "cross"])
def test_a_simple_shape_drawn_over_dense_hatching_is_the_best_of_its_class(symbols, label):
    sheet = Sheet(300, 300)
    sheet.hatch((0, 0, 300, 300))
    sheet.put(label, 150, 140)

    found = symbols.detect(sheet.pixels, threshold=0)

    best = max(each.confidence for each in found if each.label == label)
    assert confidence_at(found, *sheet.truth[0]) == best


def test_a_long_thin_example_is_learned_and_found(oddities):
    size = (200 * 6) ** 0.5
    sheet = Sheet(420, 160).put("ruler", 130, 41, size, 0).put("ruler", 287, 110, size, 0)
    assert_finds(oddities.detect(sheet.pixels), sheet.truth)


def test_a_tiny_example_is_learned_and_found(oddities):
    sheet = grid(["triangle"] * 8, size=10)
    assert_finds(oddities.detect(sheet.pixels), sheet.truth)


def test_a_large_example_is_learned_and_found(oddities):
    sheet = Sheet(500, 400).put("valve", 240, 210, 250)
    assert_finds(oddities.detect(sheet.pixels), sheet.truth)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (7, 5), (25, 25)], ids=str)
def test_an_image_smaller_than_the_examples_has_no_detections(symbols, shape):
    piece = np.pad(crop("cross"), (0, 300), constant_values=255)[8:, 8:][: shape[0], : shape[1]]
    found = symbols.detect(piece)
    assert (found.labels, found.xyxy.shape) == ([], (0, 4))


@pytest.mark.parametrize("scale", np.geomspace(0.8 * 38 / 40, 1.25 * 42 / 40, 8).round(3))
def test_an_object_is_found_at_and_between_the_ends_of_the_default_sizes(symbols, scale):
    sheet = grid(["circle", "cross", "flag", "E"], size=40 * scale)
    found = symbols.detect(sheet.pixels)
    assert_finds(found, sheet.truth, least_iou=0.7)
    np.testing.assert_allclose(found.scale, scale, rtol=0.12)


@pytest.mark.parametrize("size", [0.5 * 38, 27, 75, 3 * 42])
def test_an_object_is_found_at_and_between_the_ends_of_the_scales_asked_for(symbols, size):
    sheet = grid(["circle", "cross", "flag", "E"], size=size)
    assert_finds(symbols.detect(sheet.pixels, scales=(0.5, 3)), sheet.truth)


@pytest.mark.parametrize("side", [1, 90])
def test_results_do_not_depend_on_where_the_seams_of_tiles_fall(symbols, page, monkeypatch, side):
    image = np.tile(page.pixels, (2, 2))
    monkeypatch.setattr(tiles, "TILE", 10_000)
    whole = symbols.detect(image, threshold=0, exact=True)

    monkeypatch.setattr(tiles, "TILE", side)
    tiled = symbols.detect(image, threshold=0, exact=True)

    assert len(tiled) == len(whole) >= 4 * len(page.truth)
    # Copies of one symbol may tie, so each detection is matched by its box.
    for each in whole:
        twin = tiled[int(np.abs(tiled.xyxy - each.xyxy).sum(axis=1).argmin())]
        assert twin.label == each.label
        assert (*twin.xyxy, twin.confidence) == pytest.approx((*each.xyxy, each.confidence))


def test_a_sheet_of_many_tiles_loses_and_doubles_nothing_in_bounded_memory(
    symbols, set_num_threads, monkeypatch
):
    monkeypatch.setattr(tiles, "TILE", 320)
    small = grid(["circle", "cross", "flag"], columns=2)
    side, copies = 233, 16
    cell = np.pad(small.pixels, (0, side - len(small.pixels)), constant_values=255)
    truth = [
        (label, tuple(np.add(box, (x * side, y * side) * 2)))
        for y, x in np.ndindex(copies, copies)
        for label, box in small.truth
    ]
    image = np.tile(cell, (copies, copies))
    set_num_threads(1)
    symbols.detect(image[:2560, :2560])  # loads the kernels and sizes the buffers

    tracemalloc.start()
    try:
        found = symbols.detect(image)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert_finds(found, truth)
    # The leaves' evidence for the whole sheet would alone take more than this.
    assert peak < 6 * image.nbytes
