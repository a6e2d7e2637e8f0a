"""No size, proportions, angle or count of examples breaks learning."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partwise import Model, PartwiseError
from partwise._model.poses import Ranges
from partwise._options import DEFAULT_SCALES
from partwise._pipeline.detect import Pipeline
from partwise._search.posed_templates import wanted_templates
from partwise._training.data.augmentation import Augmenter
from partwise._training.data.scenes import validation_scenes
from partwise._training.data.training_set import Options, read_examples
from partwise._training.fit import learn_detector
from partwise._training.templates.config import PosedConfig
from partwise._training.templates.posed import posed_templates
from partwise._training.templates.stock import stock_leaves
from tests.naive.models import EXEMPLAR, class_of, generators
from tests.training.specimens import BRIEF, Specimens

UPRIGHT = Ranges(DEFAULT_SCALES)


def learned(pages, ranges=UPRIGHT, rigid=None):
    return Model(learn_detector(pages, [], Options(0, ranges, rigid=rigid, config=BRIEF)))


def assert_finds_its_own(model, pages):
    """The smallest example and the largest. So brief a training calibrates only roughly."""
    threshold = 0.5 if model._data.rigid.all() else 0.1
    pages = sorted(pages, key=lambda page: np.ptp(page.boxes.reshape(2, 2), axis=0).prod())
    for page in pages[:: max(1, len(pages) - 1)]:
        found = model.detect(page.read().grey, threshold)
        # Boxes are loose around turned shapes, so only their middles and their lengths must agree.
        seen, true = found.xyxy[0].reshape(2, 2), page.boxes.reshape(2, 2)
        length = np.ptp(true, axis=0).max()
        assert seen.mean(axis=0) == pytest.approx(true.mean(axis=0), abs=length / 5)
        assert np.ptp(seen, axis=0).max() == pytest.approx(length, rel=0.3)


def spread(rng, least, most):
    return np.exp(rng.uniform(np.log(least), np.log(most)))


@settings(max_examples=15)
@given(generators, st.sampled_from([(0.8, 1.25), (0.5, 2)]))
def test_the_largest_posed_template_of_any_class_has_sums_that_fit_16_bits(rng, scales):
    """At any pyramid level, which other classes may have chosen."""
    sides = spread(rng, 20, 400) * np.array([1, 1 / spread(rng, 1, 3)], np.float32)
    sides, size = sides.astype(np.float32), float(np.sqrt(sides.prod()))
    grey = rng.integers(256, size=np.ceil(sides).astype(int), dtype=np.uint8)
    exemplar = replace(EXEMPLAR, grey=grey, opacity=None, octave=0, centre=sides / 2, sides=sides)
    level = round(2 * np.log2(sides[0] / rng.uniform(20, 45)))
    sizes = dict.fromkeys(("smallest", "median", "largest"), size)
    shape = class_of(exemplars=(exemplar,), pyramid_level=max(level, -1), **sizes)
    keys, levels = wanted_templates([shape], Ranges(scales))
    scale = 2 ** (keys[:, 4] / 4 + levels / 2)[keys[:, 4].argmax()]
    leaves, ranges = stock_leaves(True, False), Ranges((scale, scale), 45)

    hierarchy, _ = posed_templates(leaves, [shape], ranges, None, PosedConfig())

    assert hierarchy.fits(np.int16, 128)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_class_of_any_sizes_proportions_angles_and_count_finds_its_examples(seed):
    rng = np.random.default_rng(seed)
    aspect, rotate = spread(rng, 1, 12), [0, 30, 180][seed % 3]
    length = aspect * spread(rng, 8, 60) if aspect < 4 else aspect * 8
    count = [1, 3, 2, 30, 4, 1, 2, 3][seed]
    pages = Specimens(
        lengths=(length, length * spread(rng, 1, 4 if count < 5 else 2)),
        aspects=(aspect, aspect * spread(rng, 1, 3)),
        count=count,
        photographic=bool(seed % 2),
        angles=rotate,
        bend=0.03 * (seed % 4 > 1),
        margin=rng.choice([0.05, 0.3]),
        seed=seed,
    ).pages()
    ranges = Ranges(DEFAULT_SCALES, rotate, mirror=seed % 5 == 0)
    assert_finds_its_own(learned(pages, ranges), pages)


@pytest.mark.slow
def test_photographs_of_70_to_350_px_at_any_angle_are_learned():
    turned = Specimens((70, 350), (1, 1.1), 3, photographic=True, angles=180, bend=0.04, margin=0.1)
    classes = turned.pages(), replace(turned, lengths=(50, 200), label="other", seed=1).pages()
    model = learned([*classes[0], *classes[1]], Ranges(DEFAULT_SCALES, 30))
    for pages in classes:
        assert_finds_its_own(model, pages)


@pytest.mark.parametrize(
    "specimens",
    [
        Specimens((4, 4)),
        Specimens((1000, 1000), (60, 60), margin=0.15),
        Specimens((30, 30), loose=28, margin=0),
        Specimens((40, 40), margin=0),
    ],
    ids=["tiny", "long and thin", "in a very loose box", "filling its page"],
)
def test_an_extreme_example_finds_itself(specimens):
    assert_finds_its_own(learned(pages := specimens.pages()), pages)


@pytest.mark.parametrize(
    ("box", "problem"), [((0, 0, 30, 1), "needs 2 px on each side"), ((0, 0, 195, 3), "64 times")]
)
def test_a_box_past_the_limits_is_refused_by_name(box, problem):
    page = replace(Specimens((200, 200)).pages()[0], boxes=np.array([box], float))
    with pytest.raises(PartwiseError, match=f"the 'thing' box .* of a page .*{problem}"):
        learned([page])


@pytest.mark.slow
def test_samples_of_a_large_example_are_not_searched_for_a_small_one(monkeypatch):
    pages, cells = Specimens((10, 400), count=2, margin=0.05).pages(), []
    scored = Pipeline.scored

    def counted(self, image, tile):
        if min(image.shape) > 500 and tile.window.pyramid_level <= 0:
            cells.append(tile.window.height * tile.window.width)
        return scored(self, image, tile)

    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "scored", counted)
        model = learned(pages, rigid=False)

    assert sum(cells) < 400**2
    assert_finds_its_own(model, pages)


def test_samples_of_a_huge_example_take_a_few_bytes_a_pixel():
    pages = Specimens((1600, 1600), margin=0).pages()
    classes = read_examples(pages, ["thing"], Options(0, UPRIGHT))
    augmenter, config = Augmenter([], []), replace(BRIEF.data, validation_per_class=1)
    tracemalloc.start()
    (scene,) = validation_scenes(classes, [False], augmenter, config, np.random.default_rng(0))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * scene.read().size
