"""`partwise correct`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import partwise
from partwise._cli import options, terminal
from partwise._io.overwriting import check_output, unless_model


def correct(
    model_file: options.ModelFile,
    results: Annotated[
        Path,
        Argument(
            metavar="RESULTS",
            readable=False,
            help="Results of detect, in which some have 'correct' set to true or false.",
        ),
    ],
    output: options.NewModelFile,
    images: Annotated[
        Path | None,
        Option("--images", metavar="DIR", help="The images, if they are not where RESULTS says."),
    ] = None,
    dpi: Annotated[
        float | None,
        Option(
            "--dpi", metavar="N", help="The one that detect was given, if RESULTS has no 'dpi'."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Improve a model from detections that were marked right or wrong."""
    from partwise._io.marks import marked_images

    options.use_threads(threads)
    marked = marked_images(results, images, dpi)
    check_output(
        output, [results, *(each.file for each in marked if each.file)], overwrite, unless_model
    )
    partwise.load(model_file).correct(results, images=images, dpi=dpi).save(output)
    verdicts = [mark.right for image in marked for mark in image.marks]
    terminal.note(
        f"{sum(verdicts):,} right and {verdicts.count(False):,} wrong in "
        f"{terminal.counted(len(marked), 'image')} learned, written to {output}"
    )
