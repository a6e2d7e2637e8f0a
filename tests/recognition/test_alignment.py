import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from partwise._recognition.alignment import alignment_tables, descriptors, distance
from partwise._recognition.glyphs import SIDE, Ground, glyphs_of
from tests.drawing import SHAPES, crop
from tests.naive import alignment

PAPER = Ground(plain=True, side=1)
shapes = st.sampled_from(sorted(SHAPES))


def glyph_of(image, ground):
    return glyphs_of(image, ground)[0]


def fast(tables, glyph, other):
    return distance(tables, glyph, descriptors(tables, glyph), descriptors(tables, other))


@settings(max_examples=12)
@given(shapes, shapes, st.booleans())
def test_the_kernels_equal_dense_gauss_newton(first, second, signed):
    glyph, other = (
        glyph_of(crop(s, 40, i, 0.05), PAPER).levels for i, s in enumerate((first, second))
    )
    tables = alignment_tables(signed)
    assert fast(tables, glyph, other) == pytest.approx(
        alignment.distance(tables, glyph, other), 0.01
    )


def test_a_bent_shape_is_more_like_itself_than_a_straight_look_alike_is():
    straight, bent, alike = (
        glyph_of(crop(label, wobble=wobble), PAPER).levels
        for label, wobble in (("E", 0), ("E", 0.08), ("F", 0))
    )
    tables = alignment_tables(signed=True)
    assert fast(tables, straight, straight) == pytest.approx(0, abs=1e-6)
    assert fast(tables, bent, straight) < fast(tables, alike, straight)


@pytest.mark.parametrize(("zoom", "pads"), [(1, ((3, 90), (70, 0))), (9, ((0, 40), (500, 20)))])
def test_a_glyph_is_the_same_at_any_place_and_size_and_knows_where_it_came_from(zoom, pads):
    small = crop("flag", 60)
    large = Image.fromarray(small).resize((zoom * small.shape[1], zoom * len(small)))
    first, second = (
        glyph_of(small, PAPER),
        glyph_of(np.pad(large, pads, constant_values=255), PAPER),
    )

    assert np.corrcoef(first.levels.ravel(), second.levels.ravel())[0, 1] > 0.97
    here, there = (each.frame @ (SIDE / 2, SIDE / 2, 1) for each in (first, second))
    np.testing.assert_allclose((there - (pads[1][0], pads[0][0])) / zoom, here, atol=1)
