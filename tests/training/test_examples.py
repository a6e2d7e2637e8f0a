import numpy as np
import pytest
from scipy import ndimage

from partwise._io.datasets import labelled_pages
from partwise._model.poses import Ranges
from partwise._training.config import TrainConfig
from partwise._training.data import training_set
from partwise._training.data.config import DataConfig
from partwise._training.data.examples import from_page, resolution_of
from tests.drawing import crop, grid, write_coco


def valve(on_plain_ground, seed):
    grey = crop("valve", seed=seed)
    if not on_plain_ground:
        clouds = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=grey.shape), 2)
        ranks = clouds.argsort(axis=None).argsort().reshape(grey.shape) / grey.size
        grey = (grey * ranks).astype(np.uint8)
    return from_page(0, grey, np.array([0.0, 0, *grey.shape[::-1]]))


@pytest.mark.parametrize(("plain", "photographic"), [(0, True), (6, True), (8, False), (10, False)])
def test_a_class_is_of_photographs_even_if_most_show_it_on_a_plain_ground(plain, photographic):
    examples = [valve(n < plain, n) for n in range(10)]
    assert sum(each.tones.plain for each in examples) == plain
    assert resolution_of(examples).photographic == photographic


def test_of_too_many_pages_those_with_the_examples_are_kept(tmp_path):
    config = TrainConfig(data=DataConfig(max_pages=3))
    sheets = [grid(["valve", "valve"], seed=n) for n in range(20)]
    pages = labelled_pages(write_coco(tmp_path, [(each, each.truth) for each in sheets]))
    options = training_set.Options(0, Ranges((0.8, 1.25)), shots=3, config=config)
    examples = training_set.read_examples(pages, ["valve"], options)

    data = training_set.prepare_training_set(pages, [], options, ["valve"], examples, [False])
    scenes = data.scenes

    assert [tuple(each.examples) for each in scenes if each.is_real] == [(0, 1), (0,), ()]
    assert np.array_equal(scenes[1].read(), sheets[1].pixels)
