"""`export`, and the format that each suffix stands for."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from partwise._errors import PartwiseError
from partwise._export.count import Count
from partwise._export.gathering import gathered
from partwise._export.placing import placed, with_other_pages
from partwise._interrupts import interruptible
from partwise._io import matches
from partwise._io.coco import Id
from partwise._io.files import check_writable
from partwise._io.locating import start_of
from partwise._io.overwriting import check_output, check_output_folder, unless_results
from partwise._io.results import FIELDS, Origin, folder_from, write_results
from partwise._options import checked_dpi

SUFFIXES = (".xlsx", ".pdf", ".csv", ".json", ".jsonl", ".coco", ".coco.zip", ".yolo", ".yolo.zip")


@interruptible
def export(
    results: str | os.PathLike[str] | Iterable[Any],
    path: str | os.PathLike[str],
    *,
    pages: str | os.PathLike[str] | Iterable[Any] = (),
    labels: Iterable[str] = (),
    colors: Mapping[str, str] | None = None,
    unfinished: Iterable[Any] = (),
    images: str | os.PathLike[str] | None = None,
    dpi: float | None = None,
    overwrite: bool = False,
) -> dict[str, int]:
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
        overwrite: Replace a file that partwise did not write, or that has been edited since. An
            input, or a folder that is not an earlier export, is never replaced.

    Returns:
        The count of each class.

    Raises:
        PartwiseError: If the results are malformed, or a page that is needed is missing or has
            changed since it was searched. Nothing is written then.
    """
    path, dpi = Path(path), checked_dpi(dpi)
    suffix, folder = _format_of(path), None if images is None else Path(images)
    if folder is not None and not os.path.isdir(folder):
        raise PartwiseError(f"cannot look for the images in {folder}: it is not a folder")
    source = Path(results if isinstance(results, str | os.PathLike) else "the records")
    count = gathered(results, pages, unfinished, labels, colors, dpi)
    if suffix in matches.SUFFIXES:
        check_output(path, [source], overwrite, partial(unless_results, written=count.matches()))
        _write_records(count, source, path)
    elif suffix == ".xlsx":
        from partwise._export.workbook import write_workbook

        check_output(path, [source], overwrite)
        is_all = pages or not isinstance(results, str | os.PathLike)
        write_workbook(count if is_all else with_other_pages(count, source, folder), path)
    else:
        sheets = placed(count, source, folder, dpi)
        check_target(path, {source, *(sheet.document.path for sheet in sheets)}, overwrite)
        if suffix == ".pdf":
            from partwise._export.annotations import write_annotated

            write_annotated(sheets, count.colors, path)
        else:
            from partwise._export.data_sets import coco_files, write_data_set, yolo_files

            layout = coco_files if "coco" in suffix else yolo_files
            write_data_set(layout, sheets, count.labels, path)
    return dict.fromkeys(count.labels, 0) | Counter(
        each.detection.label for _, each in count.kept()
    )


def check_target(path: Path, inputs: Collection[Path], overwrite: bool) -> None:
    """As `check_output`, for a name that must be of one of the formats."""
    if path.suffix.lower() in (".coco", ".yolo"):
        check_output_folder(path, inputs, overwrite)
    else:
        check_writable(path, inputs)
        _format_of(path)
        check_output(path, (), overwrite)


def _format_of(path: Path) -> str:
    """The one of `SUFFIXES` that `path` ends in."""
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise PartwiseError(
        f"cannot write {path}: its name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}"
    )


def _write_records(count: Count, source: Path, path: Path) -> None:
    """Each page and each class has one id of its own, however the records were edited or joined."""
    every = count.matches()
    of_pages = (
        (n, each.image_id) for n, sheet in enumerate(count.sheets) for each in sheet.matches
    )
    image_ids = _ids(range(len(count.sheets)), of_pages)
    category_ids = _ids(count.labels, ((each.detection.label, each.category_id) for each in every))

    @cache
    def folder_of(origin: Origin) -> str:
        start = start_of(origin, source)
        return folder_from(path, origin.folder, start) if start else origin.folder

    rows = (
        match.record(image_ids[number], category_ids[match.detection.label])
        | {"folder": folder_of(match.origin)}
        for number, sheet in enumerate(count.sheets)
        for match in sheet.matches
    )
    marked = any(match.correct is not None for match in every)
    write_results(rows, path, (*FIELDS, "correct") if marked else FIELDS)


def _ids(keys: Iterable[Any], stated: Iterable[tuple[Any, Id | None]]) -> dict[Any, Id]:
    """A row that was relabelled has another class's id, so the commonest claim to an id wins."""
    claims = Counter((key, given) for key, given in stated if given is not None)
    choices = Counter(key for key, _ in claims)
    ids: dict[Any, Id] = {}
    taken = set()
    for key, given in sorted(claims, key=lambda claim: (-claims[claim], choices[claim[0]])):
        if key not in ids and given not in taken:
            ids[key] = given
            taken.add(given)
    last = max((int(each) for each in ids.values() if str(each).isdecimal()), default=0)
    missing = [key for key in keys if key not in ids]
    return ids | {key: number for number, key in enumerate(missing, start=last + 1)}
