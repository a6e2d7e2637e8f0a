"""`partwise export`."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import partwise
from partwise._cli import options, terminal
from partwise._errors import PartwiseError
from partwise._io.overwriting import check_output, unless_model


def export(
    results: Annotated[
        Path,
        Argument(
            metavar="RESULTS",
            readable=False,
            help="Results of detect or find, with any marks; or a studio project.",
        ),
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write .xlsx, .pdf, .csv, .json or .jsonl; or a data set with its images, as a "
            "folder NAME.coco or NAME.yolo, or as NAME.coco.zip or NAME.yolo.zip. "
            "Of a project, also its model, as .partwise.",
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
    from partwise._studio.project import is_project

    if not is_project(results):
        counts = partwise.export(results, output, images=images, dpi=dpi, overwrite=overwrite)
        what = terminal.counted(sum(counts.values()), "match", "matches")
    elif images is None and dpi is None:
        what = _export_project(results, output, overwrite)
    else:
        raise PartwiseError(
            f"--images and --dpi are for results files; if a drawing of {results} has moved, "
            "open it once with 'partwise studio DRAWING --project PROJECT'"
        )
    terminal.note(f"{what}, written to {output}")


def _export_project(project: Path, output: Path, overwrite: bool) -> str:
    """Returns what was written."""
    from partwise._studio.handover import export_count, model_of
    from partwise._studio.studio import MODEL_SUFFIX, Studio

    if os.path.exists(output) and output.samefile(project):
        raise PartwiseError(f"cannot write {output}: it would overwrite the project")
    with closing(Studio(project)) as studio:
        if output.suffix.lower() == MODEL_SUFFIX:
            check_output(output, [], overwrite, unless_model)
            (model := model_of(studio)).save(output)
            return terminal.counted(len(model.labels), "class", "classes")
        count, unfinished = export_count(studio, output, overwrite=overwrite)
    if unfinished:
        terminal.note(
            f"warning: the search is unfinished on {terminal.counted(unfinished, 'page')}; "
            "the studio finishes it"
        )
    return terminal.counted(count, "match", "matches")
