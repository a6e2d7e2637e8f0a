"""`partwise export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import partwise
from partwise._cli import options, terminal


def export(
    results: Annotated[
        Path,
        Argument(
            metavar="RESULTS", readable=False, help="Results of detect or find, with any marks."
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write .xlsx, .pdf, .csv, .json or .jsonl; or a data set with its images, as a "
            "folder NAME.coco or NAME.yolo, or as NAME.coco.zip or NAME.yolo.zip.",
        ),
    ],
    images: Annotated[
        Path | None,
        Option("--images", metavar="DIR", help="The images, if they are not where RESULTS says."),
    ] = None,
    dpi: options.Dpi = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Turn results into a workbook, a marked-up PDF or labels."""
    counts = partwise.export(results, output, images=images, dpi=dpi, overwrite=overwrite)
    terminal.note(
        f"{terminal.counted(sum(counts.values()), 'match', 'matches')}, written to {output}"
    )
