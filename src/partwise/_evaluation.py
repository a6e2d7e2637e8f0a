"""Detections against true boxes, by COCO's rules at an IoU of 0.5, in time linear in the boxes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from partwise._geometry.boxes import Boxes
from partwise._io.boxes import Annotation
from partwise._io.outlines import Xywh

Ranked = tuple[Boxes, NDArray[np.floating], Sequence[str]]  # xyxy, scores, labels

# The IoU from which a detection matches a true box.
MATCHING = 0.5
# COCO averages the precision over these.
RECALL_LEVELS = np.linspace(0, 1, 101)


class BoxMatch(NamedTuple):
    """A detection and the true box that it matches, if any. A missed box has a score of zero."""

    image: int
    label: str
    xywh: Xywh
    score: float
    truth: Xywh | None


class Evaluation(NamedTuple):
    per_class: dict[str, float]  # AP50 of each class that has true boxes
    scores: NDArray[np.float64]  # of all detections, falling
    correct: NDArray[np.bool_]
    instances: int
    matches: Sequence[BoxMatch] = ()  # by falling score

    @property
    def ap50(self) -> float:
        return float(np.mean(list(self.per_class.values())))

    def precision_and_recall(self, threshold: float) -> tuple[float, float]:
        kept = self.correct[self.scores >= threshold]
        return float(kept.sum() / max(1, len(kept))), float(kept.sum() / self.instances)


class Grouped(NamedTuple):
    """Boxes, of which only those with the same group number are compared."""

    groups: NDArray[np.intp]
    xywh: NDArray[np.float64]

    @classmethod
    def of(cls, boxes: Iterable[tuple[int, Xywh]]) -> Self:
        rows = np.array([(group, *xywh) for group, xywh in boxes], float).reshape(-1, 5)
        return cls(rows[:, 0].astype(np.intp), rows[:, 1:])


def evaluate(
    truth: Sequence[Sequence[Annotation]], found: Sequence[Ranked], labels: Sequence[str]
) -> Evaluation:
    """Score the classes in `labels`, given each image's true boxes and detections.

    Every detection of those classes counts, however many an image has. Some class must have a
    true box.
    """
    numbers = {label: number for number, label in enumerate(labels)}
    true = [(n, each) for n, boxes in enumerate(truth) for each in boxes if each.label in numbers]
    detected = sorted(
        (each for each in _detections(found) if each.label in numbers), key=lambda e: -e.score
    )
    partners, excused = _paired(
        Grouped.of((e.image * len(labels) + numbers[e.label], e.xywh) for e in detected),
        Grouped.of((n * len(labels) + numbers[e.label], e.xywh) for n, e in true),
        [each for _, each in true],
    )
    matches = [
        each._replace(truth=true[partners[n]][1].xywh) if n in partners else each
        for n, each in enumerate(detected)
        if n in partners or n not in excused
    ]
    taken = set(partners.values())
    missed = [
        BoxMatch(image, each.label, each.xywh, 0.0, each.xywh)
        for n, (image, each) in enumerate(true)
        if each.counts and n not in taken
    ]
    instances, hits = Counter(each.label for _, each in true if each.counts), defaultdict(list)
    for each in matches:
        hits[each.label].append(each.truth is not None)
    return Evaluation(
        {e: _average_precision(hits[e], instances[e]) for e in labels if instances[e]},
        np.array([each.score for each in matches], float),
        np.array([each.truth is not None for each in matches], bool),
        instances.total(),
        [*matches, *missed],
    )


def overlapping(first: Grouped, second: Grouped, least: float) -> Iterator[tuple[int, int, float]]:
    """(row of first, row of second, IoU) from an IoU of `least`, which is at most a half.

    They come by the row of first, then by falling IoU, and then by falling row of second.
    """
    # Only so far can the centre of a box that overlaps by `least` be from this one's.
    mine, theirs, shared = _near(first, second, reach=(1 / least - 1) / 2)
    union = first.xywh[mine, 2:].prod(axis=1) + second.xywh[theirs, 2:].prod(axis=1) - shared
    ious = shared / union
    order = np.lexsort((-theirs, -ious, mine))
    order = order[ious[order] >= least]
    return zip(mine[order].tolist(), theirs[order].tolist(), ious[order].tolist(), strict=True)


def _detections(found: Sequence[Ranked]) -> Iterator[BoxMatch]:
    for image, (boxes, scores, labels) in enumerate(found):
        xywh = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
        for box, score, label in zip(xywh, scores, labels, strict=True):
            yield BoxMatch(image, label, tuple(box), float(score), None)


def _paired(
    detected: Grouped, true: Grouped, annotations: Sequence[Annotation]
) -> tuple[dict[int, int], set[int]]:
    """The true box that each detection takes, and the detections that cost nothing without one.

    In order, each takes the free box that it overlaps most. It is excused if half of it lies in a
    crowd, which is COCO's rule, or if the box that it overlaps most is difficult, which is VOC's.
    """
    partners: dict[int, int] = {}
    taken, seen, settled, excused = set[int](), set[int](), set[int](), set[int]()
    for detection, box, _ in overlapping(detected, true, MATCHING):
        if detection in settled or annotations[box].crowd:
            continue
        if annotations[box].difficult and detection not in seen:
            excused.add(detection)
            settled.add(detection)
        elif annotations[box].counts and box not in taken:
            partners[detection] = box
            taken.add(box)
            settled.add(detection)
        seen.add(detection)
    crowd = np.array([each.crowd for each in annotations], bool)
    _, inside, shared = _near(Grouped(true.groups[crowd], true.xywh[crowd]), detected, reach=0.5)
    excused.update(inside[shared / detected.xywh[inside, 2:].prod(axis=1) >= MATCHING].tolist())
    return partners, excused


def _near(
    first: Grouped, second: Grouped, reach: float
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    """The rows of the pairs that share some area, and that area.

    A pair's centres are at most `reach` times the first box's longer side apart, along each axis.
    """
    radii = reach * first.xywh[:, 2:].max(axis=1) + 1  # a pixel more, against rounding
    # The group is a third coordinate, with steps that no radius spans.
    step = 2 * radii.max(initial=0)
    centres, others = (
        np.column_stack([each.xywh[:, :2] + each.xywh[:, 2:] / 2, each.groups * step])
        for each in (first, second)
    )
    lists = KDTree(others).query_ball_point(centres, radii, p=np.inf)
    mine = np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.intp))
    theirs = np.fromiter(chain.from_iterable(lists), np.intp)
    a, b = first.xywh[mine], second.xywh[theirs]
    sides = np.minimum(a[:, :2] + a[:, 2:], b[:, :2] + b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
    shared = sides.clip(0).prod(axis=1)
    return mine[shared > 0], theirs[shared > 0], shared[shared > 0]


def _average_precision(hits: Sequence[bool], instances: int) -> float:
    """The mean, over the levels of recall, of the best precision at that recall or more."""
    right = np.cumsum(hits)
    precision = np.append(right / np.arange(1, len(hits) + 1), 0)
    best = np.maximum.accumulate(precision[::-1])[::-1]
    return float(best[np.searchsorted(right / instances, RECALL_LEVELS)].mean())
