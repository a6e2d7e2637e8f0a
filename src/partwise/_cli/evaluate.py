"""`partwise evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument

import partwise
from partwise._cli import options, terminal
from partwise._errors import PartwiseError
from partwise._io.coco import Coco, read_coco
from partwise._io.images import SUFFIXES
from partwise._options import DEFAULT_THRESHOLD
from partwise._progress import tracked

MOST_LABELS_QUOTED = 8


def evaluate(
    model_file: options.ModelFile,
    data: Annotated[
        Path,
        Argument(metavar="DATA", readable=False, help="A COCO file with a box on every instance."),
    ],
    as_json: options.AsJson = False,
    threads: options.Threads = None,
) -> None:
    """Score a model against true boxes: AP50, precision and recall."""
    from partwise import _evaluation

    options.use_threads(threads)
    model = partwise.load(model_file)
    coco = _read_truth(data)
    labels = _common_labels(model.labels, coco, data)
    ranked = []
    for image in tracked(coco.images, len(coco.images), "Images"):
        found = model.detect(image.path, threshold=0)
        ranked.append((found.xyxy, found.confidence, found.labels))
    result = _evaluation.evaluate([image.annotations for image in coco.images], ranked, labels)
    precision, recall = result.precision_and_recall(DEFAULT_THRESHOLD)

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


def _read_truth(data: Path) -> Coco:
    if data.is_dir() or data.suffix.lower() in SUFFIXES:
        raise PartwiseError(f"{data} has no boxes to score against; give a COCO file")
    return read_coco(data)


def _common_labels(known: list[str], coco: Coco, data: Path) -> list[str]:
    """The model's classes that the file lists. At least one of them has a box."""
    boxed = {each.label for image in coco.images for each in image.annotations if not each.crowd}
    if not boxed:
        raise PartwiseError(f"{data} has no boxes to score against")
    if boxed.isdisjoint(known):
        raise PartwiseError(
            f"{data} and the model have no class in common: it has boxes of "
            f"{_quoted(sorted(boxed))}, and the model knows {_quoted(known)}"
        )
    if unknown := sorted(boxed.difference(known)):
        terminal.note(f"not scored, since the model lacks them: {_quoted(unknown)}")
    return [label for label in known if label in coco.category_ids]


def _quoted(labels: list[str]) -> str:
    more = len(labels) - MOST_LABELS_QUOTED
    first = ", ".join(map(repr, labels[:MOST_LABELS_QUOTED]))
    return f"{first} and {more:,} more" if more > 0 else first
