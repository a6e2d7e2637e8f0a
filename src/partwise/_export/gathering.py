"""From results in any of the forms that `export` takes, to a `Count`."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from partwise._errors import PartwiseError
from partwise._export.count import Count, Match, Sheet
from partwise._io import marks
from partwise._io.documents import Document, Page
from partwise._io.results import xywh_of
from partwise._results import Detection
from partwise._web import CLASS_COLORS


def gathered(
    results: Any, pages: Any, unfinished: Any, labels: Any, colors: Any, dpi: Any
) -> Count:
    sheets: dict[tuple[str, int], Sheet] = {}
    document, rows = cache(Document), []

    def sheet_of(page: Any) -> Sheet:
        if isinstance(page, Page):
            name, number, opened = str(page.path), page.number, (page.path, page._dpi)
        else:
            name, number = page["file_name"], int(page.get("page") or 1)
            opened = page.get("path", name), dpi
        sheet = Sheet(name, number, partial(document, *opened))
        return sheets.setdefault((os.path.realpath(name), number), sheet)

    for page in _pages(pages):
        sheet_of(page)
    for page in _pages(unfinished):
        sheet_of(page).finished = False
    for where, page, row in _rows(results):
        x, y, width, height = marks._numbers(row, "bbox", 4, where) or [0.0] * 4
        right, bottom = x + width, y + height
        confidence, angle, scale = (
            (marks._numbers(row, key, 1, where) or [0.0])[0] for key in ("score", "angle", "scale")
        )
        corners = marks._numbers(row, "corners", 8, where) if angle else None
        match = Match(
            marks._text(row, "label", where),
            confidence,
            (x, y, right, bottom),
            tuple(corners or (x, y, right, y, right, bottom, x, bottom)),
            angle,
            scale,
            bool(marks._boolean(row, "mirrored", where)),
            row.get("tag") or "",
            marks._boolean(row, "correct", where),
        )
        sheet_of(page).matches.append(match)
        rows.append(row)
    found = (match.label for sheet in sheets.values() for match in sheet.matches)
    return Count(list(sheets.values()), _colors([*labels, *found], colors), rows)


def _pages(pages: Any) -> Iterator[Any]:
    for each in [pages] if isinstance(pages, str | os.PathLike | Page) else pages:
        if isinstance(each, str | os.PathLike):
            yield from Document(each)
        else:
            yield from each if isinstance(each, Document) else [each]


def _rows(results: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(results, str | os.PathLike):
        for place, row in marks._records(Path(results)):
            yield f"{place} of {results}", row, row
        return
    for number, item in enumerate(results.items() if isinstance(results, Mapping) else results, 1):
        if isinstance(item, Mapping):
            yield f"record {number}", item, item
            continue
        page, found, *mark = item
        page = page if isinstance(page, Page) else Document(page)[0]
        for each in [found] if isinstance(found, Detection) else found:
            row = {
                "bbox": xywh_of(each.xyxy),
                "score": each.confidence,
                "file_name": str(page.path),
                "label": each.label,
                "angle": each.angle,
                "scale": each.scale,
                "mirrored": each.mirrored,
                "corners": np.ravel(each.corners).round(2).tolist(),
                "page": page.number,
                "correct": mark[0] if mark else None,
            }
            yield f"result {number}", page, row


def _colors(labels: Iterable[str], given: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(given := given or {}, Mapping):
        raise PartwiseError(f"colors is a dictionary of labels, not a {type(given).__name__}")
    for label, color in given.items():
        if not (isinstance(color, str) and re.fullmatch("#[0-9a-fA-F]{6}", color)):
            raise PartwiseError(f"the colour of {label!r} must be as '#rrggbb', not {color!r}")
    unused = [each for each in CLASS_COLORS if each.lower() not in map(str.lower, given.values())]
    palette = itertools.cycle(unused or CLASS_COLORS)
    return {label: given.get(label) or next(palette) for label in dict.fromkeys(labels)}
