"""Detections marked right or wrong: from a results file, however it was edited, or from Python."""

import codecs
import csv
import hashlib
import io
import json
import math
import os
from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from partwise._errors import PartwiseError
from partwise._io.examples import name_of
from partwise._io.files import read_bytes
from partwise._io.folders import locate_files
from partwise._io.images import pages_in, read_image, read_page
from partwise._io.results import Record, unescaped_cell
from partwise._model.examples import Picture
from partwise._model.marks import Mark, MarkedImage
from partwise._options import checked_dpi
from partwise._results import Detection

# These include the words that spreadsheets in some other languages write for true and false.
_TRUE = {"true", "1", "1.0", "yes", "y", "right", "wahr", "vrai", "verdadero", "vero", "waar"}
_FALSE = {"false", "0", "0.0", "no", "n", "wrong", "falsch", "faux", "falso", "onwaar"}


def marked_images(marks: Any, folder: Any, dpi: float | None) -> list[MarkedImage]:
    """The marks that `Model.correct` was given, grouped by image. No image is decoded yet."""
    if isinstance(marks, str | os.PathLike):
        if folder is not None and not (
            isinstance(folder, str | os.PathLike) and os.path.isdir(folder)
        ):
            raise PartwiseError(f"cannot look for the images in {folder}: it is not a folder")
        return _from_file(Path(marks), folder, checked_dpi(dpi))
    if folder is not None or dpi is not None:
        raise PartwiseError("images and dpi are for marks in a results file")
    if not isinstance(marks, Iterable):
        raise PartwiseError(f"marks are a results file or a list, not {marks!r}")
    return _from_python(list(marks))


def _from_python(marks: list[Any]) -> list[MarkedImage]:
    if not marks:
        raise PartwiseError("there are no marks to learn from")
    images: dict[Hashable, MarkedImage] = {}
    for number, each in enumerate(marks, start=1):
        kinds = object, Detection, bool | np.bool_
        if not (
            isinstance(each, tuple | list) and len(each) == 3 and all(map(isinstance, each, kinds))
        ):
            raise PartwiseError(f"mark {number} is not (image, detection, True or False)")
        image, found, right = each
        key = _identity(image)
        name = name_of(image, f"the image of mark {number}")
        box = _upright_box(np.ravel(found.corners).tolist())
        mark = Mark(f"mark {number}", found.label, bool(right), box, found.angle, found.mirrored)
        marked = images.setdefault(key, MarkedImage(name, partial(read_image, image, name), []))
        marked.marks.append(mark)
    return list(images.values())


def _identity(image: Any) -> Hashable:
    """A key that is equal for copies of an array, so that their marks go to one image."""
    if isinstance(image, np.ndarray):
        return image.shape, image.dtype, hashlib.sha256(image.tobytes()).digest()
    return os.fspath(image) if isinstance(image, str | os.PathLike) else id(image)


def _from_file(path: Path, folder: Any, dpi: float | None) -> list[MarkedImage]:
    marks: dict[tuple[str, int], list[Mark]] = {}
    for place, record in _records(path):
        where = f"{place} of {path}"
        if not isinstance(record, dict):
            raise PartwiseError(f"{where} is not a detection")
        if (right := _boolean(record, "correct", where)) is not None:
            numbers = _numbers(record, "page", 1, where) or [1]
            image = _text(record, "file_name", where), int(numbers[0])
            marks.setdefault(image, []).append(_mark(record, right, where))
    if not marks:
        raise PartwiseError(f"{path} has no marks: set 'correct' to true or false in some records")
    # Names that came from a COCO file are relative to its folder, or to images/ in that.
    near = [Path(), path.parent] if folder is None else [Path(folder)]
    names = [name for name, _ in marks]
    if folder is not None:  # the given folder overrides absolute paths
        names = [name.lstrip("/") for name in names]
    files = locate_files(names, [*near, *(each / "images" for each in near)])
    images = []
    for ((name, page), own), file in zip(marks.items(), files, strict=True):
        if not os.path.isfile(file):
            cause = f"is not in {folder}" if folder else "is not there; give its folder as --images"
            raise PartwiseError(f"{own[0].name} names the image {name}, which {cause}")
        images.append(MarkedImage(str(file), partial(_page, file, page, dpi), own, file))
    return images


def _page(file: Path, number: int, dpi: float | None, *, color: bool = False) -> Picture:
    pages = pages_in(file)
    if not 1 <= number <= len(pages):
        raise PartwiseError(f"a mark is on page {number} of {file}, which has {len(pages)}")
    return read_page(file, pages[number - 1], dpi, color=color)


def _mark(record: Record, right: bool, where: str) -> Mark:
    if not (xywh := _numbers(record, "bbox", 4, where)):
        raise PartwiseError(f"{where} has no 'bbox'")
    box: tuple[float, ...] = (*xywh[:2], xywh[0] + xywh[2], xywh[1] + xywh[3])
    angle, corners = _numbers(record, "angle", 1, where) or [0.0], None
    # An upright box is taken from `bbox`, which is the one that a user would edit.
    if angle[0] and not (corners := _numbers(record, "corners", 8, where)):
        raise PartwiseError(f"{where} has an angle, and no 'corners'")
    mirrored = bool(_boolean(record, "mirrored", where))
    label = _text(record, "label", where)
    return Mark(where, label, right, _upright_box(corners) if corners else box, angle[0], mirrored)


def _upright_box(corners: list[float]) -> tuple[float, ...]:
    """The xyxy of a rotated box, turned upright about its centre."""
    points = np.reshape(corners, (4, 2))
    half = np.hypot(*(points[[1, 3]] - points[0]).T) / 2
    return tuple(np.concatenate([points.mean(axis=0) - half, points.mean(axis=0) + half]).tolist())


def _boolean(record: Record, field: str, where: str) -> bool | None:
    value = record.get(field)
    if value is None or not (word := str(value).strip().lower()):
        return None
    if word not in _TRUE | _FALSE:
        raise PartwiseError(f"{where} has {value!r} for {field!r}; give true, false or nothing")
    return word in _TRUE


def _text(record: Record, field: str, where: str) -> str:
    if not isinstance(value := record.get(field), str | int) or value == "":
        raise PartwiseError(f"{where} has no {field!r}")
    return str(value)


def _numbers(record: Record, field: str, count: int, where: str) -> list[float] | None:
    if (value := record.get(field)) in (None, ""):
        return None
    # Where the decimal mark is a comma, a spreadsheet rewrites only the cells of one number.
    text = str(value).replace(",", "." if count == 1 else " ")
    try:
        numbers = [float(each) for each in text.strip().strip("[]()").split()]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(math.isfinite(n) and abs(n) < 1e9 for n in numbers):
        wanted = "a number" if count == 1 else f"{count} numbers"
        raise PartwiseError(f"{where} has {value!r} for {field!r}, which takes {wanted}")
    return numbers


def _records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record with its place in the file, such as "line 3", for messages."""
    if (suffix := path.suffix.lower()) not in (".json", ".jsonl", ".csv"):
        raise PartwiseError(f"cannot read {path}: its suffix must be .json, .jsonl or .csv")
    text = _decoded(path)
    if suffix == ".csv":
        yield from _rows(text, path)
    elif suffix == ".jsonl":
        lines = ((f"line {n}", line) for n, line in enumerate(text.split("\n"), 1) if line.strip())
        yield from ((place, _parsed(line, f"{place} of {path}")) for place, line in lines)
    elif isinstance(records := _parsed(text, str(path)), list):
        yield from ((f"record {n}", each) for n, each in enumerate(records, start=1))
    else:
        raise PartwiseError(f"{path} is not a results file: it is not a list of detections")


def _decoded(path: Path) -> str:
    data = read_bytes(path)
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")  # Excel's plain "CSV"


def _parsed(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PartwiseError(f"{name} is not JSON: {error}") from error


def _rows(text: str, path: Path) -> Iterator[tuple[str, Record]]:
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    try:
        header = [each.strip().lower() for each in next(rows, [])]
        for number, row in enumerate(rows, start=2):
            yield f"row {number}", dict(zip(header, map(unescaped_cell, row), strict=False))
    except csv.Error as error:
        raise PartwiseError(f"{path} is not a CSV file: {error}") from error
