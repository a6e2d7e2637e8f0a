"""The proposals of a learned model on their own: how many, what they miss, and how they rank."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

import partwise
from benchmarks.tasks import Scene, score
from partwise._evaluation import Ranked
from partwise._geometry.boxes import ious
from partwise._model.scorers import Score
from partwise._pipeline.detect import Pipeline, pyramid_for, tiles_of
from partwise._pipeline.suppression import best_of_each_object
from partwise._search.candidates import Candidates

# AP50 is of this many objects of each class in an image, strongest first.
RANKED = 500


class Recall(NamedTuple):
    proposals: float  # in an image
    recall: float  # at an IoU of 0.5, before any box is moved; the mean over classes
    ap50: float  # by strength, with one proposal for each object


def recall(model: partwise.Model, scenes: list[Scene]) -> Recall:
    pipeline = Pipeline(model._data)
    names = np.array([each.label for each in pipeline.detector.classes])
    counts, hits, ranked = [], dict[str, list[bool]](), []
    for grey, truth in scenes:
        found = _proposals(pipeline, grey)
        counts.append(len(found))
        xyxy = found.enclosing
        for each in truth:
            box = np.cumsum(np.reshape(each.xywh, (2, 2)), axis=0).reshape(1, 4)
            overlap = ious(box, xyxy[names[found.label] == each.label])
            hits.setdefault(each.label, []).append(overlap.max(initial=0) >= 0.5)
        ranked.append(_ranked(found, names))
    answers = iter(ranked)
    result = score(lambda _: next(answers), scenes)
    found_share = float(np.mean([np.mean(each) for each in hits.values()]))
    return Recall(float(np.mean(counts)), found_share, result.ap50)


def _proposals(pipeline: Pipeline, grey: np.ndarray) -> Candidates:
    """With their strengths in place of log odds."""
    image = pyramid_for(grey, pipeline.searches)
    by_tile = (pipeline.proposed(image, tile)[1] for tile in tiles_of(image, pipeline.searches))
    found = Candidates.concatenate([Candidates.empty(), *by_tile])
    return replace(found, odds=found.scores[:, Score.PROPOSAL])


def _ranked(found: Candidates, names: np.ndarray) -> Ranked:
    best, _ = best_of_each_object(found)
    kept = found[np.concatenate([best[found.label[best] == n][:RANKED] for n in range(len(names))])]
    return kept.enclosing, kept.odds, names[kept.label].tolist()
