"""Outlines, fitted to drawings whose pose is known."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from partwise._model.examples import Picture
from partwise._scoring import icp
from partwise._scoring.icp import fit
from partwise._scoring.outlines import POINTS, outlines_of
from partwise._training.data.examples import exemplar_of, from_crop
from tests.drawing import crop, posed
from tests.naive import icp as naive
from tests.naive.models import generators

MIDDLE = 60 + 60j


def outlines(label):
    return outlines_of([exemplar_of(from_crop(0, Picture(crop(label, 48, wobble=0))))])


def fitted(label, image, centre=MIDDLE, turn=1, mirrored=False, signed=True):
    poses = (np.array([centre], complex), np.array([turn], complex), np.array([mirrored]))
    agreement = fit(image, outlines(label), np.zeros(1, np.int64), poses, np.full(1, 5.0), signed)
    return poses[0][0], poses[1][0], agreement._make(float(each[0]) for each in agreement)


def drawn(label, angle=0, scale=1, mirrored=False):
    return posed(crop(label, 48, wobble=0), (120, 120), MIDDLE, angle, scale, mirrored)


def test_a_circles_outline_is_two_circles_with_normals_towards_the_paper():
    made = outlines("circle")
    x, y, nx, ny, _ = made.points[0]
    radius, outward = np.hypot(x, y), (x * nx + y * ny) / np.hypot(x, y)
    np.testing.assert_allclose(radius, np.where(outward > 0, 24, 21), atol=0.6)
    np.testing.assert_allclose(np.abs(outward), 1, atol=0.05)
    assert made.length[0] == pytest.approx(2 * np.pi * 45, rel=0.05)


@given(generators, st.floats(-180, 180), st.floats(0.8, 1.3), st.booleans())
def test_a_pose_that_is_half_a_step_out_is_put_right(rng, angle, scale, mirrored):
    turn = scale * np.exp(-1j * np.radians(angle))
    start = (
        MIDDLE + rng.uniform(-1.5, 1.5, 2) @ (1, 1j),
        turn * np.exp(rng.uniform(-0.09, 0.09, 2) @ (1, 1j)),
    )

    centre, found, agreement = fitted(
        "flag", drawn("flag", angle, scale, mirrored), *start, mirrored
    )

    assert abs(centre - MIDDLE) < 0.5 and abs(found / turn - 1) < 0.02
    assert agreement.found > 0.9 and agreement.stray < 0.03


@pytest.mark.parametrize("signed", [True, False])
def test_fits_equal_their_definition_inside_the_image_and_across_its_border(signed):
    rng, made, agreeing = np.random.default_rng(0), outlines("flag"), []
    for width, mirrored in product((120, 70), (False, True, False, True)):
        angle = rng.uniform(-180, 180)
        image = drawn("flag", angle, 1, mirrored)[:, :width].copy()
        centre = MIDDLE + rng.uniform(-1.5, 1.5, 2) @ (1, 1j)
        start = centre, np.exp(-1j * np.radians(angle + rng.uniform(-4, 4))), mirrored
        expected = naive.fit(image, made, 0, *start, 5.0, signed)

        centre, turn, agreement = fitted("flag", image, *start, signed)

        agreeing.append(np.allclose([centre, turn, *agreement], expected, rtol=1e-3, atol=0.02))
    # Rounding may settle a tie between two edges the other way, and that fit then ends elsewhere.
    assert sum(agreeing) >= len(agreeing) - 2


def test_a_missing_stroke_is_unfound_and_another_is_stray():
    # The foot of the E is 34 of its 152 px of strokes.
    lacking, crowded = fitted("E", drawn("F"))[2], fitted("F", drawn("E"))[2]
    assert lacking.found == pytest.approx(1 - 34 / 152, abs=0.07) and lacking.stray < 0.03
    assert crowded.stray == pytest.approx(34 / 118, abs=0.12) and crowded.found > 0.9


def test_the_other_polarity_fits_if_the_sign_is_dropped():
    negative = 255 - drawn("square")
    centre, turn, agreement = fitted("square", negative, signed=False)
    assert agreement.found > 0.9 and abs(centre - MIDDLE) < 0.5 and abs(turn - 1) < 0.02


@pytest.mark.parametrize("centre", [MIDDLE, -1e9, complex("nan")])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (120, 120)], ids=str)
def test_blank_paper_has_no_contrast_wherever_the_outline_lies(shape, centre):
    assert not fitted("flag", np.full(shape, 200, np.uint8), centre)[2].contrast > 1.5


@given(generators, st.sampled_from([icp.POSE, icp.UNKNOWNS]))
def test_a_step_is_the_least_squares_solution(rng, count):
    terms = rng.normal(size=(icp.UNKNOWNS, POINTS)).astype(np.float32)
    offset, good = rng.random((2, POINTS), np.float32)
    shape, prior = (
        rng.normal(size=icp.UNKNOWNS).astype(np.float32),
        icp._STIFFNESS[:count] ** 0.5,
    )
    rows = np.vstack([(terms[:count] * good**0.5).T, np.diag(prior)])
    expected = np.linalg.lstsq(rows, np.concatenate([offset * good**0.5, -prior * shape[:count]]))[
        0
    ]
    np.testing.assert_allclose(icp._step(terms, offset, good, shape, count), expected, atol=1e-4)


@given(generators, st.booleans())
def test_the_steepest_rise_of_a_smooth_step_is_found_between_samples(rng, signed):
    where, sign = rng.uniform(-2, 2, POINTS), 1 if signed else -1
    fine = np.arange(-6, 6.001, 0.01)[:, None]
    levels = sign * ndimage.gaussian_filter1d(np.float32(fine > where), 80, axis=0)[::100]
    offset, steep = icp._steepest(np.ascontiguousarray(levels), signed)
    np.testing.assert_allclose(offset, where, atol=0.2)
    assert (steep > 0.65).all()
