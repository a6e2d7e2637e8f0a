"""The example of `find`, as `learn` takes it: crops, or a box on a page."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from partwise._errors import PartwiseError
from partwise._geometry.boxes import clipped
from partwise._io.images import PDF, ImageLike, page_name, pages_in, read_image, read_page
from partwise._io.whole_pages import ADVICE
from partwise._model.examples import LabelledImage, Picture, in_memory
from partwise._options import Box, check_touches, checked_box, spelled

# Of an example that is not a file.
UNNAMED = "example"


@dataclass(frozen=True, eq=False)
class Crop:
    """A box of an image, as an example. It beats cut pixels, since it shows what surrounds them.

    Attributes:
        image: As for `Model.detect`.
        box: Left, top, right, bottom.
    """

    image: ImageLike
    box: tuple[float, float, float, float]


def labelled_crop(crop: Crop, label: str) -> LabelledImage:
    box = checked_box("the box", crop.box)
    name = os.fspath(crop.image) if isinstance(crop.image, str | os.PathLike) else "the example"
    return boxed(read_image(crop.image, name, color=True), name, box, label)


def label_of(example: Any) -> str:
    """A file's name without its suffix, or a folder's name."""
    if not isinstance(example, str | os.PathLike):
        return UNNAMED
    path = Path(example)
    return path.resolve().name if os.path.isdir(path) else path.stem


def check_not_pdf(example: Any) -> None:
    is_file = isinstance(example, str | os.PathLike) and os.path.isfile(example)
    if is_file and Path(example).suffix.lower() == PDF:
        raise PartwiseError(
            f"the example {example} is a PDF, and not a crop of one shape; {ADVICE}"
        )


def numbered_page(path: Path, number: int, dpi: float | None) -> tuple[Picture, str]:
    """A page of a file, from 1, in colour; and its name."""
    if os.path.isdir(path):
        raise PartwiseError(f"{path} is a folder, and a box must be on an image or a PDF")
    pages = pages_in(path)
    if not 1 <= number <= len(pages):
        held = "only page 1" if len(pages) == 1 else f"pages 1 to {len(pages):,}"
        raise PartwiseError(f"there is no page {number} in {path}, which has {held}")
    page = pages[number - 1]
    return read_page(path, page, dpi, color=True), page_name(path, page)


def boxed(picture: Picture, name: str, box: Box, label: str) -> LabelledImage:
    """The part of the box that lies outside the page is cut off."""
    check_touches("the box", box, name, picture.grey.shape)
    boxes = clipped(np.array([box]), picture.grey.shape)
    box_name = f"the box {spelled(box)} of {name}"
    return LabelledImage(name, in_memory(picture), (label,), boxes, box_name=box_name)
