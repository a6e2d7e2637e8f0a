"""A pose and a parse for a box that the parts did not propose themselves."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes, centres_of, extents, sides_of
from partwise._geometry.pose import Pose, turn_of
from partwise._model.detector import Detector
from partwise._model.poses import TURNS
from partwise._model.templates import TemplateSet
from partwise._scoring.linear import LinearScorer
from partwise._scoring.scorer import FeaturePyramid
from partwise._search.candidates import Candidates
from partwise._search.config import DetectConfig

# The strength that a proposal threshold falls by, to pass everything.
UNCONDITIONAL = 50
# The poses that a backbone's box is parsed at: those that fit its proportions best.
POSES = 6


class BoxParser:
    def __init__(self, detector: Detector, config: DetectConfig) -> None:
        templates, self._detector = detector.templates, detector
        lowered = templates.threshold - np.float32(UNCONDITIONAL) / templates.gain
        every = TemplateSet(detector.hierarchy, replace(templates, threshold=lowered))
        lenient = replace(detector, template_set=every)
        self._linear = LinearScorer(lenient, config)

    def __call__(
        self, image: Pyramid, boxes: Boxes, label: NDArray[np.intp]
    ) -> tuple[Candidates, NDArray[np.intp]]:
        """The best parse in each box, at any pose; and the boxes that have one."""
        ranges, found, rows = self._detector.ranges, [Candidates.empty()], []
        poses = np.array(list(product(ranges.turns, range(1 + ranges.mirror))))
        angle = poses[:, 0] * 360 / TURNS
        for n, shape in enumerate(self._detector.classes[each] for each in label):
            usual = np.exp(shape.box_prior.mean[1] * np.array([0.5, -0.5], float))
            ratios = sides_of(boxes[[n]]) / extents(usual, angle, shape.roundness)
            pose = Pose.of(centres_of(boxes[[n] * len(poses)]), turn_of(angle), poses[:, 1])
            tried = Candidates.of(pose, np.sqrt(ratios.prod(axis=1))[:, None] * usual, label[n])
            tried = tried[np.argsort(np.ptp(np.log(ratios), axis=1), kind="stable")[:POSES]]
            own = self._linear(FeaturePyramid(image), tried)
            if len(own):
                best = (own.scores @ shape.calibration.weights).argmax()
                found.append(own[[best]].rounded(np.array([shape.roundness])).compacted())
                rows.append(n)
        return Candidates.concatenate(found), np.array(rows, np.intp)
