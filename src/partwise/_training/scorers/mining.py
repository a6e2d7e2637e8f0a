"""Proposals on the training scenes, with what the labels say about each."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters
from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes, areas, intersections, ious
from partwise._model.detector import Detector
from partwise._scoring.linear import Features
from partwise._search.dense import propose
from partwise._search.tiles import Search, tiles
from partwise._search.upright import verified
from partwise._training.data.scenes import Kind, Scene

# Candidates kept, over all classes; each takes about 5 kB. The weakest proposals go first.
KEPT, FEWEST_KEPT, MOST_KEPT = 120_000, 1_000, 20_000
# With more classes than this, their drills take the memory. Then only this share is kept, and one
# scene gives no more than this share of that.
MANY, OF_MANY, OF_A_SCENE = 16, 0.4, 0.25
# Folds alternate in squares of this many of a class's sizes, so an object lies in one.
FOLD_SQUARE = 12


class Status(enum.IntEnum):
    WRONG = enum.auto()  # by the labels
    DOUBTFUL = enum.auto()  # wrong, unless it is by chance the class's very shape
    UNLABELLED = enum.auto()
    SPECIMEN = enum.auto()  # on a specimen of its own class
    IGNORED = enum.auto()


class Candidates(NamedTuple):
    """Of one class."""

    features: Features
    strength: NDArray[np.float32]
    xyxy: Boxes
    scene: NDArray[np.intp]
    status: NDArray[np.intp]
    fold: NDArray[np.intp]
    specimen: NDArray[np.intp]  # which box of its scene, for Status.SPECIMEN

    def only(self, rows: NDArray[np.intp | np.bool_]) -> "Candidates":
        return Candidates._make(column[rows] for column in self)


def harvest_scene(
    detector: Detector, filters: Filters, searches: list[Search], scene: Scene, number: int
) -> dict[int, Candidates]:
    pyramid = Pyramid(scene.read(), max(search.pyramid_level for search in searches))
    found: dict[int, list[Candidates]] = {}
    most = MOST_KEPT if len(detector.classes) <= MANY else round(OF_A_SCENE * _kept(detector))
    for tile in (tile for search in searches for tile in tiles(pyramid, search)):
        proposals = propose(filters, detector.templates, pyramid, tile)
        for label, rows, xyxy, features in verified(detector, pyramid, tile, proposals):
            status, nearest = _judged(scene, label, xyxy)
            square = (xyxy[:, :2] + xyxy[:, 2:]) // (
                2 * FOLD_SQUARE * detector.classes[label].median
            )
            fold = (number + square.sum(axis=1).astype(int)) % 2
            own = status == Status.SPECIMEN
            fold[own] = scene.folds[nearest[own]]
            where = np.full(len(rows), number)
            some = Candidates(
                features, proposals.strength[rows], xyxy, where, status, fold, nearest
            )
            pile = found.setdefault(label, [])
            pile.append(some.only(status != Status.IGNORED))
            if sum(len(each.scene) for each in pile) > 1.5 * most:
                pile[:] = [_strongest(pile, most)]
    return {label: _strongest(each, most) for label, each in found.items()}


def gather(harvests: Iterable[dict[int, Candidates]], detector: Detector) -> list[Candidates]:
    """Each class's candidates from all scenes, in bounded memory."""
    most = _kept(detector)
    piles = [[_none(each.trained.unseen.size)] for each in detector.classes]
    for harvest in harvests:
        for label, candidates in harvest.items():
            piles[label].append(candidates)
            if sum(len(each.scene) for each in piles[label]) > 1.5 * most:
                piles[label] = [_strongest(piles[label], most)]
    return [_strongest(piles.pop(0), most) for _ in detector.classes]


def _kept(detector: Detector) -> int:
    count = len(detector.classes)
    return int(np.clip(KEPT * (OF_MANY if count > MANY else 1) // count, FEWEST_KEPT, MOST_KEPT))


def _none(depth: int) -> Candidates:
    whole = np.empty(0, np.intp)
    features, strength = np.empty((0, depth), np.int8), np.empty(0, np.float32)
    return Candidates(features, strength, np.empty((0, 4)), whole, whole, whole, whole)


def _strongest(pile: list[Candidates], most: int) -> Candidates:
    every = Candidates(*map(np.concatenate, zip(*pile, strict=True)))
    if len(every.scene) <= most:
        return every
    priority = np.where(every.status == Status.SPECIMEN, np.inf, every.strength)
    return every.only(np.sort(np.argsort(-priority, kind="stable")[:most]))


def _judged(scene: Scene, label: int, xyxy: Boxes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each box's status, and the labelled box of its class that it overlaps most."""
    elsewhere = {
        Kind.COMPLETE: Status.WRONG,
        Kind.PARTLY_LABELLED: Status.UNLABELLED,
        Kind.CLUTTER: Status.DOUBTFUL,
        Kind.VALIDATION: Status.IGNORED,
    }[Kind.COMPLETE if label in scene.exhausted else scene.kind]
    status = np.full(len(xyxy), elsewhere, np.intp)
    if not len(scene.boxes):
        return status, np.zeros(len(xyxy), np.intp)
    own, overlap = scene.labels == label, ious(xyxy, scene.boxes)
    inside = intersections(xyxy, scene.boxes) / areas(xyxy)[:, None] > 0.6
    # A piece of another class may be this very shape, which only competition can tell apart.
    status[(inside & ~own).any(axis=1) & (label not in scene.exhausted)] = Status.DOUBTFUL
    status[((overlap > 0.45) & ~own).any(axis=1)] = Status.WRONG
    best = (overlap * own).max(axis=1)
    status[best > 0.3] = Status.IGNORED
    if scene.kind == Kind.VALIDATION:
        status[best > 0.5] = Status.SPECIMEN
    return status, (overlap * own).argmax(axis=1)
