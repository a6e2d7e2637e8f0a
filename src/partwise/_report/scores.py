"""The page of `evaluate --report`: errors by class and cause, curves, and the worst errors."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partwise._evaluation import Evaluation
from partwise._io.boxes import CocoImage
from partwise._model.examples import LabelledImage
from partwise._options import DEFAULT_THRESHOLD
from partwise._report.causes import FALSE_CAUSES, MISS_CAUSES, TAKEN, Diagnosis, diagnosed
from partwise._report.html import write_page
from partwise._report.previews import CloseUp, close_up
from partwise._report.steps import score_text

# The errors of each kind that are pictured. More make the page larger.
MAX_ERRORS = 48
# The classes that get a curve, the worst first.
MAX_CURVES = 200
# The classes that get a row in the table, those with the most errors first.
MAX_ROWS = 5_000


class Subject(NamedTuple):
    data: str
    scored: str  # which of its images, in words
    lacking: Mapping[str, Sequence[str]]  # the classes that only one side has, by what follows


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


class Errors(NamedTuple):
    """All of one kind."""

    title: str
    order: str
    causes: Sequence[str]
    each: list[tuple[str, str, str | None]]  # the class, the cause, and any other class involved
    pictured: list[Mistake]


class Row(NamedTuple):
    label: str
    instances: int
    figure: float | None
    counts: list[int]  # for each cause of each kind of error
    confused: list[tuple[str, int]]  # the other classes in its errors, the commonest first


def write_box_scores(
    path: Path, subject: Subject, images: Sequence[CocoImage], result: Evaluation
) -> None:
    ranked, counts = defaultdict(list), Counter(e.label for e in result.matches if e.truth)
    for each in result.matches:
        if each.score:
            ranked[each.label].append((each.score, each.truth is not None))
    false, missed = diagnosed(result.matches, [image.annotations for image in images])
    pictured = _pictured([*false[:MAX_ERRORS], *missed[:MAX_ERRORS]], images)
    errors = [
        Errors(
            *kind,
            [(e.error.label, e.cause, _other_class(e)) for e in diagnoses],
            [pictured[each] for each in diagnoses[:MAX_ERRORS]],
        )
        for kind, diagnoses in (
            (("False matches", "the most confident first", FALSE_CAUSES), false),
            (("Misses", "the least confident first", MISS_CAUSES), missed),
        )
    ]
    precision, recall = result.precision_and_recall(DEFAULT_THRESHOLD)
    figures = {"Mean AP50": result.ap50, "Precision": precision, "Recall": recall}
    curves = [_curve(name, ap, counts[name], ranked[name]) for name, ap in result.per_class.items()]
    _write(path, subject, figures, ("Boxes", "AP50"), curves, errors)


def write_label_scores(
    path: Path,
    subject: Subject,
    pages: Sequence[LabelledImage],
    predictions: Sequence[tuple[str, float]],
    accuracy: float,
    per_class: Mapping[str, float],
) -> None:
    """`predictions` has the label and the confidence that each page was given."""
    ranked, counts = defaultdict(list), Counter(page.labels[0] for page in pages)
    wrong = Errors("Wrong names", "the most confident first", [TAKEN], [], [])
    for page, (label, score) in sorted(
        zip(pages, predictions, strict=True), key=lambda e: -e[1][1]
    ):
        ranked[label].append((score, right := label == page.labels[0]))
        if not right:
            wrong.each.append((page.labels[0], TAKEN, label))
        if not right and len(wrong.pictured) < MAX_ERRORS:
            grey = page.read().grey
            view = close_up(grey, (0, 0, *grey.shape[::-1]), context=1)
            wrong.pictured.append(
                Mistake(f"{label} {score_text(score)}", f"is {page.labels[0]}", page.name, view)
            )
    curves = [
        _curve(label, each, counts[label], ranked[label]) for label, each in per_class.items()
    ]
    _write(path, subject, {"Accuracy": accuracy}, ("Images", "accuracy"), curves, [wrong])


def _write(
    path: Path,
    subject: Subject,
    figures: Mapping[str, float],
    words: tuple[str, str],
    curves: list[Curve],
    errors: Sequence[Errors],
) -> None:
    """`words` name what a class's instances are, and its figure."""
    rows = sorted(_rows(curves, errors), key=lambda row: -sum(row.counts))
    totals = np.sum([row.counts for row in rows], axis=0).tolist()
    write_page(
        path,
        "scores.html",
        subject=subject,
        figures=figures,
        things=words[0],
        measure=words[1],
        rows=rows[:MAX_ROWS],
        more_rows=max(0, len(rows) - MAX_ROWS),
        total=Row(
            "All", sum(e.instances for e in curves), next(iter(figures.values())), totals, []
        ),
        classes=len(curves),
        curves=sorted(curves, key=lambda curve: curve.figure)[:MAX_CURVES],
        errors=errors,
        threshold=DEFAULT_THRESHOLD,
    )


def _rows(curves: Sequence[Curve], errors: Sequence[Errors]) -> list[Row]:
    """Of each class that has instances or errors."""
    instances = Counter({each.label: each.instances for each in curves})
    figures = {each.label: each.figure for each in curves}
    counts, confused = Counter[tuple[str, str, str]](), defaultdict[str, Counter[str]](Counter)
    for kind in errors:
        for label, cause, other in kind.each:
            counts[label, kind.title, cause] += 1
            confused[label].update([other] if other else [])
    return [
        Row(
            label,
            instances[label],
            figures.get(label),
            [counts[label, kind.title, cause] for kind in errors for cause in kind.causes],
            confused[label].most_common(3),
        )
        for label in dict.fromkeys([*figures, *confused])
    ]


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


def _other_class(diagnosis: Diagnosis) -> str | None:
    error, _, other = diagnosis
    return other.label if other and other.label != error.label else None


def _pictured(
    diagnoses: Sequence[Diagnosis], images: Sequence[CocoImage]
) -> dict[Diagnosis, Mistake]:
    """A close-up of each error. Each image is read once."""
    mistakes = {}
    for number in {each.error.image for each in diagnoses}:
        grey, name = images[number].read().grey, images[number].file_name
        for each in (each for each in diagnoses if each.error.image == number):
            error, cause, other = each
            near = other and other.xywh
            found, true = (near, error.truth) if error.truth else (error.xywh, near)
            title = f"{error.label} {score_text(error.score)}" if error.score else error.label
            if label := _other_class(each):
                cause = cause.replace("another class", label)
            x, y, width, height = error.truth or error.xywh
            view = close_up(grey, (x, y, x + width, y + height), context=2)
            mistakes[each] = Mistake(title, cause, name, view, found, true)
    return mistakes
