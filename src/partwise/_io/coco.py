"""COCO files of images and boxes."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partwise._errors import PartwiseError
from partwise._io.files import replacing
from partwise._io.images import read_image
from partwise._model.examples import Page, Picture

Id = int | str


class Annotation(NamedTuple):
    label: str
    xywh: tuple[float, ...]
    crowd: bool


@dataclass(frozen=True)
class CocoImage:
    id: Id
    file_name: str
    path: Path
    annotations: list[Annotation] = field(default_factory=list)
    held: Picture | None = None  # one of the many in its file, already read

    def read(self) -> Picture:
        return self.held or read_image(self.path)

    def page(self) -> Page:
        single = [each for each in self.annotations if not each.crowd]
        boxes = np.array([each.xywh for each in single], float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labels = tuple(each.label for each in single)
        crowded = len(single) < len(self.annotations)
        return Page(str(self.path), self.read, labels, boxes, crowded)


class Coco(NamedTuple):
    images: list[CocoImage]
    category_ids: dict[str, Id]


def read_coco(path: Path) -> Coco:
    """File names are relative to the file's folder. It needs no annotations."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise PartwiseError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise PartwiseError(f"{path} is not a COCO file, since it is not JSON: {error}") from error
    if not isinstance(data, dict) or "images" not in data:
        raise PartwiseError(f"{path} is not a COCO file: it has no list of 'images'")
    try:
        return _parsed(data, path.parent)
    except PartwiseError as error:
        raise PartwiseError(f"{path}: {error}") from None


def write_coco(coco: Coco, path: Path) -> None:
    boxes = [(image.id, each) for image in coco.images for each in image.annotations]
    data = {
        "info": {},  # some releases of pycocotools need it to load results
        "images": [{"id": image.id, "file_name": image.file_name} for image in coco.images],
        "categories": [{"id": number, "name": name} for name, number in coco.category_ids.items()],
        "annotations": [
            {
                "id": number,
                "image_id": image,
                "category_id": coco.category_ids[label],
                "bbox": xywh,
                "area": xywh[2] * xywh[3],
                "iscrowd": int(crowd),
            }
            for number, (image, (label, xywh, crowd)) in enumerate(boxes, start=1)
        ],
    }
    with replacing(path) as file:
        file.write(json.dumps(data).encode() + b"\n")


def _parsed(data: dict[str, Any], folder: Path) -> Coco:
    images: dict[Id, CocoImage] = {}
    for where, entry in _entries(data, "images"):
        number, name = _field(entry, "id", Id, where), _field(entry, "file_name", str, where)
        if number in images:
            raise PartwiseError(f"two images have the id {number!r}")
        images[number] = CocoImage(number, name, folder / name.replace("\\", "/"))
    if not images:
        raise PartwiseError("it lists no images")

    names: dict[Id, str] = {}
    for where, entry in _entries(data, "categories"):
        number = _field(entry, "id", Id, where)
        if number in names:
            raise PartwiseError(f"two categories have the id {number!r}")
        names[number] = str(_field(entry, "name", Id, where)).strip()
        if not names[number]:
            raise PartwiseError(f"{where} has an empty 'name'")

    for where, entry in _entries(data, "annotations"):
        image, category = (_field(entry, key, Id, where) for key in ("image_id", "category_id"))
        if image not in images:
            raise PartwiseError(f"{where} is of image {image!r}, which is not listed")
        if category not in names:
            raise PartwiseError(f"{where} is of category {category!r}, which is not listed")
        box = _field(entry, "bbox", list, where)
        xywh = tuple(map(_number, box))
        if len(xywh) != 4 or not all(map(math.isfinite, xywh)) or min(xywh[2:]) < 0:
            raise PartwiseError(f"{where} has the bbox {box}, which is not [x, y, width, height]")
        crowd = entry.get("iscrowd") in (1, "1")
        images[image].annotations.append(Annotation(names[category], xywh, crowd))
    return Coco(list(images.values()), {name: number for number, name in names.items()})


def _entries(data: dict[str, Any], key: str) -> list[tuple[str, Any]]:
    entries = data.get(key) or []
    if not isinstance(entries, list):
        raise PartwiseError(f"{key!r} is not a list")
    return [(f"{key}[{i}]", entry) for i, entry in enumerate(entries)]


def _field(entry: Any, key: str, kind: Any, where: str) -> Any:
    if not isinstance(entry, dict) or key not in entry:
        raise PartwiseError(f"{where} has no {key!r}")
    value = entry[key]
    # A table with a gap in a column turns all of that column's ids into floats.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, kind):
        raise PartwiseError(f"{where} cannot have {entry[key]!r} as its {key!r}")
    return value


def _number(value: Any) -> float:
    """NaN for what is not a number. Files converted from XML have their numbers as text."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
