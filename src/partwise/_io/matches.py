"""The records of a results file, read back however it was edited and saved."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partwise._errors import PartwiseError
from partwise._io import fingerprints
from partwise._io.boxes import Id
from partwise._io.files import read_text
from partwise._io.results import BOX_DIGEST, SIDES, Origin, Record, box_digest, record, xyxy_of
from partwise._io.tables import column_name, readings, table_rows
from partwise._options import Box
from partwise._results import Detection

SUFFIXES = (".json", ".jsonl", ".csv")
# Two forms of a box agree within this many pixels, since a spreadsheet may round what it shows.
ROUNDING = 0.51

# These include the words that spreadsheets in some other languages write for true and false.
_TRUE = {
    *("true", "1", "1.0", "yes", "y", "right", "wahr", "vrai", "verdadero", "verdadeiro", "vero"),
    *("waar", "sant", "prawda", "истина"),
}
_FALSE = {
    *("false", "0", "0.0", "no", "n", "wrong", "falsch", "faux", "falso", "onwaar", "falskt"),
    *("fałsz", "ложь"),
}
# What a spreadsheet whose decimal mark is a comma makes of 12.5 or 3.75: "12. Mai", "01.03.1975".
_DATE = re.compile(r"\d\d?\W+[^\W\d]{3,}\.?|[^\W\d]{3,}\W+\d\d|\d+([./-])\d\d?\1\d+")


class Match(NamedTuple):
    """A record. One that was typed in has a confidence of 0 and a scale of 1, and may lack ids."""

    place: str  # for messages, such as "row 3 of found.csv"
    origin: Origin
    detection: Detection
    tag: str
    correct: bool | None  # None if it is not marked
    image_id: Id | None
    category_id: Id | None

    def record(self, image_id: Id, category_id: Id) -> Record:
        """As a results file has it, with its mark."""
        row = record(self.detection, self.origin, image_id, category_id, self.tag)
        return row if self.correct is None else row | {"correct": self.correct}


def read_results(path: Path, *, marked_only: bool = False) -> list[Match]:
    """The detections in a .json, .jsonl or .csv file, in its order.

    With `marked_only`, the other records are not even checked. A record without a fingerprint is
    of the file that the other records with its name describe.
    """
    # Marks are checked against a model's labels and their images, whatever the code page.
    records = raw_records(path, quiet=marked_only)
    rows = [_Row(values, f"{place} of {path}") for place, values in records]
    if any(row.values for row in rows) and not any(row.is_detection for row in rows):
        raise PartwiseError(f"{path} is not a results file: it has no detections")
    return _matches(rows, marked_only)


def matches_of(records: Iterable[Any]) -> list[Match]:
    """As `read_results`, of mappings with a record's fields."""
    places = ((f"record {number}", each) for number, each in enumerate(records, start=1))
    return _matches([_Row(_fields(each, place), place) for place, each in places], False)


def _matches(rows: list["_Row"], marked_only: bool) -> list[Match]:
    chosen = [row for row in rows if row.boolean("correct") is not None or not marked_only]
    matches = [row.match() for row in chosen if row.is_detection]
    if all(each.origin.fingerprint for each in matches):
        return matches
    tied = [row.origin() for row in rows if {"file_name", "fingerprint"} <= row.values.keys()]
    by_page = {(each.file_name, each.page): each for each in tied}
    by_file = {each.file_name: each for each in tied}

    def completed(origin: Origin) -> Origin:
        if origin.fingerprint or not (other := by_file.get(origin.file_name)):
            return origin
        if same := by_page.get((origin.file_name, origin.page)):
            return same
        if origin.dpi:
            return origin._replace(folder=other.folder)
        tie = other.fingerprint.partition("-")[0]
        return Origin(origin.file_name, origin.page, other.dpi, None, None, other.folder, tie)

    return [each._replace(origin=completed(each.origin)) for each in matches]


def raw_records(path: Path, *, quiet: bool) -> Iterator[tuple[str, Record]]:
    """Each record with its place, such as "line 3". Fields without a value are left out."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise PartwiseError(f"cannot read {path}: its suffix must be .json, .jsonl or .csv")
    text = read_text(path, quiet=quiet)
    if suffix != ".jsonl" and not text.strip():
        raise PartwiseError(f"{path} is empty")
    if suffix == ".csv":
        return ((f"row {n}", row) for n, row in table_rows(text, path, ("file_name", "label")))
    # Printed results are JSON Lines, whatever the name of the file that they were sent to.
    if text.lstrip().startswith("["):
        items = [(f"record {n}", each) for n, each in enumerate(_parsed(text, str(path)), start=1)]
    elif re.match(r"\s*{\s*[\r\n]", text):
        raise PartwiseError(f"{path} is not a results file: it is not a list of detections")
    else:
        lines = enumerate(re.split(r"\r\n?|\n", text), start=1)
        filled = ((f"line {n}", line.lstrip("\ufeff")) for n, line in lines if line.strip())
        items = [(place, _parsed(line, f"{place} of {path}")) for place, line in filled]
    return ((place, _fields(item, f"{place} of {path}")) for place, item in items)


def _parsed(text: str, name: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        near = text[max(0, error.pos - 10) : error.pos + 10]
        raise PartwiseError(f"{name} is not JSON near {near!r}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise PartwiseError(f"{name} is not JSON: {error}") from error


def _fields(item: Any, where: str) -> Record:
    if not isinstance(item, Mapping):
        raise PartwiseError(f"{where} is not a detection")
    values = {column_name(str(name)): _plain(value) for name, value in item.items()}
    return {name: value for name, value in values.items() if value not in (None, "")}


def _plain(value: Any) -> Any:
    """Without NumPy's types, which print otherwise."""
    if isinstance(value, list | tuple):
        return [each.tolist() if hasattr(each, "tolist") else each for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


class _Row(NamedTuple):
    values: Record
    where: str

    @property
    def is_detection(self) -> bool:
        """False of an empty row, and of a note or a total under the table."""
        return bool(self.values.keys() & {"bbox", "correct"}) or (
            {"file_name", "label"} <= self.values.keys()
        )

    def match(self) -> Match:
        origin, angle = self.origin(), self.number("angle", 0.0)
        corners = self.numbers("corners", 8)
        box = left, top, right, bottom = self.box(corners, origin, bool(angle))
        if not angle:
            # The box of a match that the border cuts is clipped, and its corners are not.
            if corners and np.allclose(box, _enclosing(corners, origin), rtol=0, atol=0.011):
                (left, right), (top, bottom) = (
                    (min(v), max(v)) for v in (corners[::2], corners[1::2])
                )
            corners = [left, top, right, top, right, bottom, left, bottom]
        elif corners is None:
            raise PartwiseError(f"{self.where} has an angle, and no 'corners'")
        found = Detection(
            label=self.text("label"),
            xyxy=box,
            confidence=self.number("score", 0.0),
            angle=angle,
            scale=self.number("scale", 1.0),
            mirrored=bool(self.boolean("mirrored")),
            corners=tuple(zip(corners[::2], corners[1::2], strict=True)),
        )
        tag, ids = str(self.values.get("tag", "")), map(self.id, ("image_id", "category_id"))
        return Match(self.where, origin, found, tag, self.boolean("correct"), *ids)

    def origin(self) -> Origin:
        fingerprint = str(self.values.get("fingerprint", "")).strip().lower()
        if fingerprint and not fingerprints.PATTERN.fullmatch(fingerprint):
            raise self.refusal("fingerprint", "what partwise wrote there, or nothing")
        # Of "1,200" and "1.200" alike, only the greater reading is a resolution.
        dpi = self.readings("dpi")
        return Origin(
            self.text("file_name"),
            self.whole("page") or 1,
            (dpi and (dpi[0] if dpi[0] >= 10 else dpi[-1])) or None,
            self.whole("image_width"),
            self.whole("image_height"),
            str(self.values.get("folder", "")),
            fingerprint,
        )

    def box(self, corners: list[float] | None, origin: Origin, turned: bool) -> Box:
        """From `bbox` or the four columns. If they differ, from the one that was edited."""
        xywh = self.numbers("bbox", 4)
        box = xyxy_of(xywh) if xywh else None
        if self.values.keys() & set(SIDES):
            sides = self.sides(box)
            if box is None:
                box = sides
            elif not _agree(box, sides):
                other_than = {box_digest(box): sides, box_digest(sides): box}
                if (box := other_than.get(self.values.get(BOX_DIGEST, ""))) is None:
                    raise PartwiseError(
                        f"{self.where} has one box in 'bbox' and another in the columns "
                        f"{', '.join(SIDES)}; empty the one that is wrong"
                    )
                if turned and corners and not _agree(box, _enclosing(corners, origin)):
                    raise PartwiseError(
                        f"{self.where} has an angle, so its box is its 'corners'; "
                        "edit those, or empty 'angle' for an upright box"
                    )
        if box is None:
            raise PartwiseError(f"{self.where} has no 'bbox'")
        if box[2] < box[0] or box[3] < box[1]:
            raise PartwiseError(f"{self.where} has a box of negative width or height")
        return box

    def sides(self, box: Box | None) -> Box:
        """The four columns. A cell that a spreadsheet has only respelled counts as in `box`."""
        sides = []
        for number, field in enumerate(SIDES):
            if box and (field not in self.values or _DATE.fullmatch(str(self.values[field]))):
                sides.append(box[number])
                continue
            numbers = self.readings(field)
            numbers = [n for n in numbers if box and abs(n - box[number]) <= ROUNDING] or numbers
            if not numbers:
                raise PartwiseError(f"{self.where} has no {field!r}")
            if len(numbers) > 1:
                raise self.refusal(field, f"one number; it may mean {numbers[0]} or {numbers[1]:g}")
            sides.append(numbers[0])
        return sides[0], sides[1], sides[2], sides[3]

    def text(self, field: str) -> str:
        if not isinstance(value := self.values.get(field), str | int):
            raise PartwiseError(f"{self.where} has no {field!r}")
        return str(value)

    def id(self, field: str) -> Id | None:
        value = self.values.get(field)
        if isinstance(value, str) and re.fullmatch(r"0|[1-9]\d{0,17}", value, re.ASCII):
            return int(value)
        return value if isinstance(value, str | int) else None

    def boolean(self, field: str) -> bool | None:
        if not (word := str(self.values.get(field, "")).strip().lower()):
            return None
        if word not in _TRUE | _FALSE:
            raise self.refusal(field, "true, false or nothing")
        return word in _TRUE

    def whole(self, field: str) -> int | None:
        if not (numbers := self.readings(field)):
            return None
        if not (whole := [int(each) for each in numbers if each >= 1 and each.is_integer()]):
            raise self.refusal(field, "a whole number from 1 up")
        return whole[-1] if field != "page" else whole[0]

    def number(self, field: str, default: float) -> float:
        """For fields that never reach a thousand."""
        return (self.readings(field) or [default])[0]

    def readings(self, field: str) -> list[float]:
        if (value := self.values.get(field)) is None:
            return []
        text = str(value).strip()
        numbers = [each / (100 if "%" in text else 1) for each in readings(text.rstrip("%"))]
        if not (numbers and abs(numbers[-1]) < 1e9):
            raise self.refusal(field, "a number")
        return numbers

    def numbers(self, field: str, count: int) -> list[float] | None:
        if (value := self.values.get(field)) is None:
            return None
        try:
            numbers = [float(each) for each in re.findall(r"[^\s,;'\[\]()]+", str(value))]
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(abs(each) < 1e9 for each in numbers):
            raise self.refusal(field, f"{count} numbers")
        return numbers

    def refusal(self, field: str, wanted: str) -> PartwiseError:
        value = self.values[field]
        return PartwiseError(f"{self.where} has {value!r} for {field!r}, which takes {wanted}")


def _agree(one: Sequence[float], other: Sequence[float]) -> bool:
    return all(abs(a - b) <= ROUNDING for a, b in zip(one, other, strict=True))


def _enclosing(corners: list[float], origin: Origin) -> list[float]:
    """The box that a detection with these corners was given."""
    size = origin.image_width or np.inf, origin.image_height or np.inf
    points = np.clip(np.reshape(corners, (4, 2)), 0, size)
    return [*points.min(axis=0), *points.max(axis=0)]
