"""The ranking loss between one class's parses on a mosaic.

With s a parse's strength over its class's temperature, each sample of the class costs

    log(1 + sum over negatives of sigmoid(s_negative - s_sample) / rank_offset)
    - localisation_weight * log(share of exp(s) that well placed parses have, of all on the sample)

where s_sample is that of its best well placed parse. The first term is the log of a smooth rank. It
is bounded in each negative, so an unlabelled instance does limited harm. The second is needed since
the search keeps only a class's strongest template at each peak, which must have a good box.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._geometry.boxes import Boxes, ious
from partwise._model.templates import Templates
from partwise._search.bottom_up import Evidence
from partwise._search.dense import LEAST_VISIBLE, locate, select
from partwise._search.plan import Plan
from partwise._search.top_down import top_down
from partwise._training.templates.config import JointConfig
from partwise._training.templates.mosaics import Mosaic

PLACED_IOU = 0.6  # with its sample's box, above which a parse is a positive
MISPLACED_IOU = 0.5  # below which it is badly localised; between the two it is ignored
STRAY_IOU = 0.2  # below which it is ignored again, since it may be on a neighbour
NEGATIVE_IOU = 0.3  # with every box of its class, below which a peak is a negative
MINING_MARGIN = 3.0  # strength below the proposal threshold down to which peaks are considered
TEMPLATES_TRIED = 2  # at each root near a sample: of those that fit its box, and of the others

_AROUND = np.argwhere(np.ones((3, 3))) - 1


class Parses(NamedTuple):
    """The parses of one class: first an equal number on each sample, then its strongest peaks."""

    plane: NDArray[np.int64]
    place: NDArray[np.int64]
    strength: NDArray[np.float64]
    placed: NDArray[np.bool_]  # (samples, parses of each)
    misplaced: NDArray[np.bool_]
    negative: NDArray[np.bool_]  # (peaks,) on no box of the class
    sure: NDArray[np.bool_]  # (peaks,) where no instance lacks a label

    @property
    def best(self) -> NDArray[np.intp]:
        """The strongest well placed parse of each sample that has one."""
        on_samples = self.strength[: self.placed.size].reshape(self.placed.shape)
        best = np.where(self.placed, on_samples, -np.inf).argmax(axis=1)
        return (best + np.arange(len(best)) * self.placed.shape[1])[self.placed.any(axis=1)]


def parses_of(
    templates: Templates,
    plan: Plan,
    maps: Evidence,
    mosaic: Mosaic,
    label: int,
    config: JointConfig,
) -> Parses:
    chosen, step = plan.parts[-1], plan.steps[-1]
    first, last = np.searchsorted(templates.label[chosen], [label, label + 1])
    own, evidence = chosen[first:last], maps.roots[first:last]
    threshold, gain, centre, sides = (
        each[own]
        for each in (templates.threshold, templates.gain, templates.centre, templates.sides)
    )
    samples = mosaic.boxes[mosaic.is_sample & (mosaic.labels == label)]

    # On the samples. Arrays are (samples, roots, templates).
    nearest = ((samples[:, None, None, :2] - centre) // step).astype(np.int64)
    roots = (nearest + _AROUND[:, None]).clip(mosaic.core[::2], np.subtract(mosaic.core[1::2], 1))
    strengths = (evidence[np.arange(len(own)), roots[..., 0], roots[..., 1]] - threshold) * gain
    shared = np.minimum(samples[:, None, 2:], sides).prod(axis=2)
    fit = shared / (samples[:, None, 2:].prod(axis=2) + sides.prod(axis=1) - shared)
    fitting = (fit >= np.minimum(PLACED_IOU + 0.1, fit.max(axis=1, keepdims=True)))[:, None]
    groups = (np.where(each, -strengths, np.inf) for each in (fitting, ~fitting))
    tried = np.concatenate(
        [each.argsort(kind="stable")[..., :TEMPLATES_TRIED] for each in groups], axis=2
    )
    at = np.take_along_axis(roots, tried[..., None], axis=2)

    # Hard negatives.
    lowered = threshold - np.float32(MINING_MARGIN) / gain
    peak, where, height = select(evidence, templates.label[own], lowered, gain, mosaic.core)
    hardest = np.argsort(-height, kind="stable")[: config.hard_negatives]
    plane = np.concatenate([tried.ravel(), peak[hardest]])
    place = np.concatenate([at.reshape(-1, 2), where[hardest]])

    forest = top_down(plan, maps, first + plane, place)
    origin, visible = locate(plan, forest)
    xyxy = _corners(np.hstack([origin + centre[plane], sides[plane]]))
    known, kept = _corners(mosaic.boxes), visible >= LEAST_VISIBLE
    mine, count, each = mosaic.labels == label, tried.size, len(_AROUND) * tried.shape[2]
    iou = ious(xyxy[:count], _corners(samples))[np.arange(count), np.arange(count) // each]
    iou = (iou * kept[:count]).reshape(-1, each)
    overlap = ious(xyxy[count:], known)
    on_another = (overlap[:, ~mine] > MISPLACED_IOU).any(axis=1)
    return Parses(
        first + plane,
        place,
        (forest[-1].evidence - threshold[plane].astype(float)) * gain[plane],
        placed=iou > PLACED_IOU,
        misplaced=(iou > STRAY_IOU) & (iou < MISPLACED_IOU),
        negative=kept[count:] & (overlap[:, mine] < NEGATIVE_IOU).all(axis=1),
        sure=on_another | mosaic.complete[*(place[count:] * step).T],
    )


def ranking_loss(
    parses: Parses, temperature: float, ceiling: float, config: JointConfig
) -> tuple[float, NDArray[np.float64]]:
    """The loss summed over the samples, and its gradient in each parse's strength.

    Where instances may lack labels, a peak stronger than `ceiling` does not count as a negative.
    """
    s, best, count = parses.strength / temperature, parses.best, parses.placed.size
    gradient = np.zeros(len(s))
    believed = parses.sure | (parses.strength[count:] < ceiling)
    negative = count + np.flatnonzero(parses.negative & believed)
    above = special.expit(s[negative] - s[best, None])
    rank = config.rank_offset + above.sum(axis=1, keepdims=True)
    pull = above * (1 - above) / rank
    gradient[negative] += pull.sum(axis=0)
    gradient[best] -= pull.sum(axis=1)

    found = parses.placed.any(axis=1)
    rows = np.arange(count).reshape(parses.placed.shape)[found]
    placed = np.where(parses.placed[found], s[rows], -np.inf)
    every = np.where(parses.misplaced[found], s[rows], placed)
    of_placed, of_every = (np.logaddexp.reduce(each, axis=1)[:, None] for each in (placed, every))
    weight = config.localisation_weight
    gradient[rows] += weight * (np.exp(every - of_every) - np.exp(placed - of_placed))
    loss = np.log(rank / config.rank_offset).sum() + weight * (of_every - of_placed).sum()
    return float(loss), gradient / temperature


def _corners(boxes: NDArray[np.float64]) -> Boxes:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
