"""`partwise learn`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import partwise
from partwise._cli import options, terminal
from partwise._cli.estimates import estimates
from partwise._cli.settings import described
from partwise._io.datasets import files_at, labelled_pages
from partwise._io.overwriting import check_output, unless_model
from partwise._report.summary import settings


def learn(
    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            readable=False,
            help="Class folders of crops; COCO, YOLO or VOC data; or IDX or CIFAR files.",
        ),
    ],
    output: options.NewModelFile,
    background: Annotated[
        Path | None,
        Option("--background", metavar="DIR", help="Images that hold none of the shapes."),
    ] = None,
    complete: Annotated[
        bool,
        Option("--complete", help="Every instance on the COCO file's pages has a box."),
    ] = False,
    shots: Annotated[
        int | None, Option("--shots", metavar="N", help="Use the first N examples of each class.")
    ] = None,
    seed: options.Seed = 0,
    shape: options.Shape = None,
    scales: options.Scales = None,
    rotate: options.Rotate = None,
    quarter_turns: options.QuarterTurns = False,
    mirror: options.Mirror = False,
    either_polarity: options.EitherPolarity = False,
    color: options.Color = False,
    edges: options.EdgesFolder = None,
    leaves: Annotated[
        Path | None,
        Option(
            "--leaves",
            metavar="NET",
            readable=False,
            help="Make leaves of this network's first features.",
        ),
    ] = None,
    parts: Annotated[
        Path | None,
        Option("--parts", metavar="MODEL", readable=False, help="Start from its dictionaries."),
    ] = None,
    add_to: Annotated[
        Path | None,
        Option(
            "--add-to", metavar="MODEL", readable=False, help="Add these classes or examples to it."
        ),
    ] = None,
    backbone: Annotated[
        str | None,
        Option(
            "--backbone",
            metavar="NAME",
            help="Also use this pretrained network, from the Hugging Face hub or a folder.",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Learn classes from examples, and save them as a model."""
    searched = options.parsed_scales(scales)
    options.use_threads(threads)
    check_output(output, _files_read(data, background), overwrite, unless_model)
    model = partwise.learn(
        data,
        background=background,
        complete=complete,
        shots=shots,
        seed=seed,
        shape=shape,
        scales=searched,
        rotate=rotate,
        quarter_turns=quarter_turns,
        mirror=mirror,
        either_polarity=either_polarity,
        color=color,
        edges=options.learned_edges(edges),
        leaves=leaves,
        parts=parts,
        add_to=add_to,
        backbone=backbone,
    )
    model.save(output)
    classes = terminal.counted(len(model.labels), "class", "classes")
    for line in (*described(said := settings(model)), *estimates(said)):
        terminal.note(line)
    terminal.note(f"{classes} {'in all' if add_to else 'learned'}, written to {output}")


def _files_read(data: Path, background: Path | None) -> Iterator[Path]:
    yield data
    yield from (Path(page.name) for page in labelled_pages(data))
    if background is not None:
        yield from files_at(background)
