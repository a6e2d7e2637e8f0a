"""A project's count as a file, in any of the formats of `partwise.export`; or its model."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import partwise
from partwise import PartwiseError
from partwise._studio.drawings import printable
from partwise._studio.studio import MODEL_SUFFIX, Studio
from partwise._studio.tally import Entry, counted, entries_of
from partwise._studio.teaching import LABEL, Teacher
from partwise._studio.work import Drawing, Place, Switches, Syllabus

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
    names = {str(each.shape.id): each.shape.name for each in syllabi}
    thresholds = {each.shape.name: each.shape.threshold for each in syllabi}
    models = _joinable(studio.teacher, list(syllabi))
    return partwise.join(models).rename(names).with_thresholds(thresholds)


def _joinable(teacher: Teacher, syllabi: list[Syllabus]) -> list[partwise.Model]:
    """Models in which each class is called by its id.

    `join` takes deformable classes from only one model, and the rest must have its polarity. So the
    first class with a backbone is the host, and the project's other classes are learned again to
    suit it. Those of saved models cannot be.
    """

    def named(model: partwise.Model, syllabus: Syllabus) -> partwise.Model:
        return model.rename({LABEL: str(syllabus.shape.id)})

    deformable = sorted((e for e in syllabi if e.shape.backbone), key=lambda e: not e.shape.source)
    if not deformable:
        return [named(teacher.taught(each), each) for each in syllabi]
    first, *further = deformable
    host = named(teacher.taught(first), first)
    for each in (each for each in further if not each.shape.source):
        # Adding a class gives its ranges to the others.
        switches = _widened(each.shape.switches, [e.shape.switches for e in deformable])
        widened = each._replace(shape=replace(each.shape, switches=switches))
        host = named(teacher.afresh(widened, add_to=host), each)
    models = []
    for each in syllabi:
        if each is first:
            models.append(host)
        elif each.shape.source:
            models.append(named(teacher.taught(each), each))
        elif not each.shape.backbone:
            models.append(named(teacher.afresh(each, parts=host), each))
    return models


def _widened(own: Switches, every: list[Switches]) -> Switches:
    return replace(
        own,
        angle=max((each.angle for each in every), key=("upright", "quarter", "any").index),
        mirror=any(each.mirror for each in every),
        size=max((each.size for each in every), key=("same", "any").index),
    )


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
