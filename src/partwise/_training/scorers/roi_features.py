"""What warped examples teach a linear head: where the true box is, and what a match looks like."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, leaf_evidence
from partwise._geometry.boxes import ious
from partwise._model.detector import CORRECTIONS
from partwise._model.detector import LinearHead
from partwise._model.resolution import Resolution
from partwise._scoring.linear import CellBoxes, Features, Sight, corrected, pooled
from partwise._training.data.augmentation import Augmenter
from partwise._training.data.examples import Example
from partwise._training.scorers.regression import ridge

# Bins in a linear head's grid. More see finer detail, tolerate less, and cost more.
BINS = 40
# The share of a box's sides that the grid takes in around it, where that is known.
CONTEXT = 0.2
# The weight of a proposal's strength beside the linear head's own score, before calibration.
TRUST = 2.5
# How far a proposal's box is from the truth: the deviation of its centre and of its log sides.
SHIFT, STRETCH = 0.13, 0.18
# Boxes a view, for learning corrections and for learning scores.
JITTERS, SCORED = 12, 3
CORRECTION_DECAY = 0.3
# A corrected box is a match above the first IoU, and misplaced below the second.
MATCH, MISPLACED = 0.6, 0.35


class Stage(NamedTuple):
    leaves: NDArray[np.int8]
    box: CellBoxes  # (1, 4)
    fold: int

    def sight(self, count: int) -> Sight:
        height, width, _ = self.leaves.shape
        bounds = (-math.inf, math.inf, -math.inf, math.inf)
        return Sight(self.leaves, bounds, np.tile([0, height, 0, width], (count, 1)))


class Drill(NamedTuple):
    features: Features
    match: NDArray[np.bool_]
    fold: NDArray[np.intp]


def stage_views(
    filters: Filters,
    augmenter: Augmenter,
    examples: list[Example],
    resolution: Resolution,
    count: int,
    rng: np.random.Generator,
) -> list[Stage]:
    stages = []
    for i in np.resize(rng.permutation(len(examples)), count):
        view = augmenter.sample(examples[i], resolution, rng)
        leaves = leaf_evidence(filters, view.pyramid(), view.window).copy()
        stages.append(Stage(leaves, view.box[None], examples[i].fold))
    return stages


def learn_corrections(
    examples: list[Example], stages: list[Stage], rng: np.random.Generator
) -> LinearHead:
    """A linear head that corrects boxes, and does not yet score them."""
    aspect = np.median([each.sides[0] / each.sides[1] for each in examples])
    rows = int(np.clip(round(math.sqrt(BINS * aspect)), 3, BINS // 3))
    shape = (rows, round(BINS / rows), stages[0].leaves.shape[2])
    # Around a photograph's crop there is only what we put there.
    known = np.mean([each.opacity is None or each.tones.plain for each in examples]) >= 0.5
    weights, bias = np.zeros((5, *shape), np.float32), np.zeros(5, np.float32)
    linear_head = LinearHead(CONTEXT * float(known), TRUST, weights, bias, np.zeros(shape, np.int8))

    boxes = [_jittered(stage.box, JITTERS, 1, rng) for stage in stages]
    features = np.concatenate(
        [pooled(linear_head, s.sight(JITTERS), box) for s, box in zip(stages, boxes, strict=True)]
    )
    true, seen = np.repeat([stage.box[0] for stage in stages], JITTERS, 0), np.concatenate(boxes)
    moves = (true[:, :2] - seen[:, :2]) / seen[:, 2:], np.log(true[:, 2:] / seen[:, 2:])
    fits = [ridge(features, target, CORRECTION_DECAY) for target in np.hstack(moves).T]
    weights[CORRECTIONS] = [fitted.reshape(shape) for fitted, _ in fits]
    bias[CORRECTIONS] = [constant for _, constant in fits]

    features, match, _ = drill(linear_head, stages[:60], rng)
    # A bin outside the image counts as a usual match. The proposal's strength has paid for it.
    unseen = features[match].mean(axis=0)
    return replace(linear_head, unseen=np.rint(unseen).astype(np.int8).reshape(shape))


def drill(linear_head: LinearHead, stages: list[Stage], rng: np.random.Generator) -> Drill:
    """Features of boxes that end on an example, and of boxes that end beside it."""
    drills = []
    for stage in stages:
        near, far = (_jittered(stage.box, SCORED, amount, rng) for amount in (1, 3.5))
        boxes = corrected(linear_head, stage.sight(2 * SCORED), np.vstack([near, far]))
        boxes = np.vstack([stage.box, boxes])
        overlap = ious(_corners(boxes), _corners(stage.box))[:, 0]
        match = (overlap > MATCH) & (np.arange(len(boxes)) <= SCORED)
        used = match | (overlap < MISPLACED)
        features = pooled(linear_head, stage.sight(used.sum()), boxes[used])
        drills.append(Drill(features, match[used], np.full(used.sum(), stage.fold)))
    return joined(drills)


def joined(drills: list[Drill]) -> Drill:
    return Drill(*map(np.concatenate, zip(*drills, strict=True)))


def _jittered(box: CellBoxes, count: int, amount: float, rng: np.random.Generator) -> CellBoxes:
    centre, sides = box[:, :2], box[:, 2:]
    # The lattice places a thin shape no better than a wide one.
    shift = rng.normal(0, SHIFT * amount, (count, 2)) * np.maximum(sides, 3)
    stretch = rng.normal(0, STRETCH * math.sqrt(amount), (count, 2))
    return np.hstack([centre + shift, sides * np.exp(stretch)])


def _corners(boxes: CellBoxes) -> NDArray[np.float64]:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
