"""Marked pages, brought to the resolution of the classes that learn from them."""

from collections.abc import Sequence

import numpy as np

from partwise._errors import PartwiseError
from partwise._geometry.boxes import share_inside
from partwise._model.classes import ClassModel
from partwise._model.dpi import zoom_between
from partwise._model.examples import Picture
from partwise._model.marks import Mark, MarkedImage
from partwise._pipeline.pictures import without_dpi, zoomed
from partwise._training.data.training_set import OVERHANG
from partwise._training.holding import box_of


def marked_for(classes: Sequence[ClassModel], images: Sequence[MarkedImage]) -> list[MarkedImage]:
    """Those with marks of these classes, which have one resolution, and with only those marks."""
    usual = {each.label: each.median for each in classes}
    own = (each._replace(marks=[m for m in each.marks if m.label in usual]) for each in images)
    return [_at_resolution(each, classes[0], usual) for each in own if each.marks]


def check_inside(mark: Mark, name: str, shape: tuple[int, ...]) -> None:
    if share_inside(box_of(mark).enclosing, shape)[0] < (1 - OVERHANG) ** 2:
        size = f"{shape[1]} x {shape[0]}"
        raise PartwiseError(f"the box of {mark.name} lies outside {name}, which is {size}")


def _at_resolution(image: MarkedImage, shape: ClassModel, usual: dict[str, float]) -> MarkedImage:
    if shape.dpi is None:
        return image
    page = image.read(color=True)
    if (zoom := zoom_between(page.dpi, shape.dpi)) == 1:
        return image
    for mark in image.marks:
        check_inside(mark, image.name, page.grey.shape)
    # The page may have been searched pixel for pixel, as its boxes show.
    size = np.median([np.log(box_of(each).size[0] / usual[each.label]) for each in image.marks])
    believed = abs(size + np.log(zoom)) <= abs(size)

    def read(*, color: bool = False) -> Picture:
        picture = image.read(color=color)
        return zoomed(picture, zoom) if believed else without_dpi(picture)

    marks = [m._replace(xyxy=tuple(zoom * each for each in m.xyxy)) for m in image.marks]
    return image._replace(read=read, marks=marks if believed else image.marks)
