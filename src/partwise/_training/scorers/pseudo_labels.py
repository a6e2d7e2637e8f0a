"""Adopting the surest unlabelled instances on partly labelled pages as further examples."""

import numpy as np

from partwise._pipeline.suppression import after_rivalry
from partwise._training.data.examples import Example, from_page
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.cross_validation import Survey, laid_apart
from partwise._training.scorers.mining import Candidates

# The share of the estimated instances that is adopted, and the most for a class. More brings
# more variety, and more mistakes.
ADOPTED, MOST_ADOPTED = 0.5, 80


def adopt(
    training_set: TrainingSet, candidates: list[Candidates], surveys: list[Survey]
) -> list[list[Example]]:
    """Further examples for each class. None is taken that another class claims more strongly."""
    label, rank, odds, apart, xyxy, scene = [], [], [], [], [], []
    for number, (each, survey) in enumerate(zip(candidates, surveys, strict=True)):
        rows = survey.ranked[: round(survey.instances)]
        label.append(np.full(len(rows), number, np.int32))
        rank.append(np.arange(len(rows)) / max(1, survey.instances))
        odds.append(survey.scores[rows])
        apart.append(laid_apart(each)[rows])
        xyxy.append(each.xyxy[rows])
        scene.append(each.scene[rows])
    order = np.argsort(-np.concatenate(odds), kind="stable")
    labels, ranks = np.concatenate(label)[order], np.concatenate(rank)[order]
    boxes, scenes = np.concatenate(xyxy)[order], np.concatenate(scene)[order]
    claims = np.arange(len(order), 0, -1.0)
    sure = (after_rivalry(np.concatenate(apart)[order], labels, claims) > 0) & (ranks < ADOPTED)
    for number in range(len(surveys)):
        rows = np.flatnonzero(sure & (labels == number))
        if len(rows) > MOST_ADOPTED:
            sure[rows] = False
            sure[rows[np.linspace(0, len(rows) - 1, MOST_ADOPTED).astype(int)]] = True

    adopted: list[list[Example]] = [[] for _ in surveys]
    for number in np.unique(scenes[sure]):
        grey = training_set.scenes[number].read()
        for row in np.flatnonzero(sure & (scenes == number)):
            adopted[labels[row]].append(from_page(int(labels[row]), grey, boxes[row]))
    return adopted
