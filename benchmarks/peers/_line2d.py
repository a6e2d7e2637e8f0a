"""LINE-2D (`cv2.linemod`): each example is a template of quantised gradient orientations.

Tried on six dev pages of `music`: scale 0.35 to 1, spread 4 to 8, weak 10 to 120, strong 60 to 250,
blur 0 to 2, margin 0 to 12, floor 50 to 80, one size or three. On all twelve: overlap 0.15 to 0.5,
and suppression across classes, which hurt.

Tried on `cars`: scale 1 to 3, spread 2 to 8, weak 5 to 60, strong 20 to 200, blur 0 to 2, one size
or three, overlap 0.15 to 0.5. A high `strong` matters most.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ._images import cut, pad, resample
from ._protocol import Detections, Training
from ._ranking import Candidates, rank

FEATURES = 63  # The most that OpenCV allows in a template.
BORDER = 8  # Working pixels by which a template may hang over the edge of the image.


@dataclass
class Line2D:
    """`cv2.linemod` on gradient orientations alone, with every example as a template.

    Attributes:
        scale: Working resolution, relative to the image.
        weak: Gradient magnitude below which a pixel has no orientation.
        strong: Gradient magnitude above which a pixel may become a feature.
        floor: OpenCV's threshold, which admits similarities above 50 + floor / 2 percent.
        spread: LINE-2D's T: the tolerance of position and the stride, in working pixels.
        blur: Gaussian sigma in working pixels, on top of OpenCV's own smoothing.
        margin: Context around each example, in working pixels.
        sizes: Factors by which each example is resized.
        overlap: IoU above which a detection suppresses one of its own class.
    """

    scale: float
    weak: float
    strong: float
    floor: float
    spread: int = 6
    blur: float = 1.0
    margin: int = 5
    sizes: tuple[float, ...] = (1.0,)
    overlap: float = 0.3
    name: str = "LINE-2D"

    def fit(self, training: Training) -> None:
        gradients = cv2.linemod.ColorGradient_create(self.weak, FEATURES, self.strong)
        self._detector = cv2.linemod.Detector([gradients], [self.spread])
        self._boxes: dict[str, list[np.ndarray]] = {}
        for example in training.examples():
            for size in self.sizes:
                patch, box = cut(example, self.scale * size, self.blur, self.margin)
                # With a mask, OpenCV would take features from the mask's outline only.
                index, (x, y, _, _) = self._detector.addTemplate(
                    [_colour(patch)], example.label, None
                )
                if index >= 0:  # Negative when the patch has too few strong gradients.
                    self._boxes.setdefault(example.label, []).append(box - [x, y, x, y])

    def detect(self, image: np.ndarray) -> Detections:
        return rank(self._candidates(image), self.overlap)

    def _candidates(self, image: np.ndarray) -> Iterator[Candidates]:
        # The spread must divide both sides, and OpenCV crashes unless 16 divides the width.
        page = pad(resample(image, self.scale, self.blur), BORDER, math.lcm(16, self.spread))
        matches, _ = self._detector.match([_colour(page)], self.floor)
        rows: dict[str, list[tuple[int, int, int, float]]] = {}
        for match in matches:
            row = (match.x, match.y, match.template_id, match.similarity)
            rows.setdefault(match.class_id, []).append(row)
        for label, found in rows.items():
            x, y, index, scores = np.transpose(found)
            boxes = np.array(self._boxes[label])[index.astype(int)] + np.transpose([x, y, x, y])
            yield (boxes - BORDER) / self.scale, scores, label


def _colour(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
