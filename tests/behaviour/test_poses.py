import numpy as np
import pytest

import partwise
from partwise import PartwiseError, _threads
from partwise._search import indexed, tiles
from partwise._search.bottom_up import bottom_up
from tests.behaviour.expectations import assert_same, by_level
from tests.drawing import crop, posed, scribble
from tests.naive import index as naive
from tests.scribbles import Instance, assert_posed, sheet

pytestmark = pytest.mark.slow

rng = np.random.default_rng(1)
ANYHOW = [
    *(
        Instance(n % 4, rng.uniform(-180, 180), rng.uniform(0.7, 1.4), n % 3 == 0)
        for n in range(14)
    ),
    # The ends of the ranges, and the middles between steps.
    *(Instance(0, 180, 0.7), Instance(1, 7.5, 1.4), Instance(2, -172.5, 1.09), Instance(3)),
]
IMAGE, CENTRES = sheet(ANYHOW)


@pytest.mark.parametrize("exact", [False, True])
def test_any_pose_is_found_and_refined_below_the_steps(turning, exact):
    assert_posed(turning.detect(IMAGE, exact=exact), ANYHOW, CENTRES)


def test_exact_indexing_gives_the_detections_of_the_dense_passes(turning, monkeypatch):
    expected = turning.detect(IMAGE, threshold=0, exact=True)

    def top_k(index, evidence, roots, most, exact):
        dense = bottom_up(index.plan, evidence.kept[0]).roots
        return naive.top_k(dense, index.threshold, index.baseline, roots, most)

    monkeypatch.setattr(indexed, "top_k", top_k)
    assert_same(turning.detect(IMAGE, threshold=0, exact=True), expected)


def test_the_rotated_box_and_the_parse_lie_on_the_shape(turning):
    height, width = scribble(1).shape
    [found] = turning.detect(posed(scribble(1), (200, 300), 150 + 100j, 90))
    # A quarter turn counter-clockwise takes the top left corner to the bottom left.
    expected = np.array([(-1, 1), (-1, -1), (1, -1), (1, 1)]) * (height, width) / 2 + (150, 100)
    np.testing.assert_allclose(found.corners, expected, atol=1)
    np.testing.assert_allclose(found.xyxy, [*expected[1], *expected[3]], atol=1)
    places = np.array([leaf.xy for leaf in by_level(found.parse)[0]])
    np.testing.assert_allclose([places.min(axis=0), places.max(axis=0)], expected[1::2], atol=10)


def test_narrower_ranges_leave_out_what_is_beyond_them(turning):
    instances = [Instance(0, 20), Instance(1, -30, 0.95), Instance(2, 90), Instance(3, 0, 1.4)]
    image, centres = sheet(instances)
    assert_posed(turning.detect(image, None, (0.9, 1.1), 30), instances[:2], centres[:2])
    assert not turning.detect(image, rotate=0).angle.any()


def test_wider_ranges_add_their_posed_templates_and_climb_the_pyramid(turning):
    instances = [Instance(0, 50, 0.4), Instance(1, -100, 2.3), Instance(2, 10, 4)]
    image, centres = sheet(instances, pitch=330, columns=3)
    parts = turning.parts
    assert_posed(turning.detect(image, scales=(0.4, 4)), instances, centres, 2, 0.04)
    assert turning.parts == parts


def test_a_class_learned_upright_is_found_turned_and_mirrored_when_asked(two_hands):
    instances = [
        Instance(0, 3),
        Instance(0, 100, 1.1),
        Instance(0, -141, 0.9, True),
        Instance(5, 30),
    ]
    image, centres = sheet(instances)
    assert len(two_hands.detect(image)) == 1

    found = two_hands.detect(image, rotate=180, mirror=True)

    assert_posed(found, instances[:3], centres[:3], 5, 0.1, 4)
    for each in found:
        leaves = np.array([leaf.xy for leaf in by_level(each.parse)[0]])
        assert leaves.mean(axis=0) == pytest.approx(np.mean(each.corners, axis=0), abs=8)


def test_results_depend_on_neither_threads_nor_threshold_nor_the_file(
    turning, monkeypatch, tmp_path
):
    turning.save(tmp_path / "model")
    image = np.tile(IMAGE, (1, 4))
    monkeypatch.setattr(_threads, "_count", 1)
    expected = turning.detect(image, threshold=0)
    monkeypatch.setattr(_threads, "_count", 3)
    assert_same(partwise.load(tmp_path / "model").detect(image), expected, 4 * len(ANYHOW))


def test_nothing_is_lost_or_doubled_at_the_seams(turning, monkeypatch):
    monkeypatch.setattr(tiles, "TILE", 1)
    image, shifts = np.tile(IMAGE, (3, 2)), [x + 1j * y for x in (0, 660) for y in (0, 330, 660)]
    assert_posed(turning.detect(image), ANYHOW * 6, np.add.outer(shifts, CENTRES).ravel())


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (9, 9), (300, 300)], ids=str)
def test_blank_and_grainy_paper_hold_nothing(turning, two_hands, shape):
    for image in (np.full(shape, 200), np.random.default_rng(0).normal(128, 15, shape)):
        assert len(turning.detect(np.uint8(image))) == 0
        assert len(two_hands.detect(np.uint8(image), rotate=180, mirror=True)) == 0


@pytest.mark.parametrize("rotate", [-1, 181, 360, float("nan"), "90", True, (0, 90)], ids=str)
def test_a_senseless_rotation_is_refused(turning, rotate):
    with pytest.raises(PartwiseError, match="rotate must be from 0 to 180"):
        turning.detect(IMAGE, rotate=rotate)
    with pytest.raises(PartwiseError, match="rotate must be from 0 to 180"):
        partwise.learn({"a": [scribble(0)]}, rotate=rotate)


def test_scales_that_leave_nothing_of_a_class_are_refused():
    with pytest.raises(PartwiseError, match="class 'a' under 5 px"):
        partwise.learn({"a": [crop("flag", 20)]}, scales=(0.1, 0.12), rotate=180)


def test_shapes_that_hold_one_another_keep_their_class_and_a_circle_stays_unturned(turning):
    crops = {label: [crop(label, 48, wobble=0)] for label in ("E", "F", "L", "square", "circle")}
    model = partwise.learn(crops, add_to=turning, scales=(1, 1))
    for label, [pixels] in crops.items():
        for angle in (23, 100, -140):
            [found] = model.detect(posed(pixels, (110, 110), 53 + 57j, angle))
            assert found.label == label
            assert label != "circle" or abs(found.angle) < 6


def test_ranges_too_wide_to_search_are_refused():
    crops = {str(n): [scribble(n % 2)] for n in range(400)}
    with pytest.raises(PartwiseError, match="narrow the ranges"):
        partwise.learn(crops, rotate=180, scales=(0.1, 10), mirror=True)
