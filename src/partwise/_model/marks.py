"""Detections that a user called right or wrong: as they are given, and as a class keeps them."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array
from partwise._model.cnn import PIXELS
from partwise._model.examples import Reader
from partwise._model.exemplars import Exemplar
from partwise._model.scorers import Score


class Mark(NamedTuple):
    name: str  # for messages
    label: str
    right: bool
    xyxy: tuple[float, ...]  # before it is turned about its centre
    angle: float = 0.0
    mirrored: bool = False


class MarkedImage(NamedTuple):
    name: str  # for messages
    read: Reader
    marks: list[Mark]
    file: Path | None = None


@dataclass(frozen=True, eq=False)
class StoredMark:
    """One mark, and the candidates that the search found on it, if any."""

    right: bool
    image: str  # a digest of its pixels
    place: NDArray[np.float32]  # (4,) its upright box in that image, as xyxy
    exemplar: Exemplar  # in its own frame
    foveated_crop: NDArray[np.uint8]  # (PIXELS, PIXELS) likewise
    features: NDArray[np.int8]  # (candidates, rows * columns * leaves) for the linear head
    sides: NDArray[np.float32]  # (candidates, 2) the height and width of each box
    scores: NDArray[np.float32]  # (candidates, scorers); those that training changes are not read

    def __post_init__(self) -> None:
        require_array("a mark's place", self.place, np.float32, (4,))
        require_array("a mark's crop", self.foveated_crop, np.uint8, (PIXELS, PIXELS))
        require_array("a mark's features", self.features, np.int8, (None, None))
        require_array("a mark's sides", self.sides, np.float32, (len(self.features), 2))
        require_array("a mark's scores", self.scores, np.float32, (len(self.features), len(Score)))
        sides = np.vstack([self.place[2:] - self.place[:2], self.sides])
        require(sides > 0, "a mark's box is empty")
