"""The backbone scorer: a pretrained network proposes further boxes, and scores the likely ones.

It sees upright boxes, since it was trained on things at any angle and in any view.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes, clipped, fits_image, ious
from partwise._model.backbone import BackboneHead
from partwise._model.detector import Detector
from partwise._scoring.box_parser import BoxParser
from partwise._scoring.swatches import Planes
from partwise._scoring.tokens import log_odds, pooled_boxes, proposed, regressed
from partwise._search.candidates import Candidates
from partwise._search.config import DEFAULT, BackboneConfig

if TYPE_CHECKING:
    from partwise._backbone.network import Network

Reals = NDArray[np.float64]

# The blend: so much of the other scorers' log odds, within these bounds, and so much of its own.
OTHERS = 0.5
OTHERS_RANGE = -4.0, 6.0
OWN = 0.8
# Its own log odds count as no lower than this, which is also what a box gets that it does not see.
LOWEST = -12.0
# Two boxes are of one object above this IoU.
SAME = 0.55
# It seeks sizes this factor beyond a class's range, since a tilted thing looks smaller.
WIDER = 1.5


class Looks(NamedTuple):
    """Boxes that the backbone has seen."""

    boxes: Boxes
    odds: Reals  # (boxes, heads)
    moved: Boxes  # by the regression of the head that likes each best


def blended(others: Reals, own: Reals) -> Reals:
    # Beyond their bounds, the others still break ties.
    return OTHERS * others.clip(*OTHERS_RANGE) + others / 100 + OWN * own.clip(LOWEST)


def distinct(boxes: Boxes, odds: Reals, most: int) -> NDArray[np.intp]:
    """The best box of each object, best first, up to `most` of them."""
    waiting, kept = np.argsort(-odds, kind="stable"), list[int]()
    while len(waiting) and len(kept) < most:
        kept.append(waiting[0])
        waiting = waiting[1:][ious(boxes[waiting[1:]], boxes[waiting[:1]])[:, 0] <= SAME]
    return np.array(kept, np.intp)


class BackboneScorer:
    """For the classes that have a head on one network."""

    def __init__(
        self, network: "Network", detector: Detector, labels: list[int], config: BackboneConfig
    ) -> None:
        classes, self._config = [detector.classes[n] for n in labels], config
        self._parser = BoxParser(detector, DEFAULT)
        self._labels = np.array(labels)
        self._heads: list[BackboneHead] = [e.backbone_head for e in classes if e.backbone_head]
        self._offset = np.array([each.offset for each in self._heads])
        sizes = np.array([(each.smallest, each.largest) for each in classes])
        self._sizes = sizes * detector.ranges.scales * (1 / WIDER, WIDER)
        self._network = network

    def __call__(self, image: Planes, found: Candidates) -> Candidates:
        own = np.isin(found.label, self._labels)
        rest, found, config = found[~own], found[own], self._config
        head, boxes = np.searchsorted(self._labels, found.label), found.bounds
        with self._network.unthreaded():
            most = config.looks + round(
                config.looks_per_megapixel * np.prod(image.grey.shape) / 1e6
            )
            likely = np.flatnonzero(found.odds > config.gate)
            seen = likely[
                distinct(boxes[likely], found.odds[likely], most + (found.odds > config.sure).sum())
            ]
            ours, theirs = self._looks(image, boxes[seen]), self.proposals(image)
        # A candidate takes the score of the box that was seen on its object, and most of its move.
        said, overlap = np.full(len(found), LOWEST), ious(boxes, ours.boxes)
        if len(rows := np.flatnonzero(overlap.max(axis=1, initial=0) > SAME)):
            said[rows] = ours.odds[overlap[rows].argmax(axis=1), head[rows]]
        liked = ours.odds.argmax(axis=1) == head[seen]
        boxes[seen[liked]] += config.move * (ours.moved - ours.boxes)[liked]
        rescored = replace(found.within(boxes), odds=blended(found.odds, said) + self._offset[head])
        every = Looks(*map(np.concatenate, zip(ours, theirs, strict=True)))
        further = self._further(image.grey, every, found, rescored)
        further = further[fits_image(further.bounds, image.grey.shape)]
        return Candidates.concatenate([rest, rescored, further])

    def proposals(self, image: Planes) -> Looks:
        """The best boxes of its own, regressed and seen again while they are promising."""
        config, shape = self._config, image.grey.shape
        boxes, _, odds = proposed(self._network, image, self._heads, self._sizes)
        boxes, odds = clipped(boxes, shape)[odds > config.gate], odds[odds > config.gate]
        most = config.proposals * max(1, round(np.prod(shape) / 1e6))
        looks = self._looks(image, boxes[distinct(boxes, odds, most)])
        for gate in config.gates:
            best, boxes = looks.odds.max(axis=1), clipped(looks.moved, shape)
            rows = np.flatnonzero((best > gate) & (boxes[:, 2:] > boxes[:, :2] + 1).all(axis=1))
            looks = self._looks(image, boxes[rows[distinct(boxes[rows], best[rows], most)]])
        return looks

    def _looks(self, image: Planes, boxes: Boxes) -> Looks:
        if not len(boxes):
            return Looks(boxes, np.empty((0, len(self._heads))), boxes)
        rings, lines = pooled_boxes(self._network, image, boxes)
        odds = log_odds(self._heads, rings)
        return Looks(
            boxes, odds, regressed([self._heads[n] for n in odds.argmax(axis=1)], boxes, lines)
        )

    def _further(
        self, image: Pyramid, looks: Looks, found: Candidates, rescored: Candidates
    ) -> Candidates:
        """Boxes that it likes for a class, and better than that class's own candidate there."""
        row, head = np.nonzero(looks.odds > self._config.least)
        boxes, label = looks.moved[row], self._labels[head]
        on = (ious(boxes, found.bounds) > SAME) & (label[:, None] == found.label)
        others = np.where(on, found.odds, OTHERS_RANGE[0]).max(axis=1, initial=OTHERS_RANGE[0])
        odds = blended(others, looks.odds[row, head]) + self._offset[head]
        new = np.flatnonzero(
            odds
            > np.where(on, rescored.odds, -np.inf).max(axis=1, initial=-np.inf)
            + self._config.better
        )
        further, rows = self._parser(image, boxes[new], label[new])
        return replace(further.within(boxes[new[rows]]), odds=odds[new[rows]])
