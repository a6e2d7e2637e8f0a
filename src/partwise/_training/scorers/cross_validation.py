"""Learning one class's score from matches, wrong proposals, and proposals without a label.

The strongest unlabelled proposals are mostly instances that nobody marked. Two linear heads, each
trained on one fold, score the other fold. If a share s of the held-out examples score above some
level, and n unlabelled proposals do, the pages hold about n / s instances. That count says how many
proposals to keep out of the negatives, how many to adopt as examples, and where the threshold is.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import Boxes, ious
from partwise._model.detector import SCORE
from partwise._model.classes import ClassModel
from partwise._model.detector import LinearHead
from partwise._pipeline.suppression import one_for_each_object
from partwise._scoring.box_prior import oddness
from partwise._scoring.linear import Features, project, score
from partwise._training.scorers.mining import Candidates, Status
from partwise._training.scorers.regression import Linear, logistic
from partwise._training.scorers.roi_features import Drill

DECAY = 1e-4
# The weight of all matches, beside 1 for all else.
MATCH_WEIGHT = 1.0
# This many times the estimated count of instances, and this many more for each page, are kept
# out of the negatives. Fewer teach that true instances are wrong; more lose the hardest negatives.
SPARED, SPARED_A_PAGE = 1.5, 8
# The share s above. Higher counts more of the odd instances, and more false ones with them.
COUNTED = 0.75
# Clutter counts as the shape itself if it is as like the mean match as this quantile of matches.
LIKENESS = 0.1
ROUNDS, LIKELIEST = 2, 30
# Scenes are laid side by side, this many pixels apart, so that one competition serves for all.
APART = 1e7


class Survey(NamedTuple):
    """Held-out scores, and what follows from them."""

    scores: NDArray[np.float64]  # of each candidate
    specimens: NDArray[np.float64]  # the best score on each specimen that was proposed
    ranked: NDArray[np.intp]  # the best candidate of each unlabelled object, best first
    instances: float  # the estimated count of true ones among those
    wrong: NDArray[np.bool_]  # the candidates that may serve as negatives


def survey(shape: ClassModel, drill: Drill, candidates: Candidates) -> Survey:
    prior = shape.trained.trust * candidates.strength - oddness(shape.proportions, candidates.xyxy)
    likeness, alike = _likeness(drill, candidates.features)
    unlabelled = candidates.status == Status.UNLABELLED
    doubtful = candidates.status == Status.DOUBTFUL
    known = (candidates.status == Status.WRONG) | (doubtful & (likeness < alike))
    found = _surveyed(candidates, likeness, known)
    found = found._replace(wrong=found.wrong & ~(unlabelled & (likeness >= alike)))
    for _ in range(ROUNDS if unlabelled.any() else 1):
        scores = prior.copy()
        for fold in (0, 1):
            mine = candidates.fold == fold
            others = drill.fold != fold if len(set(drill.fold)) > 1 else drill.fold >= 0
            taught = Drill._make(column[others] for column in drill)
            linear_head = with_score(
                shape.trained, taught, candidates.features[found.wrong & ~mine]
            )
            scores[mine] += score(linear_head, candidates.features[mine])
        found = _surveyed(candidates, scores, known)
    return found


def with_score(linear_head: LinearHead, drill: Drill, wrong: Features) -> LinearHead:
    weights, bias = linear_head.weights.copy(), linear_head.bias.copy()
    fitted, bias[SCORE] = _fit(drill, wrong)
    weights[SCORE] = fitted.reshape(linear_head.unseen.shape)
    linear_head = replace(linear_head, weights=weights, bias=bias)
    if linear_head.occlusion_compensation and len(wrong):
        # Mistakes are forgiven too. The likeliest are put back where the fit had them.
        forgiven = score(linear_head, wrong)
        gained = forgiven - score(replace(linear_head, occlusion_compensation=0), wrong)
        bias[SCORE] -= gained[np.argsort(-forgiven, kind="stable")[:LIKELIEST]].mean()
    return linear_head


def laid_apart(candidates: Candidates) -> Boxes:
    return candidates.xyxy + APART * candidates.scene[:, None]


def best_of_each(
    candidates: Candidates, scores: NDArray[np.float64], among: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """The best candidate of each object, best first."""
    rows = np.flatnonzero(among)
    same = np.zeros(len(rows), np.int32)
    return rows[one_for_each_object(laid_apart(candidates)[rows], same, scores[rows])[0]]


def _surveyed(
    candidates: Candidates, scores: NDArray[np.float64], known: NDArray[np.bool_]
) -> Survey:
    unlabelled = candidates.status == Status.UNLABELLED
    specimens = scores[best_of_each(candidates, scores, candidates.status == Status.SPECIMEN)]
    ranked = best_of_each(candidates, scores, unlabelled)
    level = np.quantile(specimens, 1 - COUNTED) if len(specimens) else np.inf
    instances = np.count_nonzero(scores[ranked] > level) / COUNTED
    boxes, spared = laid_apart(candidates), np.zeros(len(scores), bool)
    pages = len(np.unique(candidates.scene[unlabelled]))
    top = ranked[: round(SPARED * instances) + SPARED_A_PAGE * pages]
    for scene in np.unique(candidates.scene[top]):
        here, there = candidates.scene == scene, top[candidates.scene[top] == scene]
        spared[here] = ious(boxes[here], boxes[there]).max(axis=1) > 0.3
    return Survey(scores, specimens, ranked, instances, known | (unlabelled & ~spared))


def _likeness(drill: Drill, features: Features) -> tuple[NDArray[np.float64], float]:
    """Each row's cosine with the mean match, and the least that a match usually has."""
    matches = drill.features[drill.match]
    centre = np.vstack([drill.features[~drill.match], features[::8], matches[:1]]).mean(axis=0)
    direction = matches.mean(axis=0) - centre
    axes = np.array([direction, centre], np.float32)

    def cosines(rows: Features) -> NDArray[np.float64]:
        along, common = project(rows, axes).T.astype(float)
        squares = np.einsum("ij,ij->i", rows, rows, dtype=np.int32) - 2 * common + centre @ centre
        return (along - centre @ direction) / (
            np.sqrt(squares.clip(1)) * np.linalg.norm(direction) + 1
        )

    return cosines(features), float(np.quantile(cosines(matches), LIKENESS))


def _fit(drill: Drill, wrong: Features) -> Linear:
    features = np.concatenate([drill.features, wrong])
    match = np.concatenate([drill.match, np.zeros(len(wrong), bool)])
    importance = np.where(match, MATCH_WEIGHT / match.sum(), 1 / max(1, (~match).sum()))
    return logistic(features, match, importance, DECAY)
