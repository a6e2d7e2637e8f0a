"""From results in any of the forms that `export` takes, to a `Count`."""

import copy
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from partwise._errors import PartwiseError
from partwise._export.count import Count, Sheet
from partwise._io.batches import Source
from partwise._io.documents import Document, Page
from partwise._io.fingerprints import file_digest, fingerprint
from partwise._io.locating import start_of
from partwise._io.matches import Match, matches_of, read_results
from partwise._io.results import Origin, expanded
from partwise._results import Detection, Detections
from partwise._web import CLASS_COLORS

_A_PATH = str | os.PathLike


def gathered(
    results: Any, pages: Any, unfinished: Any, labels: Any, colors: Any, dpi: float | None
) -> Count:
    """The arguments are those of `export`. Files keep the order in which they are first named."""
    files: dict[tuple[Path, str], dict[int, Sheet]] = {}
    first_digests: dict[Path, str] = {}

    def listed(sheet: Sheet, digest: str = "") -> Sheet:
        """Results that were joined may have one name for two files, which `digest` tells apart."""
        if digest and digest == first_digests.setdefault(sheet.path, digest):
            digest = ""
        return files.setdefault((sheet.path, digest), {}).setdefault(sheet.number, sheet)

    for sheet in _sheets(pages, "pages", dpi):
        listed(sheet)
    matches, pages_given = _matches(results, dpi)
    for page in pages_given:
        listed(_sheet_of_page(page))

    @cache
    def sheet_of(origin: Origin) -> Sheet:
        start = start_of(origin, Path(results)) if isinstance(results, _A_PATH) else None
        return listed(_sheet_of_origin(origin, start), origin.fingerprint.partition("-")[0])

    for match in matches:
        sheet_of(match.origin).matches.append(match)
    for sheet in _sheets(unfinished, "unfinished", dpi):
        listed(sheet).finished = False
    _tell_apart([list(each.values()) for each in files.values()])
    sheets = [each[number] for each in files.values() for number in sorted(each)]
    return Count(sheets, _colors(_labels(labels, matches), colors))


def _each(values: Any, name: str, one: Any) -> Iterable[Any]:
    if isinstance(values, one):
        return [values]
    if not isinstance(values, Iterable | None):
        raise PartwiseError(f"{name} must be a list, not {values!r}")
    return () if values is None else values


def _sheets(pages: Any, name: str, dpi: float | None) -> Iterator[Sheet]:
    for each in _each(pages, name, _A_PATH | Page):
        if isinstance(each, Page):
            yield _sheet_of_page(each)
        elif isinstance(each, _A_PATH | Document):
            document = each if isinstance(each, Document) else Document(each, dpi)
            yield from map(_sheet_of_page, document)
        elif isinstance(each, Mapping):
            yield _sheet_of_fields(each, name, dpi)
        else:
            raise PartwiseError(f"{name} takes Pages, Documents, paths and records, not {each!r}")


def _sheet_of_page(page: Page) -> Sheet:
    return Sheet(page.path.name, _absolute(page.path), page.number, page._dpi)


def _sheet_of_origin(origin: Origin, start: Path | None = None) -> Sheet:
    path = _absolute(Path(start or "", expanded(origin.folder), origin.file_name))
    return Sheet(origin.file_name, path, origin.page, origin.dpi)


def _sheet_of_fields(fields: Mapping[str, Any], name: str, dpi: float | None) -> Sheet:
    file_name, number = fields.get("file_name"), fields.get("page", 1)
    if not (isinstance(file_name, str) and isinstance(number, int | np.integer) and number >= 1):
        raise PartwiseError(f"{name} has {fields!r}, which is not a 'file_name' and a 'page'")
    folder, file = fields.get("folder") or "", fields.get("path")
    if file is not None:
        folder = Source(0, file_name, Path(file)).folder
    origin = Origin(file_name, int(number), fields.get("dpi") or dpi, folder=folder)
    return replace(_sheet_of_origin(origin), file=file and Path(file))


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _tell_apart(files: list[list[Sheet]]) -> None:
    """Give each file's pages one title. Namesakes get the ends of their paths, or else numbers."""
    namesakes: dict[str, list[list[Sheet]]] = {}
    for sheets in files:
        namesakes.setdefault(sheets[0].title, []).append(sheets)
    for name, group in namesakes.items():
        paths, titles = [sheets[0].path.parts for sheets in group], [name]
        if len(set(paths)) < len(group):
            titles += [f"{name} ({number})" for number in range(2, len(group) + 1)]
        elif len(group) > 1:
            alike = (len(set(names)) == 1 for names in zip(*paths, strict=False))
            shared = sum(itertools.takewhile(bool, alike))
            titles = [str(Path(*parts[shared:])) for parts in paths]
        for sheets, title in zip(group, titles, strict=True):
            for sheet in sheets:
                sheet.title = title


def _matches(results: Any, dpi: float | None) -> tuple[list[Match], list[Page]]:
    """With the pages that came with them, some of which may have none."""
    if isinstance(results, _A_PATH):
        return read_results(Path(results)), []
    if isinstance(results, Detections) or not isinstance(results, Iterable):
        kind = type(results).__name__
        raise PartwiseError(f"results are a file, records or {{page: detections}}, not a {kind}")
    items, records = results.items() if isinstance(results, Mapping) else results, []
    pages: dict[tuple[Path, int, float | None], tuple[Page, list[Any]]] = {}
    only_page = cache(lambda path: _only_page(path, dpi))
    for number, item in enumerate(items, start=1):
        if isinstance(item, Mapping):
            records.append(item)
            continue
        image, found, mark = _unpacked(item, place := f"result {number}")
        page = image if isinstance(image, Page) else only_page(Path(image))
        # A generator may give pages with their pixels, which must not pile up. A copy has none.
        page = copy.copy(page) if page._pictures else page
        own = pages.setdefault((page.path, page.number, page._dpi), (page, []))[1]
        own += [(place, replace(each, _root=None), mark) for each in found]
    matches = matches_of(records)
    matches += [match for page, own in pages.values() if own for match in _on_page(page, own)]
    return matches, [page for page, _ in pages.values()]


def _unpacked(item: Any, place: str) -> tuple[Any, list[Detection], bool | None]:
    if not (isinstance(item, tuple | list) and len(item) in (2, 3)):
        raise PartwiseError(f"{place} is not (page, detections) or (page, detection, right)")
    page, found, mark = (*item, None)[:3]
    if not isinstance(page, _A_PATH | Page):
        kind = type(page).__name__
        raise PartwiseError(f"the page of {place} is a {kind}; give a partwise.Page or a path")
    found = list(_each(found, f"the detections of {place}", Detection))
    for each in found:
        if not (isinstance(each, Detection) and isinstance(each.label, str) and each.label):
            raise PartwiseError(f"{place} has {each!r}, which is not a Detection with a label")
        numbers = *each.xyxy, *np.ravel(each.corners), each.confidence, each.angle, each.scale
        if len(numbers) != 15 or not np.isfinite(numbers).all():
            raise PartwiseError(f"{place} needs a box and four corners, of finite numbers: {each}")
    if not isinstance(mark, bool | np.bool_ | None):
        raise PartwiseError(f"{place} has {mark!r} for its mark; give True, False or None")
    return page, found, None if mark is None else bool(mark)


def _only_page(path: Path, dpi: float | None) -> Page:
    if len(document := Document(path, dpi)) > 1:
        raise PartwiseError(f"{path} has several pages; give one of partwise.Document(path)")
    return document[0]


def _on_page(page: Page, found: list[tuple[str, Detection, bool | None]]) -> list[Match]:
    tie = fingerprint(file_digest(page.path))
    origin = Origin(str(page.path), page.number, page.dpi, *page.size, fingerprint=tie)
    tags = page.tags([each.xyxy for _, each, _ in found])
    return [
        Match(place, origin, detection, tag, mark, None, None)
        for (place, detection, mark), tag in zip(found, tags, strict=True)
    ]


def _labels(given: Any, matches: list[Match]) -> list[str]:
    """Those given, and then the others in their model's order, so that a class keeps its colour."""
    labels = list(_each(given, "labels", str))
    if wrong := [each for each in labels if not isinstance(each, str)]:
        raise PartwiseError(f"the label {wrong[0]!r} is not text")
    found: dict[str, float] = {}
    for match in matches:
        number = match.category_id if isinstance(match.category_id, int) else np.inf
        found[match.detection.label] = min(number, found.get(match.detection.label, np.inf))
    return list(dict.fromkeys([*labels, *sorted(found, key=found.__getitem__)]))


def _colors(labels: list[str], given: Any) -> dict[str, str]:
    if not isinstance(given := {} if given is None else given, Mapping):
        raise PartwiseError(f"colors is a dictionary of labels, not a {type(given).__name__}")
    for label, color in given.items():
        if not (isinstance(color, str) and re.fullmatch("#[0-9a-fA-F]{6}", color)):
            raise PartwiseError(f"the colour of {label!r} must be as '#rrggbb', not {color!r}")
    taken = {each.lower() for each in given.values()}
    palette = itertools.cycle([c for c in CLASS_COLORS if c.lower() not in taken] or CLASS_COLORS)
    return {label: given.get(label) or next(palette) for label in labels}
