import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import partwise
from tests.behaviour.expectations import assert_finds, assert_same
from tests.drawing import crop, grid


def test_every_symbol_on_a_page_is_found_once_with_a_close_box(symbols, page):
    assert_finds(symbols.detect(page.pixels), page.truth, least_iou=0.7)


def test_threshold_zero_gives_a_longer_list_best_first(symbols, page):
    ranked = symbols.detect(page.pixels, threshold=0)
    assert len(ranked) > len(page.truth)
    assert 1 >= ranked.confidence[0] > ranked.confidence[-1] >= 0
    assert (np.diff(ranked.confidence) <= 0).all()


def test_the_threshold_only_cuts_the_ranked_list(symbols, page):
    ranked = symbols.detect(page.pixels, threshold=0)
    # The last of these equal a confidence, which must then be kept.
    for threshold in (1e-4, 0.05, 0.5, 0.95, 1, *ranked.confidence[[0, 5, 13, 15, -1]]):
        count = np.count_nonzero(ranked.confidence >= threshold)
        assert_same(symbols.detect(page.pixels, threshold), ranked, count)


def test_a_detection_holds_one_row_of_the_arrays(rigid_symbols, page):
    found = rigid_symbols.detect(page.pixels)
    rows = zip(found.labels, found.xyxy, found.confidence, found.angle, found.scale, strict=True)
    assert [(d.label, d.xyxy, d.confidence, d.angle, d.scale) for d in found] == [
        (label, tuple(box), *rest) for label, box, *rest in rows
    ]
    assert found[-1].xyxy == tuple(found.xyxy[len(page.truth) - 1])


def test_the_thread_count_does_not_change_detections(symbols, page, set_num_threads):
    image = np.tile(page.pixels, (3, 3))
    set_num_threads(1)
    expected = symbols.detect(image, threshold=0)
    for count in (2, 5):
        set_num_threads(count)
        assert_same(symbols.detect(image, threshold=0), expected)


def test_threads_may_share_a_model(symbols, page):
    images = [page.pixels[shift:] for shift in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(symbols.detect, images))
    for found, image in zip(together, images, strict=True):
        assert_same(found, symbols.detect(image))


def test_a_later_search_changes_no_earlier_parse(symbols, page):
    expected = [each.parse for each in symbols.detect(page.pixels)]
    found = symbols.detect(page.pixels)
    symbols.detect(page.pixels[::-1])
    assert [each.parse for each in found] == expected != []


def read_only(pixels):
    pixels.flags.writeable = False
    return pixels


FORMS = {
    "Pillow grey": Image.fromarray,
    "Pillow RGB": lambda pixels: Image.fromarray(pixels).convert("RGB"),
    "RGB": lambda pixels: np.dstack([pixels] * 3),
    "RGBA": lambda pixels: np.dstack([pixels] * 3 + [np.full_like(pixels, 255)]),
    "float": lambda pixels: pixels / 255,
    "column-major": np.asfortranarray,
    "strided": lambda pixels: np.repeat(pixels, 2, axis=1)[:, ::2],
    "read-only": read_only,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_image_gives_the_same_detections(rigid_symbols, page, form):
    assert_same(rigid_symbols.detect(FORMS[form](page.pixels)), rigid_symbols.detect(page.pixels))


@pytest.mark.parametrize("kind", [str, lambda path: path], ids=["str", "Path"])
def test_a_file_gives_the_detections_of_its_pixels(rigid_symbols, page, tmp_path, kind):
    Image.fromarray(page.pixels).save(tmp_path / "page.png")
    assert_same(
        rigid_symbols.detect(kind(tmp_path / "page.png")), rigid_symbols.detect(page.pixels)
    )


def test_symbols_are_found_in_a_one_bit_scan(symbols, page):
    assert_finds(symbols.detect(page.pixels > 127), page.truth)


def test_sizes_far_from_the_examples_are_not_searched_unless_asked_for(symbols):
    sheet = grid(["circle"], size=100)
    assert "circle" not in symbols.detect(sheet.pixels).labels
    assert_finds(symbols.detect(sheet.pixels, scales=(2, 3)), sheet.truth)


def test_mirror_images_are_found_only_when_asked_for(symbols):
    sheet = grid(["mirrored flag", "flag", "circle"])
    truth = [(label.removeprefix("mirrored "), box) for label, box in sheet.truth]
    assert_finds(symbols.detect(sheet.pixels), truth[1:])
    assert_finds(symbols.detect(sheet.pixels, mirror=True), truth)


def test_a_saved_model_gives_the_same_detections(symbols, page, tmp_path):
    symbols.save(tmp_path / "symbols.partwise")
    loaded = partwise.load(tmp_path / "symbols.partwise")
    assert_same(loaded.detect(page.pixels, 0), symbols.detect(page.pixels, 0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": -0.1}, "threshold .* -0.1"),
        ({"threshold": 50}, "threshold .* 50"),
        ({"threshold": float("nan")}, "threshold .* nan"),
        ({"threshold": "high"}, "threshold .* 'high'"),
        ({"scales": 2}, "scales .* 2"),
        ({"scales": "12"}, "scales .* '12'"),
        ({"scales": (1, 2, 3)}, r"scales .* \(1, 2, 3\)"),
        ({"scales": (2, 1)}, "scales 2:1"),
        ({"scales": (0, 1)}, "scales 0:1"),
        ({"scales": (1, float("inf"))}, "scales 1:inf"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused_with_its_value(rigid_symbols, options, message):
    with pytest.raises(partwise.PartwiseError, match=message):
        rigid_symbols.detect(crop("cross"), **options)


@pytest.mark.parametrize("count", [0, -2, 1.5, "2", None])
def test_a_bad_thread_count_is_refused_with_its_value(set_num_threads, count):
    with pytest.raises(partwise.PartwiseError, match=f"thread count .* {count!r}"):
        set_num_threads(count)


USE_WITHOUT_TORCH = """
import sys

import partwise

assert "torch" not in sys.modules, "on import"
partwise.learn({"cross": [sys.argv[1]]}).save(sys.argv[2])
found = partwise.load(sys.argv[2]).detect(sys.argv[1], threshold=0)
assert found[0].parse.children
assert "torch" not in sys.modules, "in use"
"""


@pytest.mark.slow
def test_learning_and_detection_never_import_torch(tmp_path):
    Image.fromarray(crop("cross")).save(tmp_path / "cross.png")
    paths = tmp_path / "cross.png", tmp_path / "cross.partwise"
    command = [sys.executable, "-c", USE_WITHOUT_TORCH, *paths]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
