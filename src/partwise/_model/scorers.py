"""A class's scorers and their calibration, as data.

The log odds that a candidate is an instance are a weighted sum of its scores:

    odds = bias + sum over scorers of weight * score

A class with a CNN then has `before_cnn` times all of that but the pose prior and colour, which
it does not see, and `cnn` times the CNN's log odds.
"""

import enum
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._model.checks import require, require_array

# The rows of `LinearHead.weights`.
SCORE = slice(0, 1)
REGRESSION = slice(1, 5)
MAX_BINS = 16
# No weight or cost is above this, so that the log odds cannot overflow.
MAX_WEIGHT = 1e6


class Score(enum.IntEnum):
    """The columns of a candidate's scores. `Calibration` has a weight of each name."""

    PROPOSAL = 0
    OUTLINE = 1
    LINEAR = 2
    BOX_PRIOR = 3
    TRUNCATION = 4
    POSE_PRIOR = 5
    COLOR = 6
    INK = 7


@dataclass(frozen=True)
class Calibration:
    bias: float = 0.0
    proposal: float = 0.0
    outline: float = 0.0
    linear: float = 0.0
    box_prior: float = 0.0
    truncation: float = 0.0
    pose_prior: float = 1.0
    cnn: float = 0.0  # under 1, the CNN also moves a box only this share of the way
    before_cnn: float = 1.0
    color: float = 0.0
    ink: float = 0.0

    def __post_init__(self) -> None:
        require(math.isfinite(self.bias), f"a calibration's bias is {self.bias}")
        _require_costs("a calibration's weight", *self.weights, self.cnn, self.before_cnn)
        require(self.before_cnn > 0, "a CNN leaves no weight to the other scorers")

    @property
    def weights(self) -> tuple[float, ...]:
        """In the order of `Score`."""
        return (
            self.proposal,
            self.outline,
            self.linear,
            self.box_prior,
            self.truncation,
            self.pose_prior,
            self.color,
            self.ink,
        )


@dataclass(frozen=True)
class OutlineFit:
    """The log odds of an exemplar's outline, once it is fitted to the image."""

    perfect: float  # those of a perfect fit
    missing: float  # taken off for the whole outline finding no edge
    stray: float  # for other edges in its box, as long as the outline
    bending: float  # for a unit of the bend's energy
    faint: float  # a fit with less contrast, in grey levels, may be the paper's grain

    def __post_init__(self) -> None:
        _require_costs("a weight of the outline fit", *vars(self).values())
        require(self.faint > 0, "the outline fit's least contrast is not positive")


@dataclass(frozen=True, eq=False)
class LinearHead:
    """Linear functions of the leaves' evidence, rectified and max-pooled in a grid over a box.

    The first is the score. The other four regress the box: they move its centre (y, x) in units
    of its sides, and scale its (height, width) by their exponentials.

    An object may be partly covered. So of all the strips across the grid's longer side, the one
    that falls furthest short of `typical` gets back a share of its shortfall, which is the
    `occlusion_compensation`.
    """

    context: float  # the grid reaches this share of the box's sides beyond it
    weights: NDArray[np.float32]  # (5, rows, columns, leaves)
    bias: NDArray[np.float32]  # (5,)
    typical: NDArray[np.int8]  # (rows, columns, leaves) a mean match, for bins outside the image
    occlusion_compensation: float = 0.0

    def __post_init__(self) -> None:
        require_array("weights", self.weights, np.float32, (5, None, None, None))
        require_array("bias", self.bias, np.float32, (5,))
        require_array("typical", self.typical, np.int8, self.weights.shape[1:])
        require(self.weights.size > 0, "a linear head has no weights")
        require(max(self.typical.shape[:2]) <= MAX_BINS, f"a grid is over {MAX_BINS} bins long")
        for name in ("context", "occlusion_compensation"):
            require(0 <= (share := getattr(self, name)) <= 1, f"{name} {share} is not from 0 to 1")

    @property
    def strip(self) -> int:
        """The width of a strip, in bins: about a third of the longer side."""
        return (max(self.typical.shape[:2]) + 2) // 3


@dataclass(frozen=True, eq=False)
class BoxPrior:
    """What a class's boxes are like: the log of their size, and of their height over their width.

    Each has a Student's t distribution, whose long tails let a good match outweigh an odd box.
    """

    mean: NDArray[np.float32]  # (2,)
    deviation: NDArray[np.float32]  # (2,)

    def __post_init__(self) -> None:
        require_array("mean", self.mean, np.float32, (2,))
        require_array("deviation", self.deviation, np.float32, (2,))
        require(self.deviation > 0, "a deviation of a box prior is not positive")


@dataclass(frozen=True)
class PosePrior:
    """What a pose costs, in nats."""

    half_turn: float  # a smaller angle costs its share of this
    mirrored: float
    turned: float  # for not standing upright, times the log of the number of angles searched
    beyond_angles: float  # for the square of how far it lies beyond the range, in leeways
    beyond_sizes: float  # likewise
    askew: float = 0.0  # for standing at no quarter turn

    def __post_init__(self) -> None:
        _require_costs("a cost of a pose", *vars(self).values())


def _require_costs(name: str, *values: float) -> None:
    if bad := [each for each in values if not 0 <= each <= MAX_WEIGHT]:
        raise PartwiseError(f"{name} is {bad[0]}, which is out of range")
