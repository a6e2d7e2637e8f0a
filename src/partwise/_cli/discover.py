"""`partwise discover`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import partwise
from partwise import _limits
from partwise._cli import options, terminal
from partwise._cli.status import Status
from partwise._errors import PartwiseError
from partwise._interrupts import check
from partwise._io.batches import Source, read_batch
from partwise._io.overwriting import check_output, unless_model
from partwise._making import DEFAULT_CLASSES, checked_config, discovered
from partwise._model.examples import LabelledImage
from partwise._options import checked_dpi
from partwise._progress import tracked


def discover(
    images: Annotated[
        list[Path],
        Argument(
            metavar="IMAGES", readable=False, help="Images, PDFs and folders, or one COCO file."
        ),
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
    dpi: options.Dpi = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Find the shapes that repeat in unlabelled images, and save them as a model."""
    options.use_threads(threads)
    _limits.current()  # a mistyped limit must fail the run now, not skip every image
    dpi, batch = checked_dpi(dpi), read_batch(images)
    check_output(output, batch.files(), overwrite, unless_model)
    config = checked_config(classes, size, seed, either_polarity, options.learned_edges(edges))
    pages = [_page(each, dpi) for each in batch.images]
    if not (readable := list(filter(_is_readable, tracked(pages, len(pages), "Reading")))):
        raise PartwiseError("no image could be read")
    model = discovered(readable, config)
    model.save(output)
    _print_summary(model, output)
    if len(readable) < len(pages):
        raise Exit(Status.SOME_SKIPPED)


def _page(source: Source, dpi: float | None) -> LabelledImage:
    return LabelledImage(source.name, partial(source.read, dpi))


def _is_readable(page: LabelledImage) -> bool:
    """Pages are checked before discovery starts, so that a bad one cannot end a long run."""
    try:
        page.read()
    except PartwiseError as error:
        check()  # an interrupt is no fault of the page
        terminal.note(f"skipped: {error}")
        return False
    return True


def _print_summary(model: partwise.Model, output: Path) -> None:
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
