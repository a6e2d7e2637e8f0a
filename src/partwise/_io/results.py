"""Detections as records, and records as COCO results, JSON Lines or CSV."""

import csv
import io
import itertools
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from partwise._errors import PartwiseError
from partwise._io.batches import Source
from partwise._io.boxes import Id
from partwise._io.files import replacing
from partwise._io.tables import escaped
from partwise._model.examples import Picture
from partwise._results import Classification, Detection, Detections

Record = dict[str, Any]
Writer = Callable[[Iterable[Record], TextIO, Sequence[str]], None]

FIELDS = (
    *("image_id", "category_id", "bbox", "score", "file_name", "label"),
    *("angle", "scale", "mirrored", "corners", "page", "tag"),
    *("dpi", "image_width", "image_height", "folder", "fingerprint"),
)
CLASSIFICATION_FIELDS = (
    *("image_id", "category_id", "score", "file_name", "label", "page"),
    *("dpi", "image_width", "image_height"),
)
# A CSV file repeats `bbox` in these columns, as numbers that a spreadsheet can sort and edit.
SIDES = ("left", "top", "right", "bottom")
# And it has a digest of the box here, which later tells which of the two forms was edited.
BOX_DIGEST = "box_digest"


class Origin(NamedTuple):
    """The image that a record is of. A file from before these fields has only a name and a page."""

    file_name: str
    page: int = 1
    dpi: float | None = None
    image_width: int | None = None
    image_height: int | None = None
    folder: str = ""  # what goes before a relative `file_name`; see `folder_from`
    fingerprint: str = ""


def origin_of(image: Source, picture: Picture, folder: str = "", fingerprint: str = "") -> Origin:
    height, width = picture.grey.shape
    dpi = picture.dpi and round(float(picture.dpi), 4)
    return Origin(image.file_name, image.page_number, dpi, width, height, folder, fingerprint)


def folder_from(results: Path, folder: str, start: Path) -> str:
    """The `folder` of a record in that file, for one that is relative to `start`.

    A reader tries it from the file's own folder and from each above. So it says no more about the
    user's disk than it must, and holds after the whole job has moved.
    """
    place, start = results.absolute().parent.resolve(), start.resolve()
    if expanded(folder).is_absolute() or place.is_relative_to(start):
        return folder
    target, home = Path(os.path.normpath(start / folder)), expanded("~").resolve()
    if target.is_relative_to(home) and not place.is_relative_to(home):
        return Path("~", target.relative_to(home)).as_posix()
    if target.drive != place.drive:  # on Windows no path leads from one to the other
        return target.as_posix()
    return Path(os.path.relpath(target, place)).as_posix()


def expanded(folder: str) -> Path:
    """A record's `folder`, in which "~" is the user's home."""
    return Path(os.path.expanduser(folder))  # noqa: PTH111, `Path.expanduser` may raise


def record(found: Detection, origin: Origin, image_id: Id, category_id: Id, tag: str) -> Record:
    values = origin._asdict() | {
        "image_id": image_id,
        "category_id": category_id,
        "bbox": xywh_of(found.xyxy),
        "score": found.confidence,
        "label": found.label,
        "angle": _rounded(found.angle),
        "scale": round(found.scale, 3),
        "mirrored": found.mirrored,
        "corners": [round(value, 2) for corner in found.corners for value in corner],
        "tag": tag,
    }
    return {field: values[field] for field in FIELDS}


def records(
    image: Source, origin: Origin, found: Detections, category_ids: Mapping[str, Id]
) -> list[Record]:
    """Without their tags, which take the page's text."""
    return [record(each, origin, image.id, category_ids[each.label], "") for each in found]


def classification_record(
    image: Source, origin: Origin, result: Classification, category_ids: Mapping[str, Id]
) -> Record:
    values = origin._asdict() | {"image_id": image.id, "category_id": category_ids[result.label]}
    values |= {"score": result.confidence, "label": result.label}
    return {field: values[field] for field in CLASSIFICATION_FIELDS}


def _rounded(angle: float) -> float:
    """An angle to two decimals, still in (-180, 180], and never minus zero."""
    return 180.0 if round(angle, 2) == -180 else round(angle, 2) + 0.0


def xywh_of(xyxy: Sequence[float]) -> list[float]:
    left, top, right, bottom = (round(value, 2) for value in xyxy)
    return [left, top, round(right - left, 2), round(bottom - top, 2)]


def xyxy_of(xywh: Sequence[float]) -> tuple[float, float, float, float]:
    left, top, width, height = xywh
    return left, top, round(left + width, 6), round(top + height, 6)


def box_digest(xyxy: Sequence[float]) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    return f"b{zlib.crc32(repr([round(100 * side) for side in xyxy]).encode()):08x}"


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
    """Excel takes a file for UTF-8 only if it has a byte order mark. ASCII needs none."""
    boxed, plain = "bbox" in fields, True
    with tempfile.TemporaryFile(
        "w+", encoding="utf-8", errors="backslashreplace", newline=""
    ) as draft:
        table = csv.writer(draft)
        table.writerow([*fields, *(*SIDES, BOX_DIGEST) * boxed])
        for row in rows:
            cells = [escaped(row.get(field)) for field in fields]
            plain = plain and all(each.isascii() for each in cells if isinstance(each, str))
            if boxed:
                cells += [*(box := xyxy_of(row["bbox"])), box_digest(box)]
            table.writerow(cells)
        draft.seek(0)
        file.write("" if plain else "\ufeff")
        shutil.copyfileobj(draft, file)
