import numpy as np
import pytest
from scipy import ndimage

from partwise._learning.examples import from_page, gauge_of
from tests.drawing import crop


def valve(on_plain_ground, seed):
    grey = crop("valve", seed=seed)
    if not on_plain_ground:
        clouds = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=grey.shape), 3)
        grey = (grey * np.interp(clouds, (clouds.min(), clouds.max()), (0.3, 1))).astype(np.uint8)
    return from_page(0, grey, np.array([0.0, 0, *grey.shape[::-1]]))


@pytest.mark.parametrize(("plain", "textured"), [(0, True), (6, True), (8, False), (10, False)])
def test_a_class_is_of_photographs_even_if_most_show_it_on_a_plain_ground(plain, textured):
    examples = [valve(n < plain, n) for n in range(10)]
    assert sum(each.tones.plain for each in examples) == plain
    assert gauge_of(examples).textured == textured
