"""What is figure and what is ground in a crop is known from how it was drawn."""

import numpy as np
import pytest
from scipy import ndimage

from partwise._scoring.ink_templates import ink_template
from partwise._training.data.ground import ground_of
from partwise._training.regularity import printedness
from partwise._training.templates.stock import made_leaves, stock_leaves
from tests.drawing import Sheet
from tests.figures import AMPLIFIER, BRACKET, EARTH, HOOK, METER, TANK, Page, figure, line
from tests.scoring.inks import exemplar_from

each_symbol = pytest.mark.parametrize("symbol", [METER, TANK], ids=["meter", "tank"])
MIDDLE = 32 + 28j


def assert_separated(symbol, page):
    """Nearly all the page's ink outside the symbol is ground, and little of the symbol."""
    own = Page(64, 56).put(symbol, MIDDLE).pixels < 128
    clear = (page.pixels < 160) & ~ndimage.binary_dilation(ndimage.binary_fill_holes(own), None, 3)
    ground = ground_of(np.float32(1 - page.put(symbol, MIDDLE).levels / 255))
    assert ground[own].mean() < 0.1
    assert ground[clear].mean() > 0.9


@pytest.mark.parametrize("symbol", [METER, AMPLIFIER], ids=["meter", "amplifier"])
def test_a_thin_line_across_the_crop_is_ground_at_any_angle(symbol):
    for way in np.exp(1j * np.radians([0, 90, 45, 7.4, 31.6, 53, 82.5, 118.4, 160.7])):
        ends = MIDDLE + 4j * way + 60 * way * np.array([-1, 1])
        assert_separated(symbol, Page(64, 56).rule(*ends, width=1))


@each_symbol
@pytest.mark.parametrize("angle", [45, -20])
def test_hatching_around_the_symbol_is_ground(symbol, angle):
    assert_separated(symbol, Page(64, 56).hatch(angle, 6, 0.8))


@each_symbol
def test_a_piece_of_a_neighbour_at_the_border_is_ground(symbol):
    assert_separated(symbol, Page(64, 56).rule(58, 58 + 4j, 64 + 4j))


@pytest.mark.parametrize("margin", [-1, 0, 4])
def test_a_symbol_alone_has_no_ground_however_it_is_cut(margin):
    cross = figure(30, 30, line(-15, 15), line(-15j, 15j))
    for symbol in (AMPLIFIER, BRACKET, EARTH, HOOK, METER, TANK, cross):
        assert not ground_of(np.float32(1 - symbol.crop(margin) / 255)).any()


def printedness_of(pixels):
    exemplar = exemplar_from(pixels)
    return printedness(exemplar, ink_template(exemplar))


@pytest.mark.parametrize("angle", [0, 90])
def test_ruled_symbols_look_printed(angle):
    for symbol in (AMPLIFIER, BRACKET, EARTH, HOOK, METER, TANK):
        assert printedness_of(symbol.crop(3, angle=angle)) > 0.7


def test_a_wandering_pen_s_line_does_not_look_printed():
    scores = []
    for seed in range(10):
        steps = np.random.default_rng(seed).normal(size=(400, 2))
        path, sheet = ndimage.gaussian_filter1d(steps, 14, axis=0), Sheet(72, 72)
        path = path[100:300] - path[100:300].min(axis=0)
        sheet.stroke(6 + 60 * path / path.max(axis=0), 2)
        scores.append(printedness_of(sheet.pixels))
    assert np.median(scores) < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(("signed", "on_dark"), [(True, False), (False, True)])
def test_the_stock_leaves_are_those_that_synthetic_drawings_give(signed, on_dark):
    stored, made = stock_leaves(signed, on_dark), made_leaves(signed, on_dark)
    # An axis of the whitening may have either sign, and clustering may end a little differently.
    first, second = ((each.whitening @ each.filters.astype(float)).T for each in (stored, made))
    assert np.median(np.corrcoef(first, second)[: len(first), len(first) :].max(axis=1)) > 0.95
    assert (stored.signed, stored.chance) == (made.signed, made.chance)
    assert stored.softening == pytest.approx(made.softening, rel=0.01)
