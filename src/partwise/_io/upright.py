"""Boxes that were drawn on a file's pixels as they are stored, moved onto the upright image."""

from dataclasses import replace
from pathlib import Path

from partwise._errors import PartwiseError
from partwise._io.boxes import Annotation, CocoImage, Size, same_size
from partwise._io.images import size_of, stored_as
from partwise._io.rotated_boxes import mapped

# The EXIF orientations that swap the sides. Each is a transposition, and then perhaps a flip of x
# and one of y.
_SIDEWAYS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}
# A box drawn up to an image's edge may pass it by this many pixels, from rounding.
_SLACK = 2


def is_stored_sideways(path: Path, size: Size) -> bool:
    """Whether `size` is that of the stored pixels, and EXIF gives those a quarter turn."""
    try:
        width, height, orientation = stored_as(path)
    except PartwiseError:
        return False  # it is reported when it is read
    return orientation in _SIDEWAYS and same_size(size, (width, height))


def on_upright(image: CocoImage) -> CocoImage:
    """With its boxes in the pixels that are searched, where its file explains another size.

    Any other is returned as it is, and refused when it is read.
    """
    if not (image.annotations and image.size):
        return image
    try:
        if same_size(image.size, shown := size_of(image.path)):
            return image
        width, height, orientation = stored_as(image.path)
    except PartwiseError:
        return image
    turned = (height, width) if orientation in _SIDEWAYS else (width, height)
    boxes = image.annotations
    if not same_size(image.size, turned):
        # Some tools state the stored size though they show the image upright, and others show it
        # as stored. Only a box that lies outside one of the two tells which.
        fits_turned, fits_stored = _fit(boxes, turned), _fit(boxes, (width, height))
        if not same_size(image.size, (width, height)) or fits_turned == fits_stored:
            return image
        if fits_stored:
            boxes = [_transposed(box, turned, *_SIDEWAYS[orientation]) for box in boxes]
    # The oblong pixels of a fax are made square.
    moved = [_stretched(box, shown[0] / turned[0], shown[1] / turned[1]) for box in boxes]
    return replace(image, annotations=moved, size=shown)


def _fit(boxes: list[Annotation], size: Size) -> bool:
    places = (each.xywh for each in boxes)
    return all(x + w <= size[0] + _SLACK and y + h <= size[1] + _SLACK for x, y, w, h in places)


def _stretched(box: Annotation, across: float, down: float) -> Annotation:
    return box._replace(
        xywh=tuple(a * b for a, b in zip(box.xywh, (across, down) * 2, strict=True)),
        rotated=box.rotated
        and mapped(box.rotated, lambda e: complex(e.real * across, e.imag * down)),
    )


def _transposed(box: Annotation, size: Size, flip_x: bool, flip_y: bool) -> Annotation:
    def step_to(step: complex) -> complex:
        return complex(-step.imag if flip_x else step.imag, -step.real if flip_y else step.real)

    y, x, height, width = box.xywh
    xywh = (
        size[0] - x - width if flip_x else x,
        size[1] - y - height if flip_y else y,
        width,
        height,
    )
    return box._replace(xywh=xywh, rotated=box.rotated and mapped(box.rotated, step_to))
