"""How unlike its class's examples a box is, in size and in shape."""

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import Boxes
from partwise._model.detector import BoxPrior
from partwise._options import DEFAULT_SCALES

# Of the t distribution. Fewer forgive an odd box sooner.
DEGREES_OF_FREEDOM = 6


def measured(sides: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log size and log aspect of each (height, width)."""
    return np.log(sides) @ np.array([[0.5, 1], [0.5, -1]])


def oddness(
    proportions: BoxPrior, xyxy: Boxes, scales: tuple[float, float] = DEFAULT_SCALES
) -> NDArray[np.float64]:
    """What each box takes off the log odds; nothing, for the most usual one.

    A search beyond the default scales says that such sizes are expected, so they cost no more.
    """
    errors = measured(xyxy[:, :1:-1] - xyxy[:, 1::-1]) - proportions.mean
    errors[:, 0] -= errors[:, 0].clip(*np.sort(np.log(np.divide(scales, DEFAULT_SCALES))))
    squares = (errors / proportions.deviation) ** 2
    nats = (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squares / DEGREES_OF_FREEDOM)
    return proportions.trust * nats.sum(axis=1)
