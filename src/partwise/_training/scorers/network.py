"""A CNN and the heads of its classes, while they are trained."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._model.cnn import OUTPUTS, Cnn, CnnHead, Layer
from partwise._model.leaves import ORIENTATIONS
from partwise._scoring.cnn import BATCH, embed
from partwise._scoring.cnn_layers import forward, shape_above
from partwise._scoring.foveated_crops import CnnInputs, FoveatedCrops, cells_of
from partwise._threads import in_parallel
from partwise._training.scorers.backpropagation import Adam, Floats, backward
from partwise._training.scorers.cnn_augmentation import (
    AugmentedInputs,
    Style,
    in_clutter,
    random_inputs,
    transplanted,
)
from partwise._training.scorers.cnn_data import Cases, Roles

# The pool of each layer. Filters are 3 x 3.
POOLS = (2, 2, 1)
# The weights shrink by this at each step, times the rate. More overfits less.
DECAY = 0.2
# The share of the last layer that dropout takes.
DROPPED = 0.2
# An augmented input of a match has a target of 0 at this IoU with the true box,
MISPLACED = 0.35
# and of 1 from this.
PLACED = 0.65
# It teaches how to move a box from this IoU.
IN_SIGHT = 0.2
# Moves of a box are learned at four times their size, where they are about as large as log odds.
MAGNIFIED = np.array([1, 4, 4, 4, 4], np.float32)
# The weight of a pseudo-label's box beside a labelled one. It is only as good as its regression.
PSEUDO_LABELLED_BOX = 0.5


class Network:
    def __init__(self, cnn: Cnn, weights: Floats, bias: Floats) -> None:
        """It changes its arguments. A class has `OUTPUTS` rows of `weights` and of `bias`."""
        self.cnn, self._weights, self._bias = cnn, weights, bias
        values = [value for each in cnn.layers for value in (each.weights, each.bias)]
        self._adam = Adam([*values, weights, bias], DECAY)

    @classmethod
    def fresh(
        cls, widths: Sequence[int], classes: int, signed: bool, rng: np.random.Generator
    ) -> "Network":
        layers, depth = [], ORIENTATIONS
        for channels, pool in zip(widths, POOLS, strict=True):
            weights = rng.normal(0, (2 / 9 / depth) ** 0.5, (channels, 3, 3, depth))
            layers.append(Layer(weights.astype(np.float32), np.zeros(channels, np.float32), pool))
            depth = channels
        heads = rng.normal(0, 0.02, (classes * OUTPUTS, depth)).astype(np.float32)
        bias = np.tile(np.array([-3, 0, 0, 0, 0], np.float32), classes)
        return cls(Cnn(tuple(layers), signed), heads, bias)

    @classmethod
    def copy_of(cls, cnn: Cnn, heads: Sequence[CnnHead]) -> "Network":
        layers = (replace(e, weights=e.weights.copy(), bias=e.bias.copy()) for e in cnn.layers)
        return cls(
            replace(cnn, layers=tuple(layers)),
            np.concatenate([each.weights * MAGNIFIED[:, None] for each in heads]),
            np.concatenate([each.bias * MAGNIFIED for each in heads]),
        )

    def head(self, label: int) -> tuple[Floats, Floats]:
        """Its weights and its bias."""
        rows = slice(label * OUTPUTS, (label + 1) * OUTPUTS)
        return self._weights[rows] / MAGNIFIED[:, None], self._bias[rows] / MAGNIFIED

    def odds(self, crops: FoveatedCrops, label: NDArray[np.int32]) -> NDArray[np.float64]:
        batches = np.split(crops, range(BATCH, len(crops), BATCH))
        embeddings = np.concatenate(list(in_parallel(partial(embed, self.cnn), batches)))
        rows = OUTPUTS * label
        return (embeddings * self._weights[rows]).sum(axis=1, dtype=float) + self._bias[rows]

    def step(
        self,
        cases: Cases,
        roles: Roles,
        batches: NDArray[np.intp],
        style: Style,
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        """Learn from one augmented input of each case in `batches`. A thread takes one batch."""

        def gradients(work: tuple[NDArray[np.intp], np.random.Generator]) -> list[Floats]:
            rows, own = work
            crops = cases.crops[rows]
            if style.photographic or style.cropped:
                crops = transplanted(crops, cases.crops, style.cropped, own)
            elif style.clutter is not None:
                crops = in_clutter(crops, style.clutter, own)
            seen = crops, cases.candidates.sides[rows], roles.match[rows]
            augmented = random_inputs(*seen, style, own)
            kept = (own.random((len(rows), self.cnn.depth)) > DROPPED) / (1 - DROPPED)
            errors = partial(errors_of, augmented, cases, roles, rows)
            return self.gradients(augmented.inputs, kept.astype(np.float32), errors)

        every = in_parallel(gradients, zip(batches, rng.spawn(len(batches)), strict=True))
        means = [np.sum(each, axis=0) / batches.size for each in zip(*every, strict=True)]
        self._adam.step(means, rate)

    def gradients(
        self, inputs: CnnInputs, kept: Floats, errors: Callable[[Floats], Floats]
    ) -> list[Floats]:
        """`errors` is the gradient of the loss by the outputs, as (inputs, classes, OUTPUTS)."""
        layers, winners = self.cnn.layers, []
        activity = [cells_of(inputs, self.cnn.signed)]
        for layer in layers:
            winners.append(np.empty(shape_above(layer, activity[-1]), np.uint8))
            activity.append(forward(layer, activity[-1], winners[-1]))
        embeddings = activity[-1][:, 0, 0] * kept
        said = (embeddings @ self._weights.T + self._bias).reshape(len(inputs), -1, OUTPUTS)
        slopes = errors(said).reshape(len(inputs), -1)

        gradients = [slopes.T @ embeddings, slopes.sum(axis=0)]
        slopes = (slopes @ self._weights * kept)[:, None, None]
        for n in reversed(range(len(layers))):
            slopes *= activity[n + 1] > 0
            *own, slopes = backward(layers[n], activity[n], winners[n], slopes, further=n > 0)
            gradients = own + gradients
        return gradients


def errors_of(
    augmented: AugmentedInputs, cases: Cases, roles: Roles, rows: NDArray[np.intp], said: Floats
) -> Floats:
    """The gradient of each class's logistic loss, and of Huber's loss for a match's box."""
    row, label, match = np.arange(len(rows)), cases.label[rows], roles.match[rows]
    truth, errors = np.zeros(said.shape[:2]), np.zeros_like(said)
    truth[row, label] = match * np.interp(augmented.overlap, (MISPLACED, PLACED), (0, 1))
    errors[..., 0] = (special.expit(said[..., 0]) - truth) * roles.known[rows]
    weight = (
        match
        * (augmented.overlap > IN_SIGHT)
        * np.where(cases.example[rows], 1, PSEUDO_LABELLED_BOX)
    )
    wrong = said[row, label, 1:] - MAGNIFIED[1:] * augmented.moves
    errors[row, label, 1:] = wrong.clip(-0.5, 0.5) * weight[:, None]
    return errors
