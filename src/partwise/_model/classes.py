"""One class of a learned model: its exemplars, its marks, its scorers and their calibration."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from partwise._model.backbone import BackboneHead
from partwise._model.checks import require
from partwise._model.cnn import CnnHead
from partwise._model.discovery import Census
from partwise._model.exemplars import Exemplar
from partwise._model.ink import InkFit
from partwise._model.marks import StoredMark
from partwise._model.poses import Ranges
from partwise._model.resolution import COARSEST_PYRAMID_LEVEL, FINEST_PYRAMID_LEVEL, Resolution
from partwise._model.scorers import BoxPrior, Calibration, LinearHead, OutlineFit, PosePrior
from partwise._model.validation import Validation

# The range of sizes, in pixels, that a class may have.
MIN_SIZE = 1.0
MAX_SIZE = 1e5
MAX_ROUNDNESS = 0.9


@dataclass(frozen=True, eq=False)
class ClassModel:
    """Sizes are in pixels, and are the geometric mean of a box's sides.

    A *rigid* class is proposed by posed templates of its exemplars, and placed by their ink.
    A *deformable* one is proposed by trained templates, and placed by box regression.
    """

    label: str
    rigid: bool
    photographic: bool  # whether its examples are photographs, and not drawings on plain paper
    smallest: float
    median: float
    largest: float
    pyramid_level: int  # of its posed templates, at its examples' usual size
    exemplars: tuple[Exemplar, ...]
    outline: OutlineFit
    box_prior: BoxPrior
    pose_prior: PosePrior
    calibration: Calibration
    linear_head: LinearHead | None = None
    cnn_head: CnnHead | None = None
    marks: tuple[StoredMark, ...] = ()
    census: Census | None = None  # if it was discovered
    ink: InkFit | None = None  # if it is rigid, and not from a file of version 1
    color: bool = False  # whether the user made colour part of its identity
    ranges: Ranges | None = None  # if they are narrower than its model's
    threshold: float | None = None  # the least confidence, if it has a default of its own
    dpi: float | None = None  # of its examples, if their files state one
    dpi_is_sure: bool = False  # whether drawn pages state that, and not crops or photographs
    roundness: float = 0.0  # of its shape in its box: 0 fills the corners, and 0.5 is an ellipse
    backbone_head: BackboneHead | None = None
    validation: Validation | None = None  # if it had enough examples to hold some out

    def __post_init__(self) -> None:
        require(isinstance(self.label, str), f"label {self.label!r} is not text")
        name = f"class {self.label!r}"
        require(len(self.exemplars) > 0, f"{name} has no examples")
        require(
            FINEST_PYRAMID_LEVEL <= self.pyramid_level <= COARSEST_PYRAMID_LEVEL,
            f"pyramid level {self.pyramid_level} is out of range",
        )
        require(
            MIN_SIZE <= self.smallest <= self.median <= self.largest <= MAX_SIZE,
            f"the sizes of {name} are out of order or range",
        )
        require(self.rigid or self.linear_head is not None, f"deformable {name} has no linear head")
        require(not (self.rigid and self.backbone_head), f"rigid {name} has a backbone")
        require(self.rigid or self.ink is None, f"deformable {name} has an ink fit")
        known = all(0 <= n < len(self.sought) for n in (self.ink.styles if self.ink else ()))
        require(known, f"a style of {name} is an unknown example")
        require(0 <= (self.threshold or 0) <= 1, f"the threshold of {name} is not from 0 to 1")
        require(self.dpi is None or 0 < self.dpi < math.inf, f"{name} has {self.dpi} dpi")
        require(0 <= self.roundness <= MAX_ROUNDNESS, f"{name} has a roundness of {self.roundness}")
        depth = self.linear_head.typical.size if self.linear_head else None
        fitting = all(each.features.shape[1] == depth for each in self.marks if len(each.features))
        require(fitting, f"a mark of {name} is for another linear head")

    @property
    def resolution(self) -> Resolution:
        return Resolution(self.median, self.photographic)

    @property
    def is_trained(self) -> bool:
        """Whether it has scorers that are trained, or needs them."""
        return not self.rigid or self.calibration.linear > 0

    @property
    def is_tempered(self) -> bool:
        """Whether its log odds are the ink scorer's alone, and so get a long tail below even."""
        return bool(self.ink) and not self.is_trained

    @cached_property
    def sought(self) -> tuple[Exemplar, ...]:
        """What a template or a style may be made from: its exemplars, and then its marks'."""
        return (*self.exemplars, *(each.exemplar for each in self.marks))

    @cached_property
    def length(self) -> float:
        return length_of(self.exemplars)

    @property
    def head(self) -> LinearHead:
        """The linear head of a class that is known to have one."""
        assert self.linear_head is not None
        return self.linear_head


def length_of(exemplars: Sequence[Exemplar]) -> float:
    """The usual longer side, in pixels."""
    lengths = sorted(float(each.trimmed.full_sides.max()) for each in exemplars)
    return lengths[len(lengths) // 2]
