"""`partwise classify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import partwise
from partwise._cli import options
from partwise._cli.search import Search
from partwise._io.results import writer_for


def classify(
    model_file: options.ModelFile,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT", readable=False, help="Images, folders, or IDX files of images."),
    ],
    output: options.ResultsFile = None,
    dpi: options.Dpi = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Name the one object in each image."""
    options.use_threads(threads)
    options.check_device(device)
    if output is not None:
        writer_for(output)
    model = partwise.load(model_file)
    with Search(
        inputs, output, [model_file], dpi=dpi, resume=resume, overwrite=overwrite
    ) as search:
        search.classify(model, model_file, device)
