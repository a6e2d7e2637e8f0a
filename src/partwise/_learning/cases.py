"""The cases that an inspector learns from: labelled boxes, and the verifiers' best candidates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._boxes import Boxes, ious
from partwise._evidence.glimpses import PIXELS, Glimpses, glimpses_of
from partwise._inference.competition import after_rivalry
from partwise._learning.harvest import Candidates, Status
from partwise._learning.lesson import MOST_EXAMPLES, Lesson
from partwise._learning.scoring import APART, Survey, best_of_each
from partwise._threads import in_parallel

# Candidates that are kept: on real pages, and of each class on the others. Each takes 3 kB.
ON_PAGES, ELSEWHERE = 10_000, 200
# This many times the estimated count of a class's unlabelled instances, and this many more for
# each page, are not taken for mistakes.
SPARED, SPARED_A_PAGE = 1.5, 4
# A case says nothing of a class if it has this IoU with what may be an instance.
NEAR = 0.3


class Roles(NamedTuple):
    match: NDArray[np.bool_]  # (cases,) whether it is an instance of its class
    mistake: NDArray[np.bool_]
    known: NDArray[np.bool_]  # (cases, classes) whether the truth about that class is known


@dataclass(frozen=True, eq=False)
class Cases:
    xyxy: Boxes
    scene: NDArray[np.intp]
    label: NDArray[np.intp]
    score: NDArray[np.float64]  # the verifier's, held out; infinite for a labelled box
    unlabelled: NDArray[np.bool_]  # whether it may be an instance that nobody marked
    example: NDArray[np.bool_]
    instances: NDArray[np.float64]  # (classes,) the estimated count of unlabelled ones

    def __len__(self) -> int:
        return len(self.label)

    def glimpses(self, lesson: Lesson) -> Glimpses:
        out = np.empty((len(self), PIXELS, PIXELS), np.uint8)

        def glance(number: int) -> None:
            rows = self.scene == number
            out[rows] = glimpses_of(lesson.scenes[number].read(), self.xyxy[rows])

        list(in_parallel(glance, np.unique(self.scene)))
        return out

    def roles(self, scores: NDArray[np.float64], adopted: float) -> Roles:
        """By `scores`, the share `adopted` of the unlabelled instances count as matches."""
        rows = np.flatnonzero(self.unlabelled)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        label, rank = self.label[rows], np.empty(len(rows))
        for each in np.unique(label):
            rank[label == each] = np.arange(np.count_nonzero(label == each))
        instances, pages = self.instances[label], len(np.unique(self.scene[rows]))
        spared, match = np.isinf(self.score), self.example.copy()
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
        return Roles(match, ~match & known[np.arange(len(self)), self.label], known)


def cases_of(lesson: Lesson, candidates: list[Candidates], surveys: list[Survey]) -> Cases:
    real = np.array([scene.is_real for scene in lesson.scenes])
    on_pages = [
        best_of_each(each, survey.scores, real[each.scene])
        for each, survey in zip(candidates, surveys, strict=True)
    ]
    ranked = np.sort(np.concatenate([s.scores[r] for s, r in zip(surveys, on_pages, strict=True)]))
    least = ranked[-ON_PAGES] if len(ranked) > ON_PAGES else -np.inf

    pages = [(n, scene) for n, scene in enumerate(lesson.scenes) if scene.is_real]
    tables = []
    for label, (each, survey, rows) in enumerate(zip(candidates, surveys, on_pages, strict=True)):
        others = best_of_each(each, survey.scores, survey.wrong & ~real[each.scene])
        rows = np.concatenate([rows[survey.scores[rows] >= least], others[:ELSEWHERE]])
        boxed = [(n, box) for n, scene in pages for box in scene.boxes[scene.labels == label]]
        nothing = np.zeros(len(boxed), bool)
        taken = np.arange(len(boxed)) < min(lesson.options.shots or np.inf, MOST_EXAMPLES)
        table = (
            np.vstack([each.xyxy[rows], *(box for _, box in boxed)]),
            np.append(each.scene[rows], [n for n, _ in boxed]).astype(np.intp),
            np.full(len(rows) + len(boxed), label),
            np.append(survey.scores[rows], np.full(len(boxed), np.inf)),
            np.append(each.status[rows] == Status.UNLABELLED, nothing),
            np.append(np.zeros(len(rows), bool), taken),
            [survey.instances],
        )
        tables.append(table)
    return Cases(*map(np.concatenate, zip(*tables, strict=True)))
