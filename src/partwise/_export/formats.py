"""`export`, and the format that each suffix stands for."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from partwise._errors import PartwiseError
from partwise._export.count import Count
from partwise._export.gathering import gathered
from partwise._io.results import write_results

SUFFIXES = (".xlsx", ".pdf", ".csv", ".json", ".jsonl", ".coco", ".coco.zip", ".yolo", ".yolo.zip")


def export(
    results: str | os.PathLike[str] | Iterable[Any],
    path: str | os.PathLike[str],
    *,
    pages: Iterable[Any] = (),
    labels: Iterable[str] = (),
    colors: Mapping[str, str] | None = None,
    unfinished: Iterable[Any] = (),
    images: str | os.PathLike[str] | None = None,
    dpi: float | None = None,
    overwrite: bool = False,
) -> None:
    """Write results as a workbook, a marked-up PDF, a results file or a labelled data set.

    Matches marked wrong are left out of all but a results file, which keeps them with their marks.

    Args:
        results: A results file; or records, which are dictionaries with its fields; or
            `{page: detections}`; or `(page, detections)` and `(page, detection, right)`, where
            `right` is True, False or None. A page is a `Page`, or the path of a file of one page.
        path: Ends in .xlsx, .pdf, .csv, .json or .jsonl. One that ends in .coco or .yolo is a
            folder of images and their labels, and .coco.zip or .yolo.zip is that folder packed.
        pages: Those that were searched, so that one with no match is listed: each a `Page`, a
            `Document`, a path, or a dictionary with a record's `file_name` and `page`.
        labels: The classes in order, so that one with no match is listed.
        colors: By label, as "#rrggbb".
        unfinished: The pages that were not searched to the end, given as `pages` are.
        images: The folder of the images, if they are not where the records say.
        dpi: What a PDF was searched at, for records that do not say.
        overwrite: Replace `path` whatever it holds, unless it is one of the inputs.

    Raises:
        PartwiseError: If the results are malformed, or a page that is needed is missing or has
            changed since it was searched. Nothing is written then.
    """
    write = _writer(check_format(Path(path)))
    write(gathered(results, pages, unfinished, labels, colors, dpi), Path(path))


def check_format(path: Path) -> str:
    """The one of `SUFFIXES` that `path` ends in."""
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise PartwiseError(
        f"cannot write {path}: its name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"
    )


def _writer(suffix: str) -> Callable[[Count, Path], object]:
    if suffix == ".xlsx":
        from partwise._export.workbook import write_workbook

        return write_workbook
    if suffix == ".pdf":
        from partwise._export.annotations import write_annotated

        return write_annotated
    if suffix.startswith((".coco", ".yolo")):
        from partwise._export.data_sets import coco_files, write_data_set, yolo_files

        return partial(write_data_set, coco_files if "coco" in suffix else yolo_files)
    return _write_records


def _write_records(count: Count, path: Path) -> None:
    write_results(count.records, path, list(count.records[0]) if count.records else ())
