"""Real drawings with one boxed example a class, and how the matches on them are judged.

A sheet's folder has `sheet.pdf` or `sheet.png`, and `truth.json`, in pixels at 300 dpi:

    examples    each label's box
    points      [label, x, y] for the centre of every instance
    tolerance   how far from that a match's centre may be
    page        from 0; `upright` and `mirror`: how the instances stand
    ignored     for some labels, boxes in the example that are made transparent
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageFilter

import partwise

NAMES = "engraved", "finish", "glasgow", "hvac", "kicad", "scalenode"
DPI = 300
# A poor scan is blurred by this many pixels, gets noise of this many levels, and is black up to
# this level and white above.
SCAN_BLUR = 1.0
SCAN_NOISE = 14
SCAN_LEVEL = 185


class Match(NamedTuple):
    score: float
    label: str
    centre: complex  # x + iy


class Errors(NamedTuple):
    false: int
    missed: int


@dataclass(frozen=True, eq=False)
class RealSheet:
    grey: np.ndarray
    boxes: dict[str, list[int]]  # of the examples
    ignored: dict[str, list[list[int]]]
    labels: np.ndarray  # of the instances
    centres: np.ndarray  # likewise, as x + iy
    tolerance: float
    upright: bool
    mirror: bool

    def crop(self, label: str) -> np.ndarray:
        """The given example, as RGBA."""
        left, top, right, bottom = self.boxes[label]
        opacity = np.full((bottom - top, right - left), 255, np.uint8)
        for x0, y0, x1, y1 in self.ignored.get(label, ()):
            opacity[y0:y1, x0:x1] = 0
        return _rgba(self.grey[top:bottom, left:right], opacity)

    def crops(self, label: str, count: int) -> list[np.ndarray]:
        """The given example, and then other instances at random, as they stand on the sheet."""
        left, top, right, bottom = self.boxes[label]
        others = self.centres[self.labels == label]
        others = others[np.abs(others - complex(left + right, top + bottom) / 2) > self.tolerance]
        chosen = np.random.default_rng(0).permutation(others)[: count - 1]
        return [self.crop(label), *(self._cut(self.crop(label), each) for each in chosen)]

    def orientations(self, image: np.ndarray) -> list[np.ndarray]:
        """At each quarter turn and in each mirror image that the sheet's instances may have."""
        sides = (image, image[:, ::-1]) if self.mirror else (image,)
        turns = range(1 if self.upright else 4)
        return [np.ascontiguousarray(np.rot90(side, n)) for side in sides for n in turns]

    def verdicts(self, matches: Sequence[Match]) -> np.ndarray:
        """Whether each, best first, is on an instance of its class that no better one took."""
        free, right = np.ones(len(self.centres), bool), np.zeros(len(matches), bool)
        for n, (_, label, centre) in enumerate(matches):
            distance = np.where(free & (self.labels == label), abs(self.centres - centre), np.inf)
            if distance.min() <= self.tolerance:
                right[n], free[distance.argmin()] = True, False
        return right

    def errors(self, matches: Sequence[Match]) -> Errors:
        return self._errors(self.verdicts(matches))

    def fewest_errors(self, matches: Sequence[Match]) -> Errors:
        """At the one threshold that suits this sheet best."""
        right = self.verdicts(matches)
        return min((self._errors(right[:count]) for count in range(len(right) + 1)), key=sum)

    def _errors(self, right: np.ndarray) -> Errors:
        return Errors(int((~right).sum()), len(self.centres) - int(right.sum()))

    def _cut(self, example: np.ndarray, centre: complex) -> np.ndarray:
        """The truth has no angles, so the box is the example's at the turn that correlates best."""
        reach, cuts = round(self.tolerance / 2), []
        for turned in self.orientations(example):
            height, width = turned.shape[:2]
            left, top = round(centre.real - width / 2), round(centre.imag - height / 2)
            rows = np.arange(top - reach, top + height + reach).clip(0, len(self.grey) - 1)
            columns = np.arange(left - reach, left + width + reach).clip(0, self.grey.shape[1] - 1)
            around = self.grey[np.ix_(rows, columns)]
            fit = cv2.matchTemplate(around, turned[..., 0].copy(), cv2.TM_CCOEFF_NORMED).max()
            cuts.append((fit, _rgba(around[reach:, reach:][:height, :width], turned[..., 3])))
        return max(cuts, key=lambda each: each[0])[1]


def read_sheet(folder: Path, scanned: bool = False) -> RealSheet:
    """If `scanned`, it is a poor 1-bit scan, from which the examples are cut too."""
    truth = json.loads((folder / "truth.json").read_text())
    pages = partwise.read_pages(next(folder.glob("sheet.*")), dpi=DPI)
    grey = next(islice(pages, truth.get("page", 0), None))
    return RealSheet(
        grey=_scanned(grey) if scanned else grey,
        boxes=truth["examples"],
        ignored=truth.get("ignored", {}),
        labels=np.array([label for label, _, _ in truth["points"]]),
        centres=np.array([complex(x, y) for _, x, y in truth["points"]]),
        tolerance=truth["tolerance"],
        upright=truth.get("upright", False),
        mirror=truth.get("mirror", False),
    )


def matches_of(found: partwise.Detections) -> list[Match]:
    centres = found.xyxy @ (0.5, 0.5j, 0.5, 0.5j)
    return list(map(Match, found.confidence, found.labels, centres))


def _scanned(grey: np.ndarray) -> np.ndarray:
    blurred = np.asarray(Image.fromarray(grey).filter(ImageFilter.GaussianBlur(SCAN_BLUR)))
    noise = np.random.default_rng(0).normal(0, SCAN_NOISE, grey.shape)
    return np.uint8(255) * (blurred + noise > SCAN_LEVEL)


def _rgba(grey: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return np.dstack([np.where(opacity, grey, np.uint8(255))] * 3 + [opacity])
