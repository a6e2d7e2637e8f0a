"""Examples and backgrounds, from folders, label files and Python values."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io import cifar
from partwise._io.coco import Coco, read_coco
from partwise._io.examples import Crop, labelled_crop
from partwise._io.folders import entries, files_below
from partwise._io.idx import Split, idx_files, read_split
from partwise._io.images import PDF, SUFFIXES, ImageLike, page_name, pages_in, read_image, read_page
from partwise._io.voc import is_voc, read_voc
from partwise._model.examples import LabelledImage, in_memory

Images = ImageLike | Crop | Iterable[ImageLike | Crop]
Data = str | os.PathLike[str] | Mapping[str, Images] | LabelledImage

_YAML = (".yaml", ".yml")
# Where Label Studio, CVAT and LabelImg name the classes, in place of a YAML file.
_YOLO_CLASSES = ("classes.txt", "obj.names", "labels/classes.txt")
# Some tools export each split as a data set in a folder of its own. The first that exists is read.
_SPLIT_FOLDERS = {"train": ("train",), "test": ("test", "valid", "val", "train")}
# A folder with only these subfolders is an export of boxes, not a set of class folders.
_NOT_CLASSES = {"images", "labels", "annotations"}


def labelled_pages(data: Data) -> list[LabelledImage]:
    if isinstance(data, LabelledImage):
        return [data]
    if isinstance(data, Mapping):
        return _crops(data)
    if not isinstance(data, str | os.PathLike):
        kind = type(data).__name__
        raise PartwiseError(f"examples are a path or a dictionary of labels, not a {kind}")
    path = Path(data)
    if path.suffix.lower() in (*SUFFIXES, PDF) and not path.is_dir():
        raise PartwiseError(f"{path} is one image; give a folder of class folders or a COCO file")
    if (boxes := labelled_boxes(path, "train")) is None:
        return labelled_crops(path, "train")
    pages = [image.page() for image in boxes.images]
    if not (labels := {label for page in pages for label in page.labels}):
        raise PartwiseError(f"{path} has no boxes to learn from")
    _limits.CLASSES.check(len(labels), path)
    return pages


def labelled_boxes(path: Path, split: Split) -> Coco | None:
    """A COCO file, or one split of YOLO or Pascal VOC data. None for any other folder."""
    if not os.path.isdir(path):
        if path.suffix.lower() == ".xml":
            raise PartwiseError(f"{path} is one XML file; give the whole Pascal VOC folder")
        if path.suffix.lower() not in _YAML:
            return read_coco(path)
        from partwise._io.yolo import read_yolo

        return read_yolo(path, split)
    held = {each.name.lower(): each for each in entries(path)}
    for name in ("data.yaml", "data.yml", "_annotations.coco.json"):
        if name in held:
            return labelled_boxes(held[name], split)
    if is_voc(path):
        return read_voc(path, split)
    if classes := next(filter(os.path.isfile, (path / name for name in _YOLO_CLASSES)), None):
        from partwise._io.yolo import read_plain_yolo

        return read_plain_yolo(path, classes, split)
    inner = _split_folder(path, split)
    return labelled_boxes(inner, split) if inner else None


def labelled_crops(folder: Path, split: Split) -> list[LabelledImage]:
    """The crops in a folder's class folders, or one split of its IDX or CIFAR files."""
    if cifar.cifar_files(folder):
        source, images, numbers = cifar.read_split(folder, split)
        names = cifar.label_names(folder)
        labels = [names[number] for number in numbers]
    elif idx_files(folder):
        source, images, numbers = read_split(folder, split)
        labels = list(map(str, numbers))
    else:
        inner = _split_folder(folder, split)
        # With no folders inside them, `train` and `test` are two classes.
        nested = inner and any(each.is_dir() for each in entries(inner))
        return _crops(_class_folders(inner if inner and nested else folder))
    return [
        LabelledImage(f"image {number} of {source}", partial(read_image, image), (label,))
        for number, (image, label) in enumerate(zip(images, labels, strict=True), start=1)
    ]


def pages_of(images: Images, what: str, labels: tuple[str, ...] = ()) -> list[LabelledImage]:
    """A page for each image, and for each page of a file that has several. None is decoded yet.

    `images` is one or many, and a folder stands for those in it.
    """
    one = isinstance(images, str | os.PathLike | Image.Image) or (
        isinstance(images, np.ndarray) and (images.ndim < 3 or images.shape[2:] in ((3,), (4,)))
    )
    many = [images] if one or not isinstance(images, Iterable) else list(images)
    pages = []
    for number, image in enumerate(many, start=1):
        if isinstance(image, str | os.PathLike):
            pages += [
                LabelledImage(page_name(file, page), partial(read_page, file, page), labels)
                for file in files_at(Path(image), crops=bool(labels))
                for page in pages_in(file)
            ]
        elif isinstance(image, Crop) and labels:
            pages.append(labelled_crop(image, labels[0]))
        else:
            name = f"image {number} of {what}"
            picture = read_image(image, name, color=bool(labels))  # type: ignore[arg-type]
            pages.append(LabelledImage(name, in_memory(picture), labels))
    if not pages:
        raise PartwiseError(f"{what} has no images")
    return pages


def files_at(path: Path, crops: bool = False) -> list[Path]:
    """A file itself, or a folder's images and PDFs. With `crops`, PDFs in it are ignored."""
    if not os.path.isdir(path):
        return [path]
    if not (files := files_below(path, SUFFIXES if crops else {*SUFFIXES, PDF})):
        raise PartwiseError(f"the folder {path} has no images")
    return files


def _split_folder(folder: Path, split: Split) -> Path | None:
    """The subfolder of a split. None unless all are named as splits: a class may be `train`."""
    held = {each.name.lower(): each for each in entries(folder) if each.is_dir()}
    if not set(held).issubset(_SPLIT_FOLDERS["test"]):
        return None
    return next((held[name] for name in _SPLIT_FOLDERS[split] if name in held), None)


def _class_folders(folder: Path) -> dict[str, Images]:
    inside = sorted(path for path in entries(folder) if path.is_dir())
    if inside and _NOT_CLASSES.issuperset(path.name.lower() for path in inside):
        raise PartwiseError(
            f"{folder} holds {inside[0].name}/ and no class folders; give its COCO file, or a "
            "YOLO data.yaml with its 'train' images and its class 'names'"
        )
    if inside:
        return {path.name: path for path in inside}
    if files_below(folder, SUFFIXES):
        raise PartwiseError(
            f"{folder} has images but no class folders; put each class's crops in a folder of "
            "its own, and give the folder that holds those"
        )
    raise PartwiseError(f"the folder {folder} has no class folders, IDX or CIFAR files, or images")


def _crops(classes: Mapping[str, Images]) -> list[LabelledImage]:
    if not classes:
        raise PartwiseError("there are no examples to learn from")
    _limits.CLASSES.check(len(classes), "the set of examples")
    pages = []
    for label, images in classes.items():
        if not isinstance(label, str):
            raise PartwiseError(f"the label {label!r} is not text")
        pages += pages_of(images, f"class {label!r}", (str(label),))
    return pages
