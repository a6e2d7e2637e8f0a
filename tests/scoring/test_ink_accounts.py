"""Each kind of difference that is drawn shows as its own flaw, and as no other."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._model.ink import Flaw
from partwise._scoring.ink_accounts import NEAR, as_ink, correlation
from tests.figures import METER, Page, corners, disc, figure, line, loop
from tests.scoring.inks import poses_on, pyramid_of, style_from

BOX = figure(52, 44, loop(*corners(48, 40)), line(-24 - 10j, 24 - 10j))
EXTRA = [Flaw.ATTACHED, Flaw.DETACHED, Flaw.LETTERING, Flaw.APPENDED, Flaw.RUNNING_ON]
STROKES = {
    "wall": ([line(-10j, 20j)], Flaw.ATTACHED),
    "dot": ([disc(4, 6j)], Flaw.DETACHED),
    "letters": ([line(x + 1j, x + 10j) for x in (-10, 0, 10)], Flaw.LETTERING),
    "knob": ([line(24 + 5j, 32 + 5j)], Flaw.APPENDED),
    "wire": ([line(24 + 5j, 66 + 5j)], Flaw.RUNNING_ON),
    "passing line": ([line(-6 - 64j, 8 + 64j)], None),
    "neighbour": ([line(31 - 15j, 31 + 15j)], None),
    "nothing": ([], None),
}


def flaws_of(shape, angle=0, mirrored=False, paper=255):
    style = style_from(BOX)
    page = Page(160, 160, paper).put(shape, 80 + 80j, angle, mirrored=mirrored)
    return style.matches(pyramid_of(page), poses_on(page), np.array([style.exemplar.size])).flaws[0]


@pytest.mark.parametrize(("angle", "mirrored"), [(0, False), (90, True), (-33, False)])
@pytest.mark.parametrize("name", STROKES)
def test_extra_ink_is_sorted_by_what_it_touches(name, angle, mirrored):
    strokes, kind = STROKES[name]
    flaws = flaws_of(BOX.plus(*strokes), angle, mirrored)
    assert kind is None or flaws[kind] > 0.005
    # Where a stroke meets the outline from outside, a dot of it is in the hull.
    assert flaws[[each for each in EXTRA if each != kind]].max() < (0.07 if kind else 0.005)
    assert flaws[Flaw.THIN] < 0.01


def test_more_extra_ink_is_more_of_a_flaw():
    amounts = [flaws_of(BOX.plus(line(20j, 20j - 1j * n)))[Flaw.ATTACHED] for n in (6, 12, 24)]
    assert 0 < amounts[0] < amounts[1] < amounts[2]


@pytest.mark.parametrize("length", [8, 14, 20])
def test_missing_ink_goes_with_the_share_of_the_strokes_that_is_erased(length):
    erased = BOX.plus(line(-length / 2 - 10j, length / 2 - 10j, width=4), tone=255)
    flaws, share = flaws_of(erased), length / (3 * 48 + 2 * 40)
    assert 0.4 * share < flaws[Flaw.THIN] < 1.3 * share
    assert flaws[Flaw.GAP] > 0.3 and not flaws[EXTRA].any()


@pytest.mark.parametrize("tone", [60, 128, 200])
def test_a_paler_copy_differs_in_tone_alone(tone):
    flaws = flaws_of(BOX.toned(tone))
    assert flaws[Flaw.TONE] == pytest.approx(np.log(255 / (255 - tone)), abs=0.03)
    assert flaws[[Flaw.THIN, Flaw.UNLIKE, *EXTRA]].max() < 0.01


@given(st.integers(0, 10**6))
def test_correlation_is_pearson_s_over_the_dots_that_are_near(seed):
    rng = np.random.default_rng(seed)
    template, noise = rng.random((2, 21, 34), np.float32)
    patch, near = np.float32(rng.uniform(-2, 2)) * template + noise, rng.random((21, 34)) < 0.6
    expected = np.corrcoef(patch[near], template[near])[0, 1]
    found = correlation(patch, template, np.uint8(NEAR * near))
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("paper", "ink"), [(255, 0), (180, 90), (30, 220)])
def test_a_patch_is_the_same_ink_on_any_paper(paper, ink):
    template = style_from(METER).template
    (height, width), dot = template.ink.shape, template.dot
    middle = complex(width, height) / 2 + template.centre
    page = Page(width, height, paper).put(METER.toned(ink), middle, scale=1 / dot)
    patch, level, contrast = as_ink(np.float32(page.levels), template.ink, template.zones)
    assert level == paper and np.sign(contrast) == np.sign(ink - paper)
    np.testing.assert_allclose(patch, template.ink, atol=0.03)
