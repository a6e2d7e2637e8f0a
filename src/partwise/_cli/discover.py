"""`partwise discover`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import partwise
from partwise._cli import options, terminal
from partwise._cli.status import Status
from partwise._errors import PartwiseError
from partwise._io.datasets import files_at, pages_of
from partwise._io.files import check_writable
from partwise._making import DEFAULT_CLASSES
from partwise._progress import tracked


def discover(
    images: Annotated[
        list[Path],
        Argument(metavar="IMAGES", readable=False, help="Images, PDFs and folders, unlabelled."),
    ],
    output: options.NewModelFile,
    classes: Annotated[
        int, Option("--classes", metavar="N", help="Keep up to N classes.")
    ] = DEFAULT_CLASSES,
    size: Annotated[
        float | None,
        Option("--size", metavar="PX", help="About how large the shapes are, if you know."),
    ] = None,
    seed: options.Seed = 0,
    either_polarity: options.EitherPolarity = False,
    edges: options.EdgesFolder = None,
    threads: options.Threads = None,
) -> None:
    """Find the shapes that repeat in unlabelled images, and save them as a model."""
    options.use_threads(threads)
    files = [file for each in images for file in files_at(each)]
    check_writable(output, files)
    if not (readable := list(filter(_is_readable, tracked(files, len(files), "Reading")))):
        raise PartwiseError("no image could be read")
    model = partwise.discover(
        readable,
        classes=classes,
        size=size,
        seed=seed,
        either_polarity=either_polarity,
        edges=options.learned_edges(edges),
    )
    model.save(output)
    _tell(model, output)
    if len(readable) < len(files):
        raise Exit(Status.SOME_SKIPPED)


def _is_readable(file: Path) -> bool:
    """Tried first, so that one bad file cannot end a long run."""
    try:
        for page in pages_of(file, "the pile"):
            page.read()
    except PartwiseError as error:
        terminal.note(f"skipped: {error}")
        return False
    return True


def _tell(model: partwise.Model, output: Path) -> None:
    parts = terminal.counted(sum(map(len, model.parts[1:-1])), "part")
    if not model.labels:
        terminal.note(
            "no objects: no shape repeats in these images more often than chance would have it; "
            f"{parts} written to {output}"
        )
        return
    terminal.emit_table([("class", "count"), *((k, f"{n:,}") for k, n in model.counts.items())])
    found = terminal.counted(len(model.labels), "class", "classes")
    terminal.note(f"{found} and {parts} written to {output}; 'partwise show -o' pictures them")
