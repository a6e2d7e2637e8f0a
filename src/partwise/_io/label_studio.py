"""Label Studio's own exports, JSON and JSON-MIN: a list of tasks, with shapes in percent."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from partwise._errors import PartwiseError
from partwise._io import outlines
from partwise._io.boxes import (
    Annotation,
    Coco,
    CocoImage,
    Shape,
    Size,
    listed,
    warn_left_out,
    without_unused_angles,
)
from partwise._io.folders import locate_files
from partwise._io.images import SUFFIXES
from partwise._io.label_files import typed
from partwise._io.rotated_boxes import from_angle, from_corners

# What it puts before the name of a file that is uploaded to it.
_UPLOAD_PREFIX = re.compile(r"(?<![^/\\])[0-9a-f]{8}-(?=[^/\\]+$)")


class _Result(Struct):
    id: Any = None
    value: dict[str, Any] = {}
    original_width: float | None = None
    original_height: float | None = None


class _Work(Struct):
    """What one person drew on one task."""

    result: list[_Result] = []
    was_cancelled: bool | None = None
    ground_truth: bool | None = None
    created_at: str | None = None


class _Task(Struct):
    data: dict[str, Any]
    annotations: list[_Work] = []


class _Shape(Struct, rename="camel"):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    radius_x: float | None = None
    radius_y: float | None = None
    rotation: float | None = None
    points: list[tuple[float, float]] | None = None
    rle: list[int] | None = None


def parsed_tasks(data: list[Any], path: Path) -> Coco:
    """Of a task's annotations, the ground truth counts, or else the latest."""
    works: dict[str, list[_Work]] = {}
    for number, entry in enumerate(data, start=1):
        task = typed(_in_full(entry), _Task, f"{path}: task {number}")
        urls = [each for each in task.data.values() if isinstance(each, str) and _is_image(each)]
        if not urls:
            raise PartwiseError(
                f"{path} is not a COCO file, which has a list of 'images', nor Label Studio's "
                f"tasks: entry {number} names no image"
            )
        url = task.data["image"] if task.data.get("image") in urls else urls[0]
        works.setdefault(url, []).extend(e for e in task.annotations if not e.was_cancelled)
    done = {url: some for url, some in works.items() if some}
    if not done:
        raise PartwiseError(f"{path} has no boxes: it is no COCO file, and has no annotated task")
    warn_left_out(path, "tasks that nobody has annotated", [e for e in works if e not in done])
    images, boxless = list[CocoImage](), list[str]()
    files = locate(list(done), [path.parent, path.parent / "images"])
    for (url, some), file in zip(done.items(), files, strict=True):
        work = max(some, key=lambda each: (bool(each.ground_truth), each.created_at or ""))
        boxes, size, skipped = _drawn(work, f"{path}: a region of {url}")
        images.append(CocoImage(len(images) + 1, str(file), file, boxes, size))
        boxless += [f"one of {url}"] * skipped
    warn_left_out(path, "points, and regions with no label,", boxless)
    return without_unused_angles(listed(images))


def locate(urls: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """The files here that its addresses of images stand for. Nothing is fetched."""
    names = list(map(_file_name, urls))
    tries = (urls, names, [_UPLOAD_PREFIX.sub("", name) for name in names])
    distinct = (each for each in tries if len(set(each)) == len(set(urls)))
    found = (locate_files(each, folders) for each in distinct)
    there = next((each for each in found if any(map(os.path.exists, each))), None)
    return there or locate_files(names, folders)


def _file_name(url: str) -> str:
    return unquote(url.partition("?d=")[2] or url.partition("?")[0])


def _is_image(url: str) -> bool:
    return PurePosixPath(name := _file_name(url)).suffix.lower() in SUFFIXES and "\0" not in name


def _in_full(entry: Any) -> Any:
    """A task of JSON-MIN, which has its data and its lists of shapes side by side, as in JSON."""
    if not isinstance(entry, dict) or "data" in entry:
        return entry
    shapes = [each for value in entry.values() if isinstance(value, list) for each in value]
    result = [
        each | {"value": each}
        for each in shapes
        if isinstance(each, dict) and "original_width" in each
    ]
    work = {"result": result, "created_at": entry.get("created_at")}
    return {"data": entry, "annotations": [work] if result or entry.get("annotation_id") else []}


def _drawn(work: _Work, where: str) -> tuple[list[Annotation], Size | None, int]:
    """The boxes, the size of the image that they were drawn on, and how many regions gave none."""
    # A region has a result for each control that describes it, such as its shape and its label.
    regions: dict[str, dict[str, Any]] = {}
    size = None
    for number, each in enumerate(work.result):
        if not {"x", "points", "rle"}.isdisjoint(each.value):
            if not (each.original_width and each.original_height):
                raise PartwiseError(f"{where} has no 'original_width' and 'original_height'")
            size = each.original_width, each.original_height
            regions.setdefault(repr(each.id or [number]), {}).update(each.value)
    boxes = []
    for value in regions.values():
        lists = [typed(v, list[str], where) for key, v in value.items() if key.endswith("labels")]
        label = next((name.strip() for names in lists for name in names if name.strip()), None)
        shape = typed(value, _Shape, where)
        try:
            if label and size and (box := _box(shape, *size)):
                boxes.append(Annotation(label, box[0], rotated=box[1]))
        except (ValueError, OverflowError) as error:
            raise PartwiseError(
                f"{where} has no box, since it is {error}: {value!s:.120}"
            ) from None
    return list(dict.fromkeys(boxes)), size, len(regions) - len(boxes)


def _box(shape: _Shape, width: float, height: float) -> Shape | None:
    """None for a point."""
    across, down, angle = width / 100, height / 100, shape.rotation or 0
    if shape.rle:
        return outlines.brush(shape.rle, round(width)), None
    if shape.points:
        points = [e for x, y in shape.points for e in (x * across, y * down)]
        return outlines.polygon(points), from_corners(points)
    if shape.x is None or shape.y is None:
        raise ValueError("without its 'x' or 'y'")
    x, y = shape.x * across, shape.y * down
    if shape.radius_x is not None and shape.radius_y is not None:
        wide, high = shape.radius_x * across, shape.radius_y * down
        return outlines.ellipse(x, y, wide, high, angle), from_angle(2 * wide, 2 * high, angle)
    if shape.height is None:
        return None
    if shape.width is None:
        raise ValueError("without its 'width'")
    # A rectangle turns about its top left corner.
    (cos, sin), wide, high = outlines.direction(angle), shape.width * across, shape.height * down
    corners = ((0, 0), (wide, 0), (wide, high), (0, high))
    points = [e for u, v in corners for e in (x + u * cos - v * sin, y + u * sin + v * cos)]
    return outlines.polygon(points), from_angle(wide, high, angle)
