"""Which format of boxes a file or a folder holds, by how annotation tools lay out their exports."""

import os
from collections.abc import Callable
from pathlib import Path

from partwise._errors import PartwiseError
from partwise._io.boxes import Coco, merged, read_split
from partwise._io.coco import parsed_coco
from partwise._io.cvat import read_cvat
from partwise._io.folders import entries, files_below, inside
from partwise._io.images import SUFFIXES
from partwise._io.label_files import mentions, read_json
from partwise._io.label_studio import parsed_tasks
from partwise._io.splits import Split, role_in, roles_among
from partwise._io.upright import on_upright
from partwise._io.voc import read_voc
from partwise._io.yolo import read_darknet, read_plain_yolo, read_yolo

_YAML = (".yaml", ".yml")
_LABEL_SUFFIXES = (*_YAML, ".data", ".json", ".txt", ".xml")
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
# Labels are sought this many folders down: as in an archive's folder, VOCdevkit and VOC2012.
_DEPTH = 3


def labelled_boxes(path: Path, split: Split) -> Coco | None:
    """One split of a file of labels, or of a folder that holds some. None for any other folder."""
    found = _folder(path, split, _DEPTH) if os.path.isdir(path) else _file(path, split)
    if found and found.images and not any(os.path.exists(each.path) for each in found.images):
        raise PartwiseError(
            f"{path} lists images that are not there, such as {found.images[0].path}; if they were "
            "not exported with the labels, copy them in"
        )
    return found and found._replace(images=[on_upright(image) for image in found.images])


def split_folders(folder: Path) -> dict[str, Path]:
    """Its subfolders that are splits, by name. One such name among others is a class's: `train`."""
    held = {each.name: each for each in entries(folder) if each.is_dir()}
    roles = roles_among(held)
    are_splits = len(roles) == len(held) or len(set(roles.values())) > 1
    return {name: held[name] for name in roles if are_splits}


def _file(path: Path, split: Split) -> Coco:
    suffix = path.suffix.lower()
    if suffix in _YAML:
        return read_yolo(path, split)
    if suffix == ".data":
        return read_darknet(path, split)
    if suffix == ".xml":
        return read_cvat(path, split)
    if suffix in _ARCHIVES and os.path.exists(path):
        raise PartwiseError(f"{path} is an archive; unpack it, and give the folder")
    if suffix in (".txt", ".names") and os.path.exists(path):
        raise PartwiseError(f"{path} is one file of a data set; give the folder that holds it all")
    data = read_json(path)
    return parsed_tasks(data, path) if isinstance(data, list) else parsed_coco(data, path)


def _folder(folder: Path, split: Split, depth: int) -> Coco | None:
    if not files_below(folder, _LABEL_SUFFIXES):
        return None
    held = entries(folder)

    def having(suffixes: tuple[str, ...], *words: bytes) -> list[Path]:
        return [e for e in held if e.suffix.lower() in suffixes and mentions(e, *words)]

    named = [
        e for e in held if e.name.lower() in ("data.yaml", "data.yml", "_annotations.coco.json")
    ]
    # What says most about the splits comes first, and what may be a stray file last.
    ways: tuple[Callable[[], Coco | None], ...] = (
        lambda: _one_of(named[:1], split),
        lambda: _one_of(having((".data",), b"names"), split),
        lambda: read_voc(folder, split),
        lambda: _one_of(having(_YAML, b"names:"), split),
        lambda: _splits(folder, split, depth),
        lambda: read_plain_yolo(folder, split),
        lambda: _json_files(folder, split),
        lambda: _one_of(having((".xml",), b"<annotations>"), split),
        lambda: _subfolders(folder, split, depth),
    )
    return next(filter(None, (way() for way in ways)), None)


def _one_of(files: list[Path], split: Split) -> Coco | None:
    if len(files) > 1:
        raise PartwiseError(f"both {files[0]} and {files[1]} hold labels; give the one to use")
    return _file(files[0], split) if files else None


def _splits(folder: Path, split: Split, depth: int) -> Coco | None:
    """Where each split is a whole export, in a folder of its own."""
    held = split_folders(folder) if depth else {}
    return read_split(held, split, lambda name: _folder(held[name], split, depth - 1))


def _json_files(folder: Path, split: Split) -> Coco | None:
    """COCO's or Label Studio's files, in the folder or in its `annotations`, split by name."""
    places = filter(None, (folder, inside(folder, "annotations"), inside(folder, "labels")))
    files = [each for place in places for each in entries(place) if each.suffix.lower() == ".json"]
    # COCO and CVAT keep captions and keypoints beside these.
    instances = [each for each in files if each.name.lower().startswith("instances_")]
    files = instances or [e for e in files if mentions(e, b'"annotations"', b'"original_width"')]
    if len(files) < 2 and not any(role_in(each.stem) for each in files):
        return _one_of(files, split)
    names = {each.stem.removeprefix("instances_"): each for each in files}

    def read(name: str) -> Coco | None:
        # Two files for one purpose may be versions of each other, unless a tool named them.
        rivals = [each for each in files if role_in(each.stem) == role_in(name)]
        return _one_of([names[name]] if instances else rivals, split)

    return read_split(names, split, read, role_in)


def _subfolders(folder: Path, split: Split, depth: int) -> Coco | None:
    """The exports in its subfolders, together. Those must never be taken for classes of crops."""
    # Splits have been tried, and one without labels must not be replaced by another.
    splits = split_folders(folder)
    held = [e for e in entries(folder) if depth and e.is_dir() and e.name not in splits]
    found = {each: part for each in held if (part := _folder(each, split, depth - 1))}
    if not found:
        return None
    if other := next((e for e in held if e not in found and files_below(e, SUFFIXES)), None):
        raise PartwiseError(
            f"{next(iter(found))} holds labelled boxes, and {other} holds images without; give "
            "the folder of one data set"
        )
    names = dict.fromkeys(name for part in found.values() for name in part.splits)
    return merged(found.values(), names)
