"""LINE-2D for sheets of drawings: a template for each drawing and pose, on two levels.

Tried on sheets of a second drawer's characters: spreads (8), (8, 8), (4, 8) and (2, 4); weak 10
to 60; floors 70 to 90; and the weight of size 0 to 35, which matters most.
"""

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from benchmarks.sheets import INK, PAPER, Placed, cover

from ._line2d import FEATURES

SPREADS, WEAK, STRONG, FLOOR = (4, 8), 20, 55, 80
# Percent of similarity for a factor of e in size, so that a whole beats its piece.
SIZE = 25


class Line2DLibrary:
    def __init__(
        self,
        crops: Sequence[np.ndarray],
        angles: Sequence[float] = (0,),
        scales: Sequence[float] = (1,),
    ) -> None:
        gradients = cv2.linemod.ColorGradient_create(WEAK, FEATURES, STRONG)
        self._detector, self._templates = cv2.linemod.Detector([gradients], SPREADS), []
        for (label, crop), angle, scale in product(enumerate(crops), angles, scales):
            side = 2 * math.ceil(scale * math.hypot(*crop.shape) / 2) + 16
            ink = cover(crop, side, angle, scale, side / 2 * (1 + 1j))
            patch = self.prepared(np.rint(PAPER + (INK - PAPER) * ink).astype(np.uint8))
            index, (x, y, width, height) = self._detector.addTemplate([patch], "", None)
            if index >= 0:  # Negative when the patch has too few strong gradients.
                centre = complex(side / 2 - x, side / 2 - y)
                self._templates.append((label, centre, angle, scale, width, height))

    @staticmethod
    def prepared(grey: np.ndarray) -> np.ndarray:
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)

    def match(self, prepared: np.ndarray) -> list:
        """All that is timed: OpenCV's own call, without suppression."""
        return self._detector.match([prepared], FLOOR)[0]

    def detect(self, grey: np.ndarray) -> Placed:
        """Of matches whose centres lie in each other's boxes, the most similar for its size."""
        rows = []
        for match in self.match(self.prepared(grey)):
            label, centre, angle, scale, width, height = self._templates[match.template_id]
            merit = match.similarity + SIZE * math.log(width + height)
            rows.append(
                (merit, label, centre + complex(match.x, match.y), angle, scale, width, height)
            )
        kept: list[tuple] = []
        for row in sorted(rows, key=lambda each: -each[0]):
            if not any(_overlap(row, other) for other in kept):
                kept.append(row)
        return Placed(*(np.array([row[n] for row in kept]) for n in range(1, 5)))


def _overlap(first: tuple, second: tuple) -> bool:
    apart, (width, height) = first[2] - second[2], np.maximum(first[5:], second[5:])
    return abs(apart.real) <= width / 2 and abs(apart.imag) <= height / 2
