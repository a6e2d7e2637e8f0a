"""Images and their true boxes: what every format of labels is read into."""

import math
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partwise._errors import PartwiseError
from partwise._io.images import read_image
from partwise._io.outlines import Xywh, as_number
from partwise._io.rotated_boxes import RotatedBox
from partwise._io.splits import Role, Split, ranked
from partwise._model.examples import LabelledImage, Picture

Id = int | str
Size = tuple[float, float]  # width and height
Shape = tuple[Xywh, RotatedBox | None]  # what was drawn, as an `Annotation` has it


class Annotation(NamedTuple):
    label: str
    xywh: Xywh
    crowd: bool = False  # a region with many instances that have no boxes
    difficult: bool = False  # one instance that need not be found
    rotated: RotatedBox | None = None  # `xywh` is then the upright box around it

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
    size: Size | None = None  # that its boxes were drawn on

    def read(self, *, color: bool = False) -> Picture:
        picture = read_image(self.path, color=color)
        height, width = picture.grey.shape
        if self.annotations and self.size and not same_size(self.size, (width, height)):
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
        rotated = None
        if any(each.rotated for each in single):
            rotated = np.array(
                [e.rotated[:3] if e.rotated else [np.nan] * 3 for e in single], float
            )
        return LabelledImage(str(self.path), self.read, labels, boxes, crowded, rotated=rotated)


class Coco(NamedTuple):
    images: list[CocoImage]
    category_ids: dict[str, Id]
    splits: tuple[str, ...] = ()  # those that it was read from, as the data names them


def listed(images: list[CocoImage], labels: Iterable[str] = ()) -> Coco:
    """For a format with no ids of classes: `labels`, and any others that have boxes."""
    boxed = sorted({box.label for image in images for box in image.annotations})
    return Coco(images, {e: n for n, e in enumerate(dict.fromkeys([*labels, *boxed]), start=1)})


def merged(parts: Collection[Coco], splits: Iterable[str] = ()) -> Coco:
    images = [image for part in parts for image in part.images]
    ids = {label: number for part in parts for label, number in part.category_ids.items()}
    return Coco(images, ids, tuple(splits))


def without_unused_angles(export: Coco) -> Coco:
    """With upright boxes in place of rotated ones, unless one of those was turned.

    Tools write an angle of 0 for every box, which says how its object stands only if the labeller
    turned others. Upright rectangles that all start at one corner show only their tool's habit.
    Stated angles and polygons are judged apart, since a polygon may be a rectangle by chance.
    """
    boxes = [e.rotated for image in export.images for e in image.annotations if e.rotated]
    outlined = {box.angle for box in boxes if box.by_corners}
    corners_count = len(outlined) > 1 or any(angle % 90 for angle in outlined)
    angles_count = any(box.angle for box in boxes if not box.by_corners)

    def judged(each: Annotation) -> Annotation:
        if each.rotated and not (corners_count if each.rotated.by_corners else angles_count):
            return each._replace(rotated=None)
        return each

    images = [replace(e, annotations=list(map(judged, e.annotations))) for e in export.images]
    return export._replace(images=images)


def read_split(
    names: Collection[str],
    split: Split,
    read: Callable[[str], Coco | None],
    role: Callable[[str], Role | None] | None = None,
) -> Coco | None:
    """Of the splits with these names, the best for `split` that has boxes, or else that is there.

    `read` gives None for one that is not there. The empty name stands for images in no split.
    """
    unlabelled = None
    for group in ranked(names, split, role):
        parts = {name: part for name in group if (part := read(name))}
        whole = merged(parts.values(), filter(None, parts))
        if any(image.annotations for image in whole.images):
            return whole
        if whole.images:
            unlabelled = unlabelled or whole
    return unlabelled


def stated_size(width: Any, height: Any) -> Size | None:
    """The image size in a label file, or None. Tools that do not know it write zeros."""
    size = as_number(width), as_number(height)
    return size if all(side > 1 for side in size) else None


def same_size(first: Size, second: Size) -> bool:
    """But for the rounding of tools."""
    return math.dist(first, second) < 2


def warn_left_out(data: object, what: str, names: Collection[object]) -> None:
    """Say how many of `what` are not read, if any, and name the first."""
    if names:
        more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        warnings.warn(f"{data}: {what} are left out: {next(iter(names))}{more}", stacklevel=2)
