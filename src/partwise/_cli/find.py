"""`partwise find`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import partwise
from partwise._cli import options
from partwise._cli.search import Search
from partwise._io.datasets import files_at
from partwise._options import checked_threshold


def find(
    example: Annotated[
        Path,
        Argument(
            metavar="EXAMPLE",
            readable=False,
            help="A crop of the shape, or a folder of crops. Its name is the label.",
        ),
    ],
    inputs: options.Inputs,
    output: options.ResultsFile = None,
    threshold: options.Threshold = None,
    scales: options.Scales = None,
    rotate: options.Rotate = None,
    quarter_turns: options.QuarterTurns = False,
    mirror: options.Mirror = False,
    region: options.Region = None,
    exact: options.Exact = False,
    either_polarity: options.EitherPolarity = False,
    color: options.Color = False,
    seed: options.Seed = 0,
    shape: options.Shape = None,
    dpi: options.Dpi = None,
    report: options.Report = None,
    resume: options.Resume = False,
    cluster: options.Cluster = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Learn a shape from one crop and find it in images."""
    threshold, searched = checked_threshold(threshold), options.parsed_scales(scales)
    within = options.parsed_box("--region", region)
    options.use_threads(threads)
    if cluster is None:
        options.check_device(device)
    crops = files_at(example, crops=True)
    label = example.resolve().name if example.is_dir() else example.stem
    with Search(
        inputs,
        output,
        crops,
        dpi=dpi,
        resume=resume,
        report=report,
        cluster=cluster,
        threads=threads,
    ) as search:
        model = partwise.learn(
            {label: crops},
            seed=seed,
            shape=shape,
            scales=searched,
            rotate=rotate,
            quarter_turns=quarter_turns,
            mirror=mirror,
            either_polarity=either_polarity,
            color=color,
        )
        search.detect(
            model,
            None,
            model.labels,
            threshold=threshold,
            region=within,
            exact=exact,
            device=device,
        )
