"""`cv2.matchTemplate` on a real sheet: each class's one crop, at each of the sheet's orientations.

Sheet and crops are blurred a little, and a sheet whose symbols are all large is halved.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from benchmarks.real_sheets import Match, RealSheet

# A sheet is halved if no crop has a side under this many pixels.
LARGE = 32
# The Gaussian's sigma, in working pixels.
BLUR = 1.0
# A peak is the best correlation in a square of this side, and is above FLOOR.
PEAK_SIDE = 9
FLOOR = 0.45
# A match of any class suppresses those within this share of their summed sides, along both axes.
CROWDING = 0.3
MOST_PEAKS = 20_000
MOST_MATCHES = 1500


class SheetTemplates:
    def __init__(self, sheet: RealSheet) -> None:
        crops = {label: sheet.crop(label) for label in sheet.boxes}
        self._step = 2 if all(min(each.shape[:2]) >= LARGE for each in crops.values()) else 1
        self._page = _blurred(self._reduced(sheet.grey))
        self._templates = [
            (label, _blurred(each[..., 0]), None if each[..., 3].all() else each[..., 3].copy())
            for label, crop in crops.items()
            for each in sheet.orientations(self._reduced(crop))
        ]

    def bare_calls(self) -> None:
        """Only the calls of `cv2.matchTemplate`."""
        for _ in self._correlations():
            pass

    def matches(self) -> list[Match]:
        """A long list, best first."""
        peaks = []
        for label, (height, width), scores in self._correlations():
            scores[~(np.abs(scores) <= 1.001)] = 0  # a mask over blank paper divides by zero
            best = cv2.dilate(scores, np.ones((PEAK_SIDE, PEAK_SIDE), np.uint8))
            for top, left in np.argwhere((scores == best) & (scores > FLOOR)).tolist():
                centre = left + width / 2, top + height / 2
                peaks.append((float(scores[top, left]), label, *centre, width, height))
        kept, boxes = list[Match](), np.empty((MOST_MATCHES, 4))
        for score, label, *box in sorted(peaks, reverse=True)[:MOST_PEAKS]:
            others = boxes[: len(kept)]
            near = np.abs(others[:, :2] - box[:2]) <= CROWDING * (others[:, 2:] + box[2:])
            if len(kept) < MOST_MATCHES and not near.all(axis=1).any():
                boxes[len(kept)] = box
                kept.append(Match(score, label, self._step * complex(*box[:2])))
        return kept

    def _correlations(self) -> Iterator[tuple[str, tuple[int, int], np.ndarray]]:
        for label, template, mask in self._templates:
            scores = cv2.matchTemplate(self._page, template, cv2.TM_CCOEFF_NORMED, mask=mask)
            yield label, template.shape, scores

    def _reduced(self, image: np.ndarray) -> np.ndarray:
        zoom = 1 / self._step
        return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)


def _blurred(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(np.ascontiguousarray(grey), (0, 0), BLUR)
