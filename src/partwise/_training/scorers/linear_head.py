"""Training a linear head on RoI features: its box regression, and then its score."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, leaf_evidence
from partwise._geometry.boxes import boxes_about, ious
from partwise._model.classes import ClassModel
from partwise._model.scorers import REGRESSION, SCORE, LinearHead
from partwise._scoring.roi_pooling import CellBoxes, Features, RoiMaps, pooled, regressed, score
from partwise._table import Table
from partwise._training.data.augmentation import Augmenter
from partwise._training.data.examples import Example
from partwise._training.scorers.config import HeadConfig
from partwise._training.scorers.regression import logistic, ridge

# Jittered boxes on each sample, for learning the regression.
REGRESSED = 12
# Likewise for learning the score: so many near the true box, and as many far from it.
SCORED = 3
# The far ones stray this many times as far as a proposal does.
FAR = 3.5
# A regressed box is a match above this IoU,
MATCH = 0.6
# and misplaced below this.
MISPLACED = 0.35
# The samples that a head's typical match is the mean of.
TYPICAL = 60
# The strongest mistakes, whose mean score occlusion compensation must leave as it is.
STRONGEST = 30


class SampleMaps(NamedTuple):
    """An augmented sample's leaf maps."""

    leaves: NDArray[np.int8]
    box: CellBoxes  # (1, 4)
    fold: int

    def for_boxes(self, count: int) -> RoiMaps:
        return RoiMaps.whole(self.leaves, count)


@dataclass(frozen=True, eq=False)
class RoiBatch(Table):
    features: Features
    match: NDArray[np.bool_]
    fold: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Sampler:
    """Makes RoI features of one class from augmented samples."""

    filters: Filters
    augmenter: Augmenter
    config: HeadConfig
    rng: np.random.Generator

    def samples(self, shape: ClassModel, examples: list[Example], count: int) -> list[SampleMaps]:
        made, amount = [], self._amount(shape)
        for i in np.resize(self.rng.permutation(len(examples)), count):
            sample = self.augmenter.sample(examples[i], shape.resolution, self.rng, amount=amount)
            leaves = leaf_evidence(self.filters, sample.pyramid(), sample.window).copy()
            made.append(SampleMaps(leaves, sample.box[None], examples[i].fold))
        return made

    def batch(self, shape: ClassModel, samples: list[SampleMaps]) -> RoiBatch:
        """Of boxes that end on an example, and of boxes that end beside it."""
        batches = []
        for sample in samples:
            near, far = (self._jittered(sample.box, SCORED, n) for n in (self._amount(shape), FAR))
            boxes = np.vstack([near, far])
            if not shape.rigid:
                boxes = regressed(shape.head, sample.for_boxes(len(boxes)), boxes)
            boxes = np.vstack([sample.box, boxes])
            xyxy = boxes_about(boxes[:, :2] @ (1j, 1), boxes[:, 2:])
            overlap = ious(xyxy, xyxy[:1])[:, 0]
            match = (overlap > MATCH) & (np.arange(len(boxes)) <= SCORED)
            used = match | (overlap < MISPLACED)
            features = pooled(shape.head, sample.for_boxes(used.sum()), boxes[used])
            batches.append(RoiBatch(features, match[used], np.full(used.sum(), sample.fold)))
        return RoiBatch.concatenate(batches)

    def started(self, shape: ClassModel, samples: list[SampleMaps]) -> ClassModel:
        """With its blank head's typical match, and with its box regression if it is deformable."""
        if not shape.rigid:
            shape = replace(shape, linear_head=self._with_regression(shape.head, samples))
        batch = self.batch(shape, samples[:TYPICAL])
        typical = np.rint(batch.features[batch.match].mean(axis=0)).astype(np.int8)
        head = replace(shape.head, typical=typical.reshape(shape.head.typical.shape))
        return replace(shape, linear_head=head)

    def _with_regression(self, head: LinearHead, samples: list[SampleMaps]) -> LinearHead:
        boxes = [self._jittered(each.box, REGRESSED, 1) for each in samples]
        pairs = zip(samples, boxes, strict=True)
        features = np.concatenate([pooled(head, s.for_boxes(REGRESSED), box) for s, box in pairs])
        true, seen = np.repeat([s.box[0] for s in samples], REGRESSED, 0), np.concatenate(boxes)
        moves = (true[:, :2] - seen[:, :2]) / seen[:, 2:], np.log(true[:, 2:] / seen[:, 2:])
        fits = [ridge(features, each, self.config.regression_decay) for each in np.hstack(moves).T]
        weights, bias = head.weights.copy(), head.bias.copy()
        weights[REGRESSION] = [fitted.reshape(head.typical.shape) for fitted, _ in fits]
        bias[REGRESSION] = [constant for _, constant in fits]
        return replace(head, weights=weights, bias=bias)

    def _amount(self, shape: ClassModel) -> float:
        return self.augmenter.config.rigid if shape.rigid else 1

    def _jittered(self, box: CellBoxes, count: int, amount: float) -> CellBoxes:
        centre, sides, config = box[:, :2], box[:, 2:], self.config
        # The lattice places a thin shape no better than a wide one.
        shift = self.rng.normal(0, config.shift * amount, (count, 2)) * np.maximum(sides, 3)
        stretch = self.rng.normal(0, config.stretch * math.sqrt(amount), (count, 2))
        return np.hstack([centre + shift, sides * np.exp(stretch)])


def blank_head(shape: ClassModel, leaves: int, config: HeadConfig) -> LinearHead:
    """One that scores nothing and moves no box. It has the grid of the class's own, if any."""
    aspect = np.median([each.sides[0] / each.sides[1] for each in shape.exemplars])
    rows = int(np.clip(round(math.sqrt(config.bins * aspect)), 3, config.bins // 3))
    # Around a photograph's crop there is only what augmentation puts there.
    known = np.mean([each.opacity is None or each.plain for each in shape.exemplars]) >= 0.5
    grid, context = (rows, round(config.bins / rows), leaves), config.context * float(known)
    if shape.linear_head:
        grid, context = shape.head.typical.shape, shape.head.context
    weights, bias = np.zeros((5, *grid), np.float32), np.zeros(5, np.float32)
    compensation = config.occlusion_compensation * shape.photographic
    return LinearHead(context, weights, bias, np.zeros(grid, np.int8), compensation)


def is_blank(head: LinearHead) -> bool:
    return not head.weights.any()


def changed(
    head: LinearHead, weights: NDArray[np.floating] | float = 0, bias: float = 0, kept: float = 1
) -> LinearHead:
    """With `kept` times its score, plus these weights and this bias."""
    head = replace(head, weights=head.weights.copy(), bias=head.bias.copy())
    added = np.broadcast_to(weights, head.typical.size).reshape(head.typical.shape)
    head.weights[SCORE] = kept * head.weights[SCORE] + added
    head.bias[SCORE] = kept * head.bias[SCORE] + bias
    return head


def with_score(
    head: LinearHead, batch: RoiBatch, wrong: Features, marked: Features, config: HeadConfig
) -> LinearHead:
    """A logistic regression, whose prior is the score that the head has so far.

    `wrong` are mined negatives, and `marked` those of wrong marks.
    """
    features = np.concatenate([batch.features, wrong, marked])
    group = np.concatenate(
        [np.where(batch.match, 0, 1), np.repeat([1, 2], [len(wrong), len(marked)])]
    )
    importance = np.take([1, 1, config.wrong_marks], group) / np.bincount(group)[group]
    plain = replace(head, occlusion_compensation=0)
    offset = score(plain, features).astype(float)
    usual = offset @ importance / importance.sum()
    weights, bias = logistic(features, group == 0, importance, config.decay, offset - usual)
    head = changed(head, weights, bias - usual)
    if head.occlusion_compensation and len(wrong):
        # Mistakes are compensated too. The strongest are put back where the fit had them.
        compensated = score(head, wrong)
        gained = compensated - score(replace(head, occlusion_compensation=0), wrong)
        head = changed(
            head, bias=-gained[np.argsort(-compensated, kind="stable")[:STRONGEST]].mean()
        )
    return head
