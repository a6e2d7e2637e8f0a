"""What `Model.detect`, `Model.classify` and `Model.explain` return."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._errors import PartwiseError
from partwise._geometry.boxes import clipped
from partwise._optional import imported
from partwise._search.candidates import Candidates
from partwise._search.parses import Forest, LaterForest, Parse


@dataclass(frozen=True, eq=False)
class Detection:
    """One instance.

    Attributes:
        label: Its class.
        xyxy: Its upright box in the image's pixels, as left, top, right, bottom: the least that
            holds `corners`, clipped to the image.
        confidence: From 0 to 1.
        angle: Degrees counter-clockwise from the examples.
        scale: Its size over that of its class's median example.
        mirrored: Whether it is a mirror image of the examples, flipped before it was turned.
        corners: Its rotated box, as four (x, y), clockwise from what is the top left when upright.
    """

    label: str
    xyxy: tuple[float, float, float, float]
    confidence: float
    angle: float
    scale: float
    mirrored: bool
    corners: tuple[tuple[float, float], ...]
    _root: tuple[Forest | LaterForest, int] | None = field(default=None, repr=False)

    @property
    def parse(self) -> Parse:
        """Which part is where. A `Detection` that you made yourself, for a mark, has none."""
        if self._root is None:
            raise PartwiseError("this detection was not found by a model, so it has no parse")
        forest, root = self._root
        return forest.made.tree(root, self.label)


@dataclass(frozen=True, eq=False)
class Detections:
    """The instances in one image, best first: each field of `Detection`, for all of them.

    It has a length, can be iterated, and gives a `Detection` by index. A slice, a mask or a list of
    indices gives `Detections` again.
    """

    labels: list[str]
    xyxy: NDArray[np.float64]
    confidence: NDArray[np.float64]
    angle: NDArray[np.float64]
    scale: NDArray[np.float64]
    mirrored: NDArray[np.bool_]
    corners: NDArray[np.float64]
    _roots: list[tuple[Forest | LaterForest, int]] = field(repr=False)
    _class_numbers: NDArray[np.integer] = field(repr=False)

    def __len__(self) -> int:
        return len(self.labels)

    @overload
    def __getitem__(self, index: int | np.integer) -> Detection: ...

    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> "Detections": ...

    def __getitem__(self, index: Any) -> "Detection | Detections":
        if isinstance(index, slice) or np.ndim(index):
            return self._only(index)
        return Detection(
            label=self.labels[index],
            xyxy=tuple(self.xyxy[index].tolist()),
            confidence=float(self.confidence[index]),
            angle=float(self.angle[index]),
            scale=float(self.scale[index]),
            mirrored=bool(self.mirrored[index]),
            corners=tuple(map(tuple, self.corners[index].tolist())),
            _root=self._roots[index],
        )

    def __iter__(self) -> Iterator[Detection]:
        return map(self.__getitem__, range(len(self)))

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame`, with a row for each detection.

        Its columns are `label`, `confidence`, `left`, `top`, `right`, `bottom`, `angle`, `scale`
        and `mirrored`.
        """
        pandas = imported("pandas", "to_pandas")
        columns = {"label": pandas.Series(self.labels, dtype=str), "confidence": self.confidence}
        columns |= dict(zip(("left", "top", "right", "bottom"), self.xyxy.T, strict=True))
        return pandas.DataFrame(columns | self._pose())

    def to_supervision(self) -> Any:
        """A `supervision.Detections`, whose `class_id` is the label's place in `Model.labels`.

        Its `data` has `class_name`, `angle`, `scale` and `mirrored`, and `corners` as `xyxyxyxy`.
        """
        data = {"class_name": np.array(self.labels, str), "xyxyxyxy": self.corners.copy()}
        return imported("supervision", "to_supervision").Detections(
            xyxy=self.xyxy.copy(),
            confidence=self.confidence.copy(),
            class_id=self._class_numbers.astype(int),
            data=data | self._pose(),
        )

    def _only(self, index: Any) -> "Detections":
        if not isinstance(index, slice):
            # NumPy would take a tuple for several axes, and an empty list for floats.
            index = np.asarray(index, None if len(index) else int)
        rows = np.arange(len(self))[index]
        columns: list[Any] = [
            [column[n] for n in rows] if isinstance(column, list) else column[rows]
            for column in vars(self).values()
        ]
        return Detections(*columns)

    def _pose(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name).copy() for name in ("angle", "scale", "mirrored")}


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


@dataclass(frozen=True, eq=False)
class Explanation:
    """How a match's ink compares with its class's nearest example's. A photograph's is its edges.

    Attributes:
        picture: The match in three colours, with a legend. What did not count is pale grey.
        matched: The share of the example's ink that the match has.
        missing: The share that it lacks; the two add up to 1.
        extra: The ink that it has besides, as a share of the example's. It may exceed 1.
    """

    picture: Image.Image = field(repr=False)
    matched: float
    missing: float
    extra: float


def detections(
    found: Candidates,
    names: Sequence[str],
    scale: NDArray[np.float64],
    shape: tuple[int, ...],
    threshold: float,
) -> Detections:
    """Those of `found`, which come best first, that reach the threshold."""
    confidence = np.exp(-np.logaddexp(0, -found.odds))
    count = np.count_nonzero(confidence >= threshold)
    found = found[:count]
    corners = found.corners
    return Detections(
        labels=[names[each] for each in found.label],
        xyxy=clipped(found.bounds, shape),
        confidence=confidence[:count],
        angle=found.pose.angle,
        scale=scale[:count],
        mirrored=found.pose.mirrored,
        corners=corners,
        _roots=list(zip(found.forest, found.root.tolist(), strict=True)),
        _class_numbers=found.label,
    )
