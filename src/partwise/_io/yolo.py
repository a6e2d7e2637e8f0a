"""YOLO data sets: a text file of boxes an image, and a data.yaml, obj.data or list of classes."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io.boxes import Coco, CocoImage, Id, read_split, warn_left_out, without_unused_angles
from partwise._io.files import read_lines, read_text
from partwise._io.folders import (
    by_normalised_name,
    entries,
    files_below,
    inside,
    locate_files,
    normalised_name,
)
from partwise._io.images import SUFFIXES, size_of
from partwise._io.label_files import read_json, typed
from partwise._io.splits import Split, ranked, role_of
from partwise._io.yolo_rows import read_rows, whole_number

_YAML_NULLS: tuple[Any, ...] = (None, [], "", "~", "null", "Null", "NULL", "None")
# Where Label Studio and LabelImg, Darknet and CVAT, and Roboflow list the classes.
_CLASS_LISTS = re.compile(r"classes\.txt|.*\.names|_darknet\.labels", re.I)
_IMAGE_FOLDERS = ("images", "jpegimages")


class _Category(Struct):
    id: int
    name: str


class _Notes(Struct):
    """Label Studio's notes.json."""

    categories: list[_Category]


def read_yolo(path: Path, split: Split) -> Coco:
    """Ultralytics' YAML file."""
    settings = _settings(path)
    names, keypoints = _names(settings, path), "kpt_shape" in settings
    # CVAT names a subset's list after it.
    places = {k: v for k, v in settings.items() if role_of(k) or v == f"{k}.txt"}
    if not places:  # supervision writes the classes alone
        if found := _unlisted(path.parent, split, names, keypoints):
            return found
        raise PartwiseError(f"{path} names no {split!r} images")
    root = settings.get("path", ".")
    listed = {key: value if isinstance(value, list) else [value] for key, value in places.items()}
    if not all(isinstance(e, str) for some in ([root], *listed.values()) for e in some):
        raise PartwiseError(f"{path}: 'path' and the splits must name folders or lists of images")
    # `path` is often that of another machine, or is relative to a folder of many data sets.
    root = root.replace("\\", "/")
    roots = [path.parent / root, path.parent, path.parent / ".." / root]
    return _listed(path, listed, roots, split, names, keypoints)


def read_darknet(path: Path, split: Split) -> Coco:
    """Darknet's obj.data, of `key = value` lines."""
    pairs = (line.partition("=") for _, line in read_lines(path) if line[0] not in "#;")
    settings = {key.strip(): value.strip() for key, _, value in pairs if value.strip()}
    if "names" not in settings:
        raise PartwiseError(f"{path} is not a Darknet data file: it has no line 'names = FILE'")
    # Its paths are from the folder that Darknet runs in, which holds the file's.
    roots = [path.parent, path.parent / ".."]
    [classes] = locate_files([settings.pop("names")], roots)
    if not os.path.isfile(classes):
        raise PartwiseError(f"{path} has its 'names' in {str(classes)!r}, which is no file")
    names = _class_list(classes)
    if (count := whole_number(settings.get("classes"))) not in (None, len(names)):
        raise PartwiseError(f"{classes} has {len(names)} names, but {path} has {count} 'classes'")
    settings.pop("eval", None)  # a metric, and no split
    places = {k: [v] for k, v in settings.items() if role_of(k) or Path(v).name == f"{k}.txt"}
    if not places:
        raise PartwiseError(f"{path} names no {split!r} images")
    return _listed(path, places, roots, split, names)


def read_plain_yolo(folder: Path, split: Split) -> Coco | None:
    """A folder with a file that has the name of a class a line. None if it has no labels."""
    # LabelImg writes that file beside the labels that it saves.
    homes = [each for name in ("labels", "images") if (each := inside(folder, name))]
    subsets = {
        each.name: each for home in homes[::-1] for each in entries(home) if role_of(each.name)
    }
    places = [
        *(subsets[name] for group in ranked(subsets, split) for name in group),
        folder,
        *homes,
    ]
    lists = (e for place in places for e in entries(place) if _CLASS_LISTS.fullmatch(e.name))
    if not (classes := next(lists, None)):
        return None
    names = _class_list(classes)
    # A class that was given a number in Label Studio has it here, and not by its line.
    if (notes := inside(folder, "notes.json")) and "categories" in read_text(notes):
        numbered = {e.id: e.name.strip() for e in typed(read_json(notes), _Notes, notes).categories}
        names = numbered if list(numbered.values()) == list(names.values()) else names
    return _unlisted(folder, split, names)


def _class_list(path: Path) -> dict[int, str]:
    names = {line - 1: name for line, name in read_lines(path)}
    # Were the first row blank by mistake, each class would get its neighbour's name.
    if gap := next((n + 1 for n, number in enumerate(names) if n != number), None):
        raise PartwiseError(f"line {gap} of {path} is blank, so class {gap - 1} has no name")
    _limits.CLASSES.check(len(names), path)
    return names


def _settings(path: Path) -> dict[str, Any]:
    import yaml

    text = read_text(path)
    try:
        # Every value stays text, so that classes such as `no`, `on` and `010` keep their names.
        settings = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise PartwiseError(f"{path} is not YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise PartwiseError(f"{path} is not a YOLO data file: it has no 'train' and no 'names'")
    return {key: value for key, value in settings.items() if value not in _YAML_NULLS}


def _names(settings: dict[str, Any], path: Path) -> dict[int, str]:
    names, count = settings.get("names"), whole_number(settings.get("nc"))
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
        if (number := whole_number(key)) is None or not (isinstance(name, str) and name.strip()):
            raise PartwiseError(f"{path}: entry {key!r} of 'names' is not a number with a name")
        numbered[number] = name.strip()
    return numbered


def _listed(
    path: Path,
    places: Mapping[str, list[str]],
    roots: list[Path],
    split: Split,
    names: dict[int, str],
    keypoints: bool = False,
) -> Coco:
    """Of the splits that `path` lists, each as folders, images and text files of their paths."""
    located = _located([name for some in places.values() for name in some], roots)

    def missing(key: str, name: str) -> str:
        lack = "are no images in" if os.path.exists(located[name]) else "is no"
        return f"{path} has {name} as its {key!r}, and there {lack} {located[name]}"

    def read(key: str) -> Coco | None:
        files, absent = list[Path](), [e for e in places[key] if not os.path.exists(located[e])]
        if len(absent) == len(places[key]):
            return None
        if absent:
            raise PartwiseError(missing(key, absent[0]))
        for name in places[key]:
            if os.path.isdir(place := located[name]):
                if place.resolve() == Path(place.resolve().anchor):
                    raise PartwiseError(f"{path} has {name} as its {key!r}: the whole disk")
                files += (below := files_below(place, SUFFIXES))
                _warn_of_strays(below)
            elif place.suffix.lower() in SUFFIXES:
                files.append(place)
            else:
                files += _images_listed(place, roots)
        return _labelled(list(dict.fromkeys(files)), names, keypoints) if files else None

    if found := read_split(places, split, read):
        return found
    key = ranked(places, split)[-1][0]
    raise PartwiseError(missing(key, places[key][0]))


def _located(places: list[str], roots: list[Path]) -> dict[str, Path]:
    """Where each is. They are sought together, so that a missing one finds no other's folder."""
    paths = {name: Path(name.replace("\\", "/")) for name in places}
    located: dict[str, Path] = {}
    for absolute in (False, True):
        some = [name for name in paths if bool(re.match(r"[/\\]|\w:", name)) == absolute]
        # Roboflow writes ../train/images for a folder that is beside the file.
        beside = [roots[0] / re.sub(r"^(\.\./)+", "", paths[name].as_posix()) for name in some]
        found = beside if any(map(os.path.exists, beside)) else locate_files(some, roots)
        located.update(zip(some, found, strict=True))
    for name, path in paths.items():
        # Without the folder that names its split, a path leads to something else.
        own = [part.lower() for part in path.parts if role_of(part)][-1:]
        if not set(own).issubset(part.lower() for part in located[name].absolute().parts):
            located[name] = roots[0] / path
    return located


def _images_listed(listing: Path, roots: list[Path]) -> list[Path]:
    lines = list(read_lines(listing))
    for number, line in lines:
        if Path(line).suffix.lower() not in SUFFIXES or "\0" in line:
            raise PartwiseError(f"line {number} of {listing} is no image's path: {line[:80]!r}")
    return locate_files([line for _, line in lines], [listing.parent, *roots])


def _unlisted(
    folder: Path, split: Split, names: dict[int, str], keypoints: bool = False
) -> Coco | None:
    """With the splits that lists such as train.txt give, or else the names of folders."""
    files, label_file = files_below(inside(folder, "images") or folder, SUFFIXES), _label_finder()
    labels = {label_file(each) for each in files} - {None}
    lists = {
        each.stem: [each.name]
        for each in entries(folder)
        if each.suffix.lower() == ".txt" and role_of(each.stem) and each.absolute() not in labels
    }
    if not labels:
        return None
    if lists:
        return _listed(folder, lists, [folder], split, names, keypoints)
    splits: dict[str, list[Path]] = {}
    for file in files:
        parts = (
            re.sub(r"^obj_(.+)_data$", r"\1", e) for e in file.parent.relative_to(folder).parts
        )
        splits.setdefault(next(filter(role_of, parts), ""), []).append(file)
    if not any(map(label_file, splits.get("", []))):
        splits.pop("", None)

    def read(name: str) -> Coco:
        _warn_of_strays(splits[name])
        return _labelled(splits[name], names, keypoints)

    return read_split(splits, split, read)


def _labelled(files: list[Path], names: dict[int, str], keypoints: bool) -> Coco:
    label_files = list(map(_label_finder(), files))
    rows, images = read_rows(filter(None, label_files), names, keypoints), list[CocoImage]()
    for file, label_file in zip(files, label_files, strict=True):
        some = rows[label_file] if label_file else []
        size = size_of(file) if some else (0, 0)
        boxes = [row.in_pixels(size) for row in some]
        images.append(CocoImage(len(images) + 1, str(file), file, boxes))
    ids: dict[str, Id] = {name: number for number, name in names.items()}
    return without_unused_angles(Coco(images, ids))


def _label_finder() -> Callable[[Path], Path | None]:
    """Gives an image's label file: in `labels` in place of its last `images` folder, or by it."""

    @cache
    def label_files(folder: Path) -> dict[str, Path]:
        places = [inside(folder, "labels"), folder]
        homes = (each for each in (folder, *folder.parents) if each.name.lower() in _IMAGE_FOLDERS)
        if (images := next(homes, None)) and (labels := inside(images.parent, "labels")):
            places.append(labels / folder.relative_to(images))
        # A later place prevails.
        return {k: v for e in filter(None, places) for k, v in by_normalised_name(e).items()}

    return lambda image: label_files(image.absolute().parent).get(
        normalised_name(f"{image.stem}.txt")
    )


def _warn_of_strays(images: list[Path]) -> None:
    """Name the label files that lie among those of these images, and are of none of them."""
    used = set(filter(None, map(_label_finder(), images)))
    strays = [
        each
        for folder in sorted({file.parent for file in used})
        for each in entries(folder)
        if each.suffix.lower() == ".txt" and each not in used and _starts_with_a_row(each)
    ]
    warn_left_out(strays[0].parent if strays else "", "labels that have no image", strays)


def _starts_with_a_row(file: Path) -> bool:
    return bool(os.path.isfile(file) and re.match(r"\s*\d+\s+[-.\d]+\s", read_text(file)))
