"""COCO files of images and boxes. The other formats of boxes are read into the same values."""

import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partwise._errors import PartwiseError
from partwise._io.files import replacing
from partwise._io.folders import locate_files
from partwise._io.images import read_image
from partwise._model.examples import LabelledImage, Picture

Id = int | str


class Annotation(NamedTuple):
    label: str
    xywh: tuple[float, ...]
    crowd: bool = False  # a region with many instances that have no boxes
    difficult: bool = False  # one instance that need not be found

    @property
    def counts(self) -> bool:
        """Whether it is an example to learn from, and an instance to find."""
        return not (self.crowd or self.difficult)


@dataclass(frozen=True)
class CocoImage:
    id: Id
    file_name: str
    path: Path
    annotations: list[Annotation] = field(default_factory=list)
    size: tuple[float, float] | None = None  # the width and height that its boxes were drawn on

    def read(self, *, color: bool = False) -> Picture:
        picture = read_image(self.path, color=color)
        height, width = picture.grey.shape
        if self.annotations and self.size and math.dist(self.size, (width, height)) >= 2:
            turned = self.size == (height, width)
            raise PartwiseError(
                f"{self.path} is {width} x {height} px, but its labels are for "
                f"{self.size[0]:g} x {self.size[1]:g}; "
                + ("they may ignore its EXIF rotation" if turned else "it may have been resized")
            )
        return picture

    def page(self) -> LabelledImage:
        single = [each for each in self.annotations if each.counts]
        boxes = np.array([each.xywh for each in single], float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labels = tuple(each.label for each in single)
        crowded = len(single) < len(self.annotations)
        return LabelledImage(str(self.path), self.read, labels, boxes, crowded)


class Coco(NamedTuple):
    images: list[CocoImage]
    category_ids: dict[str, Id]


def read_coco(path: Path) -> Coco:
    """Read a COCO file, with or without annotations, and locate its images."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise PartwiseError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise PartwiseError(f"{path} is not a COCO file, since it is not JSON: {error}") from error
    if not isinstance(data, dict) or "images" not in data:
        raise PartwiseError(f"{path} is not a COCO file: it has no list of 'images'")
    try:
        images, category_ids = _parsed(data)
    except PartwiseError as error:
        raise PartwiseError(f"{path}: {error}") from None
    files = locate_files([image.file_name for image in images], _image_folders(path))
    placed = [replace(image, path=file) for image, file in zip(images, files, strict=True)]
    return Coco(placed, category_ids)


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
            for number, (image, (label, xywh, crowd, _)) in enumerate(boxes, start=1)
        ],
    }
    with replacing(path) as file:
        file.write(json.dumps(data).encode() + b"\n")


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """The image size in a label file, or None. Tools that do not know it write zeros."""
    size = as_number(width), as_number(height)
    return size if all(side > 1 for side in size) else None


def _image_folders(path: Path) -> list[Path]:
    """Where to look for images: beside the file, or as COCO and CVAT lay out their exports."""
    folders = [path.parent, path.parent / "images"]
    if path.absolute().parent.name.lower() == "annotations":
        root, subset = path.absolute().parent.parent, path.stem.rpartition("_")[2]
        folders += [root / "images" / subset, root / subset, root / "images", root]
    return folders


def _parsed(data: dict[str, Any]) -> Coco:
    images: dict[Id, CocoImage] = {}
    for where, entry in _entries(data, "images"):
        number, name = _field(entry, "id", Id, where), _field(entry, "file_name", str, where)
        if number in images:
            raise PartwiseError(f"two images have the id {number!r}")
        if not name.strip() or "\0" in name:
            raise PartwiseError(f"{where} cannot have {name!r} as its 'file_name'")
        size = stated_size(entry.get("width"), entry.get("height"))
        images[number] = CocoImage(number, name, Path(name), size=size)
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
        xywh = tuple(map(as_number, box))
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


def as_number(value: Any) -> float:
    """NaN for what is not a number. Files converted from XML have their numbers as text."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
