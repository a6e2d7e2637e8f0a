"""YOLO data sets: a text file of boxes an image, and a `data.yaml` or a plain list of classes."""

import math
import os
from pathlib import Path
from typing import Any

import yaml

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io.coco import Annotation, Coco, CocoImage, Id, as_number
from partwise._io.files import read_lines
from partwise._io.folders import files_below, locate_files
from partwise._io.idx import Split
from partwise._io.images import SUFFIXES, size_of

# The keys of data.yaml that can stand for each split. The first that is present is read.
_KEYS = {"train": ("train",), "test": ("test", "val", "valid", "validation", "train")}
_YAML_NULLS: tuple[Any, ...] = (None, [], "", "~", "null", "Null", "NULL", "None")
# A box may reach past the image by this share of it, as those of cut-off objects do. Coordinates
# beyond that are taken for pixels, and refused.
OVERHANG = 0.5


def read_yolo(path: Path, split: Split) -> Coco:
    settings = _settings(path)
    names = _names(settings, path)
    return _labelled(_image_files(settings, split, path), names, "kpt_shape" in settings)


def read_plain_yolo(folder: Path, classes: Path, split: Split) -> Coco | None:
    """A folder whose `classes` file has a name a line. None if no image in it has labels."""
    if not (files := _unlisted_files(folder, split)):
        return None
    return _labelled(files, {line - 1: name for line, name in read_lines(classes)})


def _unlisted_files(folder: Path, split: Split) -> list[Path]:
    """A split's images by the usual names of folders, or else all. Empty if none has labels."""
    ways = "obj_{}_data", "images/{}", "{}"
    places = (folder / way.format(key) for key in _KEYS[split] for way in ways)
    files = files_below(next(filter(os.path.isdir, places), folder), SUFFIXES)
    return files if any(map(_label_file, files)) else []


def _labelled(files: list[Path], names: dict[int, str], keypoints: bool = False) -> Coco:
    images = [
        CocoImage(number, str(file), file, _boxes(file, names, keypoints))
        for number, file in enumerate(files, start=1)
    ]
    ids: dict[str, Id] = {name: number for number, name in names.items()}
    return Coco(images, ids)


def _settings(path: Path) -> dict[str, Any]:
    try:
        # Every value stays text, so that classes such as `no`, `on` and `010` keep their names.
        settings = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise PartwiseError(f"cannot read {path}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise PartwiseError(f"{path} is not YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise PartwiseError(f"{path} is not a YOLO data file: it has no 'train' and no 'names'")
    return {key: value for key, value in settings.items() if value not in _YAML_NULLS}


def _names(settings: dict[str, Any], path: Path) -> dict[int, str]:
    names, count = settings.get("names"), _whole_number(settings.get("nc"))
    if names is None and count:
        _limits.CLASSES.check(count, path)
        return {number: str(number) for number in range(count)}
    if not isinstance(names, list | dict):
        raise PartwiseError(f"{path} has no list of class 'names'")
    # A line that was lost from a list would give each later class its neighbour's name.
    if isinstance(names, list) and count not in (None, len(names)):
        raise PartwiseError(f"{path} has {len(names)} 'names', but its 'nc' is {count}")
    numbered = {}
    for key, name in names.items() if isinstance(names, dict) else enumerate(names):
        if (number := _whole_number(key)) is None or not (isinstance(name, str) and name.strip()):
            raise PartwiseError(f"{path}: entry {key!r} of 'names' is not a number with a name")
        numbered[number] = name.strip()
    return numbered


def _whole_number(text: Any) -> int | None:
    number = as_number(text)
    return int(number) if number.is_integer() and number >= 0 else None


def _image_files(settings: dict[str, Any], split: Split, path: Path) -> list[Path]:
    key = next((key for key in _KEYS[split] if key in settings), None)
    if key is None:
        # supervision writes the classes alone.
        if not settings.keys() & _KEYS["test"] and (files := _unlisted_files(path.parent, split)):
            return files
        raise PartwiseError(f"{path} names no {_KEYS[split][0]!r} images")
    places = settings[key] if isinstance(settings[key], list) else [settings[key]]
    root = settings.get("path", ".")
    if not all(isinstance(each, str) for each in (root, *places)):
        raise PartwiseError(f"{path}: 'path' and {key!r} must name folders or lists of images")
    # `path` is often that of another machine, or is relative to a folder of many data sets.
    root = root.replace("\\", "/")
    roots = [path.parent / root, path.parent, path.parent / ".." / root]
    files = []
    for name, place in zip(places, locate_files(places, roots), strict=True):
        if os.path.isdir(place):
            if place.resolve() == Path(place.resolve().anchor):
                raise PartwiseError(f"{path} has {name} as its {key!r}, which is the whole disk")
            files += files_below(place, SUFFIXES)
        elif not os.path.exists(place):
            raise PartwiseError(f"{path} has {name} as its {key!r}, and there is no {place}")
        elif place.suffix.lower() in SUFFIXES:
            files.append(place)
        else:
            files += locate_files([line for _, line in read_lines(place)], [place.parent, *roots])
    if not files:
        raise PartwiseError(f"{path} has no images in its {key!r}")
    return list(dict.fromkeys(files))


def _label_file(image: Path) -> Path | None:
    """An image's label file: in `labels` in place of the last `images` folder, or beside it."""
    whole = image.absolute()
    name, folders = f"{whole.stem}.txt", [whole.parent]
    if images := next((each for each in whole.parents if each.name.lower() == "images"), None):
        below = whole.parent.relative_to(images)
        folders[:0] = (images.with_name(each) / below for each in ("labels", "Labels"))
    return next((each / name for each in folders if os.path.lexists(each / name)), None)


def _boxes(image: Path, names: dict[int, str], keypoints: bool) -> list[Annotation]:
    file = _label_file(image)
    rows = [
        _row(line, f"line {number} of {file}", names, keypoints)
        for number, line in (read_lines(file) if file else ())
    ]
    if not rows:
        return []
    scale = size_of(image) * 2
    # Fractions of the image leave a box's edges a hair off their whole pixels.
    return [
        Annotation(label, tuple(round(a * b, 2) for a, b in zip(box, scale, strict=True)), False)
        for label, box in dict.fromkeys(rows)
    ]


def _row(
    line: str, where: str, names: dict[int, str], keypoints: bool
) -> tuple[str, tuple[float, ...]]:
    """The label, and xywh in fractions of the image."""
    first, *rest = line.split()
    # A fifth number is a confidence or a track id, and is ignored.
    values = [as_number(each) for each in (rest[:4] if keypoints or len(rest) == 5 else rest)]
    if len(values) < 4 or len(values) % 2 or any(map(math.isnan, values)):
        raise PartwiseError(f"{where} is not 'class x y width height' or a polygon: {line[:80]!r}")
    if (number := _whole_number(first)) is None or number not in names:
        raise PartwiseError(f"{where} is of class {first[:20]!r}, which has no name")
    if not all(-OVERHANG <= value <= 1 + OVERHANG for value in values):
        raise PartwiseError(f"{where} is not in fractions of the image, from 0 to 1: {line[:80]!r}")
    if len(values) > 4:  # a polygon, or a rotated box
        xs, ys = values[::2], values[1::2]
        return names[number], (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
    x, y, width, height = values
    if min(width, height) < 0:
        raise PartwiseError(f"{where} has a negative width or height: {line[:80]!r}")
    return names[number], (x - width / 2, y - height / 2, width, height)
