"""Rectification: candidates are drawn upright, at one size, side by side in a mosaic."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Points, Pose
from partwise._geometry.warp import as_grey, warp


@dataclass(frozen=True, eq=False)
class Mosaic:
    image: Pyramid
    poses: Pose  # from each piece's pixels, about its middle, to the image that it was cut from
    piece: tuple[int, int]  # the height and width of each

    @classmethod
    def of(cls, source: Pyramid, poses: Pose, piece: tuple[int, int]) -> "Mosaic":
        """About square, in reading order. Spare places repeat the last piece."""
        across = math.ceil(math.sqrt(len(poses) * piece[0] / piece[1]))
        rows = np.arange(math.ceil(len(poses) / across) * across).clip(0, len(poses) - 1)
        pieces = as_grey(warp(source.octaves, poses, piece))[rows].reshape(-1, across, *piece)
        return cls(Pyramid(pieces.swapaxes(1, 2).reshape(-1, across * piece[1]), 0), poses, piece)

    @property
    def middles(self) -> Points:
        row, column = np.divmod(np.arange(len(self.poses)), self.image.shape[1] // self.piece[1])
        return np.column_stack([row + 0.5, column + 0.5]) * self.piece @ (1j, 1)

    def piece_at(self, points: Points) -> NDArray[np.intp]:
        """The number of the piece that each point is in, or of one near it."""
        (height, width), across = self.piece, self.image.shape[1] // self.piece[1]
        number = points.imag // height * across + (points.real // width).clip(0, across - 1)
        return number.clip(0, len(self.poses) - 1).astype(np.intp)
