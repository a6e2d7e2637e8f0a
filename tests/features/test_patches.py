from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._features.cells import cells
from partwise._features.patches import leaf_evidence, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise._model.leaves import FULL_EVIDENCE, UNIT_LENGTH, WHITENED_SHIFT
from tests.naive import leaves as naive
from tests.naive.models import generators, random_leaves


def inked_page(rng):
    """Noise on part of a blank page, so that both kinds of patch occur."""
    image = np.full((48, 48), 255, np.uint8)
    top, left = rng.integers(24, size=2)
    image[top : top + 24, left : left + 24] = rng.integers(256, size=(24, 24))
    return Pyramid(image, 2)


@given(generators, st.sampled_from([64, 192]), st.sampled_from([16, 48, 64]), st.booleans())
def test_evidence_is_the_rounded_cosine_less_chance(rng, count, depth, signed):
    leaves, pyramid = random_leaves(rng, count, depth, signed), inked_page(rng)
    window = Window(2, *rng.integers(-3, 12, 2).tolist(), *rng.integers(1, 26, 2).tolist())
    expected = naive.leaf_evidence(leaves, cells(pyramid, window.grown(1), signed))

    evidence = leaf_evidence(prepare(leaves), pyramid, window)

    np.testing.assert_allclose(evidence, expected, rtol=0, atol=0.501)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_filter_along_or_against_the_patch_gives_the_ends_of_the_range(sign):
    rng = np.random.default_rng(0)
    leaves, pyramid, window = random_leaves(rng), inked_page(rng), Window(2, 12, 12, 1, 1)
    patch = cells(pyramid, window.grown(1), True).ravel().astype(float)
    whitened = (patch @ leaves.whitening - leaves.centre) / 2**WHITENED_SHIFT
    filters = leaves.filters.copy()
    filters[:, 5] = np.rint(sign * UNIT_LENGTH * whitened / np.linalg.norm(whitened))
    leaves = replace(leaves, filters=filters, softening=1.0, chance=31)

    evidence = leaf_evidence(prepare(leaves), pyramid, window)

    assert evidence[0, 0, 5] == sign * FULL_EVIDENCE - 31


@given(generators, st.integers(0, 47), st.integers(1, 47))
def test_patches_along_a_ruled_line_are_matched_once_and_alike(rng, start, length):
    image = np.full((48, 96), 255, np.uint8)
    image[rng.integers(48, size=3), start : start + 2 * length] = 0
    leaves, pyramid, window = random_leaves(rng), Pyramid(image, 2), Window(2, -1, -1, 26, 50)
    expected = naive.leaf_evidence(leaves, cells(pyramid, window.grown(1), True))

    evidence = leaf_evidence(prepare(leaves), pyramid, window)

    np.testing.assert_allclose(evidence, expected, rtol=0, atol=0.501)
