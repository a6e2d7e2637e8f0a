"""How mined candidates are judged by a scene's labels."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from partwise._model.scorers import Calibration, Score
from partwise._search.candidates import Candidates
from partwise._training.data.scenes import Kind, in_memory
from partwise._training.scorers.mining import Status, _judged, _strongest
from tests.naive.models import class_of, generators
from tests.training.tables import BLANK, DEPTH, blank_head, mined_of

SHAPE = class_of(linear_head=blank_head(), calibration=Calibration(outline=1.0))
DEFORMABLE = replace(SHAPE, rigid=False)
# A box of the class that is mined, which is number 1, and a box of another class.
LABELLED = {
    "boxes": np.array([[0.0, 0, 40, 40], [100, 0, 140, 40]]),
    "labels": np.array([1, 0]),
    "numbers": np.array([1, 0]),
}
PLACES = {
    "on its own": [2, 0, 42, 40],
    "beside its own": [18, 0, 58, 40],  # with an IoU of 0.38
    "on another": [102, 0, 142, 40],
    "in another": [110, 10, 130, 30],
    "elsewhere": [200, 0, 240, 40],
}


def judged(boxes, scene, number=0, shape=DEFORMABLE):
    """The features of each are its row's number."""
    found = Candidates.upright(np.array(boxes, float), 1, 0)
    rows = (np.full(DEPTH, n, np.int8) for n in range(len(boxes)))
    return _judged(shape, replace(found, features=np.fromiter(rows, object)), scene, number)


def statuses(kind, shape=DEFORMABLE, **fields):
    """Of the places that are kept."""
    mined = judged(list(PLACES.values()), in_memory(kind, BLANK, **fields), shape=shape)
    return dict(zip(np.take(list(PLACES), mined.features[:, 0]), mined.status, strict=True))


@pytest.mark.parametrize(
    ("kind", "status"),
    [
        (Kind.COMPLETE, Status.WRONG),
        (Kind.PARTLY_LABELLED, Status.UNLABELLED),
        (Kind.CLUTTER, Status.DOUBTFUL),
    ],
)
def test_the_kind_of_a_scene_says_what_an_unlabelled_place_is(kind, status):
    assert statuses(kind) == dict.fromkeys(PLACES, status)
    assert statuses(kind, **LABELLED) == {
        **({} if kind == Kind.CLUTTER else {"on its own": Status.BOXED}),
        "on another": Status.WRONG,
        "in another": Status.DOUBTFUL,
        "elsewhere": status,
    }


def test_a_candidate_knows_the_example_that_it_is_on_and_that_ones_class():
    scene = in_memory(Kind.COMPLETE, BLANK, **LABELLED | {"numbers": np.array([5, 8])})
    mined = judged([PLACES[each] for each in ("on its own", "on another", "elsewhere")], scene)
    assert (mined.example.tolist(), mined.owner.tolist()) == ([5, 8, -1], [1, 0, -1])


def test_a_class_that_is_fully_labelled_is_wrong_wherever_it_has_no_box():
    own = statuses(Kind.PARTLY_LABELLED, exhausted=frozenset([1]), **LABELLED)
    wrong = dict.fromkeys(["on another", "in another", "elsewhere"], Status.WRONG)
    assert own == wrong | {"on its own": Status.BOXED}
    other = statuses(Kind.PARTLY_LABELLED, exhausted=frozenset([0]), **LABELLED)
    assert other == statuses(Kind.PARTLY_LABELLED, **LABELLED)


def test_a_wrong_mark_condemns_its_place_for_its_class_alone():
    for label, status in ((1, Status.WRONG), (0, Status.UNLABELLED)):
        found = statuses(Kind.PARTLY_LABELLED, rejected={label: np.array([[201.0, 1, 241, 41]])})
        assert found == dict.fromkeys(PLACES, Status.UNLABELLED) | {"elsewhere": status}


def test_a_validation_sample_counts_for_its_class_and_against_the_others():
    assert statuses(Kind.VALIDATION, **LABELLED) == {
        "on its own": Status.VALIDATION,
        "on another": Status.WRONG,
        "in another": Status.DOUBTFUL,
    }


@pytest.mark.parametrize("number", [0, 1])
def test_a_validation_sample_is_in_the_fold_of_its_example(number):
    mined = judged([PLACES["on its own"]], in_memory(Kind.VALIDATION, BLANK, **LABELLED), number)
    assert (mined.fold.tolist(), mined.scene.tolist()) == ([1], [number])


def test_folds_share_a_page_evenly_and_seldom_part_the_candidates_of_one_object():
    boxes = np.tile(np.random.default_rng(0).uniform(0, 2000, (120, 2)), 2) + np.array([0, 0, 8, 8])
    here, beside = (judged(boxes + shift, in_memory(Kind.COMPLETE, BLANK)) for shift in (0, 1))
    assert 0.35 < here.fold.mean() < 0.65
    assert np.mean(here.fold == beside.fold) > 0.9


def test_an_object_has_one_best_candidate_and_scenes_do_not_compete():
    mined = mined_of([Status.WRONG] * 5, scene=[0, 0, 0, 1, 0], places=[0, 0.05, 3, 0, 3])
    odds, among = np.array([1.0, 2, 5, 0, 9]), np.array([True] * 4 + [False])
    assert mined.best_of_each(odds, among).tolist() == [2, 1, 3]


@given(generators)
def test_a_full_pile_keeps_its_validation_samples_and_then_its_strongest(rng):
    status = rng.permutation([Status.VALIDATION] * 3 + [Status.WRONG, Status.UNLABELLED] * 10)
    mined, fit = mined_of(status, scene=np.arange(23)), rng.normal(size=23)
    mined = replace(mined, candidates=mined.candidates.scored(Score.OUTLINE, fit))

    kept = _strongest(SHAPE, [mined[:9], mined[9:]], 8)

    others = sorted(np.flatnonzero(status != Status.VALIDATION), key=lambda row: -fit[row])
    assert set(kept.scene) == {*np.flatnonzero(status == Status.VALIDATION), *others[:5]}
