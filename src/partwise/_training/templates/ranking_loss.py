"""The parses on a board that compete for a class, and the discriminative loss between them.

With s a parse's strength over its class's temperature, each view of the class costs

    log(1 + sum over wrong proposals of sigmoid(s_wrong - s_view) / TOLERATED)
    + PLACING * -log(share of exp(s) that the well placed parses have, of all on the view)

where s_view is that of its best well placed parse. The first is the log of a smooth rank. It is
bounded in each proposal, so an instance that nobody labelled does limited harm. The second is for
selection, which keeps only a class's best object at each peak.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._geometry.boxes import Boxes, ious
from partwise._model.detector import Templates
from partwise._search.bottom_up import Maps
from partwise._search.dense import LEAST_VISIBLE, locate, select
from partwise._search.plan import Plan
from partwise._search.top_down import top_down
from partwise._training.templates.mosaics import Board

# A parse is well placed above the first IoU with its view's box. It is misplaced below the second,
# unless it is below the third, where it may be on a neighbour. A proposal is another object's
# below the fourth.
PLACED, MISPLACED, ASTRAY, APART = 0.6, 0.5, 0.2, 0.3
# The strongest peaks of each class that are parsed, and how far below the floor they may be.
HARDEST, DEPTH = 48, 3.0
# At each root near a view, so many of the strongest objects are parsed, and of those that fit it.
TRIED = 2
# Wrong proposals above a view that cost it little. More gives the weakest views more of a say.
TOLERATED = 3.0
PLACING = 1.0
# Where instances may lack labels, a proposal counts as wrong only below this quantile of the views.
SPARED = 0.25

_AROUND = np.argwhere(np.ones((3, 3))) - 1


class Contest(NamedTuple):
    """The parses of one class: first as many on each of its views, then its strongest peaks."""

    plane: NDArray[np.int64]
    place: NDArray[np.int64]
    strength: NDArray[np.float64]
    placed: NDArray[np.bool_]  # (views, parses of each)
    misplaced: NDArray[np.bool_]
    wrong: NDArray[np.bool_]  # (peaks,) on no box of the class
    sure: NDArray[np.bool_]  # (peaks,) where no instance lacks a label

    @property
    def best(self) -> NDArray[np.intp]:
        """The strongest well placed parse of each view that has one."""
        on_views = self.strength[: self.placed.size].reshape(self.placed.shape)
        best = np.where(self.placed, on_views, -np.inf).argmax(axis=1)
        return (best + np.arange(len(best)) * self.placed.shape[1])[self.placed.any(axis=1)]


def contest(
    templates: Templates, plan: Plan, maps: list[Maps], board: Board, label: int
) -> Contest:
    chosen, step = plan.parts[-1], plan.steps[-1]
    first, last = np.searchsorted(templates.label[chosen], [label, label + 1])
    own, evidence = chosen[first:last], maps[-1][first:last]
    threshold, gain, centre, sides = (
        each[own]
        for each in (templates.threshold, templates.gain, templates.centre, templates.sides)
    )
    views = board.boxes[board.view & (board.labels == label)]

    # As (views, roots, objects).
    nearest = ((views[:, None, None, :2] - centre) // step).astype(np.int64)
    roots = (nearest + _AROUND[:, None]).clip(board.core[::2], np.subtract(board.core[1::2], 1))
    strengths = (evidence[np.arange(len(own)), roots[..., 0], roots[..., 1]] - threshold) * gain
    shared = np.minimum(views[:, None, 2:], sides).prod(axis=2)
    fit = shared / (views[:, None, 2:].prod(axis=2) + sides.prod(axis=1) - shared)
    fitting = (fit >= np.minimum(PLACED + 0.1, fit.max(axis=1, keepdims=True)))[:, None]
    groups = (np.where(each, -strengths, np.inf) for each in (fitting, ~fitting))
    tried = np.concatenate([each.argsort(kind="stable")[..., :TRIED] for each in groups], axis=2)
    at = np.take_along_axis(roots, tried[..., None], axis=2)

    lowered = threshold - np.float32(DEPTH) / gain
    peak, where, height = select(evidence, templates.label[own], lowered, gain, board.core)
    hardest = np.argsort(-height, kind="stable")[:HARDEST]
    plane = np.concatenate([tried.ravel(), peak[hardest]])
    place = np.concatenate([at.reshape(-1, 2), where[hardest]])

    forest = top_down(plan, maps, first + plane, place)
    origin, visible = locate(plan, forest)
    xyxy = _corners(np.hstack([origin + centre[plane], sides[plane]]))
    known, kept = _corners(board.boxes), visible >= LEAST_VISIBLE
    mine, count, each = board.labels == label, tried.size, len(_AROUND) * tried.shape[2]
    with_view = ious(xyxy[:count], _corners(views))[np.arange(count), np.arange(count) // each]
    with_view, overlap = (with_view * kept[:count]).reshape(-1, each), ious(xyxy[count:], known)
    on_another = (overlap[:, ~mine] > MISPLACED).any(axis=1)
    return Contest(
        first + plane,
        place,
        (forest[-1].evidence - threshold[plane].astype(float)) * gain[plane],
        placed=with_view > PLACED,
        misplaced=(with_view > ASTRAY) & (with_view < MISPLACED),
        wrong=kept[count:] & (overlap[:, mine] < APART).all(axis=1),
        sure=on_another | board.complete[*(place[count:] * step).T],
    )


def discriminative_loss(
    contest: Contest, temperature: float, doubted: float
) -> tuple[float, NDArray[np.float64]]:
    """Summed over the views, and its slope in each parse's strength.

    A proposal that is not surely wrong is left out if its strength is above `doubted`.
    """
    s, best, count = contest.strength / temperature, contest.best, contest.placed.size
    slope = np.zeros(len(s))
    believed = contest.sure | (contest.strength[count:] < doubted)
    wrong = count + np.flatnonzero(contest.wrong & believed)
    above = special.expit(s[wrong] - s[best, None])
    rank = TOLERATED + above.sum(axis=1, keepdims=True)
    pull = above * (1 - above) / rank
    slope[wrong] += pull.sum(axis=0)
    slope[best] -= pull.sum(axis=1)

    found = contest.placed.any(axis=1)
    rows = np.arange(count).reshape(contest.placed.shape)[found]
    placed = np.where(contest.placed[found], s[rows], -np.inf)
    every = np.where(contest.misplaced[found], s[rows], placed)
    of_placed, of_every = (np.logaddexp.reduce(each, axis=1)[:, None] for each in (placed, every))
    slope[rows] += PLACING * (np.exp(every - of_every) - np.exp(placed - of_placed))
    loss = np.log(rank / TOLERATED).sum() + PLACING * (of_every - of_placed).sum()
    return float(loss), slope / temperature


def _corners(boxes: NDArray[np.float64]) -> Boxes:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
