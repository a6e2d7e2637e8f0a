"""What an angle costs a class, from the angles at which examples stood on their pages."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._model.poses import TURNS
from partwise._model.scorers import PosePrior
from partwise._training.data.examples import Example

# The steps of angle that are upright, at another quarter turn, and askew.
ANGLES = np.array([1, 3, TURNS - 4])
# The angles of all classes count as this many examples of each, and all angles alike as that many.
POOLED = 10
UNSEEN = 12
# The most nats that standing askew costs.
MOST_ASKEW = 2.0


def as_examples_stand(prior: PosePrior, classes: list[list[Example]], label: int) -> PosePrior:
    """Angles cost less that the class's examples have, and then those of the other classes."""
    usual = np.mean([_shares(each) for each in classes], axis=0)
    if usual[0] == 1:  # they may have been stood upright for the purpose
        return prior
    own = len(classes[label]) * _shares(classes[label])
    upright, square, askew = np.log((own + POOLED * usual) / ANGLES + UNSEEN / TURNS).tolist()
    turned = min(max((upright - square) / math.log(TURNS), 0.0), prior.turned)
    return replace(prior, turned=turned, askew=min(max(square - askew, 0.0), MOST_ASKEW))


def _shares(examples: list[Example]) -> NDArray[np.float64]:
    """Upright, at another quarter turn, and askew."""
    steps = np.rint(np.angle([each.turn for each in examples], deg=True) * TURNS / 360)
    return np.bincount((steps != 0) * 1 + (steps % (TURNS // 4) != 0), minlength=3) / len(steps)
