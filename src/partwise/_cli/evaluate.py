"""`partwise evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import partwise
from partwise._batch.jobs import BATCH_IMAGES
from partwise._cli import options, terminal
from partwise._errors import PartwiseError
from partwise._io import idx
from partwise._io.coco import Coco
from partwise._io.datasets import labelled_boxes, labelled_crops
from partwise._io.images import SUFFIXES
from partwise._options import DEFAULT_THRESHOLD
from partwise._progress import tracked


def evaluate(
    model_file: options.ModelFile,
    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            readable=False,
            help="COCO, YOLO or VOC data with every instance boxed, class folders, IDX or CIFAR.",
        ),
    ],
    as_json: options.AsJson = False,
    report: Annotated[
        Path | None,
        Option(
            "--report",
            metavar="PAGE.html",
            help="Also write a page of precision-recall curves and the worst errors.",
        ),
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Score a model: by AP50 against true boxes, or by accuracy against class labels."""
    options.use_threads(threads)
    model = partwise.load(model_file)
    if data.suffix.lower() in SUFFIXES and not data.is_dir():
        raise PartwiseError(f"{data} has no boxes to score against; give a COCO file")
    if idx.image_file(data) == data:
        raise PartwiseError(f"{data} needs its labels; give the folder that holds both")
    options.check_report(report, [model_file, data])
    if (boxes := labelled_boxes(data, "test")) is None:
        _score_labels(model, data, as_json, report)
    else:
        _score_boxes(model, boxes, data, as_json, report)


def _score_labels(model: partwise.Model, data: Path, as_json: bool, report: Path | None) -> None:
    pages = labelled_crops(data, "test")
    _check_labels(model.labels, {page.labels[0] for page in pages}, data, "images")
    right: dict[str, list[bool]] = {label: [] for label in model.labels}
    pages = [page for page in pages if page.labels[0] in right]
    predictions = []
    starts = range(0, len(pages), BATCH_IMAGES)
    for start in tracked(starts, len(starts), "Images"):
        some = pages[start : start + BATCH_IMAGES]
        results = model.classify([page.read().grey for page in some])
        for page, result in zip(some, results, strict=True):
            right[page.labels[0]].append(result.label == page.labels[0])
            predictions.append((result.label, result.confidence))
    per_class = {label: sum(each) / len(each) for label, each in right.items() if each}
    accuracy = sum(map(sum, right.values())) / len(pages)
    if report is not None:
        from partwise._report.scores import write_label_scores

        write_label_scores(report, str(data), pages, predictions, accuracy, per_class)

    if as_json:
        terminal.emit(json.dumps({"accuracy": accuracy, "per_class": per_class}) + "\n")
        return
    rows = [(label, f"{value:.3f}") for label, value in per_class.items()]
    terminal.emit_table([("class", "accuracy"), *rows])
    terminal.emit(f"\nAccuracy {accuracy:.4f} on {terminal.counted(len(pages), 'image')}.\n")


def _score_boxes(
    model: partwise.Model, coco: Coco, data: Path, as_json: bool, report: Path | None
) -> None:
    from partwise import _evaluation

    boxed = {each.label for image in coco.images for each in image.annotations if each.counts}
    _check_labels(model.labels, boxed, data, "boxes")
    labels = [label for label in model.labels if label in coco.category_ids]
    ranked = []
    for image in tracked(coco.images, len(coco.images), "Images"):
        picture = image.read(color=model._kind.sees_color)
        if warning := model._lacking_color(picture, str(image.path)):
            terminal.note(f"warning: {warning}")
        found = model._detect(picture, model._query(threshold=0))
        ranked.append((found.xyxy, found.confidence, found.labels))
    result = _evaluation.evaluate([image.annotations for image in coco.images], ranked, labels)
    precision, recall = result.precision_and_recall(DEFAULT_THRESHOLD)
    if report is not None:
        from partwise._report.scores import write_box_scores

        write_box_scores(report, str(data), coco.images, result)

    if as_json:
        figures = {"ap50": result.ap50, "per_class": result.per_class}
        terminal.emit(json.dumps({**figures, "precision": precision, "recall": recall}) + "\n")
        return
    rows = [(label, f"{value:.3f}") for label, value in result.per_class.items()]
    terminal.emit_table([("class", "AP50"), *rows])
    terminal.emit(
        f"\nMean AP50 {result.ap50:.3f}. At the default threshold of {DEFAULT_THRESHOLD}, "
        f"precision {precision:.3f} and recall {recall:.3f}.\n"
    )


def _check_labels(known: list[str], true: set[str], data: Path, things: str) -> None:
    if not known:
        raise PartwiseError("the model has no classes: discovery found no shape that repeats")
    if not true:
        raise PartwiseError(f"{data} has no {things} to score against")
    if true.isdisjoint(known):
        raise PartwiseError(
            f"{data} and the model have no class in common: it has {things} of "
            f"{terminal.quoted(sorted(true))}, and the model knows {terminal.quoted(known)}"
        )
    if unknown := sorted(true.difference(known)):
        terminal.note(f"not scored, since the model lacks them: {terminal.quoted(unknown)}")
