from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from partwise import _threads
from partwise._evidence.leaves import prepare
from partwise._evidence.pyramid import Pyramid
from partwise._inference.plan import make_plan
from partwise._inference.proposals import bands_of, propose
from partwise._inference.tiles import make_search, tiles
from partwise._io.datasets import labelled_pages
from partwise._learning import joint
from partwise._learning.bands import in_bands
from partwise._learning.boards import coder_for
from partwise._learning.leaves import learn_leaves
from partwise._learning.lesson import Options, prepare_lesson, read_examples
from partwise._learning.parts import generative_parts
from partwise._learning.shadows import Model, Shadows
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import UNIT_LENGTH
from partwise._model.poses import Ranges
from tests.drawing import crop
from tests.naive.models import level, objects_of

LABELS = ["E", "F"]


@pytest.fixture(scope="module", autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def lesson():
    crops = {label: [crop(label, size, size) for size in range(36, 44)] for label in LABELS}
    pages, options = labelled_pages(crops), Options(0, Ranges((0.8, 1.25)), objects=2)
    return prepare_lesson(pages, [], options, LABELS, read_examples(pages, LABELS, options))


@pytest.fixture(scope="module")
def start(lesson):
    return generative_parts(lesson, learn_leaves(lesson, np.random.default_rng(0)))


@pytest.fixture(scope="module")
def trained(lesson, start):
    return joint.trained_jointly(lesson, start)


def arrays(parts):
    holders = parts.leaves, parts.objects, *parts.hierarchy.levels
    return [v for each in holders for v in vars(each).values() if isinstance(v, np.ndarray)]


def test_the_loss_falls_on_views_that_training_never_saw(lesson, start, trained):
    def loss(parts):
        rng = np.random.default_rng(99)
        course = joint.course_for(lesson, parts.leaves, 12, rng)
        model = Model(coder_for(parts.leaves).filters, parts.hierarchy, parts.objects)
        shadows = Shadows(model, np.zeros(2), [], free=True)
        return sum(
            joint.loss_and_slopes(shadows, course.coder, pieces, [0.3] * 2, [np.inf] * 2)[0]
            for pieces in course.drawn(4, rng)
        )

    assert loss(trained) < 0.8 * loss(start)


def test_filters_move_and_keep_their_length(start, trained):
    assert np.abs(trained.leaves.filters - start.leaves.filters).max() > 50
    assert np.linalg.norm(trained.leaves.filters, axis=0) == pytest.approx(UNIT_LENGTH, abs=2)


def test_the_parts_below_the_objects_share_as_many_spread_maps_as_before(start, trained):
    every = np.arange(len(start.objects))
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


def test_a_blank_page_stays_below_every_floor(trained):
    leaves, hierarchy, objects = trained
    search = make_search(hierarchy, objects, 4, np.arange(len(objects)))
    # A lone dot makes a peak of what would else be a plateau.
    paper = np.full((200, 200), 255, np.uint8)
    paper[100, 100] = 230
    pyramid = Pyramid(paper, 4)
    found = propose(prepare(leaves), objects, pyramid, next(tiles(pyramid, search)))
    top, bottom, left, right = next(tiles(pyramid, search)).core
    assert (found.evidence[-1][:, top:bottom, left:right].max(axis=(1, 2)) < objects.floor).all()


def test_the_thread_count_changes_nothing(lesson, start, trained, monkeypatch):
    monkeypatch.setattr(_threads, "_count", 1 if _threads._count > 1 else 3)
    again = joint.trained_jointly(lesson, start)
    assert all(map(np.array_equal, arrays(again), arrays(trained)))


def test_given_leaves_and_parts_stay_as_they_are(lesson, start, monkeypatch):
    monkeypatch.setattr(joint, "MOST_STEPS", 3)
    given = tuple(each.only(np.arange(len(each) // 2)) for each in start.hierarchy.levels[:-1])
    options = replace(lesson.options, leaves=start.leaves, parts=given)
    found = joint.trained_jointly(replace(lesson, options=options), start)
    assert found.leaves is start.leaves
    for old, before, after in zip(
        given, start.hierarchy.levels, found.hierarchy.levels, strict=False
    ):
        kept = after.only(np.arange(len(old)))
        assert all(map(np.array_equal, vars(kept).values(), vars(old).values()))
        assert (after.spread != before.spread).any()


def test_very_few_examples_are_not_trained_on(lesson, start):
    few = replace(lesson, classes=[each[:3] for each in lesson.classes])
    assert joint.trained_jointly(few, start) is start


def test_a_class_of_varied_shapes_is_split_into_bands_and_a_uniform_one_is_not():
    sides = [(8, 8), (8, 14), (30, 30), (9, 8), (8, 15), (31, 30), (8, 8), (9, 9)]
    objects = objects_of([0] * 6 + [1] * 2, np.arange(8), 1, sides)
    hierarchy = Hierarchy(8, (level([[(n, 0, 0)] for n in range(8)]),))
    hierarchy, objects = in_bands(hierarchy, objects)
    bands = bands_of(objects, np.arange(8))
    assert sorted(objects.floor[bands == n].tolist() for n in range(4)) == [
        [0, 3],
        [1, 4],
        [2, 5],
        [6, 7],
    ]
    assert hierarchy.levels[0].child.tolist() == objects.floor.tolist()
