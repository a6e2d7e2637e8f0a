"""What `Model.detect` and `Model.classify` return."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from partwise._inference.detect import Found, clipped
from partwise._inference.parses import Forest, Parse


@dataclass(frozen=True, eq=False)
class Detection:
    """One instance.

    Attributes:
        label: Its class.
        xyxy: Its box in the image's pixels, as left, top, right, bottom.
        confidence: From 0 to 1.
        angle: Degrees counter-clockwise from the examples.
        scale: Its size over that of its class's median example.
    """

    label: str
    xyxy: tuple[float, float, float, float]
    confidence: float
    angle: float
    scale: float
    _root: tuple[Forest, int] = field(repr=False)

    @property
    def parse(self) -> Parse:
        """Which part is where."""
        forest, root = self._root
        return forest.tree(root, self.label)


@dataclass(frozen=True, eq=False)
class Detections:
    """The instances in one image, best first: each field of `Detection`, for all of them.

    It has a length, can be iterated, and gives a `Detection` by index.
    """

    labels: list[str]
    xyxy: NDArray[np.float64]
    confidence: NDArray[np.float64]
    angle: NDArray[np.float64]
    scale: NDArray[np.float64]
    _roots: list[tuple[Forest, int]] = field(repr=False)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> Detection:
        confidence, angle, scale = (
            float(column[index]) for column in (self.confidence, self.angle, self.scale)
        )
        box = tuple(self.xyxy[index].tolist())
        return Detection(self.labels[index], box, confidence, angle, scale, self._roots[index])

    def __iter__(self) -> Iterator[Detection]:
        return map(self.__getitem__, range(len(self)))


@dataclass(frozen=True, eq=False)
class Classification:
    """The one object in an image.

    Attributes:
        label: Its class.
        confidence: From 0 to 1, supposing that it is of one of the model's classes.
    """

    label: str
    confidence: float
    _forest: Callable[[], Forest] = field(repr=False)

    @property
    def parse(self) -> Parse:
        """Which part is where."""
        return self._forest().tree(0, self.label)


def detections(
    found: Found,
    names: Sequence[str],
    scale: NDArray[np.float64],
    shape: tuple[int, ...],
    threshold: float,
) -> Detections:
    """Those of `found`, which come best first, that reach the threshold."""
    confidence = np.exp(-np.logaddexp(0, -found.odds))
    count = np.count_nonzero(confidence >= threshold)
    return Detections(
        labels=[names[each] for each in found.label[:count]],
        xyxy=clipped(found.xyxy[:count], shape),
        confidence=confidence[:count],
        angle=np.zeros(count),
        scale=scale[:count],
        _roots=found.roots[:count],
    )
