"""`partwise detect`."""

from typing import Annotated

from typer import Option

import partwise
from partwise._cli import options, terminal
from partwise._cli.search import Search
from partwise._options import checked_rotation


def detect(
    model_file: options.ModelFile,
    inputs: options.Inputs,
    output: options.MatchesFile = None,
    threshold: options.Thresholds = None,
    max_count: options.MaxCount = None,
    scales: options.Scales = None,
    rotate: options.Rotate = None,
    quarter_turns: options.QuarterTurns = False,
    mirror: options.Mirror = False,
    region: options.Region = None,
    pages: options.Pages = None,
    exact: options.Exact = False,
    level: Annotated[
        int | None,
        Option(
            "--level", metavar="H", help="Find the parts of this level instead; 0 is the leaves."
        ),
    ] = None,
    dpi: options.Dpi = None,
    report: options.Report = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    cluster: options.Cluster = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Find every instance of a model's classes in images."""
    most, searched = options.parsed_max_count(max_count), options.parsed_scales(scales)
    within = options.parsed_box("--region", region)
    options.use_threads(threads)
    if cluster is None:
        options.check_device(device)
    model, degrees = partwise.load(model_file), checked_rotation(rotate, quarter_turns)
    labels = model._labels_at(level)
    least = options.parsed_thresholds(threshold, labels)
    if not labels:
        terminal.note(f"{model_file} has no classes: discovery found no shape that repeats")
    with Search(
        inputs,
        output,
        [model_file],
        pages=options.parsed_pages(pages),
        dpi=dpi,
        resume=resume,
        overwrite=overwrite,
        report=report,
        cluster=cluster,
        threads=threads,
    ) as search:
        search.detect(
            model,
            model_file,
            labels,
            threshold=least,
            max_count=most,
            scales=searched,
            rotate=degrees,
            quarter_turns=quarter_turns,
            mirror=mirror,
            region=within,
            exact=exact,
            level=level,
            device=device,
        )
