"""Pseudo-labels: the surest unlabelled instances on partly labelled pages become examples."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._pipeline.suppression import across_classes
from partwise._scoring.scorer import groups_of
from partwise._search.candidates import Candidates
from partwise._training.data.examples import Example, from_pose
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.cross_validation import HeldOut
from partwise._training.scorers.mining import Mined, laid_apart


def surest(
    ranked: Candidates, scene: NDArray[np.intp], instances: NDArray[np.float64], share: float
) -> NDArray[np.bool_]:
    """Of unlabelled objects, best first: those in the top `share` of their class's `instances`.

    None is taken that a better one of another class claims, if that may be an instance too.
    """
    rank = ranks_in_class(ranked.label)
    likely = np.flatnonzero(rank < instances[ranked.label])
    claims = replace(laid_apart(ranked, scene)[likely], odds=np.arange(len(likely), 0, -1.0))
    sure = np.zeros(len(ranked), bool)
    sure[likely] = across_classes(claims) > 0
    return sure & (rank < share * instances[ranked.label])


def ranks_in_class(label: NDArray[np.integer]) -> NDArray[np.intp]:
    rank = np.empty(len(label), np.intp)
    for _, rows in groups_of(label):
        rank[rows] = np.arange(len(rows))
    return rank


def pseudo_labelled(
    data: TrainingSet, mined: list[Mined], held: list[HeldOut], least: list[float]
) -> list[list[Example]]:
    """Further examples of each class. When it was mined, each had log odds over its `least`."""
    config, pairs = data.options.config.scorers.self_training, list(zip(mined, held, strict=True))
    order = np.argsort(-np.concatenate([each.odds[each.ranked] for each in held]), kind="stable")
    ranked = Candidates.concatenate([own.candidates[each.ranked] for own, each in pairs])[order]
    scene = np.concatenate([own.scene[each.ranked] for own, each in pairs])[order]
    instances = np.array([each.instances for each in held])
    sure = surest(ranked, scene, instances, config.pseudo_labelled)
    sure &= ranked.odds > np.take(least, ranked.label)
    chosen = np.zeros(len(sure), bool)
    for _, rows in groups_of(ranked.label[sure]):
        spread = np.linspace(0, len(rows) - 1, min(len(rows), config.max_pseudo_labels))
        chosen[np.flatnonzero(sure)[rows[spread.astype(int)]]] = True

    examples: list[list[Example]] = [[] for _ in mined]
    for number in np.unique(scene[chosen]):
        grey = data.scenes[number].read()
        for row in np.flatnonzero(chosen & (scene == number)):
            label = int(ranked.label[row])
            examples[label].append(from_pose(label, grey, ranked.pose[[row]], ranked.sides[row]))
    return examples
