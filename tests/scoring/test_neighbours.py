import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._scoring.neighbours import Correlator, _peaks
from tests.figures import HOOK, METER, Page
from tests.naive import ink as naive
from tests.scoring.inks import poses_on, pyramid_of, style_from


def shifts_from_first(shape, page, signed=True):
    style = style_from(shape)
    frames = style.frames(poses_on(page)[:1], np.array([style.exemplar.size]))
    return Correlator(style.template).shifts(pyramid_of(page), frames, signed)[1]


@given(st.integers(0, 10**6))
def test_peaks_are_the_strongest_local_maxima_of_the_correlation(seed):
    rng, side = np.random.default_rng(seed), 15
    offsets, weights = rng.integers(0, 9, (20, 2)), rng.normal(size=20).astype(np.float32)
    window = rng.normal(size=(side + 8, side + 8)).astype(np.float32)
    every = naive.peaks(window, offsets, weights, side)
    ranked = sorted((each for each in every if abs(each) > 1.5), key=every.get, reverse=True)
    found = _peaks(window, offsets, weights, side, True)
    assert len(found) >= 3 and found == ranked[: len(found)]


@pytest.mark.parametrize(("angle", "mirrored"), [(0, False), (90, False), (-37, True)])
@pytest.mark.parametrize("shape", [HOOK, METER], ids=["hook", "meter"])
def test_copies_beside_a_match_are_among_the_places_that_are_tried(shape, angle, mirrored):
    page, offsets = Page(200, 200), np.array([0, 22 + 9j, -13 - 24j])
    for each in offsets:
        page.put(shape, 100 + 100j + each, angle, mirrored=mirrored)
    shifts = shifts_from_first(shape, page)
    assert np.abs(shifts - offsets[1:, None]).min(axis=1).max() < 2
    assert np.abs(shifts).min() > 2


def test_a_lone_match_has_no_neighbours():
    assert not len(shifts_from_first(METER, Page(200, 200).put(METER, 100 + 100j)))


def test_a_neighbour_of_the_other_polarity_counts_only_if_either_is_sought():
    page = Page(200, 200, 0).put(METER, 100 + 100j).put(METER.toned(255), 121 + 112j)
    for signed in (True, False):
        near = np.abs(shifts_from_first(METER, page, signed) - (21 + 12j)) < 1.5
        assert near.any() != signed
