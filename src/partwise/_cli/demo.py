"""`partwise demo`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

import partwise
from partwise._cli import options, terminal
from partwise._io.batches import Source
from partwise._io.boxes import Annotation, Coco, CocoImage
from partwise._io.coco import write_coco
from partwise._io.fingerprints import file_digest, fingerprint
from partwise._io.images import write_png
from partwise._io.overwriting import OutputFolder
from partwise._io.results import folder_from, origin_of, records, write_results

EXAMPLES_A_CLASS = 3
# What it writes besides the examples, and what each is for.
FILES = {
    "picture.png": "open this: the boxes and the parse trees",
    "sheet.png": "the sheet, for 'partwise detect'",
    "symbols.partwise": "the model",
    "results.json": "what it found",
    "truth.json": "what was drawn, for 'partwise evaluate'",
}


def demo(
    folder: Annotated[
        Path,
        Option("--output", "-o", metavar="DIR", help="Where to write the picture and the rest."),
    ] = Path("partwise-demo"),
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Learn and find symbols on a drawn sheet, and picture the result."""
    from partwise._cli.demo_sheet import SYMBOLS, draw_example, draw_sheet
    from partwise._report.overview import overview

    options.use_threads(threads)
    rng = np.random.default_rng(0)
    examples = {
        each: [draw_example(each, rng) for _ in range(EXAMPLES_A_CLASS)] for each in SYMBOLS
    }
    crops = {
        f"examples/{label}/{number}.png": crop
        for label, own in examples.items()
        for number, crop in enumerate(own, start=1)
    }
    output = OutputFolder(folder, "demo", [*FILES, *crops], overwrite)
    for name, crop in crops.items():
        output.write(name, partial(write_png, crop))
    sheet = draw_sheet(rng)
    page = CocoImage(1, "sheet.png", folder / "sheet.png", sheet.truth)
    truth = Coco([page], {label: number for number, label in enumerate(SYMBOLS, start=1)})
    output.write(page.file_name, partial(write_png, sheet.image))
    output.write("truth.json", partial(write_coco, truth))

    terminal.note(
        f"learning {len(examples)} symbols from {EXAMPLES_A_CLASS} examples each; "
        "a first run takes longer, to compile its kernels"
    )
    model = partwise.learn(examples)
    output.write("symbols.partwise", model.save)
    found = model.detect(sheet.image)
    source = Source(page.id, page.file_name, page.path)
    picture = source.read()
    tie = fingerprint(file_digest(page.path), picture.grey)
    led_from = folder_from(folder / "results.json", source.folder, Path())
    origin = origin_of(source, picture, led_from, tie)
    rows = records(source, origin, found, truth.category_ids)
    output.write("results.json", partial(write_results, rows))
    output.write("picture.png", partial(write_png, overview(examples, sheet.image, list(found))))

    terminal.emit_table(_tally(model.labels, sheet.truth, found))
    terminal.emit("\n")
    written = FILES | {"examples": "the crops, as 'partwise learn' takes them"}
    terminal.emit_table([(folder / name, use) for name, use in written.items()], left=2)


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
