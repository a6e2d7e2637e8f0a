"""Examples and backgrounds, from folders, label files and Python values."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io import cifar
from partwise._io.boxes import warn_left_out
from partwise._io.examples import Crop, labelled_crop
from partwise._io.folders import entries, files_below
from partwise._io.idx import idx_files, read_split
from partwise._io.images import PDF, SUFFIXES, ImageLike, page_name, pages_in, read_image, read_page
from partwise._io.layouts import labelled_boxes, split_folders
from partwise._io.splits import Split, is_held_out, ranked
from partwise._model.examples import LabelledImage, in_memory

Images = ImageLike | Crop | Iterable[ImageLike | Crop]
Data = str | os.PathLike[str] | Mapping[str, Images] | LabelledImage

# The subfolders of an export of boxes. Alone, or two of them together, they are no classes.
_NOT_CLASSES = re.compile(r"(jpeg)?images|labels|annotations|imagesets|obj_.+_data", re.I)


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
    boxes = labelled_boxes(path, "train")
    splits = boxes.splits if boxes else crop_splits(path, "train")
    if held_out := next(filter(is_held_out, splits), None):
        warnings.warn(f"{path} has no training split, so {held_out!r} is learned", stacklevel=2)
    if boxes is None:
        return labelled_crops(path, "train")
    pages = [image.page() for image in boxes.images]
    unused = [
        f"{e.label!r} of {i.path}" for i in boxes.images for e in i.annotations if not e.counts
    ]
    if not (labels := {label for page in pages for label in page.labels}):
        but = ", but for crowds and difficult ones" if unused else ""
        raise PartwiseError(f"{path} has no boxes to learn from{but}")
    warn_left_out(path, "boxes marked as a crowd or as difficult", unused)
    _limits.CLASSES.check(len(labels), path)
    return pages


def crop_splits(folder: Path, split: Split) -> list[str]:
    """The subfolders that hold the class folders of that split. Empty if it has no splits."""
    held = split_folders(folder)
    groups = ranked(held, split)
    # A test split often has its images in no classes.
    classed = ([name for name in group if _folders(held[name])] for group in groups)
    return next(filter(None, classed), groups[0] if groups else [])


def class_folders(folder: Path, split: Split) -> dict[str, list[Path]]:
    """The folders of each class's crops in that split, by label."""
    classes: dict[str, list[Path]] = {}
    for place in [folder / name for name in crop_splits(folder, split)] or [folder]:
        for each in _class_folders(place):
            classes.setdefault(each.name, []).append(each)
    return classes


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
        return _crops(class_folders(folder, split))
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


def _folders(folder: Path) -> list[Path]:
    return sorted(path for path in entries(folder) if path.is_dir())


def _class_folders(folder: Path) -> list[Path]:
    held = _folders(folder)
    exported = [each for each in held if _NOT_CLASSES.fullmatch(each.name)]
    if len(exported) > 1 or (exported and exported == held):
        raise PartwiseError(
            f"{folder} holds {exported[0].name}/ and no class folders, but no labelled images in a "
            "known format; give its COCO file, or a YOLO data.yaml with its 'train' images and "
            "its class 'names'"
        )
    if held:
        return held
    if files_below(folder, SUFFIXES):
        raise PartwiseError(
            f"{folder} has images but no class folders; put each class's crops in a folder of "
            "its own, and give the folder that holds those. If it has a file of boxes, give that"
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
