"""The example of `find`, as `learn` takes it: crops, or a box on a page."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from partwise._errors import PartwiseError
from partwise._geometry.boxes import clipped
from partwise._io.images import PDF, ImageLike, PageLike, page_name, pages_in, read_image, read_page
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
        erased: H x W of bool, stretched over the box. What is true counts neither for a match nor
            against one, as the transparent pixels of a crop.
    """

    image: ImageLike
    box: tuple[float, float, float, float]
    erased: ArrayLike | None = None


def labelled_crop(crop: Crop, label: str) -> LabelledImage:
    box = checked_box("the box", crop.box)
    name = name_of(crop.image, "the example")
    page = boxed(read_image(crop.image, name, color=True), name, box, label)
    if crop.erased is None:
        return page
    assert page.boxes is not None
    return replace(page, erased=_erased(crop.erased, box, page.boxes[0]))


def _erased(given: ArrayLike, box: Box, inside: NDArray[np.float64]) -> NDArray[np.bool_] | None:
    """Of the part of the box that is `inside` its page, at the page's resolution."""
    erased = np.asarray(given) if hasattr(given, "__array__") else None
    if erased is None or erased.ndim != 2 or erased.dtype != bool or not erased.size:
        kind = type(given).__name__ if erased is None else f"{erased.dtype} {erased.shape}"
        raise PartwiseError(f"erased must be an array of H x W of bool, not {kind}")
    corners, sides = inside.reshape(2, 2), np.subtract(box[2:], box[:2])
    part = ((corners - box[:2]) / sides).clip(0, 1) * erased.shape[::-1]
    size = np.ceil(corners[1] - corners[0]).astype(int).tolist()
    stretched = Image.fromarray(erased).resize(size, Image.Resampling.NEAREST, tuple(part.flat))
    return np.array(stretched) if stretched.getbbox() else None


def name_of(image: ImageLike, otherwise: str = "the image") -> str:
    """As messages give it."""
    if isinstance(image, str | os.PathLike):
        return os.fspath(image)
    return image.name if isinstance(image, PageLike) else otherwise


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
