"""The cases that a CNN learns from: labelled boxes, and the linear heads' best candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._geometry.boxes import Boxes, ious
from partwise._pipeline.suppression import after_rivalry
from partwise._scoring.foveated_crops import FoveatedCrops, foveated_crops_of
from partwise._threads import in_parallel
from partwise._training.data.examples import Example
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.calibration import TEMPERATURE
from partwise._training.scorers.cross_validation import APART, Survey, best_of_each
from partwise._training.scorers.mining import Candidates, Status

# Candidates that are kept: on real pages, and of each class on the others. Each takes 3 kB.
ON_PAGES, ELSEWHERE = 10_000, 200
# This many times the estimated count of a class's unlabelled instances, and this many more for
# each page, are not taken for mistakes.
SPARED, SPARED_A_PAGE = 1.5, 6
# A case says nothing of a class if it has this IoU with what may be an instance.
NEAR = 0.3


class Roles(NamedTuple):
    match: NDArray[np.bool_]  # (cases,) whether it is an instance of its class
    mistake: NDArray[np.bool_]
    known: NDArray[np.bool_]  # (cases, classes) whether the truth about that class is known


@dataclass(frozen=True, eq=False)
class Cases:
    label: NDArray[np.intp]
    scene: NDArray[np.intp]
    xyxy: Boxes
    foveated_crops: FoveatedCrops
    # The linear head's. They are infinite for an example, and minus that for a wrong mark.
    odds: NDArray[np.float64]
    unlabelled: NDArray[np.bool_]  # whether it may be an instance that nobody marked
    instances: NDArray[np.float64]  # (classes,) the estimated count of those that are

    @classmethod
    def of(
        cls,
        label: ArrayLike,
        scene: int,
        xyxy: NDArray[np.floating],
        foveated_crops: FoveatedCrops,
        odds: NDArray[np.float64],
        unlabelled: ArrayLike = False,
    ) -> "Cases":
        """Some of one scene, to be `joined` to others."""
        labels, scenes = (np.full(len(odds), each, np.intp) for each in (label, scene))
        doubt = np.full(len(odds), unlabelled, bool)
        return cls(labels, scenes, xyxy.astype(float), foveated_crops, odds, doubt, np.empty(0))

    def __len__(self) -> int:
        return len(self.label)

    @cached_property
    def example(self) -> NDArray[np.bool_]:
        return np.isposinf(self.odds)

    def roles(self, scores: NDArray[np.float64], adopted: float) -> Roles:
        """By `scores`, the share `adopted` of the unlabelled instances count as matches."""
        rows = np.flatnonzero(self.unlabelled)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        label, rank = self.label[rows], np.empty(len(rows))
        for each in np.unique(label):
            rank[label == each] = np.arange(np.count_nonzero(label == each))
        instances, pages = self.instances[label], len(np.unique(self.scene[rows]))
        spared, match = self.example.copy(), self.example.copy()
        spared[rows[rank < SPARED * instances + SPARED_A_PAGE * pages]] = True

        likely = rank < instances
        apart = (self.xyxy + APART * self.scene[:, None])[rows[likely]]
        claims = np.arange(len(apart), 0, -1.0)
        unbeaten = after_rivalry(apart, label[likely].astype(np.int32), claims) > 0
        match[rows[likely][unbeaten & (rank < adopted * instances)[likely]]] = True

        known = np.ones((len(self), len(self.instances)), bool)
        for number in np.unique(self.scene[spared]):
            here = np.flatnonzero(self.scene == number)
            there = here[spared[here]]
            case, other = np.nonzero(ious(self.xyxy[here], self.xyxy[there]) > NEAR)
            known[here[case], self.label[there[other]]] = False
        known[match] = True
        known[np.isneginf(self.odds), self.label[np.isneginf(self.odds)]] = True
        return Roles(match, ~match & known[np.arange(len(self)), self.label], known)


def joined(pieces: Sequence[Cases], instances: NDArray[np.float64]) -> Cases:
    names = (field.name for field in fields(Cases) if field.name != "instances")
    columns = {name: np.concatenate([getattr(each, name) for each in pieces]) for name in names}
    return Cases(**columns, instances=instances)


def cases_of(
    training_set: TrainingSet, candidates: list[Candidates], surveys: list[Survey]
) -> Cases:
    real = np.array([scene.is_real for scene in training_set.scenes])
    pairs = list(zip(candidates, surveys, strict=True))
    on_pages = [best_of_each(each, survey.scores, real[each.scene]) for each, survey in pairs]
    ranked = np.sort(np.concatenate([s.scores[r] for s, r in zip(surveys, on_pages, strict=True)]))
    least, kept = ranked[-ON_PAGES:].min(initial=np.inf), []
    for (each, survey), rows in zip(pairs, on_pages, strict=True):
        others = best_of_each(each, survey.scores, survey.wrong & ~real[each.scene])
        kept.append(np.concatenate([rows[survey.scores[rows] >= least], others[:ELSEWHERE]]))

    def on_scene(number: int) -> list[Cases]:
        scene, pieces = training_set.scenes[number], []
        grey = scene.read()
        for label, ((each, survey), rows) in enumerate(zip(pairs, kept, strict=True)):
            rows = rows[each.scene[rows] == number]
            seen = each.xyxy[rows], foveated_crops_of(grey, each.xyxy[rows])
            unlabelled = each.status[rows] == Status.UNLABELLED
            odds = survey.scores[rows] / TEMPERATURE
            pieces.append(Cases.of(label, number, *seen, odds, unlabelled))
        xyxy, labels = scene.boxes[list(scene.examples)], scene.labels[list(scene.examples)]
        odds = np.full(len(xyxy), np.inf)
        return [*pieces, Cases.of(labels, number, xyxy, foveated_crops_of(grey, xyxy), odds)]

    pieces = [each for some in in_parallel(on_scene, range(len(real))) for each in some]
    crops = (
        each for examples in training_set.classes for each in examples if each.is_cropped_photograph
    )
    pieces += [_of_crop(each, len(real) + n) for n, each in enumerate(crops) if not each.mirrored]
    return joined(pieces, np.array([each.instances for each in surveys]))


def _of_crop(example: Example, scene: int) -> Cases:
    top, left = (example.centre - example.sides / 2).round().astype(int)
    grey = example.grey.octaves[0][top : -top or None, left : -left or None]
    xyxy = np.array([[0.0, 0, *grey.shape[::-1]]])
    return Cases.of(example.label, scene, xyxy, foveated_crops_of(grey, xyxy), np.array([np.inf]))
