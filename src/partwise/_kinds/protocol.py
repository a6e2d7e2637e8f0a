"""What `Model` asks of each kind of model. Arguments are already checked."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from partwise._generation.placing import Scene
from partwise._model.examples import Grey, Picture
from partwise._model.hierarchy import Names
from partwise._options import DEFAULT_THRESHOLD, Box
from partwise._results import Classification, Detections
from partwise._search.backend import CPU, Backend
from partwise._search.config import DEFAULT, DetectConfig
from partwise._search.plan import Plan


class Query(NamedTuple):
    """The options of `Model.detect`."""

    threshold: float = DEFAULT_THRESHOLD  # the lowest, if the classes have their own
    scales: tuple[float, float] | None = None
    rotate: float | None = None
    mirror: bool = False
    quarter_turns: bool = False
    config: DetectConfig = DEFAULT
    level: int | None = None  # None for the classes
    backend: Backend = CPU
    # The rest only cut the list, which `cuts` does. A kind may use them to save work.
    region: Box | None = None
    by_label: Mapping[str, float] | None = None  # every label's threshold
    max_count: int | None = None


class Kind(Protocol):
    @property
    def names(self) -> Names:
        """Of each level's parts. The last are the classes."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes' names. Reading them makes no templates."""

    @property
    def sizes(self) -> list[int]:
        """Of the dictionaries."""

    @property
    def sees_color(self) -> bool:
        """Whether `detect` needs a picture's chroma."""

    def detect(self, picture: Picture, query: Query) -> Detections: ...

    def classify(self, images: Sequence[Grey], backend: Backend) -> list[Classification]: ...

    def evidence(self, image: Grey, height: int, number: int) -> NDArray[np.float32]: ...

    def sample(
        self, labels: Sequence[int], shape: tuple[int, int] | None, rng: np.random.Generator
    ) -> Scene: ...

    def passes(self, shape: tuple[int, int]) -> list[tuple[Plan, float]]:
        """The plans that a detection runs, and the cells that each runs on."""
