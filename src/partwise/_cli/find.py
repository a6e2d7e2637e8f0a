"""`partwise find`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import partwise
from partwise._cli import options
from partwise._cli.search import Search
from partwise._errors import PartwiseError
from partwise._io.datasets import Data, files_at
from partwise._io.examples import boxed, check_not_pdf, label_of, numbered_page
from partwise._options import checked_dpi


def find(
    example: Annotated[
        Path,
        Argument(
            metavar="EXAMPLE",
            readable=False,
            help="A crop of the shape, a folder of crops, or with --box a page. "
            "Its name is the label.",
        ),
    ],
    inputs: Annotated[
        list[Path] | None,
        Argument(
            metavar="INPUT",
            readable=False,
            help="Images, PDFs and folders, or one COCO file. With --box, the default is EXAMPLE.",
        ),
    ] = None,
    box: Annotated[
        str | None,
        Option(
            "--box",
            metavar="L,T,R,B",
            help="The example is this box of EXAMPLE: left, top, right, bottom in pixels.",
        ),
    ] = None,
    page: Annotated[
        int | None, Option("--page", metavar="N", help="The page of --box. The default is 1.")
    ] = None,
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
    either_polarity: options.EitherPolarity = False,
    color: options.Color = False,
    seed: options.Seed = 0,
    shape: options.Shape = None,
    dpi: options.Dpi = None,
    report: options.Report = None,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    cluster: options.Cluster = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Learn a shape from one crop, or from a box on a page, and find it in images."""
    label, around = label_of(example), options.parsed_box("--box", box)
    if around is None:
        _check_without_box(example, inputs, page)
    least = options.parsed_thresholds(threshold, [label])
    most, searched = options.parsed_max_count(max_count), options.parsed_scales(scales)
    within = options.parsed_box("--region", region)
    options.use_threads(threads)
    if cluster is None:
        options.check_device(device)
    crops = [example] if around else files_at(example, crops=True)
    with Search(
        inputs or [example],
        output,
        crops,
        pages=options.parsed_pages(pages),
        dpi=dpi,
        resume=resume,
        overwrite=overwrite,
        report=report,
        cluster=cluster,
        threads=threads,
    ) as search:
        data: Data = {label: crops}
        if around:
            picture, name = numbered_page(example, 1 if page is None else page, checked_dpi(dpi))
            data = boxed(picture, name, around, label)
        model = partwise.learn(
            data,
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
            threshold=least,
            max_count=most,
            region=within,
            exact=exact,
            device=device,
        )


def _check_without_box(example: Path, inputs: list[Path] | None, page: int | None) -> None:
    check_not_pdf(example)
    if page is not None:
        raise PartwiseError(
            f"--page {page} says which page --box is on, and there is no --box; "
            f"to search only that page, give --pages {page}"
        )
    if not inputs:
        raise BadParameter(
            f"give the images to search, or --box to take the example from {example}",
            param_hint="INPUT",
        )
