"""What is said when nothing is found."""

import re

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise._cli import near_misses
from tests.drawing import crop, posed, scribble
from tests.io.model_files import SAVED
from tests.lights import GREEN, RED, cropped, lamp, on

SHAPE = scribble(1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("model") / "m"
    partwise.learn({"knot": [SHAPE]}).save(file)
    return file


@pytest.fixture
def detect(run, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def detect(*pages, options=(), model=model):
        names = [f"{n}.png" for n in range(len(pages))]
        for name, page in zip(names, pages, strict=True):
            Image.fromarray(page).save(name)
        return run("detect", model, *names, *options)

    return detect


def page(pixels=SHAPE, **pose):
    return posed(pixels, (200, 240), 120 + 100j, **pose)


@pytest.mark.parametrize(
    ("pose", "option"),
    [
        ({"angle": 90}, "--quarter-turns"),
        ({"angle": 125}, "--rotate 180"),
        ({"scale": 2.5}, r"--scales [\d.]+:[\d.]+"),
        ({"mirrored": True}, "--mirror"),
    ],
)
def test_the_option_that_is_advised_finds_the_shape(detect, pose, option):
    ran = detect(page(**pose))
    assert (ran.status, ran.out) == (0, "") and ran.err.endswith("0 detections in 1 image\n")
    [advice] = re.findall(f"'knot' matches .* try ({option})$", ran.err, re.M)
    assert len(detect(page(**pose), options=advice.split()).records()) == 1


def test_a_resolution_that_a_file_states_wrongly_is_named(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(page()).save("sheet.png", dpi=(150, 150))
    broken = page().copy()  # a whole copy would prove the resolution false, and be found
    broken[:, 120:123] = 255
    Image.fromarray(broken).save("other.png", dpi=(600, 600))
    ran = run("find", "sheet.png", "--box", "80,60,160,140", "other.png")
    assert re.search("matches pixel for pixel.* state 150 dpi and the page 600", ran.err)


def test_the_other_polarity_is_tried(detect):
    assert re.search(
        "light and dark swapped.* learn it with --either-pol", detect(255 - page()).err
    )


def test_another_colour_is_tried(detect):
    partwise.learn({"red": [cropped(lamp(RED))]}, color=True).save("red")
    ran = detect(np.array(on("white", lamp(GREEN))), model="red")
    assert re.search("'red' matches in another colour.* learn it without --color", ran.err)


def test_the_closest_of_a_batch_is_named_with_a_threshold_that_reports_it(detect):
    pages = page(crop("circle")), page()
    ran = detect(*pages, options=["--threshold", "knot=1"])
    [record] = detect(*pages).records()
    place = re.search(r"closest is 'knot', with a confidence of 0.9\d*, at (.*) in 1.png", ran.err)
    assert list(map(int, place[1].split(",")))[:2] == pytest.approx(record["bbox"][:2], abs=0.6)
    advice = re.search(r"(--threshold knot=\S+) would report it", ran.err)[1]
    assert detect(*pages, options=advice.split()).records() == [record]


def test_no_option_is_advised_for_a_page_without_the_shape(detect):
    ran = detect(page(crop("circle")), options=["--mirror"])
    tried = "at another angle, at another size or with light and dark swapped"
    assert f"nothing in 0.png matches {tried}" in ran.err and "try" not in ran.err


def test_the_work_is_bounded(detect, monkeypatch):
    monkeypatch.setattr(near_misses, "TRIED_PIXELS", 100 * 100)
    monkeypatch.setattr(near_misses, "MOST_POSES", 40)
    ran = detect(*[np.full((300, 300), 255, np.uint8)] * 7)
    assert "nothing came close in 5 of the 7 images" in ran.err
    assert "nothing in that part of 0.png matches at another size" in ran.err
    assert "too long to see whether anything matches at another angle" in ran.err


@pytest.mark.parametrize("kind", ["built", "classless", "discovered"])
def test_any_kind_of_model_may_find_nothing(detect, kind):
    ran = detect(np.full((60, 60), 255, np.uint8), model=SAVED / f"{kind}-2.partwise")
    assert ran.status == 0 and ran.err.endswith("0 detections in 1 image\n")
