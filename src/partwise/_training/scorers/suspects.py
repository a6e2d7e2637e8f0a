"""Examples that look wrongly labelled: held out, they score far below their class's others."""

import numpy as np
from numpy.typing import NDArray

from partwise._model.detector import Detector
from partwise._model.validation import Suspect
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.cross_validation import HeldOut
from partwise._training.scorers.mining import Mined, Status

# A class needs this many examples for one to stand out.
FEWEST = 4
# A suspect is this many nats below its class's median, and another class prefers it by as many;
RIVALLED = 3.0
# or else it is this many robust deviations below, and as many nats, with odds against it.
ODD = 4.0
# Where it is not proposed at all, it has these log odds.
UNSEEN = -12.0


def suspects(
    detector: Detector, data: TrainingSet, mined: list[Mined], held: list[HeldOut]
) -> list[tuple[Suspect, ...]]:
    """Of each class, the oddest first."""
    counts = [len(each.exemplars) for each in detector.classes]
    # What each class says of each example of each class, at its best.
    said = [np.full((count, len(counts)), UNSEEN) for count in counts]
    for label, (shape, own, each) in enumerate(zip(detector.classes, mined, held, strict=True)):
        odds = each.odds + shape.calibration.bias
        for owner in np.unique(own.owner[own.example >= 0]).tolist():
            rows = (own.owner == owner) & (own.example >= 0) & (own.status != Status.DOUBTFUL)
            np.maximum.at(said[owner][:, label], own.example[rows], odds[rows])
    names = [each.label for each in detector.classes]
    return [_of_class(label, said[label], data, names) for label in range(len(counts))]


def _of_class(
    label: int, said: NDArray[np.float64], data: TrainingSet, names: list[str]
) -> tuple[Suspect, ...]:
    own, rivals = said[:, label], np.where(np.array(names) == names[label], UNSEEN, said)
    if len(own) < FEWEST:
        return ()
    below = np.median(own) - own
    deviation = max(1.5 * float(np.median(np.abs(below))), 1)
    rivalled = (below > RIVALLED) & (rivals.max(axis=1) > own.clip(-RIVALLED) + RIVALLED)
    odd = (below > ODD * deviation) & (own < 0) & (own > UNSEEN) | (own == UNSEEN) & (
        len(own) <= 30
    ) & (np.sort(own)[1] > 0)
    called = {each.number: each.name for each in data.classes[label] if each.name}
    return tuple(
        Suspect(called[n], names[rivals[n].argmax()] if rivalled[n] else None)
        for n in np.argsort(own, kind="stable").tolist()
        if (rivalled[n] or odd[n]) and n in called
    )
