"""Print and rigid parts are placed within half a pixel and half a degree, on every path."""

import numpy as np
import pytest
from scipy import ndimage

import partwise
from tests.drawing import write_coco
from tests.figures import (
    BRACKET,
    GEAR,
    HOOK,
    NOTCHED_DISC,
    PLATE,
    TANK,
    Page,
    block,
    figure,
    grain,
    photographed,
)

pytestmark = pytest.mark.slow

ANGLES = [3.1, 41.7, 88.6, 133.2, 179.2, -14.9, -77.3, -152.5]
NEARLY_SYMMETRIC = {"notched disc": NOTCHED_DISC, "gear": GEAR, "plate": PLATE}
RIGID = {"hook": HOOK, "bracket": BRACKET}


def scattered(shape, angles, mirror=False, page=None):
    """Off the pixels' lattice. With `mirror`, every other one is flipped."""
    pitch, rng = round(1.5 * max(shape.width, shape.height)), np.random.default_rng(0)
    page = page or Page(4 * pitch, pitch * -(-len(angles) // 4))
    for n, angle in enumerate(angles):
        centre = pitch * complex(n % 4 + 0.5, n // 4 + 0.5) + complex(*rng.uniform(-3, 3, 2))
        page.put(shape, centre, angle, mirrored=mirror and n % 2 == 1)
    return page


def assert_exact(found, page, pixels=0.5, degrees=0.5):
    assert len(found) == len(page.placed)
    centres, wrong = found.corners.mean(axis=1) @ (1, 1j), []
    for true in page.placed:
        n = np.abs(centres - true.centre).argmin()
        off, askew = abs(centres[n] - true.centre), (found.angle[n] - true.angle + 180) % 360 - 180
        if off > pixels or abs(askew) > degrees or found.mirrored[n] != true.mirrored:
            wrong.append(f"at {true.angle}: {off:.2f} px, {askew:.2f} degrees, {found.mirrored[n]}")
    assert not wrong, "; ".join(wrong)


@pytest.mark.parametrize("name", [*RIGID, "gear"])
@pytest.mark.parametrize(
    ("options", "angles"),
    [
        ({}, [0] * 8),
        ({"rotate": 10}, [-9.2, -4, -1.1, -0.7, 0, 0.8, 2.5, 8]),
        ({"quarter_turns": True}, [0, 90, 180, -90]),
    ],
    ids=["upright", "tilted", "quarter turns"],
)
def test_poses_are_exact_in_a_narrow_search(name, options, angles):
    shape = (RIGID | NEARLY_SYMMETRIC)[name]
    page = scattered(shape, angles)
    assert_exact(partwise.find(shape.crop(2), page.pixels, **options), page)


@pytest.mark.parametrize("name", RIGID | NEARLY_SYMMETRIC)
def test_poses_are_exact_at_any_angle(name):
    shape = (RIGID | NEARLY_SYMMETRIC)[name]
    page = scattered(shape, ANGLES)
    assert_exact(partwise.find(shape.crop(2), page.pixels, rotate=180), page)


@pytest.mark.parametrize("shape", [HOOK, BRACKET, PLATE], ids=["hook", "bracket", "plate"])
def test_poses_of_mirror_images_are_exact(shape):
    page = scattered(shape, ANGLES, mirror=True)
    assert_exact(partwise.find(shape.crop(2), page.pixels, rotate=180, mirror=True), page)


@pytest.mark.parametrize("name", ["bracket", *NEARLY_SYMMETRIC])
@pytest.mark.parametrize("texture", [0, 8], ids=["plain", "textured"])
def test_poses_of_photographed_parts_are_exact(name, texture):
    shape = (RIGID | NEARLY_SYMMETRIC)[name]
    first, page = Page(shape.width + 8, shape.height + 8, 190), Page(560, 280, 190)
    for seed, each in enumerate((first, page)):
        each.levels += texture * grain(each.levels.shape, 2, seed)
    first.put(shape, complex(shape.width + 8, shape.height + 8) / 2)
    example, page = photographed(first, 1, 0.05).pixels, scattered(shape, ANGLES, page=page)
    assert_exact(partwise.find(example, photographed(page).pixels, rotate=180), page)


def test_poses_are_exact_when_the_search_is_wider_than_what_was_learned():
    page = scattered(NOTCHED_DISC, ANGLES)
    model = partwise.learn({"example": [NOTCHED_DISC.crop(2)]})
    assert_exact(model.detect(page.pixels, rotate=180), page)


def test_the_scale_is_exact_too():
    page, scales = Page(560, 140), [0.83, 0.97, 1.04, 1.21]
    for n, scale in enumerate(scales):
        page.put(BRACKET, 70.3 + 140 * n + 70j, ANGLES[n], scale)
    found = partwise.find(BRACKET.crop(2), page.pixels, rotate=180)
    assert_exact(found, page)
    np.testing.assert_allclose(found.scale[found.xyxy[:, 0].argsort()], scales, rtol=0.01)


@pytest.mark.parametrize(
    "stands",
    [
        [(90, False), (180, False), (-90, False)],
        [(27, False), (-118, False), (45, False)],
        [(0, True), (90, True), (-63, True)],
    ],
    ids=["quarter turns", "any angles", "mirrored"],
)
@pytest.mark.parametrize("shape", [HOOK, TANK, BRACKET], ids=["hook", "tank", "bracket"])
def test_angles_are_from_the_first_example_however_the_others_stand(shape, stands):
    mirror = stands[0][1]
    crops = [shape.crop(2), *(shape.crop(2, angle=a, mirrored=m) for a, m in stands)]
    model = partwise.learn({"example": crops}, rotate=180, mirror=mirror)
    page = scattered(shape, ANGLES, mirror)
    found = model.detect(page.pixels)
    assert_exact(found, page)
    np.testing.assert_allclose(found.scale, 1, atol=0.03)


def test_poses_of_a_large_part_are_exact_from_a_loose_crop():
    page = Page(760, 380)
    for n, angle in enumerate((12.3, -128.8)):
        page.put(GEAR, 190.4 + 380 * n + 189.7j, angle, 3.2)
    assert_exact(partwise.find(GEAR.crop(30, scale=3.2), page.pixels, rotate=180), page)


def test_boxes_on_a_page_may_hold_instances_at_any_angle(tmp_path):
    """The boxes are upright, so those of turned instances are loose."""
    labelled, page = scattered(BRACKET, [0, 30, -115, 180]), scattered(BRACKET, ANGLES)
    model = partwise.learn(write_coco(tmp_path, [(labelled, labelled.truth)]), rotate=180)
    assert_exact(model.detect(page.pixels), page)


def test_poses_of_a_patch_of_a_photograph_are_exact():
    texture = 128 + 30 * grain((90, 90), 4, 1) + 14 * grain((90, 90), 1.5, 2)

    def tone(z):
        return ndimage.map_coordinates(texture, [z.imag + 45, z.real + 45], mode="nearest")

    patch, page = figure(72, 56, block(84, 68), tone=tone), Page(432, 216)
    page.levels = 128 + 30 * grain(page.levels.shape, 4, 3)
    page = photographed(scattered(patch, ANGLES, page=page))
    assert_exact(partwise.find(patch.crop(), page.pixels, rotate=180), page)
