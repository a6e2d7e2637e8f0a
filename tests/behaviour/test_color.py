import io
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import partwise
from tests.drawing import crop, write_coco
from tests.lights import BLUE, COLORS, GREEN, GREY, LAMPS, PITCH, RED, cropped, lamp, on


def outline(ink):
    """Strokes about a pixel wide."""
    image = Image.new("RGBA", (160, 112))
    ImageDraw.Draw(image).line([(6, 6), (154, 106), (154, 6), (6, 106), (6, 6)], ink, 5)
    return image.reduce(4)


def button(fill):
    """It has no margin, so its colour passes for that of its paper."""
    image = Image.new("RGBA", (60, 30), fill)
    ImageDraw.Draw(image).text((30, 15), "Stop", "white", anchor="mm", font_size=20)
    return image


def jpeg(image, quality=60):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def places(found):
    return sorted((int(each.xyxy[0] // PITCH), each.label) for each in found)


def numbers(found):
    return [number for number, _ in places(found)]


@cache
def learned(draw, fill, color=True):
    return partwise.learn({"red": [cropped(draw(fill))]}, color=color)


@pytest.fixture
def red_only():
    return learned(lamp, RED)


def test_a_single_class_matches_any_colour():
    assert numbers(learned(lamp, RED, color=False).detect(LAMPS)) == list(range(6))


@pytest.mark.parametrize("paper", ["white", "#f3e5c0", "#cde"])
@pytest.mark.parametrize("draw", [lamp, outline])
@pytest.mark.parametrize(("wanted", "expected"), [(RED, [0, 4]), (GREY, [2])])
def test_only_the_examples_colour_is_found_in_a_jpeg_on_any_paper(draw, paper, wanted, expected):
    # A pale line is not a black one, so only the lamp can be grey.
    wanted = "black" if (draw, wanted) == (outline, GREY) else wanted
    colors = [wanted if n in expected else each for n, each in enumerate(COLORS)]
    model = learned(draw, wanted)
    assert numbers(model.detect(jpeg(on(paper, *map(draw, colors))))) == expected


@pytest.mark.slow
def test_colour_counts_for_a_deformable_class_in_another_hand():
    def pen(ink, seed):
        image = Image.new("RGBA", (47, 34), ink)
        image.putalpha(Image.fromarray(255 - crop("valve", seed=seed, wobble=0.04)))
        return image

    examples = [cropped(pen(RED, seed)) for seed in range(3)]
    model = partwise.learn({"a": examples}, color=True, shape="deformable")
    page = on("white", *(pen(ink, seed) for seed, ink in enumerate([RED, BLUE, "black", RED], 5)))
    assert numbers(model.detect(page)) == [0, 3]


def test_the_fill_of_a_button_is_its_colour():
    page = np.hstack([on(fill, button(fill)) for fill in (BLUE, RED, "#555", "#080")])
    assert numbers(learned(button, RED, color=False).detect(page)) == [0, 1, 2, 3]
    assert numbers(learned(button, RED).detect(page)) == [1]


@pytest.mark.slow
def test_a_grey_part_is_told_from_a_coloured_one_in_a_photograph_in_warm_light():
    def texture(seed, shape, rgb):
        levels = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
        return np.uint8(((128 + 30 * levels / levels.std())[..., None] * rgb).clip(0, 255))

    page = texture(0, (90, 240), (1.04, 1, 0.94))
    for n, rgb in enumerate([(1.3, 0.8, 0.75), (1.04, 1, 0.94), (0.7, 1.2, 0.7)]):
        page[15:75, 80 * n + 10 : 80 * n + 70] = texture(1, (60, 60), rgb)
    assert numbers(
        partwise.learn({"a": [texture(1, (60, 60), (1, 1, 1))]}, color=True).detect(page)
    ) == [1]


def test_colours_are_compared_in_the_candidates_own_frame_but_not_where_it_is_transparent():
    def flag(left, right, middle):
        image = Image.new("RGBA", (54, 36), "black")
        for n, fill in enumerate([left, middle, right]):
            ImageDraw.Draw(image).rectangle([2 + 17 * n, 2 + 8 * n, 17 + 17 * n, 33], fill)
        return image

    model = partwise.learn({"a": [flag("#f88", "#6c6", (0, 0, 0, 0))]}, color=True, rotate=180)
    right, swapped = flag("#f88", "#6c6", "yellow"), flag("#6c6", "#f88", "white")
    turned = right.rotate(90, expand=True)
    assert numbers(model.detect(on("white", right, swapped, turned))) == [0, 2]


def test_colour_decides_between_classes_of_one_shape():
    crops = {"red": [cropped(lamp(RED))], "green": [cropped(lamp(GREEN))]}
    model = partwise.learn(crops | {"valve": [cropped(outline(BLUE))]})
    page = on("white", lamp(GREEN), lamp(RED), lamp(BLUE), outline(RED), lamp(GREEN))
    assert places(model.detect(page)) == [(0, "green"), (1, "red"), (3, "valve"), (4, "green")]


@pytest.mark.slow
def test_a_twin_on_a_labelled_page_is_no_counter_example(tmp_path):
    page = SimpleNamespace(pixels=np.array(on("white", *map(lamp, [RED, GREEN] * 4))))
    boxes = [(["red", "green"][n % 2], (80 * n + 20, 20, 80 * n + 60, 60)) for n in range(8)]
    data = write_coco(tmp_path, [(page, boxes)])
    found = partwise.learn(data, complete=True, shape="deformable").detect(LAMPS)
    assert places(found) == [(0, "red"), (1, "green"), (4, "red")]


def test_an_added_class_makes_colour_count_for_its_saved_twin(tmp_path):
    learned(lamp, RED, color=False).save(tmp_path / "red")
    both = partwise.learn({"off": [cropped(lamp(GREY))]}, add_to=tmp_path / "red")
    both.save(tmp_path / "both")
    found = partwise.load(tmp_path / "both").detect(LAMPS)
    assert places(found) == [(0, "red"), (2, "off"), (4, "red")]


def test_each_example_and_each_right_mark_adds_its_colour(red_only):
    more = partwise.learn({"red": [cropped(lamp(BLUE))]}, add_to=red_only)
    assert numbers(more.detect(LAMPS)) == [0, 4, 5]
    anyhow = learned(lamp, RED, color=False).detect(LAMPS)
    [orange] = (each for each in anyhow if each.xyxy[0] // PITCH == 3)
    assert numbers(red_only.correct([(LAMPS, orange, True)]).detect(LAMPS)) == [0, 3, 4]


def test_a_grey_image_is_warned_of(red_only):
    with pytest.warns(UserWarning, match="has no colour, so the coloured class 'red' cannot be"):
        assert not red_only.detect(LAMPS.convert("L").convert("RGB"))


def test_twins_are_still_found_in_a_grey_image():
    model = partwise.learn({"red": [cropped(lamp(RED))], "green": [cropped(lamp(GREEN))]})
    with pytest.warns(UserWarning, match="is not told from its look-alikes"):
        assert numbers(model.detect(on("white", lamp(RED), lamp(GREEN)).convert("L"))) == [0, 1]


@pytest.mark.parametrize("form", ["array", "floats", "a.gif", "a.pdf", "CMYK.tif", "RGBA.png"])
def test_colour_is_read_from_any_form_of_image(red_only, tmp_path, form):
    image = {"array": np.array(LAMPS), "floats": np.array(LAMPS) / 255}.get(form, tmp_path / form)
    if "." in form:
        LAMPS.convert(image.stem if image.stem.isupper() else "RGB").save(image)
    assert numbers(red_only.detect(image)) == [0, 4]
