"""Inspection: a network moves each likely detection's box, and has its say in the odds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.boxes import Boxes
from partwise._model.cnn import OUTPUTS, Cnn, Head
from partwise._model.detector import Detector
from partwise._model.examples import Grey
from partwise._scoring.cnn_layers import forward
from partwise._scoring.foveated_crops import (
    FoveatedCrops,
    cells_of,
    foveated_crops_of,
    straight_looks,
)
from partwise._search.candidates import Found, fits_image
from partwise._threads import in_parallel

# A detection with lower log odds is not inspected. Lower finds a few more, and takes longer.
WORTHY = -6.0
# Nor is one looked at again, in its new box, if the first look leaves it under this. Two looks are
# averaged.
WORTH_ANOTHER = -4.0
# A CNN's log odds count as no lower than this, which is what the unworthy get.
LOWEST = -10.0
# The most that it may do to a box: in sides for the centre, and in logarithms for the sides.
MAX_MOVE = 0.4
# A drawing within this share of its sides from the border may be cut, and is left to its linear head.
# To a CNN, the smeared border looks like strokes.
BORDER = 0.1
# Boxes that a thread takes at a time.
BATCH = 32


class Verdicts(NamedTuple):
    xyxy: Boxes
    odds: NDArray[np.float64]


def is_inspected(detector: Detector) -> bool:
    return bool(detector.cnns) and not detector.ranges.rotate


def inspected(detector: Detector, image: Grey, found: Found) -> Found:
    xyxy, odds = found.xyxy.copy(), found.odds.copy()
    heads = [each.head for each in detector.classes]
    which = np.array([head.cnn if head else -1 for head in heads])[found.label]
    drawn = ~np.array([each.photographic for each in detector.classes])[found.label]
    which[drawn & _at_the_border(xyxy, image.shape)] = -1
    for label in np.unique(found.label[which >= 0]):
        head, rows = heads[label], (found.label == label) & (which >= 0)
        odds[rows] = np.minimum(odds[rows], blended(head, odds[rows], LOWEST))

    def judge(rows: NDArray[np.intp]) -> None:
        cnn, own = detector.cnns[which[rows[0]]], [heads[n] for n in found.label[rows]]
        xyxy[rows], odds[rows] = _verdicts(cnn, own, image, found.only(rows))

    worthy = (
        np.flatnonzero((which == number) & (found.odds >= WORTHY))
        for number in range(len(detector.cnns))
    )
    batches = [rows[i : i + BATCH] for rows in worthy for i in range(0, len(rows), BATCH)]
    list(in_parallel(judge, batches))
    return found._replace(xyxy=xyxy, odds=odds)


def _at_the_border(xyxy: Boxes, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    room = np.minimum(xyxy[:, :2], shape[::-1] - xyxy[:, 2:])
    return np.min(room / (xyxy[:, 2:] - xyxy[:, :2]), axis=1) < BORDER


def _verdicts(cnn: Cnn, heads: list[Head], image: Grey, found: Found) -> Verdicts:
    def look(rows: NDArray[np.intp], xyxy: Boxes) -> tuple[NDArray[np.float64], Boxes]:
        mirrored = found.mirrored[rows]
        traits = traits_of(cnn, foveated_crops_of(image, xyxy, mirrored))
        said = [outputs(heads[row], each) for row, each in zip(rows, traits, strict=True)]
        odds = [blended(heads[r], found.odds[r], s[0]) for r, s in zip(rows, said, strict=True)]
        moves = np.reshape(said, (-1, OUTPUTS))[:, 1:]
        moves[mirrored, 1] *= -1
        return np.array(odds), moves

    odds, moves = look(np.arange(len(heads)), found.xyxy)
    xyxy = moved(found.xyxy, moves * np.array([min(each.trust, 1) for each in heads])[:, None])
    xyxy = np.where(fits_image(xyxy, image.shape)[:, None], xyxy, found.xyxy)
    again = np.flatnonzero(odds >= WORTH_ANOTHER)
    odds[again] = (odds[again] + look(again, xyxy[again])[0]) / 2
    return Verdicts(xyxy, odds)


def traits_of(cnn: Cnn, foveated_crops: FoveatedCrops) -> NDArray[np.float32]:
    """The last layer's activity, as (n, depth)."""
    activity = cells_of(straight_looks(foveated_crops), cnn.signed)
    for layer in cnn.layers:
        activity, _ = forward(layer, activity)
    return activity[:, 0, 0]


def outputs(head: Head, traits: NDArray[np.float32]) -> NDArray[np.float64]:
    return (head.weights * traits[..., None, :]).sum(axis=-1, dtype=float) + head.bias


def blended(
    head: Head, first: NDArray[np.float64], own: NDArray[np.float64] | float
) -> NDArray[np.float64]:
    """The final log odds, from the linear head's and the CNN's."""
    return head.deference * first + head.trust * np.maximum(own, LOWEST)


def moved(xyxy: Boxes, moves: NDArray[np.float64]) -> Boxes:
    moves, sides = moves.clip(-MAX_MOVE, MAX_MOVE), xyxy[:, 2:] - xyxy[:, :2]
    centres = xyxy[:, :2] + sides * (0.5 + moves[:, 1::-1])
    halves = sides * np.exp(moves[:, :1:-1]) / 2
    return np.hstack([centres - halves, centres + halves])
