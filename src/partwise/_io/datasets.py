"""Examples and backgrounds, from folders, IDX and COCO files, and Python values."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from partwise._errors import PartwiseError
from partwise._io.coco import read_coco
from partwise._io.idx import Split, idx_files, read_split
from partwise._io.images import SUFFIXES, ImageLike, image_files, is_hidden, read_image
from partwise._model.examples import Page, Picture

Images = ImageLike | Iterable[ImageLike]
Data = str | os.PathLike[str] | Mapping[str, Images]


def labelled_pages(data: Data) -> list[Page]:
    if isinstance(data, Mapping):
        return _crops(data)
    if not isinstance(data, str | os.PathLike):
        kind = type(data).__name__
        raise PartwiseError(f"examples are a path or a dictionary of labels, not a {kind}")
    path = Path(data)
    if path.is_dir():
        return labelled_crops(path, "train")
    if path.suffix.lower() in SUFFIXES:
        raise PartwiseError(f"{path} is one image; give a folder of class folders or a COCO file")
    pages = [image.page() for image in read_coco(path).images]
    if not any(page.labels for page in pages):
        raise PartwiseError(f"{path} has no boxes to learn from")
    return pages


def labelled_crops(folder: Path, split: Split) -> list[Page]:
    """The crops in a folder's class folders, or those of one split if it holds IDX files."""
    if not idx_files(folder):
        return _crops(_class_folders(folder))
    file, images, labels = read_split(folder, split)
    return [
        Page(f"image {number} of {file}", partial(Picture, image), (str(label),))
        for number, (image, label) in enumerate(zip(images, labels, strict=True), start=1)
    ]


def pages_of(images: Images, what: str, labels: tuple[str, ...] = ()) -> list[Page]:
    """A page for each image. `images` is one or many, and a folder stands for those in it."""
    one = isinstance(images, str | os.PathLike | Image.Image) or (
        isinstance(images, np.ndarray) and (images.ndim < 3 or images.shape[2:] in ((3,), (4,)))
    )
    many = [images] if one or not isinstance(images, Iterable) else list(images)
    pages = []
    for number, image in enumerate(many, start=1):
        if isinstance(image, str | os.PathLike):
            files = files_at(Path(image))
            pages += [Page(str(file), partial(read_image, file), labels) for file in files]
        else:
            name = f"image {number} of {what}"
            picture = read_image(image, name)  # type: ignore[arg-type]
            pages.append(Page(name, lambda picture=picture: picture, labels))  # type: ignore[misc]
    if not pages:
        raise PartwiseError(f"{what} has no images")
    return pages


def files_at(path: Path) -> list[Path]:
    """A file itself, or the images of a folder, with 2.png before 10.png."""
    if not path.is_dir():
        return [path]
    if not (files := image_files(path)):
        raise PartwiseError(f"the folder {path} has no images")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _class_folders(folder: Path) -> dict[str, Images]:
    inside = [path for path in folder.iterdir() if path.is_dir() and not is_hidden(path.name)]
    if inside:
        return {path.name: path for path in sorted(inside)}
    if image_files(folder):
        raise PartwiseError(
            f"{folder} has images but no class folders; put each class's crops in a folder of "
            "its own, and give the folder that holds those"
        )
    raise PartwiseError(f"the folder {folder} has no class folders, no IDX files and no images")


def _crops(classes: Mapping[str, Images]) -> list[Page]:
    if not classes:
        raise PartwiseError("there are no examples to learn from")
    pages = []
    for label, images in classes.items():
        if not isinstance(label, str):
            raise PartwiseError(f"the label {label!r} is not text")
        pages += pages_of(images, f"class {label!r}", (str(label),))
    return pages
