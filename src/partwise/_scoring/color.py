"""The colour scorer. It only ever takes away: the right colour is no evidence of the shape."""

from dataclasses import replace
from functools import cache

import numpy as np

from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.scorers import Score
from partwise._scoring.scorer import groups_of
from partwise._scoring.swatches import Planes, Swatch, in_own_image, swatch_of
from partwise._search.candidates import Candidates
from partwise._search.config import DetectConfig

# A mismatch up to this costs nothing. Higher forgives worse JPEGs, and takes orange for red.
SAME_COLOR = 0.25
# Beyond that, the cost in nats is the square of the excess over this,
LEEWAY = 0.07
# up to this, which outweighs any other scorer.
MOST = 40.0
# The different colourings that a class may have. Each is compared with every likely candidate.
MOST_SWATCHES = 16
# Candidates that are sampled together. More save calls, and take more memory.
BATCH = 256


def swatches_of(shape: ClassModel) -> list[Swatch]:
    """One for each colouring among its exemplars and right marks."""
    first, *others = shape.exemplars
    swatches = [swatch_of(first, shape.rigid)]
    for exemplar in (*(each.exemplar for each in shape.marks if each.right), *others):
        if len(swatches) == MOST_SWATCHES:
            break
        seen = in_own_image(exemplar)
        if all(each.mismatch(*seen)[0] > SAME_COLOR / 2 for each in swatches):
            swatches.append(swatch_of(exemplar, shape.rigid))
    return swatches


class ColorScorer:
    """It adds to the log odds that the other scorers gave, since it skips unlikely candidates."""

    def __init__(self, detector: Detector, config: DetectConfig) -> None:
        classes, self._gate = detector.classes, config.color_gate
        self._weight = np.array([each.calibration.color for each in classes])
        self._asked = np.array([each.color for each in classes])
        self._swatches = cache(lambda label: swatches_of(classes[label]))

    def __call__(self, image: Planes, candidates: Candidates) -> Candidates:
        weight = self._weight[candidates.label]
        # Colour that only decides between classes has nothing to say of a grey image.
        weight = weight * (self._asked[candidates.label] | bool(image.chroma))
        likely = np.flatnonzero((weight > 0) & (candidates.odds >= self._gate))
        if not len(likely):
            return candidates
        mismatch = np.zeros(len(candidates))
        for label, own in groups_of(candidates.label[likely]):
            for rows in np.array_split(likely[own], -(-len(own) // BATCH)):
                boxes = candidates.pose[rows], candidates.sides[rows]
                each = [swatch.mismatch(image, *boxes) for swatch in self._swatches(label)]
                mismatch[rows] = np.min(each, axis=0)
        nats = -np.minimum(((mismatch - SAME_COLOR).clip(0) / LEEWAY) ** 2, MOST)
        return replace(candidates.scored(Score.COLOR, nats), odds=candidates.odds + weight * nats)
