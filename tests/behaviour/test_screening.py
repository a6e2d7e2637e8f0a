"""What screening must not change: print is found and parsed as by the shared passes."""

import gc
import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

import partwise
from partwise._model.examples import Picture
from partwise._pipeline.groups import Request
from partwise._search.config import DEFAULT
from partwise._training import fit
from partwise._training.styles import judged_together
from tests.behaviour.expectations import assert_finds, by_level
from tests.figures import BRACKET, HOOK, METER, Page, block, corners, figure, line, loop, ring


def scattered(shape, seed, count=12):
    rng, pitch = np.random.default_rng(seed), round(1.8 * max(shape.width, shape.height))
    page = Page(4 * pitch, count // 4 * pitch)
    for n in range(count):
        centre = pitch * complex(n % 4 + 0.5, n // 4 + 0.5) + complex(*rng.uniform(-4, 4, 2))
        page.put(shape, centre, rng.uniform(-180, 180), scale=rng.uniform(0.85, 1.2))
    return page


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [HOOK, BRACKET, METER], ids=["hook", "bracket", "meter"])
def test_any_pose_is_found_where_the_exact_search_finds_it(shape, seed):
    model, page = partwise.learn({"it": [shape.crop(2)]}, rotate=180), scattered(shape, seed)
    found, exact = (model.detect(page.pixels, exact=each) for each in (False, True))
    assert len(found) == len(exact) == len(page.placed)
    assert np.abs(found.xyxy[:, None] - exact.xyxy).max(axis=2).min(axis=1).max() < 1.5


def test_a_page_full_of_damaged_copies_loses_none_to_the_limit_on_weak_peaks():
    page = Page(1500, 1500)
    for y, x in np.ndindex(15, 15):
        page.put(METER, 100 * complex(x + 0.5, y + 0.5))
    pixels = page.pixels.copy()
    pixels[::7], pixels[:, ::9] = 90, 90
    model = partwise.learn({"example": [METER.crop(2)]})
    found, exact = (model.detect(pixels, 0.2, exact=each) for each in (False, True))
    assert len(found) >= len(exact) > 200


def test_the_seams_of_tiles_change_no_match():
    model, page = partwise.learn({"it": [HOOK.crop(2)]}, rotate=180), scattered(HOOK, 0)
    small = replace(DEFAULT, screening=replace(DEFAULT.screening, tile=(1, 40)))
    whole, tiled = (
        model._kind._finder.detect(Picture(page.pixels), Request(0.0, config=each))[0]
        for each in (DEFAULT, small)
    )
    assert len(whole) == len(page.placed)
    np.testing.assert_allclose(tiled.xyxy, whole.xyxy, atol=0.1)


@pytest.mark.parametrize(("angle", "mirrored"), [(0, False), (90, False), (-37, True)])
def test_a_parse_has_the_same_parts_at_the_same_places_of_the_shape_at_any_pose(angle, mirrored):
    model = partwise.learn({"it": [HOOK.crop(2)]}, rotate=180, mirror=True)

    def leaves(angle, mirrored):
        page = Page(300, 300)
        page.put(HOOK, 140 + 160j, angle, mirrored=mirrored)
        [found] = model.detect(page.pixels)
        every = by_level(found.parse)[0]
        places = (np.array([complex(*e.xy) for e in every]) - (140 + 160j)) * 1j ** (angle / 90)
        assert found.parse.evidence > 2 * len(every)
        return [each.part for each in every], -places.conj() if mirrored else places

    (names, places), (upright_names, upright) = leaves(angle, mirrored), leaves(0, False)
    assert names == upright_names
    assert np.median(np.abs(places - upright)) < 1
    assert abs(upright.mean()) < HOOK.width / 8


def test_a_parse_outlives_its_frame_and_its_process():
    model, frame = partwise.learn({"it": [HOOK.crop(2)]}), Page(300, 200).row([HOOK], 100).pixels
    expected, found = model.detect(frame)[0].parse, model.detect(frame)
    frame[:] = 0
    assert pickle.loads(pickle.dumps(found))[0].parse == found[0].parse == expected


def test_a_repeated_frame_allocates_no_maps():
    icon = figure(16, 16, block(6, 6), line(-7 - 7j, 7 - 7j, 7 + 7j))
    model, page = partwise.learn({"example": [icon.crop(1)]}), Page(1920, 1080)
    frame = page.row([icon] * 3, 500).pixels
    assert_finds(model.detect(frame), page.truth)
    for _ in range(20):  # each thread has buffers of its own
        model.detect(frame)
    tracemalloc.start()
    model.detect(frame)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < frame.nbytes / 4


@pytest.mark.parametrize(
    ("by_hand", "printed", "freehand"), [(95, 5, 0), (70, 30, 10), (19, 1, 10)]
)
def test_only_in_a_library_of_handwriting_is_no_drawing_taken_for_print(by_hand, printed, freehand):
    [meter] = partwise.learn({"meter": [METER.crop(2)]})._data.classes
    inks = [replace(meter.ink, freehand=0.0)] * by_hand + [meter.ink] * printed
    assert judged_together([meter] * len(inks), inks)[-1].freehand == freehand


def word(text, size, angle=0.0, scale=1.0):
    font = ImageFont.load_default(4 * size)
    left, top, right, bottom = font.getbbox(text)
    image = Image.new("L", (right - left + 24, bottom - top + 24), 255)
    ImageDraw.Draw(image).text((12 - left, 12 - top), text, 0, font)
    image = image.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    sides = (round(each * scale / 4) for each in image.size)
    return np.array(image.resize(tuple(sides), Image.Resampling.LANCZOS))


def laid_out(crops):
    """Each at another offset from the pixels of a halving."""
    pitch = 8 * (max(max(each.shape) for each in crops) // 8 + 3) + 1
    page = np.full((pitch * -(-len(crops) // 4) + 8, 4 * pitch + 8), 255, np.uint8)
    for n, crop in enumerate(crops):
        top, left = pitch * (n // 4) + n % 5 + 4, pitch * (n % 4) + n % 7 + 4
        page[top : top + len(crop), left : left + crop.shape[1]] = crop
    return page


@pytest.mark.parametrize("size", [16, 28])
def test_a_word_is_found_wherever_it_stands(size):
    crop = word("Preferences", size)
    assert len(partwise.find(crop, laid_out([crop] * 24))) == 24


@pytest.mark.slow
def test_a_word_is_found_halfway_between_the_steps_of_angle_and_size():
    crops = [word("Preferences", 20, 7.5 + 30 * n, 2 ** ((n % 2 - 0.5) / 4)) for n in range(12)]
    assert len(partwise.find(word("Preferences", 20), laid_out(crops), rotate=180)) == 12


def test_thin_bars_that_lie_close_are_all_found():
    page = np.full((320, 140), 255, np.uint8)
    page[13:313:10, 18:118] = page[14:314:10, 18:118] = 0
    assert len(partwise.find(page[10:18, 15:121], page)) == 30


def test_posed_templates_are_made_only_when_asked_for_and_are_then_those_that_are_saved(tmp_path):
    shape, page = figure(20, 16, loop(*corners(16, 12)), ring(3, 3)), Page(200, 100)
    page.put(shape, 60 + 50j, 30)
    model = partwise.learn({"box": [shape.crop(2)]}, rotate=45)

    [found] = model.detect(page.pixels)
    assert callable(model._data.template_set._set)
    parse = found.parse

    partwise.learn({"box": [shape.crop(2)]}, rotate=45).save(tmp_path / "model")
    [again] = partwise.load(tmp_path / "model").detect(page.pixels)
    assert (again.xyxy, again.parse) == (found.xyxy, parse)


def test_results_from_another_process_make_their_templates_once():
    model, page = partwise.learn({"hook": [HOOK.crop(2)]}), Page(200, 100)
    page.put(HOOK, 60 + 50j)
    sent = [pickle.dumps(model.detect(page.pixels)) for _ in range(3)]
    del model
    gc.collect()

    with patch.object(fit, "posed_templates", wraps=fit.posed_templates) as making:
        results = list(map(pickle.loads, sent))
        parses = {each[0].parse for each in results}

    assert (making.call_count, len(parses)) == (1, 1)


@pytest.mark.slow
def test_a_model_can_be_saved_as_python_ends(tmp_path):
    Image.fromarray(HOOK.crop(2)).save(tmp_path / "hook.png")
    program = (
        "import atexit, partwise; partwise.set_num_threads(2)\n"
        "model = partwise.learn({'hook': ['hook.png']}); model.detect('hook.png')\n"
        "atexit.register(model.save, 'model')"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert partwise.load(tmp_path / "model").labels == ["hook"]
