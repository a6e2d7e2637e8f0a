from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from partwise import _threads
from partwise._features.leaves import leaf_evidence, prepare
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid
from partwise._io.datasets import labelled_pages
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import UNIT_LENGTH
from partwise._model.poses import Ranges
from partwise._search.bottom_up import bottom_up
from partwise._search.dense import components_of
from partwise._search.plan import make_plan
from partwise._search.planner import dense_search
from partwise._search.tiles import tiles
from partwise._training.config import TrainConfig
from partwise._training.data.training_set import Options, prepare_training_set, read_examples
from partwise._training.templates import joint
from partwise._training.templates.components import in_components
from partwise._training.templates.config import JointConfig, TemplateConfig
from partwise._training.templates.latent_weights import LatentWeights, Model
from partwise._training.templates.leaves import learn_leaves
from partwise._training.templates.mosaics import encoder_for
from partwise._training.templates.trained import generative_parts
from tests.drawing import crop
from tests.naive.models import level, templates_of

LABELS = ["E", "F"]


@pytest.fixture(scope="module", autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def training_set():
    crops = {label: [crop(label, size, size) for size in range(36, 44)] for label in LABELS}
    config = TrainConfig(templates=TemplateConfig(per_class=2))
    pages, options = labelled_pages(crops), Options(0, Ranges((0.8, 1.25)), config=config)
    examples = read_examples(pages, LABELS, options)
    return prepare_training_set(pages, [], options, LABELS, examples, [False, False])


@pytest.fixture(scope="module")
def start(training_set):
    return generative_parts(training_set, learn_leaves(training_set, np.random.default_rng(0)))


@pytest.fixture(scope="module")
def trained(training_set, start):
    return joint.trained_jointly(training_set, start)


def arrays(parts):
    holders = parts.leaves, parts.templates, *parts.hierarchy.levels
    return [v for each in holders for v in vars(each).values() if isinstance(v, np.ndarray)]


def test_the_loss_falls_on_samples_that_training_never_saw(training_set, start, trained):
    def loss(parts):
        rng = np.random.default_rng(99)
        sampler = joint.sampler_for(training_set, parts.leaves, 12, rng)
        model = Model(encoder_for(parts.leaves).filters, parts.hierarchy, parts.templates)
        weights = LatentWeights(model, np.zeros(2), [], JointConfig())
        return sum(
            joint.loss_and_gradients(weights, sampler, batch, [0.3] * 2, [np.inf] * 2)[0]
            for batch in sampler.batches(4, rng)
        )

    assert loss(trained) < 0.8 * loss(start)


def test_filters_move_and_keep_their_length(start, trained):
    assert np.abs(trained.leaves.filters - start.leaves.filters).max() > 50
    assert np.linalg.norm(trained.leaves.filters, axis=0) == pytest.approx(UNIT_LENGTH, abs=2)


def test_the_parts_below_the_templates_share_as_many_spread_maps_as_before(start, trained):
    every = np.arange(len(start.templates))
    for height, (old, new) in enumerate(
        zip(
            *(make_plan(each.hierarchy, every).stages[:-1] for each in (start, trained)),
            strict=True,
        )
    ):
        assert len(new.source) == len(old.source)
        assert (
            trained.hierarchy.levels[height].spread != start.hierarchy.levels[height].spread
        ).any()


def test_a_blank_page_stays_below_every_proposal_threshold(trained):
    leaves, hierarchy, templates = trained
    search = dense_search(hierarchy, templates, 4, np.arange(len(templates)))
    # A lone dot makes a peak of what would else be a plateau.
    paper = np.full((200, 200), 255, np.uint8)
    paper[100, 100] = 230
    pyramid = Pyramid(paper, 4)
    _, window, (top, bottom, left, right) = next(tiles(pyramid, search))
    evidence = bottom_up(search.plan, planes(leaf_evidence(prepare(leaves), pyramid, window)))
    assert (evidence.roots[:, top:bottom, left:right].max(axis=(1, 2)) < templates.threshold).all()


def test_the_thread_count_changes_nothing(training_set, start, trained, monkeypatch):
    monkeypatch.setattr(_threads, "_count", 1 if _threads._count > 1 else 3)
    again = joint.trained_jointly(training_set, start)
    assert all(map(np.array_equal, arrays(again), arrays(trained)))


def test_given_leaves_and_parts_stay_as_they_are(training_set, start):
    config = TrainConfig(templates=TemplateConfig(joint=JointConfig(max_steps=3)))
    given = tuple(each.only(np.arange(len(each) // 2)) for each in start.hierarchy.levels[:-1])
    options = replace(training_set.options, leaves=start.leaves, parts=given, config=config)
    found = joint.trained_jointly(replace(training_set, options=options), start)
    assert found.leaves is start.leaves
    for old, before, after in zip(
        given, start.hierarchy.levels, found.hierarchy.levels, strict=False
    ):
        kept = after.only(np.arange(len(old)))
        assert all(map(np.array_equal, vars(kept).values(), vars(old).values()))
        assert (after.spread != before.spread).any()


def test_very_few_examples_are_not_trained_on(training_set, start):
    few = replace(training_set, classes=[each[:3] for each in training_set.classes])
    assert joint.trained_jointly(few, start) is start


def test_no_steps_turn_joint_training_off(training_set, start):
    config = TrainConfig(templates=TemplateConfig(joint=JointConfig(steps_per_example=0)))
    options = replace(training_set.options, config=config)
    assert joint.trained_jointly(replace(training_set, options=options), start) is start


def test_the_rule_for_misses_can_be_turned_off(training_set, start):
    def may_hide(parts):
        return any((each.least < np.diff(each.first)).any() for each in parts.hierarchy.levels)

    config = TrainConfig(templates=TemplateConfig(per_class=1, min_visible=(1, 1, 1)))
    strict = replace(training_set, options=replace(training_set.options, config=config))
    assert may_hide(start) and not may_hide(generative_parts(strict, start.leaves))


def test_a_class_of_varied_shapes_is_split_into_components_and_a_uniform_one_is_not():
    sides = [(8, 8), (8, 14), (30, 30), (9, 8), (8, 15), (31, 30), (8, 8), (9, 9)]
    templates = templates_of([0] * 6 + [1] * 2, np.arange(8), 1, sides)
    hierarchy = Hierarchy(8, (level([[(n, 0, 0)] for n in range(8)]),))
    hierarchy, templates = in_components(hierarchy, templates, JointConfig())
    components = components_of(templates, np.arange(8))
    assert sorted(templates.threshold[components == n].tolist() for n in range(4)) == [
        [0, 3],
        [1, 4],
        [2, 5],
        [6, 7],
    ]
    assert hierarchy.levels[0].child.tolist() == templates.threshold.tolist()
