"""Learning the usual size and shape of a class's boxes."""

import numpy as np

from partwise._inference.proportions import measured
from partwise._learning.examples import Example
from partwise._model.detector import Proportions

# Added to the examples' deviation in quadrature: the error of a detected box, and then what a
# lone example leaves unknown, which shrinks as examples come.
BOX_ERROR, UNKNOWN = 0.1, 0.2
TRUST = 1.5


def proportions_of(examples: list[Example]) -> Proportions:
    seen = measured(np.array([each.sides for each in examples if not each.mirrored]))
    deviation = np.sqrt(seen.var(axis=0) + BOX_ERROR**2 + UNKNOWN**2 / len(seen))
    return Proportions(seen.mean(axis=0).astype(np.float32), deviation.astype(np.float32), TRUST)
