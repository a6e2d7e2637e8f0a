"""Detections against true boxes, by the COCO evaluator at an IoU of 0.5."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from partwise._geometry.boxes import Boxes
from partwise._io.coco import Annotation

Ranked = tuple[Boxes, NDArray[np.floating], Sequence[str]]  # xyxy, scores, labels


class BoxMatch(NamedTuple):
    """A detection and the true box that it matches, if any. A missed box has a score of zero."""

    image: int
    label: str
    xywh: tuple[float, ...]
    score: float
    truth: tuple[float, ...] | None  # xywh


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


def evaluate(
    truth: Sequence[Sequence[Annotation]], found: Sequence[Ranked], labels: Sequence[str]
) -> Evaluation:
    """Score the classes in `labels`, given each image's true boxes and detections.

    Every detection of those classes counts, however many an image has. Some class must have a
    true box.
    """
    numbers = {label: number for number, label in enumerate(labels)}
    true = [
        _entry(image, numbers[each.label], each.xywh, iscrowd=int(each.crowd))
        for image, annotations in enumerate(truth)
        for each in annotations
        if each.label in numbers
    ]
    detected = [
        _entry(image, numbers[label], (*box[:2], *box[2:] - box[:2]), score=float(score))
        for image, ranked in enumerate(found)
        for box, score, label in zip(*ranked, strict=True)
        if label in numbers
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        both = (_indexed(each, len(truth), len(labels)) for each in (true, detected))
        evaluator = COCOeval(*both, "bbox")
        evaluator.params.iouThrs, evaluator.params.maxDets = np.array([0.5]), [len(detected) + 1]
        evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, np.inf]], ["all"]
        evaluator.evaluate()
        evaluator.accumulate()
    means = evaluator.eval["precision"][0, :, :, 0, 0].mean(axis=0)

    def box_match(entry: dict[str, Any], match: dict[str, Any] | None) -> BoxMatch:
        place = entry["image_id"], labels[entry["category_id"]], tuple(entry["bbox"])
        return BoxMatch(*place, entry.get("score", 0.0), tuple(match["bbox"]) if match else None)

    matches, unmatched = [], []
    for each in filter(None, evaluator.evalImgs):
        for number, match, ignored in zip(
            each["dtIds"], each["dtMatches"][0], each["dtIgnore"][0], strict=True
        ):
            if not ignored:
                matches.append(
                    box_match(detected[number - 1], true[int(match) - 1] if match else None)
                )
        for number, match, ignored in zip(
            each["gtIds"], each["gtMatches"][0], each["gtIgnore"], strict=True
        ):
            if not (ignored or match):
                unmatched.append(box_match(true[number - 1], true[number - 1]))
    matches.sort(key=lambda each: -each.score)
    return Evaluation(
        {label: float(mean) for label, mean in zip(labels, means, strict=True) if mean >= 0},
        np.array([each.score for each in matches], float),
        np.array([each.truth is not None for each in matches], bool),
        sum(not each["iscrowd"] for each in true),
        [*matches, *unmatched],
    )


def _entry(image: int, category: int, xywh: Sequence[float], **more: float) -> dict[str, Any]:
    box = [float(value) for value in xywh]
    entry = {"image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3]}
    return entry | more


def _indexed(entries: list[dict[str, Any]], images: int, categories: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i} for i in range(images)],
        "categories": [{"id": i} for i in range(categories)],
        # The evaluator reads an id of zero as no match.
        "annotations": [{"id": i, **entry} for i, entry in enumerate(entries, start=1)],
    }
    coco.createIndex()
    return coco
