"""`cv2.matchTemplate`: each example is a template, and the best correlation at a place wins.

Tried on `music` (six dev pages, then the best few on all twelve): scale 0.2 to 0.5, blur 0 to 2.4,
margin 0 to 9, one size or three, overlap 0.15 to 0.5, and suppression across classes, which hurt.
Blur and context matter most. With both, quarter size beats half size.

Tried on `cars`: scale 0.5 and 1, blur 0 to 2, one size or three, overlap 0.15 to 0.5.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from ._images import cut, pad, resample
from ._protocol import Detections, Training
from ._ranking import Candidates, peaks, rank

FLOOR = 0.2  # Correlations below this are never reported.
BORDER = 8  # Working pixels by which a template may hang over the edge of the image.


@dataclass
class MatchTemplate:
    """Normalised cross-correlation with every example.

    Attributes:
        scale: Working resolution, relative to the image.
        blur: Gaussian sigma in working pixels, on image and templates alike.
        margin: Context around each example, in working pixels.
        sizes: Factors by which each example is resized.
        overlap: IoU above which a detection suppresses one of its own class.
    """

    scale: float
    blur: float
    margin: int = 0
    sizes: tuple[float, ...] = (1.0,)
    overlap: float = 0.3
    name: str = "matchTemplate"

    def fit(self, training: Training) -> None:
        self._templates = [
            (*cut(example, self.scale * size, self.blur, self.margin), example.label)
            for example in training.examples()
            for size in self.sizes
        ]

    def detect(self, image: np.ndarray) -> Detections:
        return rank(self._candidates(image), self.overlap)

    def _candidates(self, image: np.ndarray) -> Iterator[Candidates]:
        page = pad(resample(image, self.scale, self.blur), BORDER)
        for template, box, label in self._templates:
            if np.less_equal(template.shape, page.shape).all():
                corners, scores = peaks(
                    cv2.matchTemplate(page, template, cv2.TM_CCOEFF_NORMED), FLOOR
                )
                yield (np.tile(corners - BORDER, 2) + box) / self.scale, scores, label


def bare_match_template(training: Training, image: np.ndarray) -> Callable[[], None]:
    """Return a function that only calls `cv2.matchTemplate` for each example, at half size."""
    page = resample(image, 0.5)
    templates = [cut(example, 0.5, blur=0, margin=0)[0] for example in training.examples()]

    def calls() -> None:
        for template in templates:
            cv2.matchTemplate(page, template, cv2.TM_CCOEFF_NORMED)

    return calls
