from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partwise
from partwise._features.directions import AXES, directions, filters_of
from partwise._pipeline.detect import Pipeline, pyramid_for, tiles_of
from partwise._search import screened as screening
from partwise._search.config import DEFAULT
from partwise._search.screened import APART, BETTER, ScreenedSearch, screened
from partwise._search.stencils import BLURS, LOTS
from tests.figures import HOOK, Page, corners, figure, loop, ring
from tests.naive import screening as naive


def directions_in(image, top, left, shape, blur, faint):
    out, inked = np.empty((shape[0], AXES, shape[1]), np.int8), np.empty(shape, np.int8)
    directions(image, top, left, filters_of(blur), faint, out, inked)
    np.testing.assert_array_equal(inked != 0, out[:, ::2].any(axis=1))
    return out


@given(
    st.integers(0, 99),
    st.tuples(st.integers(1, 20), st.integers(1, 70)),
    st.tuples(st.integers(-30, 30), st.integers(-90, 90)),
    st.sampled_from(BLURS),
)
def test_directions_are_the_gradient_at_unit_length_in_any_window(seed, shape, corner, blur):
    image = np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)
    (top, left), padded = corner, np.pad(image, 150, "edge")
    expected = naive.directions(padded, blur, 4.0)[150 + top :, :, 150 + left :][:12, :, :45]
    assert np.abs(directions_in(image, top, left, (12, 45), blur, 4.0) - expected).max() < 0.7


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("band", [7, 96])
def test_peaks_are_the_best_places_that_pass_every_lot_of_taps(signed, band, monkeypatch):
    monkeypatch.setattr(screening, "BAND", band)
    shape = figure(20, 16, loop(*corners(16, 12)), ring(3, 3))
    model = partwise.learn({"box": [shape.crop(2)]}, rotate=10, either_polarity=not signed)
    [search] = Pipeline(model._data).searches
    page = Page(90, 44)
    for centre, angle in (15 + 12j, 0), (48.4 + 27j, 12), (84 + 25j, 0):
        page.put(shape, centre, angle)
    pixels = page.pixels.copy()
    pixels[:, 30:66] = np.where(signed, pixels, 255 - pixels)[:, 30:66]
    pixels[30:, :28] = np.random.default_rng(0).integers(256, size=(14, 28))
    image, config = (
        pyramid_for(pixels, [search]),
        replace(DEFAULT.screening, least=(0.2, 0.25, 0.3)),
    )

    [tile] = tiles_of(image, [search])
    [found] = screened(image, tile, config)

    stencils = found.screen.stencils
    rim = APART + int(np.abs(stencils.taps[..., ::2]).max())
    maps = directions_in(
        pixels, -rim, -rim, (44 + 2 * rim, 90 + 2 * rim), search.blur, search.faint
    )
    every = naive.peaks(maps, stencils, LOTS, config.least, signed, APART, BETTER)
    expected = {
        complex(x - rim, y - rim): each
        for (y, x), each in every.items()
        if 0 <= y - rim < 44 and 0 <= x - rim < 90
    }
    assert len(expected) > 10
    assert (
        dict(zip(found.corner, zip(found.score, found.stencil, strict=True), strict=True))
        == expected
    )


def stencils_for(shape, **options):
    [search] = Pipeline(partwise.learn({"it": [shape.crop(2)]}, **options)._data).searches
    return len(search.screens[0].stencils)


def test_poses_that_symmetry_makes_equal_share_a_stencil():
    options = {"rotate": 180, "scales": (1, 1)}
    assert stencils_for(figure(60, 60, ring(28)), **options) == 1
    assert (
        stencils_for(figure(60, 60, loop(*corners(56, 56))), **options)
        <= stencils_for(HOOK, **options) / 2
    )
    assert stencils_for(HOOK, **options) > 12


@pytest.mark.parametrize("contrast", [4, 20, 255])
def test_a_copy_scores_about_one_on_a_page_of_any_contrast(contrast):
    pipeline, page = Pipeline(partwise.learn({"it": [HOOK.crop(2)]})._data), Page(300, 200)
    page.put(HOOK, 140.3 + 90.6j)
    pixels = np.rint(255 - (255 - page.pixels) * (contrast / 255)).astype(np.uint8)
    image = pyramid_for(pixels, pipeline.searches)
    image.contrast = contrast
    [tile] = tiles_of(image, pipeline.searches)
    [peaks] = screened(image, tile, DEFAULT.screening)
    assert peaks.score[0] == pytest.approx(1, abs=0.2)
    assert abs(peaks.candidates(slice(1)).pose.centre[0] - (140.3 + 90.6j)) < 4


def test_grain_has_no_sure_peaks():
    pipeline = Pipeline(partwise.learn({"it": [HOOK.crop(2)]}, rotate=180)._data)
    pixels = np.random.default_rng(0).integers(256, size=(400, 400), dtype=np.uint8)
    image = pyramid_for(pixels, pipeline.searches)
    [tile] = tiles_of(image, pipeline.searches)
    assert screened(image, tile, DEFAULT.screening)[0].sure == 0


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (DEFAULT, True),
        (replace(DEFAULT, exact=True), False),
        (replace(DEFAULT, screening=replace(DEFAULT.screening, most=(1, 100))), False),
        (replace(DEFAULT, screening=replace(DEFAULT.screening, most=(2, 5))), False),
    ],
)
def test_only_a_search_for_a_few_poses_of_a_few_classes_is_screened(config, expected):
    shapes = {"ring": [figure(60, 60, ring(28)).crop(2)], "hook": [HOOK.crop(2)]}
    searches = Pipeline(partwise.learn(shapes)._data, config).searches
    assert {isinstance(each, ScreenedSearch) for each in searches} == {expected}
