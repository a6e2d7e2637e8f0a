"""`partwise evaluate`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import partwise
from partwise._batch.jobs import BATCH_IMAGES
from partwise._cli import options, terminal
from partwise._errors import PartwiseError
from partwise._io import cifar, idx
from partwise._io.boxes import Coco
from partwise._io.datasets import crop_splits, labelled_crops
from partwise._io.images import SUFFIXES
from partwise._io.layouts import labelled_boxes
from partwise._io.splits import role_in
from partwise._options import DEFAULT_THRESHOLD
from partwise._progress import tracked


def evaluate(
    model_file: options.ModelFile,
    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            readable=False,
            help="An export of labels with every instance boxed, class folders, IDX or CIFAR.",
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
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Score a model: by AP50 against true boxes, or by accuracy against class labels."""
    options.use_threads(threads)
    model = partwise.load(model_file)
    if data.suffix.lower() in SUFFIXES and not data.is_dir():
        raise PartwiseError(f"{data} has no boxes to score against; give a COCO file")
    if idx.image_file(data) == data:
        raise PartwiseError(f"{data} needs its labels; give the folder that holds both")
    options.check_report(report, [model_file, data], overwrite)
    if (boxes := labelled_boxes(data, "test")) is None:
        _score_labels(model, data, as_json, report)
    else:
        _score_boxes(model, boxes, data, as_json, report)


def _score_labels(model: partwise.Model, data: Path, as_json: bool, report: Path | None) -> None:
    pages = labelled_crops(data, "test")
    true = {page.labels[0] for page in pages}
    _check_labels(model.labels, true, data, "images")
    right: dict[str, list[bool]] = {label: [] for label in model.labels}
    pages = [page for page in pages if page.labels[0] in right]
    splits = (
        ["test"] if cifar.cifar_files(data) or idx.idx_files(data) else crop_splits(data, "test")
    )
    scored = _described(splits, len(pages))
    lacking = {
        "not scored, since the model lacks them": sorted(true.difference(right)),
        "not scored, since the data has no images of them": [e for e in right if e not in true],
    }
    predictions = []
    starts = range(0, len(pages), BATCH_IMAGES)
    for start in tracked(starts, len(starts), "Images"):
        some = pages[start : start + BATCH_IMAGES]
        results = model.classify([model._in_own_tones(page.read()).grey for page in some])
        for page, result in zip(some, results, strict=True):
            right[page.labels[0]].append(result.label == page.labels[0])
            predictions.append((result.label, result.confidence))
    _note(scored if splits and as_json else None, lacking)
    per_class = {label: sum(each) / len(each) for label, each in right.items() if each}
    accuracy = sum(map(sum, right.values())) / len(pages)
    if report is not None:
        from partwise._report.scores import Subject, write_label_scores

        subject = Subject(str(data), scored, lacking)
        write_label_scores(report, subject, pages, predictions, accuracy, per_class)

    if as_json:
        terminal.emit(json.dumps({"accuracy": accuracy, "per_class": per_class}) + "\n")
        return
    rows = [(label, f"{value:.3f}") for label, value in per_class.items()]
    terminal.emit_table([("class", "accuracy"), *rows])
    terminal.emit(f"\nAccuracy {accuracy:.4f} on {scored}.\n")


def _score_boxes(
    model: partwise.Model, coco: Coco, data: Path, as_json: bool, report: Path | None
) -> None:
    from partwise import _evaluation

    truth = [image.annotations for image in coco.images]
    boxed = {each.label for boxes in truth for each in boxes if each.counts}
    known, scored = model.labels, _described(coco.splits, len(truth))
    _check_labels(known, boxed, data, "boxes")
    labels = [label for label in known if label in coco.category_ids]
    lacking = {
        "not scored, since the model lacks them": sorted(boxed.difference(known)),
        "not scored, since the data does not list them": [
            label for label in known if label not in coco.category_ids
        ],
        "listed with no boxes, so their matches count as false": [
            label for label in labels if label not in boxed
        ],
    }
    ranked, query = [], model._query(threshold=0)
    for image in tracked(coco.images, len(coco.images), "Images"):
        picture = image.read(color=model._kind.sees_color)
        if warning := model._lacking_color(picture, str(image.path)):
            terminal.note(f"warning: {warning}")
        found = model._detect(picture, query)
        ranked.append((found.xyxy, found.confidence, found.labels))
    _note(scored if coco.splits and as_json else None, lacking)
    if excused := sum(not each.counts for boxes in truth for each in boxes):
        count = terminal.counted(excused, "box", "boxes")
        terminal.note(f"not scored: {count} marked as a crowd or as difficult")
    result = _evaluation.evaluate(truth, ranked, labels)
    precision, recall = result.precision_and_recall(DEFAULT_THRESHOLD)
    if report is not None:
        from partwise._report.scores import Subject, write_box_scores

        write_box_scores(report, Subject(str(data), scored, lacking), coco.images, result)

    if as_json:
        figures = {"ap50": result.ap50, "per_class": result.per_class}
        terminal.emit(json.dumps({**figures, "precision": precision, "recall": recall}) + "\n")
        return
    rows = [(label, f"{value:.3f}") for label, value in result.per_class.items()]
    terminal.emit_table([("class", "AP50"), *rows])
    terminal.emit(
        f"\nMean AP50 {result.ap50:.3f} on {scored}. At the default threshold of "
        f"{DEFAULT_THRESHOLD}, precision {precision:.3f} and recall {recall:.3f}.\n"
    )


def _described(splits: Sequence[str], images: int) -> str:
    """What is scored, in words."""
    count = terminal.counted(images, "image")
    if not splits:
        return count
    kind = "training split" if role_in(splits[0]) in ("train", "trainval") else "split"
    return f"{count} of the {kind}{'s' * (len(splits) > 1)} {terminal.quoted(splits)}"


def _note(scored: str | None, lacking: dict[str, list[str]]) -> None:
    """`scored` is for output that does not say so itself."""
    if scored:
        terminal.note(f"scored {scored}")
    for cause, labels in lacking.items():
        if labels:
            terminal.note(f"{cause}: {terminal.quoted(labels)}")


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
