"""Hard-negative mining: the pipeline's candidates on the scenes, each judged by the labels."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes, areas, enclosing, intersections, ious
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.poses import Ranges
from partwise._model.resolution import cell_size
from partwise._model.scorers import Score
from partwise._pipeline.detect import Pipeline, pyramid_for
from partwise._pipeline.suppression import best_of_each_object
from partwise._progress import tracked
from partwise._scoring.roi_pooling import Features
from partwise._scoring.scorer import groups_of
from partwise._scoring.swatches import Planes
from partwise._search.candidates import Candidates
from partwise._search.config import DEFAULT
from partwise._search.indexed import IndexedSearch
from partwise._search.planner import dense_search
from partwise._search.tiles import Search, Tile, tiles
from partwise._table import Table
from partwise._threads import in_parallel
from partwise._training.colors import twins_in
from partwise._training.data import clutter
from partwise._training.data.scenes import Kind, Scene
from partwise._training.data.training_set import TrainingSet
from partwise._training.templates.posed import with_posed_templates

# Folds alternate in squares of this many of a class's sizes, so that an object lies in one.
FOLD_SQUARE = 12
# Validation samples are of the examples' sizes, which the range to be searched need not include.
VALIDATION_SCALES = (0.85, 1.18)
# A validation sample is searched at the pyramid levels where its size is up to this many cells.
# Finer ones see only scraps of it, and each takes twice as long as the last.
VALIDATION_CELLS = 64
# Scenes are laid side by side, this many pixels apart, so that one suppression serves for all.
APART = 1e7
# A candidate with this IoU with what may be an instance is too near it to be called a mistake.
NEAR = 0.3
# With this IoU it is on a box.
ON = 0.5
# A candidate that loses this many nats for its colour is no negative: its shape may be right.
OTHER_COLOR = 5.0


class Status(enum.IntEnum):
    WRONG = enum.auto()  # by the labels
    DOUBTFUL = enum.auto()  # wrong, unless it is by chance the class's very shape
    UNLABELLED = enum.auto()
    VALIDATION = enum.auto()  # on a validation sample of its own class
    BOXED = enum.auto()  # on a labelled instance of its own class
    IGNORED = enum.auto()


@dataclass(frozen=True, eq=False)
class Mined(Table):
    """Candidates of one class, without their parses."""

    candidates: Candidates
    features: Features
    scene: NDArray[np.intp]
    status: NDArray[np.intp]
    fold: NDArray[np.intp]
    example: NDArray[np.intp]  # the one that it is on, by its number in its class; or -1
    owner: NDArray[np.intp]  # that class

    def best_of_each(self, odds: NDArray[np.float64], among: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The best candidate of each object, best first."""
        rows = np.flatnonzero(among)
        some = laid_apart(self.candidates[rows], self.scene[rows])
        return rows[best_of_each_object(replace(some, odds=odds[rows]))[0]]


def laid_apart(candidates: Candidates, scene: NDArray[np.intp]) -> Candidates:
    return candidates.moved(candidates.pose.centre + APART * (1 + 1j) * scene, candidates.sides)


def features_of(shape: ClassModel, candidates: Candidates) -> Features:
    return np.array(list(candidates.features), np.int8).reshape(-1, shape.head.typical.size)


def mine(detector: Detector, data: TrainingSet) -> list[Mined]:
    """Each class's strongest candidates, in bounded memory. Every class needs a linear head."""
    config, classes = data.options.config.scorers.self_training, detector.classes
    most = int(np.clip(config.candidates // len(classes) ** 2, *config.kept))
    # A class that is not calibrated cannot tell when its peaks are spent, so it parses so many.
    steering = replace(
        DEFAULT.steering, per_cell=config.steered, rounds=1, doubtful=(np.inf, np.inf)
    )
    on_pages = Pipeline(detector, replace(DEFAULT, steering=steering))
    upright = Ranges(
        VALIDATION_SCALES, mirror=detector.ranges.mirror and not detector.ranges.widest_angle
    )
    validating = Pipeline(with_posed_templates(replace(detector, ranges=upright)))
    on_clutter, twins = _on_clutter(validating), twins_in(detector)

    def add(piles: list[list[Mined]], label: int, more: Mined) -> None:
        piles[label].append(more)
        if sum(map(len, piles[label])) > 1.5 * most:
            piles[label] = [_strongest(classes[label], piles[label], most)]

    def search(number: int) -> list[list[Mined]]:
        scene, piles = data.scenes[number], [list[Mined]() for _ in classes]
        pipeline = on_pages if scene.is_real else validating
        searches = on_clutter if scene.kind == Kind.CLUTTER else pipeline.searches
        for scored in _scored_tiles(pipeline, searches, scene):
            for label, rows in groups_of(scored.label):
                own = scored[rows]
                if twins[label]:  # in grey they are instances, so they must not be negatives
                    theirs = scene.boxes[np.isin(scene.labels, list(twins[label]))]
                    own = own[~(ious(own.bounds, theirs) > NEAR).any(axis=1)]
                add(piles, label, _judged(classes[label], own, scene, number))
        return piles

    piles = [[_judged(each, Candidates.empty(), data.scenes[0], 0)] for each in classes]
    count = len(data.scenes)
    for found in tracked(in_parallel(search, range(count)), count, "Mining negatives"):
        for label, pile in enumerate(found):
            for each in pile:
                add(piles, label, each)
    return [_strongest(each, piles.pop(0), most) for each in classes]


def _scored_tiles(pipeline: Pipeline, searches: list[Search], scene: Scene) -> Iterator[Candidates]:
    if not (scene.original and any(each.calibration.color for each in pipeline.detector.classes)):
        image = pyramid_for(scene.read(), searches)
        yield from (pipeline.scored(image, tile) for tile in _tiles(image, searches, scene))
        return
    picture = scene.original(color=True)
    planes = Planes.of(pyramid_for(picture.grey, searches), picture.chroma)
    for tile in _tiles(planes.grey, searches, scene):
        scored = pipeline.scored_in_color(planes, tile)
        yield scored[scored.scores[:, Score.COLOR] > -OTHER_COLOR]


def _tiles(image: Pyramid, searches: list[Search], scene: Scene) -> Iterator[Tile]:
    for search in searches:
        if scene.kind != Kind.VALIDATION:
            yield from tiles(image, search)
            continue
        most = VALIDATION_CELLS * cell_size(search.pyramid_level)
        if len(boxes := scene.boxes[areas(scene.boxes) <= most**2]):
            yield from tiles(image, search, enclosing(boxes.reshape(1, -1, 2)))


def _on_clutter(pipeline: Pipeline) -> list[Search]:
    """Clutter is drawn at one scale, so every template is tried at one pyramid level."""
    detector, level = pipeline.detector, clutter.PYRAMID_LEVEL
    hierarchy, templates = detector.hierarchy, detector.templates
    indexed = (each for each in pipeline.searches if isinstance(each, IndexedSearch))
    searches: list[Search] = [replace(each, pyramid_level=level) for each in indexed]
    if len(trained := np.flatnonzero(~templates.posed & ~detector.rigid[templates.label])):
        searches.append(dense_search(hierarchy, templates, level, trained))
    return searches


def _strongest(shape: ClassModel, pile: list[Mined], most: int) -> Mined:
    every = Mined.concatenate(pile)
    if len(every) <= most:
        return every
    seen = [Score.PROPOSAL, Score.OUTLINE, Score.INK, Score.LINEAR]
    odds = every.candidates.scores[:, seen] @ np.take(shape.calibration.weights, seen)
    priority = np.where(
        (every.status == Status.VALIDATION) | (every.owner == every.candidates.label), np.inf, odds
    )
    return every[np.sort(np.argsort(-priority, kind="stable")[:most])]


def _judged(shape: ClassModel, found: Candidates, scene: Scene, number: int) -> Mined:
    xyxy, none = found.bounds, np.full(len(found), None)
    square = (xyxy[:, :2] + xyxy[:, 2:]) // (2 * FOLD_SQUARE * shape.median)
    fold = (number + square.sum(axis=1).astype(np.intp)) % 2
    label = int(found.label.max(initial=0))
    status, example, owner = _status(scene, label, xyxy), *_examples_under(scene, label, xyxy)
    # What is on an example is scored by the fold that was not trained on it.
    fold = np.where(owner == label, example % 2, fold)
    bare = replace(found, forest=none, features=none)
    judged = np.full(len(found), number), status, fold, example, owner
    mined = Mined(bare, features_of(shape, found), *judged)
    return mined[status != Status.IGNORED]


def _examples_under(
    scene: Scene, label: int, xyxy: Boxes
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The number and the class of the example that each box is on, or -1. Its own comes first."""
    if scene.numbers is None or not len(scene.boxes):
        return np.full(len(xyxy), -1), np.full(len(xyxy), -1)
    overlap = ious(xyxy, scene.boxes) * ((scene.numbers >= 0) & (scene.labels >= 0))
    nearest = (overlap + ((overlap > ON) & (scene.labels == label))).argmax(axis=1)
    on = overlap.max(axis=1) > ON
    return np.where(on, scene.numbers[nearest], -1), np.where(on, scene.labels[nearest], -1)


def _status(scene: Scene, label: int, xyxy: Boxes) -> NDArray[np.intp]:
    elsewhere = {
        Kind.COMPLETE: Status.WRONG,
        Kind.PARTLY_LABELLED: Status.UNLABELLED,
        Kind.CLUTTER: Status.DOUBTFUL,
        Kind.VALIDATION: Status.IGNORED,
    }[Kind.COMPLETE if label in scene.exhausted else scene.kind]
    status = np.full(len(xyxy), elsewhere, np.intp)
    if label in scene.rejected:
        status[(ious(xyxy, scene.rejected[label]) > ON).any(axis=1)] = Status.WRONG
    if not len(scene.boxes):
        return status
    own, overlap = scene.labels == label, ious(xyxy, scene.boxes)
    inside = intersections(xyxy, scene.boxes) / areas(xyxy)[:, None] > 0.6
    # A piece of another class may be this very shape, which only suppression can tell apart.
    status[(inside & ~own).any(axis=1) & (label not in scene.exhausted)] = Status.DOUBTFUL
    status[((overlap > 0.45) & ~own).any(axis=1)] = Status.WRONG
    best = (overlap * own).max(axis=1)
    status[best > NEAR] = Status.IGNORED
    if scene.kind == Kind.VALIDATION:
        status[best > ON] = Status.VALIDATION
    elif scene.is_real:
        status[best > ON] = Status.BOXED
    return status
