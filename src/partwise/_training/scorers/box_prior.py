"""Learning the usual size and shape of a class's boxes."""

import numpy as np

from partwise._model.detector import BoxPrior
from partwise._scoring.box_prior import measured
from partwise._training.data.examples import Example

# Added to the examples' deviation in quadrature: the error of a detected box, and then what a
# lone example leaves unknown, which shrinks as examples come.
BOX_ERROR, UNKNOWN = 0.1, 0.2
TRUST = 1.5


def proportions_of(examples: list[Example]) -> BoxPrior:
    seen = measured(np.array([each.sides for each in examples if not each.mirrored]))
    deviation = np.sqrt(seen.var(axis=0) + BOX_ERROR**2 + UNKNOWN**2 / len(seen))
    return BoxPrior(seen.mean(axis=0).astype(np.float32), deviation.astype(np.float32), TRUST)
