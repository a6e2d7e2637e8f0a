"""Detections, and the candidates for them, as arrays."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._geometry.boxes import Boxes, areas
from partwise._search.parses import Forest

# This share of a box must lie in the image, and no side may exceed the image's by more than that.
LEAST_INSIDE, MOST_OVERHANG = 0.55, 1.2


class Found(NamedTuple):
    xyxy: Boxes  # before it is turned about its centre; not clipped to the image
    label: NDArray[np.int32]
    odds: NDArray[np.float64]  # their logarithms
    angle: NDArray[np.float64]  # degrees, counter-clockwise
    mirrored: NDArray[np.bool_]
    roots: list[tuple[Forest, int]]

    def only(self, rows: NDArray[np.intp]) -> "Found":
        return Found._make([*(each[rows] for each in self[:-1]), [self.roots[i] for i in rows]])


def unturned(
    xyxy: Boxes,
    label: NDArray[np.int32],
    odds: NDArray[np.float64],
    roots: list[tuple[Forest, int]],
    mirrored: ArrayLike = False,
) -> Found:
    return Found(xyxy, label, odds, np.zeros(len(odds)), np.full(len(odds), mirrored), roots)


def joined(pieces: Iterable[Found]) -> Found:
    every = [unturned(np.empty((0, 4)), np.empty(0, np.int32), np.empty(0), []), *pieces]
    *arrays, roots = zip(*every, strict=True)
    return Found._make([*map(np.concatenate, arrays), [root for each in roots for root in each]])


def clipped(xyxy: Boxes, shape: tuple[int, ...]) -> Boxes:
    return xyxy.clip(0, (shape[1], shape[0]) * 2)


def share_inside(xyxy: Boxes, shape: tuple[int, ...]) -> NDArray[np.float64]:
    return areas(clipped(xyxy, shape)) / areas(xyxy)


def fits_image(xyxy: Boxes, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    small = (xyxy[:, 2:] - xyxy[:, :2] <= MOST_OVERHANG * np.array(shape[::-1])).all(axis=1)
    return small & (share_inside(xyxy, shape) >= LEAST_INSIDE)
