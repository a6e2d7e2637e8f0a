"""`partwise demo`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

import partwise
from partwise._cli import options, terminal
from partwise._io.batches import Source
from partwise._io.boxes import Annotation, Coco, CocoImage
from partwise._io.coco import write_coco
from partwise._io.files import check_writable
from partwise._io.fingerprints import file_digest, fingerprint
from partwise._io.images import write_png
from partwise._io.results import origin_of, records, write_results

EXAMPLES_A_CLASS = 3


def demo(
    folder: Annotated[
        Path,
        Option("--output", "-o", metavar="DIR", help="Where to write the picture and the rest."),
    ] = Path("partwise-demo"),
    threads: options.Threads = None,
) -> None:
    """Learn and find symbols on a drawn sheet, and picture the result."""
    from partwise._cli.demo_sheet import SYMBOLS, draw_example, draw_sheet
    from partwise._report.overview import overview

    options.use_threads(threads)
    model_file, results_file, truth_file, picture_file = outputs = [
        folder / name for name in ("symbols.partwise", "results.json", "truth.json", "picture.png")
    ]
    for path in outputs:
        check_writable(path)

    rng = np.random.default_rng(0)
    examples = {
        each: [draw_example(each, rng) for _ in range(EXAMPLES_A_CLASS)] for each in SYMBOLS
    }
    for label, crops in examples.items():
        for number, crop in enumerate(crops, start=1):
            write_png(crop, folder / "examples" / label / f"{number}.png")
    sheet = draw_sheet(rng)
    page = CocoImage(1, "sheet.png", folder / "sheet.png", sheet.truth)
    truth = Coco([page], {label: number for number, label in enumerate(SYMBOLS, start=1)})
    write_png(sheet.image, page.path)
    write_coco(truth, truth_file)

    terminal.note(
        f"learning {len(examples)} symbols from {EXAMPLES_A_CLASS} examples each; "
        "a first run takes longer, to compile its kernels"
    )
    model = partwise.learn(examples)
    model.save(model_file)
    found = model.detect(sheet.image)
    source = Source(page.id, page.file_name, page.path)
    picture = source.read()
    origin = origin_of(source, picture, fingerprint(file_digest(page.path), picture.grey))
    write_results(records(source, origin, found, truth.category_ids), results_file)
    write_png(overview(examples, sheet.image, list(found)), picture_file)

    terminal.emit_table(_tally(model.labels, sheet.truth, found))
    terminal.emit("\n")
    written = [
        (picture_file, "open this: the boxes and the parse trees"),
        (folder / "examples", "the crops, as 'partwise learn' takes them"),
        (page.path, "the sheet, for 'partwise detect'"),
        (model_file, "the model"),
        (results_file, "what it found"),
        (truth_file, "what was drawn, for 'partwise evaluate'"),
    ]
    terminal.emit_table(written, left=2)


def _tally(
    labels: Sequence[str], truth: Sequence[Annotation], found: partwise.Detections
) -> list[Sequence[object]]:
    from partwise._evaluation import evaluate

    counts = []
    for label in labels:
        result = evaluate([truth], [(found.xyxy, found.confidence, found.labels)], [label])
        right = int(result.correct.sum())
        counts.append([result.instances, right, result.instances - right, (~result.correct).sum()])
    rows = [(label, *each) for label, each in zip(labels, counts, strict=True)]
    return [
        ("symbol", "drawn", "found", "missed", "false"),
        *rows,
        ("all", *np.sum(counts, axis=0)),
    ]
