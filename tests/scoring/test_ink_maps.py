import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._scoring.ink_maps import dilated, eroded, greatest, passing_lines, smoothed
from partwise._scoring.strokes import hull_of, stubs_of
from tests.figures import METER, Page, block, figure, line
from tests.naive import ink as naive

seeds, sides = st.integers(0, 10**6), st.integers(1, 70)


def ink_of(page):
    return smoothed(np.float32(1 - page.levels / 255))


def across(rng, width=64, height=48):
    """A page with one line at any angle, near its middle, that ends far outside it."""
    middle = complex(width, height) / 2 + complex(*rng.uniform(-10, 10, 2))
    way = np.exp(1j * rng.uniform(0, np.pi))
    return Page(width, height).rule(middle - 99 * way, middle + 99 * way), middle, way


@given(seeds, sides, sides)
def test_smoothing_is_the_binomial_filter(seed, height, width):
    levels = np.random.default_rng(seed).normal(size=(height, width)).astype(np.float32)
    np.testing.assert_allclose(smoothed(levels), naive.smoothed(levels), atol=1e-5)


@given(seeds, sides, sides)
def test_dilation_is_the_greatest_of_each_neighbourhood(seed, height, width):
    levels = np.random.default_rng(seed).normal(size=(height, width)).astype(np.float32)
    np.testing.assert_array_equal(dilated(levels), naive.dilated(levels))
    np.testing.assert_array_equal(eroded(levels), -naive.dilated(-levels))
    assert greatest(levels) == levels.max(initial=0)


@given(seeds)
def test_a_line_from_border_to_border_is_found_at_any_angle(seed):
    ink = ink_of(across(np.random.default_rng(seed))[0])
    lines = passing_lines(ink)
    assert (dilated(lines)[ink > 0.5] > 0.4).mean() > 0.95
    assert (lines <= ink).all()


@given(seeds)
def test_a_symbol_that_a_line_crosses_is_no_part_of_the_line(seed):
    page, _, _ = across(np.random.default_rng(seed))
    alone = ink_of(page)
    lines = passing_lines(ink_of(page.put(METER, 32 + 24j, scale=0.8)))
    assert naive.shared_ink(lines > 0, alone > 0.5, 2) == 1
    assert naive.shared_ink(alone > 0.5, lines > 0, 1) > 0.95


@given(seeds)
def test_a_line_that_ends_or_bends_inside_does_not_pass(seed):
    _, middle, way = across(np.random.default_rng(seed))
    for last in (middle + 3 * way, middle + 99j * way):
        page = Page(64, 48).rule(middle - 99 * way, middle, last)
        assert not passing_lines(ink_of(page)).any()


def test_a_line_passes_in_spite_of_a_small_break_but_not_as_dashes():
    ink = ink_of(Page(80, 48).rule(20j, 80 + 26j))
    ink[:, 37:39] = 0
    assert passing_lines(ink).any()
    assert not passing_lines(ink * (np.arange(80) % 12 < 8)).any()


def test_a_faint_line_does_not_take_the_ink_of_a_black_stroke_on_it():
    page = Page(64, 48).rule(24j, 64 + 24j, tone=150)
    faint = ink_of(page).max()
    lines = passing_lines(ink_of(page.rule(20 + 24j, 44 + 24j)))
    assert lines.max() == pytest.approx(faint, abs=0.02)


@given(seeds)
def test_the_hull_holds_the_convex_hull_and_little_more(seed):
    rng, inked = np.random.default_rng(seed), np.zeros((50, 60), bool)
    inked[*rng.integers((3, 3), (47, 57), (9, 2)).T] = True
    hull, beyond = hull_of(inked), naive.beyond_hull(inked)
    assert hull[beyond <= 1e-9].all()
    assert beyond[hull].max() < 0.08 * 60


def test_the_hull_of_nothing_a_dot_or_a_row_is_itself():
    for columns in (slice(0), slice(4, 5), slice(2, 9)):
        inked = np.zeros((7, 12), bool)
        inked[3, columns] = True
        np.testing.assert_array_equal(hull_of(inked), inked)


@pytest.mark.parametrize("angle", [0, 90])
def test_stubs_are_the_wires_up_to_the_body(angle):
    body = figure(60, 30, block(36, 20))
    inked, own = (each.crop(angle=angle) < 128 for each in (body.plus(line(-30, 30)), body))
    np.testing.assert_array_equal(stubs_of(inked, np.ones_like(inked)), inked & ~own)


def test_the_arms_of_a_tight_cross_are_no_stubs():
    inked = figure(30, 30, line(-15, 15), line(-15j, 15j)).crop() < 128
    assert not stubs_of(inked, np.ones_like(inked)).any()
