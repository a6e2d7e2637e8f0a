"""A project's count as a file, in any of the formats of `partwise.export`; or its model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import partwise
from partwise import PartwiseError
from partwise._studio.drawings import printable
from partwise._studio.studio import MODEL_SUFFIX, Studio
from partwise._studio.tally import Entry, counted, entries_of
from partwise._studio.teaching import LABEL
from partwise._studio.work import Drawing, Place

# What a download is called, after its one drawing or else its project.
_DOWNLOADS = {
    "xlsx": " counts.xlsx",
    "pdf": " marked.pdf",
    "csv": " matches.csv",
    "coco.zip": ".coco.zip",
    "yolo.zip": ".yolo.zip",
    "partwise": MODEL_SUFFIX,
}
# These show no pixels, so a drawing that has moved or changed can stay in them.
_TABLES = (".xlsx", ".csv", ".json", ".jsonl")
_MARKS = {"unchecked": None, "right": True, "example": True, "wrong": False}


def download_name(studio: Studio, kind: str) -> str:
    if kind not in _DOWNLOADS:
        raise PartwiseError(f"the studio exports {', '.join(_DOWNLOADS)}, and not {kind}")
    names = [each.name for each in studio.project.work.drawings.values() if not each.closed]
    name = names[0] if len(names) == 1 else printable(studio.project.path.name)
    return Path(name).stem + _DOWNLOADS[kind]


def model_of(studio: Studio) -> partwise.Model:
    """All the classes, with their names, marks and thresholds."""
    if not (syllabi := studio.project.work.syllabi.values()):
        raise PartwiseError(f"{studio.project.path} has no symbols to make a model of")
    models = (studio.teacher.taught(e).rename({LABEL: e.shape.name}) for e in syllabi)
    thresholds = {each.shape.name: each.shape.threshold for each in syllabi}
    return partwise.join(list(models)).with_thresholds(thresholds)


def export_count(studio: Studio, path: Path, *, overwrite: bool = False) -> tuple[int, int]:
    """What counts, and what was rejected. Returns the count, and how many pages are unfinished."""
    with studio.project.changed:
        work, searches = studio.project.work, dict(studio.project.searches)
    pages, unfinished, results = [], [], list[Any]()
    for drawing in (each for each in work.drawings.values() if not each.closed):
        for number, page in enumerate(_pages(studio, drawing, path), start=1):
            place = Place(drawing.id, number)
            own = searches.get(place, {})
            pages.append(page)
            if any(n not in own or own[n].version != e.version for n, e in work.syllabi.items()):
                unfinished.append(page)
            entries = entries_of(work, place, own)
            pairs = zip(entries, counted(entries, work), strict=True)
            kept = sorted(
                (e for e, counts in pairs if counts or e.verdict == "wrong"), key=_reading_order
            )
            results += [_result(page, each, work.classes[each.class_id].name) for each in kept]
    colors = {each.name: each.color for each in work.classes.values()}
    counts = partwise.export(
        results,
        path,
        pages=pages,
        labels=list(colors),
        colors=colors,
        unfinished=unfinished,
        overwrite=overwrite,
    )
    return sum(counts.values()), len(unfinished)


def _pages(studio: Studio, drawing: Drawing, output: Path) -> Iterator[Any]:
    if problem := studio.drawings.problem(drawing):
        if output.suffix.lower() not in _TABLES:
            raise PartwiseError(f"{problem}; open it again in the studio, or close it there")
        path = studio.drawings.paths(drawing)[-1]
        file = {"file_name": path.name, "folder": str(path.parent)}
        return (file | {"page": n + 1} for n in range(drawing.pages))
    return iter(studio.drawings.document(drawing))


def _reading_order(entry: Entry) -> tuple[float, ...]:
    return entry.class_id, *entry.match.centre[::-1]


def _result(page: Any, entry: Entry, label: str) -> Any:
    match, mark = entry.match, _MARKS[entry.verdict]
    if isinstance(page, partwise.Page):
        return page, match.detection(label), mark
    left, top, right, bottom = match.box
    return page | {
        "label": label,
        "bbox": [left, top, right - left, bottom - top],
        "score": match.confidence,
        "angle": match.angle,
        "scale": match.scale,
        "mirrored": match.mirrored,
        "corners": [value for corner in match.corners for value in corner],
        "tag": match.tag,
        "correct": mark,
    }
