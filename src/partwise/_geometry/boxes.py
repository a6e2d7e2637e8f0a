"""Boxes as xyxy: their overlap, and their corners once turned."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Boxes = NDArray[np.float64]  # (n, 4) as xyxy

# This share of a detection's box must lie in the image.
LEAST_INSIDE = 0.55
# And no side of it may be over this many times the image's.
MOST_OVERHANG = 1.2


def areas(boxes: Boxes) -> NDArray[np.float64]:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersections(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return (high - low).clip(0).prod(axis=2)


def ious(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """Intersection over union, as (len(first), len(second))."""
    shared = intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared)


def centres_of(boxes: Boxes) -> NDArray[np.complex128]:
    """As x + iy."""
    return (boxes[..., 0] + boxes[..., 2]) / 2 + 0.5j * (boxes[..., 1] + boxes[..., 3])


def sides_of(boxes: Boxes) -> NDArray[np.float64]:
    """As (height, width)."""
    return boxes[:, :1:-1] - boxes[:, 1::-1]


def boxes_about(centres: NDArray[np.complexfloating], sides: NDArray[np.float64]) -> Boxes:
    """From each x + iy, and (height, width)."""
    middle, half = np.array([centres.real, centres.imag]).T, sides[:, ::-1] / 2
    return np.concatenate([middle - half, middle + half], axis=1)


def corners_of(boxes: Boxes, angle: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of boxes turned about their centres, as (n, 4, 2): clockwise, from what was the top left."""
    upright = (boxes[:, [0, 2, 2, 0]] + 1j * boxes[:, [1, 1, 3, 3]]).T
    # Written as a change, so that an angle of zero changes no bit.
    corners = (upright + (upright - centres_of(boxes)) * np.expm1(-1j * np.radians(angle))).T
    return np.stack([corners.real, corners.imag], axis=2)


def enclosing(corners: NDArray[np.float64]) -> Boxes:
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def clipped(boxes: Boxes, shape: tuple[int, ...]) -> Boxes:
    """To an image of that shape."""
    return boxes.clip(0, (shape[1], shape[0]) * 2)


def share_inside(boxes: Boxes, shape: tuple[int, ...]) -> NDArray[np.float64]:
    return areas(clipped(boxes, shape)) / areas(boxes)


def fits_image(boxes: Boxes, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Whether enough of each box is in the image for a detection."""
    small = (sides_of(boxes) <= MOST_OVERHANG * np.array(shape)).all(axis=1)
    return small & (share_inside(boxes, shape) >= LEAST_INSIDE)


def extents(sides: ArrayLike, angle: ArrayLike, roundness: ArrayLike) -> NDArray[np.float64]:
    """The (height, width) of the upright box around a turned shape, whose own box has `sides`.

    At a `roundness` of 0 the shape fills the corners of its box. At 0.5 it is the ellipse inside
    that, and towards 1 it is the cross that joins the middles of the sides.
    """
    radians, power = np.radians(angle)[..., None], 1 / (1 - np.asarray(roundness)[..., None])
    along, across = np.abs(np.cos(radians)) * sides, np.abs(np.sin(radians)) * sides
    return (along**power + across[..., ::-1] ** power) ** (1 / power)
