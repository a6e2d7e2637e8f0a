"""The cases that a CNN learns from: labelled boxes, marks, and the best mined candidates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import centres_of, ious
from partwise._geometry.pose import Pose
from partwise._model.classes import ClassModel
from partwise._scoring.foveated_crops import RECTIFIED, FoveatedCrops, foveated_crops
from partwise._search.candidates import Candidates
from partwise._table import Table
from partwise._threads import in_parallel
from partwise._training.data.examples import Example
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.cross_validation import HeldOut
from partwise._training.scorers.mining import NEAR, Mined, Status
from partwise._training.scorers.pseudo_labels import ranks_in_class, surest

# The candidates on real pages that are kept. Each takes 3 kB.
ON_PAGES = 10_000
# Likewise on the other scenes, for each class.
ELSEWHERE = 200
# This many times the estimated count of a class's unlabelled instances are not called mistakes,
SPARED = 1.5
# and this many more for each page.
SPARED_PER_PAGE = 6
# The scene of a case that is on none of the pages.
ALONE = -1


class Roles(NamedTuple):
    match: NDArray[np.bool_]  # (cases,) whether it is an instance of its class
    mistake: NDArray[np.bool_]
    known: NDArray[np.bool_]  # (cases, classes) whether the truth about that class is known


@dataclass(frozen=True, eq=False)
class Cases(Table):
    # Their log odds are the other scorers': infinite for an example, minus that for a wrong mark.
    candidates: Candidates
    scene: NDArray[np.intp]
    crops: FoveatedCrops
    unlabelled: NDArray[np.bool_]  # whether it may be an instance that nobody marked

    @classmethod
    def of(
        cls, candidates: Candidates, scene: int, crops: FoveatedCrops, unlabelled: ArrayLike = False
    ) -> "Cases":
        count = len(candidates)
        return cls(candidates, np.full(count, scene), crops, np.full(count, unlabelled, bool))

    @property
    def label(self) -> NDArray[np.int32]:
        return self.candidates.label

    @property
    def example(self) -> NDArray[np.bool_]:
        return np.isposinf(self.candidates.odds)

    @property
    def rejected(self) -> NDArray[np.bool_]:
        return np.isneginf(self.candidates.odds)

    def roles(
        self, scores: NDArray[np.float64], instances: NDArray[np.float64], share: float
    ) -> Roles:
        """By `scores`, that share of each class's unlabelled `instances` count as matches."""
        rows = np.flatnonzero(self.unlabelled)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        ranked, scene = self.candidates[rows], self.scene[rows]
        most = SPARED * instances[ranked.label] + SPARED_PER_PAGE * len(np.unique(scene))
        spared, match = self.example, self.example
        spared[rows[ranks_in_class(ranked.label) < most]] = True
        match[rows[surest(ranked, scene, instances, share)]] = True

        known, xyxy = np.ones((len(self), len(instances)), bool), self.candidates.bounds
        for number in np.unique(self.scene[spared & (self.scene != ALONE)]):
            here = np.flatnonzero(self.scene == number)
            there = here[spared[here]]
            case, other = np.nonzero(ious(xyxy[here], xyxy[there]) > NEAR)
            known[here[case], self.label[there[other]]] = False
        known[match] = True
        known[self.rejected] = self.label[self.rejected, None] == np.arange(len(instances))
        return Roles(match, ~match & known[np.arange(len(self)), self.label], known)


def cases_of(
    data: TrainingSet, classes: list[ClassModel], mined: list[Mined], held: list[HeldOut]
) -> Cases:
    real, pairs = np.array([s.is_real for s in data.scenes]), list(zip(mined, held, strict=True))
    on_pages = [
        own.best_of_each(each.odds, real[own.scene] & (own.status != Status.BOXED))
        for own, each in pairs
    ]
    ranked = np.sort(np.concatenate([e.odds[r] for e, r in zip(held, on_pages, strict=True)]))
    least, kept = ranked[-ON_PAGES:].min(initial=np.inf), []
    for (own, each), rows in zip(pairs, on_pages, strict=True):
        others = own.best_of_each(each.odds, each.wrong & ~real[own.scene])
        kept.append(np.concatenate([rows[each.odds[rows] >= least], others[:ELSEWHERE]]))

    def on_scene(number: int) -> Cases:
        scene, found, unlabelled = data.scenes[number], [], []
        for label, ((own, each), rows) in enumerate(zip(pairs, kept, strict=True)):
            rows = rows[own.scene[rows] == number]
            labels = np.full(len(rows), label, np.int32)
            found.append(replace(own.candidates[rows], label=labels, odds=each.odds[rows]))
            unlabelled.append(own.status[rows] == Status.UNLABELLED)
        for box, (turn, mirrored, sides) in scene.examples.items():
            pose = Pose.of(centres_of(scene.boxes[[box]]), turn, mirrored)
            found.append(Candidates.of(pose, sides[None], scene.labels[box], odds=np.inf))
        unlabelled.append(np.zeros(len(scene.examples), bool))
        every = Candidates.concatenate(found)
        image = Pyramid.for_step(scene.read(), every.size.max(initial=1) / RECTIFIED)
        crops = foveated_crops(image, every.pose, every.sides)
        return Cases.of(every, number, crops, np.concatenate(unlabelled))

    alone = [case for label, shape in enumerate(classes) for case in _stored(label, shape)]
    crops = (each for examples in data.classes for each in examples if each.is_cropped_photograph)
    alone += [_of_crop(each) for each in crops if not each.mirrored]
    return Cases.concatenate([*in_parallel(on_scene, range(len(real))), *alone])


def _stored(label: int, shape: ClassModel) -> Iterator[Cases]:
    """A class's marks, and the examples that its CNN head keeps."""
    for mark in shape.marks:
        box = np.array([[0, 0, *mark.exemplar.sides[::-1]]])
        marked = Candidates.upright(box, label, np.inf if mark.right else -np.inf)
        yield Cases.of(marked, ALONE, mark.foveated_crop[None])
    if shape.cnn_head:
        boxes = np.tile(
            [0, 0, 1, np.exp(shape.box_prior.mean[1])], (len(shape.cnn_head.examples), 1)
        )
        yield Cases.of(Candidates.upright(boxes, label, np.inf), ALONE, shape.cnn_head.examples)


def _of_crop(example: Example) -> Cases:
    top, left = (example.centre - example.sides / 2).round().astype(int)
    grey = example.grey.octaves[0][top : -top or None, left : -left or None]
    whole = Candidates.upright(np.array([[0.0, 0, *grey.shape[::-1]]]), example.label, np.inf)
    return Cases.of(whole, ALONE, foveated_crops(Pyramid(grey, 0), whole.pose, whole.sides))
