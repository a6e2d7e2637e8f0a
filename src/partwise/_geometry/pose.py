"""Poses: the similarities that take a shape's own frame to the image.

Points are complex, x + iy in pixels, so that turning and scaling are one product:

    image point = centre + turn * (own point, flipped left to right if mirrored)

Upright is the identity: a `turn` of 1, not mirrored.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._table import Table

Points = NDArray[np.complex128]


@dataclass(frozen=True, eq=False)
class Pose(Table):
    """Any number of poses. One pose applies to any number of points."""

    centre: Points  # where the own frame's origin goes
    turn: Points  # where a step to the right goes, if not mirrored; its length is the scale
    mirrored: NDArray[np.bool_]

    @classmethod
    def of(cls, centre: ArrayLike, turn: ArrayLike = 1, mirrored: ArrayLike = False) -> "Pose":
        """`turn` and `mirrored` may be one value for all."""
        centres = np.array(centre, complex, ndmin=1)
        turns, flips = np.full(len(centres), turn, complex), np.full(len(centres), mirrored, bool)
        return cls(centres, turns, flips)

    @property
    def angle(self) -> NDArray[np.float64]:
        """Degrees counter-clockwise as seen, in (-180, 180]."""
        return 180 - (180 + np.angle(self.turn, deg=True)) % 360

    @property
    def matrix(self) -> NDArray[np.float64]:
        """As (n, 2, 3), from (x, y, 1) to (x, y)."""
        right = np.where(self.mirrored, -self.turn, self.turn)
        columns = np.column_stack([right, 1j * self.turn, self.centre])
        return np.stack([columns.real, columns.imag], axis=1)

    def to_image(self, points: ArrayLike) -> Points:
        return self.centre + self.turn * self._flipped(np.asarray(points))

    def to_own(self, points: ArrayLike) -> Points:
        return self._flipped(np.subtract(points, self.centre) / self.turn)

    def scaled(self, factor: ArrayLike) -> "Pose":
        return Pose(self.centre, np.multiply(self.turn, factor), self.mirrored)

    def _flipped(self, points: NDArray[Any]) -> Points:
        return np.where(self.mirrored, -points.conj(), points)


def points_of(places: NDArray[Any]) -> Points:
    """From (y, x) along the last axis. A complex matrix product would wake BLAS's threads."""
    return places[..., 1] + 1j * places[..., 0].astype(float)


def turn_of(degrees: ArrayLike) -> Any:
    """The unit `Pose.turn` for an angle. Quarter turns are exact."""
    return np.exp(-1j * np.radians(degrees)).round(15)
