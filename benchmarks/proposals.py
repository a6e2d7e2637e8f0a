"""The proposals of a learned model on their own: how many, what they miss, and how they rank."""

from typing import NamedTuple

import numpy as np

import partwise
from benchmarks.tasks import Scene, score
from partwise._evaluation import Ranked
from partwise._features.leaves import prepare
from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import ious
from partwise._pipeline.suppression import one_for_each_object
from partwise._search.dense import in_pixels, propose
from partwise._search.tiles import searches_for, tiles

# AP50 is of this many objects of each class in an image, strongest first.
RANKED = 500


class Recall(NamedTuple):
    proposals: float  # in an image
    recall: float  # at an IoU of 0.5, before any box is corrected; the mean over classes
    ap50: float  # by strength, with one proposal for each object


def recall(model: partwise.Model, scenes: list[Scene]) -> Recall:
    detector = model._data
    filters, searches = prepare(detector.leaves), searches_for(detector)
    names = np.array([each.label for each in detector.classes])
    counts, hits, ranked = [], {}, []
    for grey, truth in scenes:
        pyramid, found = Pyramid(grey, max(search.pyramid_level for search in searches)), []
        for tile in (tile for search in searches for tile in tiles(pyramid, search)):
            some = propose(filters, detector.templates, pyramid, tile)
            found.append((in_pixels(some.box, tile), some.label, some.strength.astype(float)))
        xyxy, label, strength = map(np.concatenate, zip(*found, strict=True))
        counts.append(len(label))
        for each in truth:
            box = np.cumsum(np.reshape(each.xywh, (2, 2)), axis=0).reshape(1, 4)
            overlap = ious(box, xyxy[names[label] == each.label])
            hits.setdefault(each.label, []).append(overlap.max(initial=0) >= 0.5)
        ranked.append(_ranked(xyxy, label, strength, names))
    answers = iter(ranked)
    result = score(lambda _: next(answers), scenes)
    found_share = float(np.mean([np.mean(each) for each in hits.values()]))
    return Recall(float(np.mean(counts)), found_share, result.ap50)


def _ranked(xyxy: np.ndarray, label: np.ndarray, strength: np.ndarray, names: np.ndarray) -> Ranked:
    best, _ = one_for_each_object(xyxy, label, strength)
    best = np.concatenate([best[label[best] == n][:RANKED] for n in range(len(names))])
    return xyxy[best], strength[best], names[label[best]].tolist()
