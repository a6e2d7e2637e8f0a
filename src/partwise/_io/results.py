"""Detections as records, and records as COCO results, JSON Lines or CSV."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from partwise._errors import PartwiseError
from partwise._io.batches import Source
from partwise._io.coco import Id
from partwise._io.files import replacing
from partwise._results import Classification, Detections

Record = dict[str, Any]
Writer = Callable[[Iterable[Record], TextIO, Sequence[str]], None]

FIELDS = (
    "image_id",
    "category_id",
    "bbox",
    "score",
    "file_name",
    "label",
    "angle",
    "scale",
    "mirrored",
    "corners",
    "page",
)
CLASSIFICATION_FIELDS = ("image_id", "category_id", "score", "file_name", "label", "page")


def records(image: Source, found: Detections, category_ids: Mapping[str, Id]) -> list[Record]:
    rows = []
    for each in found:
        for_coco = image.id, category_ids[each.label], xywh_of(each.xyxy), each.confidence
        for_people = image.file_name, each.label, _rounded(each.angle), round(each.scale, 3)
        pose = each.mirrored, [round(value, 2) for corner in each.corners for value in corner]
        values = *for_coco, *for_people, *pose, image.page_number
        rows.append(dict(zip(FIELDS, values, strict=True)))
    return rows


def classification_record(
    image: Source, result: Classification, category_ids: Mapping[str, Id]
) -> Record:
    values = image.id, category_ids[result.label], result.confidence, image.file_name, result.label
    return dict(zip(CLASSIFICATION_FIELDS, (*values, image.page_number), strict=True))


def _rounded(angle: float) -> float:
    """An angle to two decimals, still in (-180, 180], and never minus zero."""
    return 180.0 if round(angle, 2) == -180 else round(angle, 2) + 0.0


def xywh_of(xyxy: Sequence[float]) -> list[float]:
    left, top, right, bottom = (round(value, 2) for value in xyxy)
    return [left, top, round(right - left, 2), round(bottom - top, 2)]


def write_results(rows: Iterable[Record], path: Path, fields: Sequence[str] = FIELDS) -> int:
    """Stream `rows` to a file in the format of its suffix, and say how many there were.

    The file appears only once it is whole.
    """
    write, counter = writer_for(path), itertools.count()
    with replacing(path) as file:
        # A file name need not be valid Unicode.
        text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
        try:
            write((row for row, _ in zip(rows, counter, strict=False)), text, fields)
        finally:
            text.detach()
    return next(counter)


def writer_for(path: Path) -> Writer:
    writers = {".json": _write_json, ".jsonl": write_lines, ".csv": _write_csv}
    if path.suffix.lower() not in writers:
        raise PartwiseError(f"cannot write {path}: its suffix must be .json, .jsonl or .csv")
    return writers[path.suffix.lower()]


def write_lines(rows: Iterable[Record], file: TextIO, _: Sequence[str]) -> None:
    file.writelines(json.dumps(row) + "\n" for row in rows)


def _write_json(rows: Iterable[Record], file: TextIO, _: Sequence[str]) -> None:
    file.write("[")
    file.writelines(("," if i else "") + "\n" + json.dumps(row) for i, row in enumerate(rows))
    file.write("\n]\n")


def _write_csv(rows: Iterable[Record], file: TextIO, fields: Sequence[str]) -> None:
    table = csv.writer(file)
    table.writerow(fields)
    table.writerows([_escaped_cell(value) for value in row.values()] for row in rows)


def _escaped_cell(value: Any) -> Any:
    """Put a quote before text that a spreadsheet would run as a formula."""
    return "'" + value if isinstance(value, str) and _is_formula(value) else value


def unescaped_cell(cell: str) -> str:
    """A CSV cell without the quote that `write_results` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(text: str) -> bool:
    return text.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
