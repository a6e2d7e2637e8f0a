"""Suppression by ink, against the overlap of the figures as they are drawn."""

from dataclasses import replace

import numpy as np
import pytest

from partwise._geometry.pose import Pose, turn_of
from partwise._pipeline.suppression import _shared_ink, across_classes, within_classes
from partwise._search.candidates import Candidates
from tests.figures import BRACKET, HOOK, METER, Page, figure, line, ring
from tests.naive import ink as naive
from tests.scoring.inks import style_from

each_shape = pytest.mark.parametrize("shape", [HOOK, METER, BRACKET], ids=["hook", "meter", "part"])
CHEVRON = figure(44, 64, line(-20 - 30j, 20, -20 + 30j, width=3))
BARS = figure(34, 44, line(-15 - 20j, -15 + 20j, width=3), line(15 - 20j, 15 + 20j, width=3))


def copies(shapes, centres, angles=0, mirrored=False, scales=1, labels=0):
    """Sure ones, the best first."""
    styles, pose = list(map(style_from, shapes)), Pose.of(centres, turn_of(angles), mirrored)
    sides = np.array([each.exemplar.full_sides for each in styles], float) * np.c_[scales]
    found = Candidates.of(pose, sides, labels, odds=8 - 0.1 * np.arange(len(pose)))
    return replace(found, footprint=np.array([each.footprint for each in styles]))


def mask(shape, centre, angle=0, scale=1, mirrored=False):
    return Page(180, 180).put(shape, centre, angle, scale, mirrored).pixels < 160


@each_shape
def test_a_footprint_lies_on_the_ink_and_reaches_all_of_it(shape):
    style, ink = style_from(shape), (np.argwhere(mask(shape, 90 + 90j)) - 89.5) @ (1j, 1)
    footprint, size = style.footprint, style.exemplar.size
    apart = np.abs(size * footprint.points[:, None] - ink)
    assert apart.min(axis=1).max() < 1.5
    assert apart.min(axis=0).max() < size * footprint.reach + 1
    assert size * footprint.radius == pytest.approx(np.abs(ink).max(), abs=2)


@each_shape
def test_shared_ink_is_the_overlap_of_the_figures_give_or_take_a_stroke(shape):
    rng = np.random.default_rng(0)
    for spread in np.geomspace(0.01, 1, 12):
        centres = 90 + 90j + spread * rng.uniform(-20, 20, (2, 2)) @ (1, 1j)
        angles = rng.uniform(-180, 180) + spread * rng.uniform(-90, 90, 2)
        scales, flips = 1 + spread * rng.uniform(-0.2, 0.2, 2), rng.random(2) < 0.3
        found = copies([shape] * 2, centres, angles, flips, scales)
        masks = [mask(shape, *each) for each in zip(centres, angles, scales, flips, strict=True)]
        shares = _shared_ink(found, np.array([0]), np.array([1]))[:, 0]
        for share, (own, other) in zip(shares, (masks, masks[::-1]), strict=True):
            least, most = (naive.shared_ink(own, other, reach) for reach in (0, 5))
            assert least - 0.1 <= share <= most + 0.1


def test_copies_whose_boxes_overlap_and_whose_ink_does_not_are_both_kept():
    found = copies([CHEVRON] * 2, [90 + 90j, 102 + 90j])
    assert len(within_classes(found)) == 2
    assert len(within_classes(replace(found, footprint=np.full(2, None)))) == 1


def test_copies_of_the_same_ink_are_one_at_the_better_one_s_pose():
    kept = within_classes(copies([CHEVRON] * 2, [90 + 90j, 91 + 90.5j]))
    assert kept.pose.centre == pytest.approx([90 + 90j])


def test_a_copy_that_is_made_of_the_ink_of_two_better_ones_is_dropped():
    kept = within_classes(copies([BARS] * 3, [60 + 90j, 120 + 90j, 90 + 90j]))
    assert kept.pose.centre == pytest.approx([60 + 90j, 120 + 90j])


def test_a_copy_yields_to_two_of_another_class_that_have_its_ink_between_them():
    odds = across_classes(copies([BARS] * 3, [60 + 90j, 120 + 90j, 90 + 90j], labels=[0, 0, 1]))
    assert (odds > 0).tolist() == [True, True, False]


def test_a_copy_inside_the_box_of_another_class_keeps_its_odds():
    found = copies([figure(84, 84, ring(40)), METER], [90 + 90j] * 2, labels=[0, 1])
    np.testing.assert_array_equal(across_classes(found), found.odds)
