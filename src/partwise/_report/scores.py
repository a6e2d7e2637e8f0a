"""The page of `evaluate --report`: a precision-recall curve a class, and the worst errors."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partwise._evaluation import BoxMatch, Evaluation
from partwise._geometry.boxes import Boxes, ious
from partwise._io.coco import CocoImage
from partwise._model.examples import LabelledImage
from partwise._options import DEFAULT_THRESHOLD
from partwise._report.html import write_page
from partwise._report.previews import CloseUp, close_up

# The errors of each kind that are pictured. More make the page larger.
MAX_ERRORS = 48
# The classes that get a curve, the worst first.
MAX_CURVES = 200
# From this IoU, a nearby box is taken to explain an error. Below it, a false match is background.
NEAR = 0.1
# The IoU at which a detection matches a true box, as in AP50.
MATCHING = 0.5


class Curve(NamedTuple):
    label: str
    figure: float
    instances: int
    points: list[tuple[float, float]]  # recall and precision
    default: tuple[float, float] | None  # the same at the default threshold


class Mistake(NamedTuple):
    title: str
    cause: str
    image: str
    view: CloseUp
    found: tuple[float, ...] | None = None  # xywh
    true: tuple[float, ...] | None = None


class _Diagnosis(NamedTuple):
    error: BoxMatch
    cause: str
    other: BoxMatch | None  # the true box nearest a false match, or the detection nearest a miss


def write_box_scores(
    path: Path, data: str, images: Sequence[CocoImage], result: Evaluation
) -> None:
    ranked, counts = defaultdict(list), Counter[str]()
    true, sure = defaultdict(list), defaultdict(list)
    for each in result.matches:
        if each.score:
            ranked[each.label].append((each.score, each.truth is not None))
        if each.truth:
            counts[each.label] += 1
            true[each.image].append(each._replace(xywh=each.truth))
        if each.score >= DEFAULT_THRESHOLD:
            sure[each.image].append(each)
    false = [
        _diagnose_false(each, true[each.image])
        for each in result.matches
        if each.score >= DEFAULT_THRESHOLD and not each.truth
    ]
    missed = [
        _diagnose_miss(each, sure[each.image])
        for each in reversed(result.matches)
        if each.score < DEFAULT_THRESHOLD and each.truth
    ]
    pictured = _pictured([*false[:MAX_ERRORS], *missed[:MAX_ERRORS]], images)
    precision, recall = result.precision_and_recall(DEFAULT_THRESHOLD)
    _write(
        path,
        data,
        {"Mean AP50": result.ap50, "Precision": precision, "Recall": recall},
        "AP50",
        [_curve(label, ap, counts[label], ranked[label]) for label, ap in result.per_class.items()],
        {
            title: (
                Counter(e.cause for e in diagnoses),
                [pictured[e] for e in diagnoses[:MAX_ERRORS]],
            )
            for title, diagnoses in (
                ("False matches, the most confident first", false),
                ("Misses, the least confident first", missed),
            )
        },
    )


def write_label_scores(
    path: Path,
    data: str,
    pages: Sequence[LabelledImage],
    predictions: Sequence[tuple[str, float]],
    accuracy: float,
    per_class: Mapping[str, float],
) -> None:
    """`predictions` has the label and the confidence that each page was given."""
    ranked, counts = defaultdict(list), Counter(page.labels[0] for page in pages)
    causes, mistakes = Counter[str](), list[Mistake]()
    for page, (label, score) in sorted(
        zip(pages, predictions, strict=True), key=lambda e: -e[1][1]
    ):
        ranked[label].append((score, right := label == page.labels[0]))
        if not right:
            causes[f"{page.labels[0]} taken for {label}"] += 1
        if not right and len(mistakes) < MAX_ERRORS:
            grey = page.read().grey
            view = close_up(grey, (0, 0, *grey.shape[::-1]), context=1)
            mistakes.append(
                Mistake(f"{label} {score:.2f}", f"is {page.labels[0]}", page.name, view)
            )
    curves = [
        _curve(label, each, counts[label], ranked[label]) for label, each in per_class.items()
    ]
    errors = {"Wrong names, the most confident first": (causes, mistakes)}
    _write(path, data, {"Accuracy": accuracy}, "accuracy", curves, errors)


def _write(
    path: Path,
    data: str,
    figures: Mapping[str, float],
    measure: str,
    curves: list[Curve],
    errors: Mapping[str, tuple[Counter[str], list[Mistake]]],
) -> None:
    write_page(
        path,
        "scores.html",
        data=data,
        figures=figures,
        measure=measure,
        classes=len(curves),
        curves=sorted(curves, key=lambda curve: curve.figure)[:MAX_CURVES],
        errors=errors,
        threshold=DEFAULT_THRESHOLD,
    )


def _curve(label: str, figure: float, instances: int, ranked: list[tuple[float, bool]]) -> Curve:
    """`ranked` has each detection's score, falling, and whether it is right."""
    scores, right = np.array(ranked, float).reshape(-1, 2).T
    hits = right.cumsum()
    points = np.column_stack([hits / instances, hits / np.arange(1, len(hits) + 1)])
    kept = np.count_nonzero(scores >= DEFAULT_THRESHOLD)
    # Finer steps than these would not show.
    steps = list(dict.fromkeys(map(tuple, ((points * 200).round() / 200).tolist())))
    start = [(0.0, steps[0][1])] if steps else []
    return Curve(label, figure, instances, start + steps, tuple(points[kept - 1]) if kept else None)


def _xyxy(*boxes: Sequence[float]) -> Boxes:
    xywh = np.array(boxes, float).reshape(-1, 4)
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])


def _nearest(xywh: Sequence[float], others: Sequence[BoxMatch]) -> tuple[BoxMatch | None, float]:
    overlaps = np.nan_to_num(ious(_xyxy(xywh), _xyxy(*(each.xywh for each in others)))[0])
    best = float(overlaps.max(initial=0))
    return (others[int(overlaps.argmax())] if best >= NEAR else None), best


def _diagnose_false(error: BoxMatch, true: Sequence[BoxMatch]) -> _Diagnosis:
    other, overlap = _nearest(error.xywh, true)
    if other is None:
        return _Diagnosis(error, "on background", None)
    if other.label != error.label:
        return _Diagnosis(error, "on another class", other)
    return _Diagnosis(error, "found twice" if overlap >= MATCHING else "badly placed", other)


def _diagnose_miss(error: BoxMatch, sure: Sequence[BoxMatch]) -> _Diagnosis:
    assert error.truth is not None
    other, overlap = _nearest(error.truth, [each for each in sure if not each.truth])
    if other and other.label != error.label and overlap >= MATCHING:
        return _Diagnosis(error, "taken for another class", other)
    if other and other.label == error.label:
        return _Diagnosis(error, "badly placed", other)
    return _Diagnosis(error, "under the threshold" if error.score else "never found", None)


def _pictured(
    diagnoses: Sequence[_Diagnosis], images: Sequence[CocoImage]
) -> dict[_Diagnosis, Mistake]:
    """A close-up of each error. Each image is read once."""
    mistakes = {}
    for number in {each.error.image for each in diagnoses}:
        grey, name = images[number].read().grey, images[number].file_name
        for each in (each for each in diagnoses if each.error.image == number):
            error, cause, other = each
            near = other and other.xywh
            found, true = (near, error.truth) if error.truth else (error.xywh, near)
            title = f"{error.label} {error.score:.2f}" if error.score else error.label
            if other and other.label != error.label:
                cause = cause.replace("another class", other.label)
            view = close_up(grey, _xyxy(error.truth or error.xywh)[0].tolist(), context=2)
            mistakes[each] = Mistake(title, cause, name, view, found, true)
    return mistakes
