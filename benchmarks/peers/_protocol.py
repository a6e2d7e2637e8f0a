"""What every peer is given, and what it returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

Detections = tuple[np.ndarray, np.ndarray, list[str]]
"""Boxes (n, 4) as xyxy in image pixels, scores (n,) in falling order, and labels."""


@dataclass(frozen=True)
class Example:
    """One labelled box (xyxy), with the image that holds it."""

    image: np.ndarray
    box: np.ndarray
    label: str


@dataclass(frozen=True)
class Training:
    """Examples to learn from. All images are grey uint8.

    Attributes:
        images: Pages, which may be partly labelled, or crops.
        boxes: For each image, (n, 4) xyxy. A crop has one box that covers it.
        labels: For each image, the n class names.
        background: Images with no objects. May be empty.
        mirror: Whether objects also occur flipped left to right.
    """

    images: list[np.ndarray]
    boxes: list[np.ndarray]
    labels: list[list[str]]
    background: list[np.ndarray]
    mirror: bool

    def examples(self) -> Iterator[Example]:
        """Yield each labelled box, followed by its mirror image if `mirror` is set."""
        for image, boxes, labels in zip(self.images, self.boxes, self.labels, strict=True):
            for box, label in zip(np.asarray(boxes, float), labels, strict=True):
                yield Example(image, box, label)
                if self.mirror:
                    width = image.shape[1]
                    flipped = np.array([width - box[2], box[1], width - box[0], box[3]])
                    yield Example(image[:, ::-1].copy(), flipped, label)


class Peer(Protocol):
    """A detector that the benchmark runs beside partwise."""

    name: str

    def fit(self, training: Training) -> None:
        """Learn from `training`, forgetting any earlier fit."""

    def detect(self, image: np.ndarray) -> Detections:
        """Return a long ranked list for a grey uint8 image, after non-maximum suppression."""
